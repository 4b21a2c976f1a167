"""A code that competes in the final choice."""

from dataclasses import dataclass

from codesearch.codes.matrix import CodingMatrix
from codesearch.selection.learners import Learner


@dataclass(frozen=True, eq=False)
class Entry:
    """`terms` are its objective values, if it was searched."""

    name: str
    learner: Learner
    code: CodingMatrix
    terms: tuple[float, ...] | None = None
    is_from_rows: bool = False  # whether the search's rows shaped it, as they do a searched one
    cuts: tuple[int, ...] = ()  # where it is joined from other entries' columns
    caution: int = 0  # With too few groups to choose on, the highest is taken.

    @property
    def is_searched(self) -> bool:
        """Whether it came from the search."""
        return self.terms is not None
