"""The sizes of a routed code, and every other decision of its run."""

from dataclasses import dataclass, replace

from codesearch.core.errors import InputError
from codesearch.core.limits import MAX_DENSE_CLASSES
from codesearch.core.names import ORDERED_METRICS, RIDGE
from codesearch.training.dense.learner_plans import too_much_for_kernels
from codesearch.training.settings import Settings
from codesearch.training.shape import DataShape

ONE_BLOCK = 1600  # rows, up to which one block holds them all
RIVAL_ROWS = 800
# Linear SVMs take classes × entries.
_FEW_CLASSES, _MOST_LINEAR, _LINEAR_WORK = 100, 1000, 1e9
# From so many classes on, blocks make fewer errors than SVM columns. From so many rows on, those
# no longer finish in a coffee break.
_CLASSES, _ROWS = 101, 40_000
_CLASSES_OF_SEVERAL_BLOCKS = 50
_MOST_FEATURES = 300_000  # The router's view has 64 weights for each.
# Each of these asks for something of a code in which every column answers every row.
_OF_DENSE_CODES = (
    *("views", "n_columns", "max_columns", "max_cost", "max_size", "int8", "C", "gamma", "code"),
    *("decoder", "loss", "method", "moves", "pareto", "subclasses", "start_from"),
    "callbacks",
)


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


@dataclass(frozen=True)
class RoutedPlan:
    """The steps of a routed run read this, and decide nothing."""

    settings: Settings
    shape: DataShape
    blocks: BlockPlan
    notes: tuple[str, ...] = ()

    @property
    def can_choose(self) -> bool:
        """Whether there are groups enough to tell two models apart."""
        return self.shape.has_groups_to_choose


def routed_plan(settings: Settings, shape: DataShape, notes: list[str]) -> RoutedPlan | None:
    """None where the run searches a dense code. `notes` then says if a setting is the cause."""
    is_ridge, obstacles = settings.learner == RIDGE, settings.changed(_OF_DENSE_CODES)
    obstacles += ["learner"] * (settings.learner is not None and not is_ridge)
    # An objective of a user's may read every column's margins, so it gets them while they fit.
    if settings.objective_decides and not (
        callable(settings.objective) and too_much_for_kernels(replace(shape, n_nonzeros=None))
    ):
        obstacles.append("objective")
    if shape.n_classes > MAX_DENSE_CLASSES:
        obstacles += ["metric"] * (settings.metric in ORDERED_METRICS)
        if obstacles:
            raise InputError(
                f"With more than {MAX_DENSE_CLASSES:,} classes the code is made of blocks, which "
                f"cannot follow these settings: {', '.join(obstacles)}. Leave them out."
            )
    usual = BlockPlan.of(shape.n_rows, shape.n_classes, shape.n_nonzeros)
    fewest = _CLASSES_OF_SEVERAL_BLOCKS if usual.block_rows < shape.n_rows else _CLASSES
    is_large = shape.n_classes >= fewest or shape.n_rows >= _ROWS
    is_usual = is_large or shape.is_wide_and_sparse
    is_usual &= shape.n_features <= _MOST_FEATURES or shape.n_classes > MAX_DENSE_CLASSES
    if not (is_ridge or is_usual or shape.has_text):
        return None
    if obstacles:
        if "learner" not in obstacles:
            notes.append(
                f"Blocks cannot follow these settings: {', '.join(obstacles)}. So the run searches "
                "a code in which every column answers every row, which may make more errors."
            )
        return None
    blocks = replace(
        usual,
        max_moves=settings.max_evaluations - 1 if settings.max_evaluations else usual.max_moves,
        patience=settings.patience or settings.max_evaluations or usual.patience,
    )
    unused = ("Blocks have no population, so that setting is not used.",) * bool(
        settings.population
    )
    return RoutedPlan(settings, shape, blocks, unused)
