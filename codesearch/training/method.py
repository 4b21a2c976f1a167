"""What a method gives a run, and what it gets from it."""

from dataclasses import dataclass

from codesearch.codes.matrix import CodingMatrix
from codesearch.core.arrays import Array
from codesearch.learners.catalog import TrainerMaker, trainer_for
from codesearch.search.state import SearchState
from codesearch.training.dense.learner_plans import Tuned
from codesearch.training.routed.blocks import JobRunner


@dataclass(frozen=True)
class Executors:
    """By default, this machine's threads."""

    new_trainer: TrainerMaker = trainer_for  # of a search's single columns
    runner: JobRunner | None = None  # of blocks


class Journal:
    """This one keeps nothing."""

    def recall(self, learner: str) -> tuple[Tuned | None, SearchState | None]:
        """A learner's tuned settings and search state, as far as they were kept."""
        return None, None

    def keep(self, learner: str, tuned: Tuned, state: SearchState | None) -> None:
        """Note a point to resume from. The state will change after this call."""

    def flush(self, best: CodingMatrix, labels: Array) -> None:
        """A search has ended, perhaps early: store the last point, and the best code so far."""
