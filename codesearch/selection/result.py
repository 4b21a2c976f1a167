"""What a run returns."""

from dataclasses import dataclass, field
from typing import Any

from codesearch.core.arrays import Array
from codesearch.model.classifier import ECOCClassifier


@dataclass
class Rated:
    """A fitted model with its line of figures."""

    model: ECOCClassifier
    figures: dict[str, Any]


@dataclass
class SearchResult:
    """After an interruption there is a model and a history, but no comparison."""

    model: ECOCClassifier
    code: str  # "searched", or the name of the classical design that won
    learner: str
    searched_matrix: Array
    # Why the search ended: "converged", "evaluations", "exhausted", "time", "callback",
    # "interrupted" or "objective failed".
    stopped: str
    history: list[dict[str, Any]]
    work: dict[str, float]
    rows: dict[str, int]
    metric: str
    notes: list[str]
    comparison: list[Rated] = field(default_factory=list)
    front: list[Rated] = field(default_factory=list)
    check_confusion: Array | None = None
    column_errors: Array | None = None  # out of fold, on the check rows that each column uses
    failure: BaseException | None = None
