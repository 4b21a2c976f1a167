"""What a user wants low: an error, 1 − F1, the log loss, a cost, or a gap between classes."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.codes.matrix import rows_by_name
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.core.names import ORDERED_METRICS

CLEAR_GAP = 2  # standard errors between two models, past which one is clearly better
_ROWS_FOR_OWN = 2000
TITLES = {
    "balanced": "balanced error",
    "f1": "1 - macro F1",
    "log-loss": "log loss",
    "mae": "mean absolute error",
    "kappa": "1 - quadratic kappa",
}


def cost_table(costs: Any, labels: Array) -> Array | None:
    """True classes × answers, in the order of `labels`. A DataFrame is matched by its names."""
    if costs is None:
        return None
    try:
        table = np.asarray(costs, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError("The costs must be a square table of numbers.") from None
    if hasattr(costs, "columns") and type(costs.index).__name__ != "RangeIndex":
        rows = rows_by_name(list(costs.index), labels, "cost table")
        table = table[np.ix_(rows, rows_by_name(list(costs.columns), labels, "cost table"))]
    if table.shape != (len(labels), len(labels)):
        raise InputError(
            f"The cost table has shape {table.shape}, and there are {len(labels)} classes. "
            "Give a row for each true class and a column for each answer."
        )
    if not np.isfinite(table).all() or (table < 0).any() or not table.any():
        raise InputError("Costs must be finite, not negative, and not all zero.")
    return table


@dataclass(frozen=True)
class Resolution:
    """How finely some rows can measure a metric."""

    n_observations: float = math.inf  # as many equal, independent ones would tell as much
    worst: float = 1.0  # about the metric, were every row wrong

    @property
    def step(self) -> float:
        """What one more wrong observation would add."""
        return self.worst / self.n_observations

    def widened(self, score: float, error: float) -> float:
        """The standard error of a score, with room for mistakes that the rows happened to lack."""
        share = min(score / self.worst, 1.0)
        return self.worst * wilson_widened(share, error / self.worst, self.n_observations)


@dataclass(frozen=True)
class Metric:
    """With a cost table, "error" means the mean cost, and "balanced" its mean over classes."""

    name: str = "error"
    costs: Array | None = None
    brier_share: float = 0.5  # in the loss that choices go by; the metric has the rest
    own: Any = None  # a user's `OwnMetric`, which judges the finalists that the error has found

    @classmethod
    def of(cls, name: str, costs: Array | None, positions: Array | None) -> "Metric":
        """The costs of "mae" and "kappa" are the gaps between the classes, or their squares."""
        if name not in ORDERED_METRICS:
            return cls(name, costs)
        if costs is not None:
            raise InputError(f"The metric {name} sets its own costs. Leave the cost table out.")
        if positions is None:
            raise InputError(
                f"The metric {name} needs the order of the classes, and the labels are not "
                "numbers. Give --order low,middle,high, or y as an ordered Categorical."
            )
        return cls(name, np.abs(positions[:, None] - positions) ** (2 if name == "kappa" else 1))

    @property
    def title(self) -> str:
        """Its name in a table."""
        if self.own is not None:
            return str(self.own.title)
        if self.costs is not None and self.name in ("error", "balanced"):
            return "mean cost" if self.name == "error" else "balanced cost"
        return TITLES.get(self.name, self.name)

    @property
    def choice_title(self) -> str:
        """The name of the loss that choices go by."""
        if self.own is not None:
            return self.title
        return "Brier score" if self.brier_share == 1 else f"mean of {self.title} and Brier score"

    @property
    def is_plain_error(self) -> bool:
        """Whether only right and wrong matter."""
        return self.name == "error" and self.costs is None

    @property
    def scale(self) -> float:
        """What a typical mistake adds, so that other terms can keep their weights."""
        if self.costs is None or self.name not in ("error", "balanced", "mae"):
            return 1.0
        return float(np.median(self.costs[self.costs > 0]))

    def among(self, classes: Array) -> "Metric":
        """The same for these classes alone, unless no mistake among them costs anything."""
        costs = None if self.costs is None else self.costs[np.ix_(classes, classes)]
        return replace(self, costs=costs if costs is not None and costs.any() else None)

    def stakes(self, classes: Array, weights: Array) -> Array | float:
        """What a typical mistake on each of these rows adds."""
        stakes: Array | float = 1.0
        if self.costs is not None and self.name in ("error", "balanced", "mae"):
            stakes = (self.costs.sum(axis=1) / (len(self.costs) - 1))[classes]
        if self.name == "balanced":
            totals = np.bincount(classes, weights)
            stakes = stakes * totals.sum() / np.count_nonzero(totals) / totals[classes]
        return stakes

    def resolution(
        self, classes: Array, weights: Array, groups: Array | None = None, counts: Any = 1
    ) -> Resolution:
        """Of rows with so many observations. Unequal weights and groups count as fewer (Kish)."""
        if self.own is not None:  # What one mistake adds to it is unknown.
            return Resolution()
        metric = Metric("balanced") if self.name == "f1" else self  # F1 weighs classes alike too.
        mistakes = weights / weights.sum() * metric.stakes(classes, weights)
        if groups is not None:
            mistakes = np.bincount(np.unique(groups, return_inverse=True)[1], mistakes)
        if not (worst := float(mistakes.sum())):
            return Resolution(len(mistakes))
        return Resolution(worst**2 / float(mistakes @ (mistakes / counts)), worst)

    def of_confusion(self, confusion: Array) -> float:
        """The metric of true classes × answers. Not for the log loss."""
        if sparse.issparse(confusion):
            cells = sparse.coo_array(confusion)
            return self.of_answers(cells.row, cells.col, cells.data, cells.shape[0])
        classes = np.arange(len(confusion))
        totals = confusion.sum(axis=1), confusion.sum(axis=0), confusion.diagonal()
        losses = self._losses(classes[:, None], classes, confusion, *totals)
        return float((losses * confusion).sum() / confusion.sum())

    def of_answers(self, classes: Array, answers: Array, weights: Array, n_classes: int) -> float:
        """The same from rows, with no table of classes × classes."""
        losses = self.row_losses(classes, answers, np.empty(0), weights, n_classes)
        return float(np.average(losses, weights=weights))

    def of_best_constant(self, totals: Array) -> float:
        """The metric of always giving one answer, from the weight of each class."""
        shares, classes = totals / totals.sum(), np.arange(len(totals))
        if self.own is not None:
            rows = np.repeat(classes, np.ceil(shares * _ROWS_FOR_OWN).astype(int))
            return float(self.own.loss_of_constant(rows, int(shares.argmax())))
        if self.name == "log-loss":
            return float(-shares @ np.log(np.maximum(shares, 1e-300)))
        answer = np.argmax(shares) if self.costs is None else np.argmin(shares @ self.costs)
        return self.of_answers(classes, np.full_like(classes, answer), shares, len(classes))

    def row_losses(
        self, classes: Array, answers: Array, likelihoods: Array, weights: Array, n_classes: int
    ) -> Array:
        """One loss for each row, whose weighted mean is the metric and whose spread is its error.

        `likelihoods` has the probability of each row's own class.
        """
        if self.name == "log-loss":
            return -np.log(np.maximum(likelihoods, 1e-15))
        sums = (classes, weights), (answers, weights), (classes, weights * (classes == answers))
        totals = (np.bincount(labels, own, n_classes) for labels, own in sums)
        return self._losses(classes, answers, weights, *totals)

    def _losses(
        self, classes: Array, answers: Array, weights: Array, true: Array, given: Array, hits: Array
    ) -> Array:
        """Of cells with these weights. The last three are each class's totals over the cells."""
        total, is_right = true.sum(), classes == answers
        if self.name == "f1":  # Linearised round this confusion, where it is exact.
            sizes = true + given
            share = np.divide(
                total / np.count_nonzero(sizes), sizes, where=sizes > 0, out=0 * sizes
            )
            scores = 2 * hits / np.maximum(sizes, 1e-300)
            slopes = (scores * share)[classes] + (scores * share)[answers]
            return 1 - scores[sizes > 0].mean() + slopes - 2 * share[classes] * is_right
        cells = 1.0 - is_right if self.costs is None else self.costs[classes, answers]
        if self.name == "kappa":  # Observed over expected cost, linearised in the same way.
            costs = 1 - np.eye(len(true)) if self.costs is None else self.costs
            by_true, by_answer = costs @ given / total, true @ costs / total
            expected = max(true @ by_true / total, 1e-300)
            ratio = (cells * weights).sum() / total / expected
            return (cells - ratio * (by_true[classes] + by_answer[answers])) / expected + 2 * ratio
        if self.name == "balanced":
            return cells * (total / np.count_nonzero(true) / np.maximum(true, 1e-12))[classes]
        return cells


