"""The record of a run: what result.json holds, and what every summary and report is made from.

A field with a default may be missing from what an earlier release stored.
"""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from codesearch.core.options import RunOptions
from codesearch.core.read_options import ReadOptions
from codesearch.storage.documents import plain

RECORD_VERSION = 4


@dataclass(frozen=True, kw_only=True)
class CodeFigures:
    """One line of the comparison, or one point of a front."""

    code: str
    learner: str
    decoder: str
    n_columns: int
    n_ridge_columns: int = 0  # beside SVMs, in a pooled code of version 3
    is_pooled: bool = False
    views: dict[str, int]
    min_distance: int
    confusion_distance: float | None = None  # of a code of blocks
    cost: int | None
    n_support_vectors: int | None
    delta: float | None
    delta_kind: str | None
    chosen: bool
    fits_limits: bool
    passed_over: bool = False
    check_score: float | None
    check_score_se: float | None
    difference: float | None
    difference_se: float | None
    terms: list[float | None] | None  # the objectives, of a code that the search made
    size: int | None = None
    test_error: float | None = None


@dataclass(frozen=True)
class RowCounts:
    """How many rows each step had."""

    given: int
    distinct: int
    sample: int
    search: int
    check: int


@dataclass(frozen=True, kw_only=True)
class CheckFacts:
    """How the winner did on the check rows."""

    n_rows: int
    n_groups: int | None
    measure: str | None = None
    can_choose: bool
    optimism: float | None
    is_weighted: bool
    plain_error: float
    top_five_error: float | None = None
    unknown_share: float = 0.0
    baseline: float | None
    never_predicted: list[Any]


@dataclass(frozen=True)
class ObjectiveTerms:
    """The searched code's objective and its parts, on the search's rows."""

    formula: str | None
    values: list[float | None]
    n_columns: int
    training_error: float
    smoothed_error: float
    brier_score: float | None
    min_distance: int
    min_distance_normalized: float
    delta: float | None
    delta_normalized: float | None


@dataclass(frozen=True)
class BlockFacts:
    """Of a routed code. The router's figures are from the check rows."""

    n_blocks: int
    has_linear: bool  # whether the router has linear scores
    is_ranked: bool  # whether all views start from the features' ranks
    block_rows: int  # of a typical one, with its rivals
    n_subclasses: int
    n_named: int
    blocks_asked: float
    router_error: float | None
    router_misses: float | None  # the share of rows whose class it does not name at all
    moves_tried: dict[str, int]
    moves_kept: dict[str, int]
    objective: str | None


@dataclass(frozen=True)
class SparseFacts:
    """Of the search for a sparse code."""

    moves_tried: dict[str, int]
    moves_kept: dict[str, int]
    objective: str | None


@dataclass(frozen=True)
class DeviceFacts:
    """Of a model in integers: bytes of flash and of stack, and the work for one row."""

    device: str
    flash: int
    ram: int
    instructions: int  # On AVR, they are cycles.
    n_pieces: int  # of each curve
    layers: list[str]


@dataclass(frozen=True)
class Suspect:
    """A row that may be mislabelled."""

    row: int
    label: str
    predicted: str
    label_probability: float
    id: str | None = None
    text: str | None = None  # A run's record never has it.


@dataclass(frozen=True)
class Baselines:
    """The errors of the model and of plain classifiers, on the same rows."""

    n_rows: int
    errors: dict[str, float]


@dataclass(frozen=True)
class AcceptanceLevel:
    """What `--accept` gives at one accuracy."""

    accuracy: float
    share: float
    right: float | None
    has_failed: bool = False  # on a test file, beyond chance


@dataclass(frozen=True)
class SetLevel:
    """How often the sets of `--sets` hold the true class, on a test file."""

    coverage: float
    covered: float
    has_failed: bool


@dataclass(frozen=True)
class KindFacts:
    """Of the rows of one kind. The `columns` are those whose values make them so."""

    kind: str
    columns: list[str]
    n_rows: int
    share: float
    error: float


@dataclass(frozen=True)
class AcceptanceFacts:
    """The `curve` has shares of the surest rows, each with the error among them."""

    levels: list[AcceptanceLevel]
    curve: list[tuple[float, float]]
    sets: list[SetLevel] = field(default_factory=list)
    kinds: list[KindFacts] = field(default_factory=list)


