"""The search's state, as plain data that a checkpoint can write down."""

import hashlib
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from codesearch.search.genes import Gene, Genes
from codesearch.search.population import Individual


@lru_cache(maxsize=2**14)
def _column_mark(column: Gene) -> int:
    return int.from_bytes(
        hashlib.blake2b(column.key + bytes(column.config), digest_size=8).digest()
    )


def matrix_mark(columns: Genes) -> int:
    """A 64-bit fingerprint that ignores the order of the columns."""
    return sum(map(_column_mark, columns)) % 2**64


@dataclass
class SearchState:
    """Everything that decides how a search goes on."""

    rng: np.random.Generator
    population: list[Individual] = field(default_factory=list)
    pool: dict[Gene, None] = field(default_factory=dict)  # a set that keeps its order
    seen: set[int] = field(default_factory=set)
    history: list[dict[str, Any]] = field(default_factory=list)
    starts: list[Genes] = field(default_factory=list)  # carried over, and not scored yet

    @property
    def evaluations(self) -> int:
        """The number of distinct matrices scored."""
        return len(self.seen)

    def copy(self) -> "SearchState":
        """A snapshot that later steps leave alone."""
        rng = np.random.default_rng(0)
        rng.bit_generator.state = self.rng.bit_generator.state
        parts = list(self.population), dict(self.pool), set(self.seen), list(self.history)
        return SearchState(rng, *parts, list(self.starts))

    def to_json(self) -> dict[str, Any]:
        """The state as JSON values."""
        return {
            "rng": self.rng.bit_generator.state,
            "population": [
                [list(map(_text, one.columns)), [v.hex() for v in (one.violation, *one.objectives)]]
                for one in self.population
            ],
            "pool": list(map(_text, self.pool)),
            "seen": list(self.seen),
            "history": self.history,
            "starts": [list(map(_text, columns)) for columns in self.starts],
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "SearchState":
        """The inverse of `to_json`."""
        rng = np.random.default_rng(0)
        rng.bit_generator.state = stored["rng"]
        population = [
            Individual(
                tuple(map(_column, texts)),
                float.fromhex(violation),
                tuple(map(float.fromhex, rest)),
            )
            for texts, (violation, *rest) in stored["population"]
        ]
        pool = dict.fromkeys(map(_column, stored["pool"]))
        starts = [tuple(map(_column, texts)) for texts in stored.get("starts", ())]
        return cls(rng, population, pool, set(stored["seen"]), list(stored["history"]), starts)


def _text(column: Gene) -> str:
    return column.key.hex() + (f":{column.config}" if column.config else "")


def _column(text: str) -> Gene:
    signs, _, config = text.partition(":")
    return Gene(bytes.fromhex(signs), int(config or 0))
