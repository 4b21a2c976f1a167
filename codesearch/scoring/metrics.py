"""What a user wants low: the error, its balanced form, 1 − F1, the log loss, or a cost."""

from dataclasses import dataclass

import numpy as np

from codesearch.core.arrays import Array

_TITLES = {"balanced": "balanced error", "f1": "1 - macro F1", "log-loss": "log loss"}


@dataclass(frozen=True)
class Metric:
    """With a cost table, "error" means the mean cost, and "balanced" its mean over classes."""

    name: str = "error"
    costs: Array | None = None

    @property
    def title(self) -> str:
        """Its name in a table."""
        if self.costs is not None and self.name in ("error", "balanced"):
            return "mean cost" if self.name == "error" else "balanced cost"
        return _TITLES.get(self.name, self.name)

    @property
    def is_plain_error(self) -> bool:
        """Whether only right and wrong matter."""
        return self.name == "error" and self.costs is None

    @property
    def scale(self) -> float:
        """What a typical mistake adds, so that other terms can keep their weights."""
        if self.costs is None or self.name not in ("error", "balanced"):
            return 1.0
        return float(np.median(self.costs[self.costs > 0]))

    def of_confusion(self, confusion: Array) -> float:
        """The metric of true classes × answers. Not for the log loss."""
        return float((self._cell_losses(confusion) * confusion).sum() / confusion.sum())

    def row_losses(self, classes: Array, answers: Array, chances: Array, weights: Array) -> Array:
        """One loss for each row, whose weighted mean is the metric and whose spread is its error.

        `chances` is classes × samples.
        """
        if self.name == "log-loss":
            return -np.log(np.maximum(chances[classes, np.arange(len(classes))], 1e-15))
        confusion = confusion_matrix(classes, answers, weights, len(chances))
        return self._cell_losses(confusion)[classes, answers]

    def _cell_losses(self, confusion: Array) -> Array:
        true, total = confusion.sum(axis=1), confusion.sum()
        if self.name == "f1":  # Linearised round this confusion, where it is exact.
            sizes = true + confusion.sum(axis=0)
            share = np.divide(
                total / np.count_nonzero(sizes), sizes, where=sizes > 0, out=0 * sizes
            )
            scores = 2 * np.diagonal(confusion) / np.maximum(sizes, 1e-300)
            slopes = (scores * share)[:, None] + scores * share - np.diag(2 * share)
            return 1 - scores[sizes > 0].mean() + slopes
        cells = 1 - np.eye(len(confusion)) if self.costs is None else self.costs
        if self.name == "balanced":
            return cells * (total / np.count_nonzero(true) / np.maximum(true, 1e-12))[:, None]
        return cells


def confusion_matrix(classes: Array, answers: Array, weights: Array, n_classes: int) -> Array:
    """The summed weight of the rows of each true class × answer."""
    cells = np.bincount(classes * n_classes + answers, weights, minlength=n_classes**2)
    return cells.reshape(n_classes, n_classes)


def mean_and_error(values: Array, weights: Array) -> tuple[float, float]:
    """A weighted mean and its standard error."""
    shares = weights / weights.sum()
    mean = float(shares @ values)
    return mean, float(np.sqrt(shares**2 @ (values - mean) ** 2))
