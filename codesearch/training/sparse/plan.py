"""Every decision of a run that searches a sparse code."""

from dataclasses import dataclass

from codesearch.core.compiled import is_compiled
from codesearch.learners.sparse import loops
from codesearch.search.params import SearchParams
from codesearch.training.plan import Plan

N_FOLDS, N_TUNING_FOLDS, MOST_CHECK_FOLDS = 20, 4, 4
FRONT_BYTES = 1400 * 1024  # of the largest model of a front, where no limit is given


@dataclass(frozen=True)
class SparsePlan(Plan):
    """The plan of a run that searches a sparse code."""

    max_bytes: int | None
    keeps_rows: bool  # for a ranker, for `explain` and for updates
    max_moves: int
    search: SearchParams

    def steps(self) -> list[str]:
        search = self.search
        size = (
            "It keeps the training rows. A ranker orders the likeliest classes by them, unless "
            "held-out rows show a loss."
            if self.keeps_rows
            else "It keeps no training rows."
        )
        if self.max_bytes:
            size += f" Its weights are pruned until its export has {self.max_bytes:,} bytes."
        return [
            f"Rows: they are dealt into {N_FOLDS} folds. Up to {N_TUNING_FOLDS} choose the "
            f"regularisation and the code. Up to {MOST_CHECK_FOLDS} others give the figures, each "
            "by a fit without it. The model learns from all.",
            f"Learner: sparse linear columns, for each class and for groups of classes. {size}",
            "Search: from one-vs-all, and from groups of like classes. It stops after "
            f"{self.max_moves:,} moves, or when {search.patience} generations gain under "
            f"{search.notable_gain:.1%}.",
            *["One-vs-all and blind groups are trained for the comparison."] * bool(self.max_bytes),
        ]

    def expected_seconds(self) -> float:
        rows = min(self.shape.n_rows, 50_000) + self.shape.n_rows / 8
        return (2 + 9e-4 * rows) * (3 if self.max_bytes else 1) / self.speed

    def compiling_seconds(self) -> float:
        return 0 if is_compiled(loops) else 6
