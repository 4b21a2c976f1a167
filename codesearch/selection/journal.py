"""Where a run keeps what a resume needs."""

from codesearch.codes.matrix import CodingMatrix
from codesearch.core.arrays import Array
from codesearch.search.state import SearchState
from codesearch.selection.learner_plans import Tuned


class Journal:
    """This one keeps nothing."""

    def recall(self, learner: str) -> tuple[Tuned | None, SearchState | None]:
        """A learner's tuned settings and search state, as far as they were kept."""
        return None, None

    def keep(self, learner: str, tuned: Tuned, state: SearchState | None) -> None:
        """Note a point to resume from. The state will change after this call."""

    def flush(self, best: CodingMatrix, labels: Array) -> None:
        """A search has ended, perhaps early: store the last point, and the best code so far."""
