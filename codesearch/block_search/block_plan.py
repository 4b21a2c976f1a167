"""The sizes of a routed code, and the effort that goes into it."""

from dataclasses import dataclass

ONE_BLOCK = 1600  # rows, up to which one block holds them all
RIVAL_ROWS = 800
# Linear SVMs take classes × entries.
_FEW_CLASSES, _MOST_LINEAR, _LINEAR_WORK = 100, 1000, 1e9


@dataclass(frozen=True)
class BlockPlan:
    """A block's training takes the cube of its rows, so a run's time grows with their number."""

    block_rows: int  # of its own subclasses, at the start
    rival_rows: int
    n_named: int  # classes in a shortlist
    max_moves: int  # that the search tries
    has_svms: bool = False  # whether the linear scores are SVMs, or come from the classes' means
    patience: int = 1  # generations without a notable gain
    notable_gain: float = 0.005
    n_folds: int = 6  # One holds the check rows, and one the tuning rows.
    n_tuning_blocks: int = 10
    most_blind_work: int = 1000  # in blocks; a comparison is not worth more

    @classmethod
    def of(cls, n_rows: int, n_classes: int, n_nonzeros: float | None = None) -> "BlockPlan":
        """For so many different rows, and so many entries in each if they are sparse."""
        block_rows = n_rows if n_rows <= ONE_BLOCK else 400
        has_svms = n_nonzeros is not None and n_classes <= max(
            _FEW_CLASSES, min(_MOST_LINEAR, _LINEAR_WORK / (1 + n_rows * n_nonzeros))
        )
        return cls(
            block_rows, RIVAL_ROWS, min(16, n_classes), max(24, n_rows // block_rows // 4), has_svms
        )
