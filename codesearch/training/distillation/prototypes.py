"""Kernel columns on a few shared points, which are trained with the view and the coefficients."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.linalg import polar
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

from codesearch.codes.decoders.fixed import FixedDecoder
from codesearch.codes.matrix import CodingMatrix
from codesearch.core.arrays import Array
from codesearch.learners.kernel.bank import KernelBank
from codesearch.learners.kernel.kernels import Kernel
from codesearch.learners.kernel.merging import FEWEST_MERGED
from codesearch.learners.views.linear import WeightedView, WhitenedView
from codesearch.learners.views.ranked import RankedView
from codesearch.learners.views.view import BaseView
from codesearch.training.distillation import loops
from codesearch.training.distillation.network import BATCH, Network, ScaledTransferSet

_OUTPUT_RATE, _METRIC_RATE = 20.0, 0.5  # Kernel values are small, so coefficients must grow large.
_NEAREST = 3.0  # the exponent of a typical row's nearest prototype, at the start
_PROBES = 256  # rows that tell it
_SETTLING = 0.2  # of the steps, for the output layer once prototypes have been moved


class PrototypeNetwork(Network):
    """Hidden unit j is exp(−‖A(x − pⱼ)‖), with the squared Euclidean norm or the L1 norm."""

    def __init__(self, metric: Array, prototypes: Array, n_classes: int, is_laplacian: bool):
        """`metric` is A, or its diagonal as one column. `prototypes` is features × prototypes."""
        super().__init__([metric, prototypes], prototypes.shape[1], n_classes)
        self._is_laplacian, self._is_diagonal = is_laplacian, metric.shape[1] == 1
        self._rates[0][:] = _METRIC_RATE * np.sqrt(np.square(metric).mean())
        self._rates[-1][:] = _OUTPUT_RATE
        # With two more features, one product gives the whole exponent of the RBF kernel.
        self._points = np.ones((len(metric) + 2, BATCH), np.float32)
        self._centres = np.ones((len(metric) + 2, prototypes.shape[1]), np.float32)

    def leave_rows(self, rows: Array) -> bool:
        """Move each prototype that gives a row away to the mean of the rows round it."""
        metric, prototypes, _ = self.parts
        mapped = np.multiply if self._is_diagonal else np.dot
        points = mapped(metric, rows.T).T, mapped(metric, prototypes).T
        is_telling, nearest = telling_prototypes(*points, self._is_laplacian)
        prototypes[:, is_telling] = rows[nearest[is_telling]].mean(axis=1).T
        return bool(is_telling.any())

    def _forward(self, X: Array, hidden: Array) -> None:
        (metric, prototypes, _), points, centres = self.parts, self._points, self._centres
        mapped = np.multiply if self._is_diagonal else np.dot
        z, c = mapped(metric, X[:-1], out=points[:-2]), mapped(metric, prototypes, out=centres[:-2])
        if self._is_laplacian:
            loops.manhattan_exponents(z, c, hidden)
        else:
            loops.half_norms(z, points[-2])
            loops.half_norms(c, centres[-1])
            np.dot(centres.T, points, out=hidden)
        loops.exponentiate(hidden.ravel())

    def _backward(self, X: Array, hidden: Array, back: Array) -> None:
        (metric, prototypes, _), points, centres = self.parts, self._points, self._centres
        back *= hidden
        if self._is_laplacian:
            of_z, of_c = np.empty_like(points[:-2]), np.empty_like(centres[:-2])
            loops.manhattan_slopes(points[:-2], centres[:-2], back, of_z, of_c)
        else:
            of_z, of_c = np.dot(centres, back), np.dot(points, back.T)
            of_z, of_c = of_z[:-2] - of_z[-2] * points[:-2], of_c[:-2] - of_c[-1] * centres[:-2]
        if self._is_diagonal:
            self._slopes[0][:, 0] = np.vecdot(of_z, X[:-1]) + np.vecdot(of_c, prototypes)
            np.multiply(metric, of_c, out=self._slopes[1])
        else:
            np.add(np.dot(of_z, X[:-1].T), np.dot(of_c, prototypes.T), out=self._slopes[0])
            np.dot(metric.T, of_c, out=self._slopes[1])


def telling_prototypes(points: Array, prototypes: Array, is_laplacian: bool) -> tuple[Array, Array]:
    """Which prototypes give a row away, and the rows round each.

    Training draws prototypes onto odd rows and tiny classes. One gives a row away if it is nearer
    to it than half the way to that row's nearest neighbour.
    """
    count = min(FEWEST_MERGED, len(points))
    finder = NearestNeighbors(n_neighbors=count, algorithm="brute", p=2 - is_laplacian)
    distances, nearest = finder.fit(points).kneighbors(prototypes)
    gaps = finder.kneighbors(points[nearest[:, 0]])[0][:, 1:].min(axis=1, initial=np.inf)
    return distances[:, 0] < gaps / 2, nearest


def taught_prototypes(
    view: BaseView,
    starts: Array,
    code: CodingMatrix,
    scaled_set: ScaledTransferSet,
    n_steps: int,
    rng: np.random.Generator,
) -> tuple[BaseView, KernelBank]:
    """Train prototypes that start at these rows of the set, and the weights of their view."""
    is_laplacian, points = view.kernel == "laplacian", scaled_set.X[starts].astype(np.float64)
    some, width = scaled_set.X[rng.integers(len(scaled_set.X), size=_PROBES)], points.shape[1]
    axes = _telling_axes(scaled_set, view.width(width))
    distance = "cityblock" if is_laplacian else "euclidean"
    nearest = cdist(some @ axes.T, points @ axes.T, distance).min(axis=1)
    scale = (_NEAREST if is_laplacian else (2 * _NEAREST) ** 0.5) / (nearest.mean() or 1.0)
    start = axes if isinstance(view, WhitenedView) else np.ones((width, 1))
    network = PrototypeNetwork(scale * start, points.T, len(code.entries), is_laplacian)
    network.learn(scaled_set, n_steps, rng)
    if network.leave_rows(np.unique(scaled_set.X[: scaled_set.n_real], axis=0)):
        network.learn(scaled_set, round(_SETTLING * n_steps), rng, frozen=1.0)
    metric, prototypes, output = (part.astype(np.float64) for part in network.parts)
    points = prototypes.T * scaled_set.spreads + scaled_set.centre
    if isinstance(view, WhitenedView):  # The same distances, from a symmetric matrix.
        metric /= scaled_set.spreads
        axes = polar(metric)[1] if len(metric) == width else metric.T
        view = replace(view, axes=axes.astype(np.float32))
        return view, prototype_bank(view, view(points), output, code)
    scales = (np.abs(metric[:, 0]) / scaled_set.spreads).astype(np.float32)
    if isinstance(view, RankedView):
        view = replace(view, levels=view.levels * scales[:, None])
    else:
        view = WeightedView(scales)
    return view, prototype_bank(view, (points * scales).astype(np.float32), output, code)


def _telling_axes(scaled_set: ScaledTransferSet, n_axes: int) -> Array:
    """Axes × features: all features, or those directions in which the classes differ the most."""
    X, targets = scaled_set.X, scaled_set.targets
    if n_axes == X.shape[1]:
        return np.eye(n_axes)
    means = targets.T @ X / np.sqrt(targets.sum(axis=0).clip(1e-9))[:, None]
    return np.linalg.eigh(means.T @ means + 0.1 * X.T @ X).eigenvectors.T[::-1][:n_axes]


def prototype_bank(view: BaseView, vectors: Array, output: Array, code: CodingMatrix) -> KernelBank:
    """Columns whose sums over each codeword are the output layer's logits, up to a shift.

    A tree's k − 1 columns and the shift span all logits, so nothing is lost.
    """
    columns = np.linalg.solve(np.c_[code.entries, np.ones(len(output))], output)[:-1]
    kernel = Kernel(view.kernel, 1.0 if view.kernel == "laplacian" else 0.5)
    coefficients, biases = sparse.csr_array(columns[:, :-1]), columns[:, -1]
    return KernelBank(kernel, vectors, coefficients, biases, holds_rows=False)


def summing_decoder(code: CodingMatrix) -> FixedDecoder:
    """Its losses fall with each codeword's sum of entries × margins."""
    return FixedDecoder(code, "loss-based", "linear")
