"""The search's state, as plain data that a checkpoint can write down."""

import hashlib
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any

import numpy as np
from deap import base

from codesearch.scoring.cache import Key


@cache
def _fitness_class(n_values: int) -> type:
    # DEAP's `creator` would make a global class instead.
    return type("Fitness", (base.Fitness,), {"weights": (-1.0,) * n_values})


class Individual:
    """A scored matrix. `values` are how far it is over the cost limit, then the objectives."""

    def __init__(self, keys: tuple[Key, ...], values: tuple[float, ...]) -> None:
        self.keys, self.values = keys, values
        self.fitness = _fitness_class(len(values))(values)

    def improves_on(self, other: "Individual") -> bool:
        """Closer to the cost limit or, if level on that, no worse in anything."""
        if self.values[0] != other.values[0]:
            return self.values[0] < other.values[0]
        return bool(self.fitness.dominates(other.fitness))


@lru_cache(maxsize=2**14)
def _column_mark(key: Key) -> int:
    return int.from_bytes(hashlib.blake2b(key, digest_size=8).digest())


def matrix_mark(keys: tuple[Key, ...]) -> int:
    """A 64-bit fingerprint that ignores the order of the columns."""
    return sum(map(_column_mark, keys)) % 2**64


@dataclass
class SearchState:
    """Everything that decides how a search goes on."""

    rng: np.random.Generator
    population: list[Individual] = field(default_factory=list)
    pool: dict[Key, None] = field(default_factory=dict)  # a set that keeps its order
    seen: set[int] = field(default_factory=set)
    history: list[dict[str, Any]] = field(default_factory=list)

    @property
    def evaluations(self) -> int:
        """The number of distinct matrices scored."""
        return len(self.seen)

    def copy(self) -> "SearchState":
        """A snapshot that later steps leave alone."""
        rng = np.random.default_rng(0)
        rng.bit_generator.state = self.rng.bit_generator.state
        parts = list(self.population), dict(self.pool), set(self.seen), list(self.history)
        return SearchState(rng, *parts)

    def to_json(self) -> dict[str, Any]:
        """The state as JSON values."""
        return {
            "rng": self.rng.bit_generator.state,
            "population": [
                [[key.hex() for key in one.keys], [value.hex() for value in one.values]]
                for one in self.population
            ],
            "pool": [key.hex() for key in self.pool],
            "seen": list(self.seen),
            "history": self.history,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "SearchState":
        """The inverse of `to_json`."""
        rng = np.random.default_rng(0)
        rng.bit_generator.state = stored["rng"]
        population = [
            Individual(tuple(map(bytes.fromhex, keys)), tuple(map(float.fromhex, values)))
            for keys, values in stored["population"]
        ]
        pool = dict.fromkeys(map(bytes.fromhex, stored["pool"]))
        return cls(rng, population, pool, set(stored["seen"]), list(stored["history"]))