@dataclass(frozen=True)
class Evaluation:
    """Of a model on a test file."""

    figures: dict[str, Any]
    warnings: list[str]
    baselines: Baselines | None
    acceptance: AcceptanceFacts | None
    suspects: list[Suspect]
    id_column: str | None
    titles: dict[str, str]


@dataclass(frozen=True)
class CorrectedRow:
    """A learned row that a new row gave another label. Both count from 1."""

    row: int
    learned_row: int  # among all that the model has learned, in the order of their files
    old_label: str
    label: str


@dataclass(frozen=True)
class Miss:
    """A new row that the updated model gets wrong."""

    row: int
    label: str
    predicted: str


@dataclass(frozen=True)
class Recoding:
    """A move to a new edition."""

    successors: dict[str, list[str]]
    n_classes: int
    error: float | None  # of the new model, on held-out rows whose code is sure


@dataclass(frozen=True, kw_only=True)
class UpdateFacts:
    """Of one update. Only one from the command line has a file, with its `row_sketch`."""

    n_rows: int
    n_repeated: int  # that took the place of a training row
    corrected: list[CorrectedRow] = field(default_factory=list)
    still_wrong: list[Miss] = field(default_factory=list)
    override: bool = False
    new_classes: dict[str, int]  # with their rows
    classes_before: list[str]
    test: dict[str, Any] | None  # of the earlier model
    n_trained: int  # columns, or blocks
    n_blocks: int | None
    seconds: float
    is_work_list: bool = False
    recoding: Recoding | None = None
    data: str = "new rows"
    flags: ReadOptions = field(default_factory=ReadOptions)
    row_sketch: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """Only a run of the command line has a `command`, an `identity` and a `row_sketch`."""

    status: str
    kind: str  # of the model's scorer
    code: str
    learner: str
    decoder: str
    n_columns: int
    size: int | None = None
    array_bytes: int | None = None  # of a model that has no exported size
    holds_rows: bool | None = None
    int8: bool = False
    cost: int | None
    peak_cost: int | None = None
    tuned: dict[str, dict[str, Any]]  # by view, the one with the most columns first
    metric: str
    test_error: float | None
    stopped: str
    seed: int
    settings: RunOptions
    plan: dict[str, Any] | None = None
    versions: dict[str, str]
    classes: list[str]
    titles: dict[str, str] = field(default_factory=dict)  # of the classes that have one
    # Of a scheme, from the top: the level, its error and its top_five_error on the check rows.
    levels: list[dict[str, Any]] = field(default_factory=list)
    n_features: int
    rows: RowCounts
    grouping: str | None = None
    work: dict[str, int | float]
    notes: list[str]
    warnings: list[str] = field(default_factory=list)
    objective: ObjectiveTerms | None = None
    blocks: BlockFacts | None = None
    sparse: SparseFacts | None = None
    device: DeviceFacts | None = None
    comparison: list[CodeFigures]
    front: list[CodeFigures]
    test: dict[str, Any] | None  # as `evaluate --json` gives it
    check_confusion: list[list[int]] | None
    column_errors: list[float | None] | None
    suspects: list[Suspect] = field(default_factory=list)
    id_column: str | None = None
    baselines: Baselines | None = None
    acceptance: AcceptanceFacts | None = None
    updates: list[UpdateFacts] = field(default_factory=list)
    skipped_rows: list[int] = field(default_factory=list)
    validation: CheckFacts | None = None
    column_views: list[str] | None = None
    delta_kind: str | None
    delta_shares: list[float | None] | None
    history: list[dict[str, Any]]
    command: str | None = None
    identity: dict[str, Any] = field(default_factory=dict)
    importances: list[tuple[str, float]] | None = None
    error_rises: list[tuple[str, float]] | None = None
    columns: dict[str, list[str]] = field(default_factory=dict)  # by what each was taken for
    encoder: dict[str, Any] | None = None  # its source, revision and sha256
    test_overlaps: bool = False
    row_sketch: dict[str, Any] | None = None


def record_from_json(values: dict[str, Any]) -> RunRecord:
    """Raises ValueError, naming the key, if one is missing or has the wrong type."""
    return msgspec.convert(plain(values), RunRecord)


def record_to_json(record: RunRecord) -> dict[str, Any]:
    """The inverse of `record_from_json`."""
    return plain(msgspec.to_builtins(record))
