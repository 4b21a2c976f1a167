"""A model's classes as codes of a scheme: their titles, and answers at each level."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.data.scheme import Scheme
from codesearch.model.answers import Answers


@dataclass(frozen=True, eq=False)
class Level:
    """The codes of one level that have a class at or under them."""

    nodes: Array  # sorted
    places: Array  # of each class, among those

    def answers(self, answers: Answers) -> Answers:
        """With the probabilities of each code's classes summed."""
        return answers.summed(self.places, len(self.nodes))


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """The last level is that of the classes themselves."""

    scheme: Scheme
    nodes: Array  # of the classes

    @classmethod
    def of(cls, scheme: Scheme | None, labels: Array) -> "Hierarchy | None":
        """None without a scheme."""
        return None if scheme is None else cls(scheme, scheme.nodes_of(labels))

    @cached_property
    def upper_levels(self) -> list[Level]:
        """All but the last, from the top."""
        paths = self.scheme.paths[self.nodes].T[: self.scheme.levels[self.nodes].max() - 1]
        return [Level(*np.unique(one, return_inverse=True)) for one in paths]

    @cached_property
    def has_titles(self) -> bool:
        """Whether any code has one."""
        return any(self.scheme.titles)

    def level(self, number: int) -> Level | None:
        """Counting from 1; None for the last."""
        levels = [*self.upper_levels, None]
        if not 1 <= number <= len(levels):
            raise InputError(
                f"The scheme has no level {number}. Give one from 1, the top, to {len(levels)}."
            )
        return levels[number - 1]

    def titles(self, nodes: Array | None = None) -> list[str]:
        """Of these nodes, or of the classes."""
        return [self.scheme.titles[at] for at in (self.nodes if nodes is None else nodes).tolist()]

    def classes_under(self, nodes: Iterable[int]) -> Array:
        """Marks the classes that are these nodes, or lie under one."""
        return np.isin(self._paths, list(nodes)).sum(axis=1) > 0

    @cached_property
    def _paths(self) -> Array:
        return self.scheme.paths[self.nodes]
