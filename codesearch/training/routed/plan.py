"""The sizes of a routed code, and every other decision of its run."""

from dataclasses import dataclass

from codesearch.core.compiled import is_compiled
from codesearch.model.routed import router
from codesearch.search.params import SearchParams
from codesearch.training.plan import Plan

ONE_BLOCK = 1600  # rows, up to which one block holds them all
RIVAL_ROWS = 800


@dataclass(frozen=True)
class BlockPlan:
    """A block's training takes the cube of its rows, so a run's time grows with their number."""

    block_rows: int  # of its own subclasses, at the start
    rival_rows: int
    n_named: int  # classes in a shortlist
    max_moves: int  # that the search tries
    n_folds: int = 6  # One holds the check rows, and one the tuning rows.
    n_tuning_blocks: int = 10

    @classmethod
    def of(cls, n_rows: int, n_classes: int) -> "BlockPlan":
        """For so many different rows."""
        block_rows = n_rows if n_rows <= ONE_BLOCK else 400
        return cls(block_rows, RIVAL_ROWS, min(16, n_classes), max(24, n_rows // block_rows // 4))


@dataclass(frozen=True)
class RoutedPlan(Plan):
    """The plan of a run that searches a code of blocks."""

    blocks: BlockPlan
    search: SearchParams

    def steps(self) -> list[str]:
        blocks, search = self.blocks, self.search
        return [
            f"Rows: one in {blocks.n_folds} is a check row, and one in {blocks.n_folds} tunes the "
            "kernels and the decoder. The others shape the views. The blocks learn from all.",
            f"Learner: ridge, in blocks of up to {blocks.block_rows:,} rows and "
            f"{blocks.rival_rows:,} rival rows. A router names {blocks.n_named} classes for each "
            "row.",
            "The router gets a sparse linear column for each class."
            if self.shape.is_sparse
            else "The router tries a linear score for each class, from its mean.",
            f"Search: on exact held-out margins. It stops after {blocks.max_moves:,} moves, or "
            f"when {search.patience} generations gain under {search.notable_gain:.1%}.",
        ]

    def expected_seconds(self) -> float:
        return (8 + 5e-4 * self.shape.n_rows) / self.speed

    def compiling_seconds(self) -> float:
        return 0 if is_compiled(router) else 4