def confusion_cells(classes: Array, answers: Array, counts: Array | None = None) -> list[list[int]]:
    """[true class, answer, rows] for each cell that is not empty."""
    size = 1 + int(answers.max(initial=0))
    cells, places = np.unique(classes.astype(np.int64) * size + answers, return_inverse=True)
    return np.column_stack(
        [*np.divmod(cells, size), np.bincount(places, counts).astype(int)]
    ).tolist()


def confusion_matrix(classes: Array, answers: Array, weights: Array, n_classes: int) -> Array:
    """The summed weight of the rows of each true class × answer."""
    cells = np.bincount(classes * n_classes + answers, weights, minlength=n_classes**2)
    return cells.reshape(n_classes, n_classes)


def column_errors(wanted: Array, margins: Array) -> Array:
    """From two arrays of columns × samples: each column's share of wrong signs."""
    return (wanted * margins < 0).sum(axis=1) / np.maximum(np.count_nonzero(wanted, axis=1), 1)


def mean_and_error(
    values: Array, weights: Array, groups: Array | None = None, counts: Any = 1
) -> tuple[float, float]:
    """A weighted mean and its standard error, in which a group counts as one observation.

    Without groups, each value is that of `counts` observations.
    """
    shares = weights / weights.sum()
    mean = float(shares @ values)
    deviations = shares * (values - mean)
    if groups is None:
        return mean, float(np.sqrt(deviations @ (deviations / counts)))
    groups = np.unique(groups, return_inverse=True)[1]
    # The mean leans towards a large group and hides its deviation. The jackknife undoes that.
    deviations = np.bincount(groups, deviations) / np.maximum(1 - np.bincount(groups, shares), 1e-9)
    error = np.sqrt(deviations @ deviations * (1 - 1 / len(deviations)))
    from scipy.special import ndtr, stdtrit  # Predicting does without this import.

    # Student's factor, so that two standard errors cover as much with few groups as with many.
    return mean, float(error * stdtrit(max(1, len(deviations) - 1), ndtr(2)) / 2)


def gap_errors(totals: Array, step: float, counts: Array | float = 1.0) -> Array:
    """The standard error of the gap between each two models, from their loss on each observation.

    It is that of a sign test, to which ties add nothing, with one more win for each side. So four
    wins and no loss are within two of them. `counts` says how often each observation was drawn.
    """
    products = (totals * counts) @ totals.T
    squares = products.diagonal()
    return np.sqrt(np.maximum(squares[:, None] + squares - 2 * products, 0) + 2 * step**2)


def wilson_widened(share: float, error: float, n_observations: float) -> float:
    """The standard error, raised until two of them reach the farther of Wilson's bounds.

    A share that rests on one or two wrong observations understates its own spread.
    """
    share, shift = min(share, 1 - share), 4 / n_observations
    upper = (share + shift / 2 + 2 * float(np.hypot(error, shift / 4))) / (1 + shift)
    return max(error, (upper - share) / 2)
