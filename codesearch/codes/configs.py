"""What sets a column apart from another with the same signs."""

from dataclasses import dataclass
from typing import Any

from codesearch.core.names import STANDARD


@dataclass(frozen=True)
class ColumnConfig:
    """A column's view, and how its learner differs from the classifier's own.

    `settings` were tuned for the named `learner`, so an estimator of another class ignores them.
    """

    view: str = STANDARD
    learner: str | None = None
    settings: tuple[tuple[str, Any], ...] = ()
    gamma_factor: float = 1.0
    is_ridge: bool = False  # A kernel SVM's column then has the squared loss.


PLAIN = ColumnConfig()
