"""Linear discriminants as the start of a learned view, chosen by their nearest rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from codesearch.core.arrays import Array
from codesearch.core.threads import thread_map
from codesearch.learners.views.view import single
from codesearch.training.routed.subclasses import means_of

_MOST_AXES = 64
PROBES, _PROBES_AT_ONCE = 1000, 100


@dataclass(frozen=True)
class Projection:
    """The within-class covariance of x × `scales` was shrunk towards a sphere by `shrinkage`."""

    scales: Array
    shrinkage: float
    axes: Array
    error: float


def scalings_of(units: Array) -> list[Array]:
    """The features as they are and, if that differs, in these units."""
    ones = np.ones(len(units), np.float32)
    return [ones, single(units / units.mean())] if np.ptp(units) > 0 else [ones]


def usual_starts(units: Array) -> list[tuple[Array, float]]:
    """For `Discriminants.best`."""
    return [(scales, shrinkage) for scales in scalings_of(units) for shrinkage in (0.02, 0.3, 1)]


@dataclass
class Discriminants:
    """Of centred rows."""

    x: Array
    classes: Array
    groups: Array | None
    rng: np.random.Generator
    n_threads: int

    def best(self, labels: Array, starts: Sequence[tuple[Array, float]]) -> Projection:
        """Of these (scales, shrinkage), the one in which a row's nearest most often has its class.

        `labels` are the classes or subclasses that the axes should make compact.
        """
        labels = np.unique(labels, return_inverse=True)[1]
        residuals = self.x - means_of(self.x, labels)[labels]
        within, total = (residuals.T @ residuals).astype(np.float64), self._scatter
        probes = self.rng.permutation(len(labels))[:PROBES]
        del residuals

        def projection(start: tuple[Array, float]) -> Projection:
            (scales, shrinkage), products = start, np.outer(start[0], start[0])
            spread = within * products
            # Where each class is one point, the spread of all rows has to set the scale.
            sphere = spread.diagonal().mean() + 1e-6 * (total * products).diagonal().mean() or 1.0
            spread = (1 - shrinkage) * spread + shrinkage * sphere * np.eye(len(scales))
            axes = linalg.eigh(total * products, spread)[1][:, : -_MOST_AXES - 1 : -1]
            axes = single(scales[:, None] * axes * len(labels) ** 0.5)
            return Projection(scales, shrinkage, axes, self._error(self.x @ axes, probes))

        return min(thread_map(projection, starts, self.n_threads), key=lambda one: one.error)

    @cached_property
    def _scatter(self) -> Array:
        return (self.x.T @ self.x).astype(np.float64)

    def _error(self, points: Array, probes: Array) -> float:
        groups = np.arange(len(points)) if self.groups is None else self.groups
        half_norms, n_wrong = np.einsum("ij,ij->i", points, points) / 2, 0
        for start in range(0, len(probes), _PROBES_AT_ONCE):
            rows = probes[start : start + _PROBES_AT_ONCE]
            scores = points[rows] @ points.T
            scores -= half_norms
            scores[groups[rows, None] == groups] = -np.inf
            n_wrong += int((self.classes[scores.argmax(axis=1)] != self.classes[rows]).sum())
        return n_wrong / len(probes)
