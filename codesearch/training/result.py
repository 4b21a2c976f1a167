"""What a run returns."""

from dataclasses import dataclass, field
from typing import Any

from codesearch.api.classifier import ECOCClassifier
from codesearch.core.arrays import Array
from codesearch.training.dense.plan import Plan
from codesearch.training.routed.plan import RoutedPlan


@dataclass(frozen=True)
class Rated:
    """A fitted classifier with its line of figures."""

    classifier: ECOCClassifier | None  # None for a code that was trained only to be compared
    figures: dict[str, Any]


@dataclass(frozen=True)
class Validation:
    """How the winner did on the check rows."""

    n_rows: int
    n_groups: int | None
    measure: str  # what decides among codes that the metric cannot tell apart
    can_choose: bool  # False with too few groups, where the safe code is kept
    optimism: float  # what the figures were raised by, for the choice among them
    is_weighted: bool
    plain_error: float
    top_five_error: float
    unknown_share: float  # of the rows, that are alone in their class and so count as errors
    baseline: float  # the metric of always giving one answer
    never_predicted: list[Any]
    confusion: list[list[int]]  # true class, answer and rows, of each cell that has any
    column_errors: Array | None  # on the rows that each column uses
    suspects: list[dict[str, Any]]  # held-out rows that were surely put in another class


@dataclass(frozen=True)
class Choice:
    """The winner. After an interruption there is a model, but no comparison."""

    classifier: ECOCClassifier
    code: str  # "searched", or the name of the classical design that won
    learner: str
    converged: bool
    warnings: list[str]
    searched: ECOCClassifier | None  # whether or not it won
    comparison: list[Rated] = field(default_factory=list)
    front: list[Rated] = field(default_factory=list)
    validation: Validation | None = None
    baselines: dict[str, Any] | None = None  # their `errors` and the model's, on `n_rows`


@dataclass(frozen=True)
class SearchResult:
    """The choice, and how the run came to it."""

    plan: Plan | RoutedPlan
    choice: Choice
    searched_matrix: Any
    # Why the search ended: "converged", "evaluations", "exhausted", "time", "callback",
    # "skipped", "interrupted" or "objective failed".
    stopped: str
    objective: dict[str, Any] | None
    history: list[dict[str, Any]]
    work: dict[str, float]
    rows: dict[str, int]
    metric: str
    peak_cost: float
    notes: list[str]
    warnings: list[str]
    grouping: str | None  # a sentence on the rows that were held out together
    failure: BaseException | None = None
    blocks: dict[str, Any] | None = None  # more about a routed code
