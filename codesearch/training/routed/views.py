"""Learns the views of a routed code, on batches of neighbouring subclasses.

With the scale profiled out, the loss has the gradient ∂L/∂K = H / 2n − AAᵀ / (2 tr YᵀA).

A random batch of many classes would hold one row of each, and teach nothing.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse, special
from sklearn.utils.extmath import randomized_svd

from codesearch.core.arrays import Array, Rows
from codesearch.core.compiled import borrowing, use_widest_vectors
from codesearch.core.threads import thread_map
from codesearch.learners.adam import Parameters, adam
from codesearch.learners.kernel.kernels import dense
from codesearch.learners.ridge.system import RidgeSystem
from codesearch.learners.views.ranked import RankedView, plain_ranks
from codesearch.learners.views.view import single
from codesearch.model.routed.similarity import LARGEST_EXPONENT, Similarity
from codesearch.training.routed.discriminants import (
    PROBES,
    Discriminants,
    scalings_of,
    usual_starts,
)
from codesearch.training.routed.roles import FoldRoles
from codesearch.training.routed.subclasses import means_of, runs_of, subclasses_of

SMALLEST_RIDGE = 1e-3  # that single precision can factorise
USUAL_RIDGE = 0.03
_BATCHES_PER_STEP = 2
_TYPICAL_EXPONENT = 1.5
_BATCH = 512
_EPOCHS, _STEPS = 4, (30, 150)
_MOST_ROWS, _ROWS_OF_FEW_CLASSES, _ROWS_PER_CLASS = 80_000, 30_000, 30
WIDEST, _REDUCED = 1024, 384  # Wider rows are first reduced to their widest axes.
_MOST_FEATURES = 50_000
_IDLE = 0.005  # of the variance among neighbours
_ROWS_TO_TRY_RANKS, _RANKED_ROWS, _KNOTS = 10_000, 3000, 129
_GAIN = 0.2  # of the nearest row's errors


@dataclass(frozen=True)
class Likelihood:
    """The loss of the kernel exp(−exponents), and its slopes along their logs and the ridge's."""

    loss: float
    by_exponents: Array
    by_ridge: float

    @classmethod
    def of(cls, exponents: Array, classes: Array, ridge: float) -> "Likelihood":
        """With a column for each class among the rows."""
        n_rows, ridge = len(classes), max(ridge, SMALLEST_RIDGE)
        gram = np.exp(-np.minimum(exponents, LARGEST_EXPONENT))
        system = RidgeSystem(gram.copy(), np.full(n_rows, ridge))
        targets = (classes[:, None] == np.unique(classes)).astype(np.float32)
        coefficients = system.inverse @ targets
        fit = float(np.vdot(targets, coefficients))
        by_gram = system.inverse / (2 * n_rows) - coefficients @ coefficients.T / (2 * fit)
        loss = (system.log_determinant / n_rows + np.log(fit / n_rows)) / 2
        return cls(float(loss), -by_gram * gram * exponents, ridge * float(by_gram.trace()))


@dataclass(frozen=True)
class Ascent:
    """Adam on two batches at a time."""

    n_steps: int
    n_threads: int
    deadline: float

    def run(
        self,
        start: Parameters,
        rates: Sequence[float],
        draw: Callable[[Parameters], Array],
        gradient: Callable[[Parameters, Array], Parameters],
    ) -> Parameters:
        """`draw` gives the rows of a batch. The result does not depend on the threads."""

        def summed(values: Parameters) -> Parameters:
            batches = [draw(values) for _ in range(_BATCHES_PER_STEP)]
            slopes = thread_map(lambda rows: gradient(values, rows), batches, self.n_threads)
            return [np.add.reduce(own) for own in zip(*slopes, strict=True)]

        return adam(start, rates, summed, self.n_steps, deadline=self.deadline)


def weighted_gaps(weights: Array, points: Array) -> Array:
    """For each feature, the sum over all pairs of their weight × their absolute difference."""
    totals = np.zeros(points.shape[1], np.float32)
    _add_weighted_gaps(single(weights), single(points), totals)
    return 2 * totals


@borrowing
def _add_weighted_gaps(weights: Array, points: Array, totals: Array) -> None:
    """For each feature, the sum over pairs i > j of weights[i, j] × |points[i] − points[j]|."""
    use_widest_vectors()
    for i in range(len(points)):
        for j in range(i):
            weight = weights[i, j]
            for k in range(len(totals)):
                totals[k] += weight * abs(points[i, k] - points[j, k])


@dataclass(frozen=True)
class FeatureKinds:
    """What the views know of the prepared features."""

    units: Array  # their other plausible scale, such as that in which they were measured
    parts: Array | None = None  # of a sparse table: the features of a part share their weight
    n_numbers: int = 0  # which come first
    is_encoded: Array | None = None  # whether each is an encoder's


def joint_views(
    X: Rows, classes: Array, kinds: FeatureKinds, draw: Callable[..., Array], ascent: Ascent
) -> list[Similarity]:
    """All parts together and, with an encoder, the same without it and it alone."""
    parts, n_numbers, X = np.asarray(kinds.parts), kinds.n_numbers, sparse.csr_array(X)
    # Weights multiply L1 distances and squared ones, so the latter's scales are their roots.
    powers = np.where(np.arange(len(parts)) < n_numbers, 1, 0.5)

    def view(weights: Array, ridge: float = USUAL_RIDGE) -> Similarity:
        scales = single(weights[parts] ** powers)
        return Similarity(scales=scales, n_numbers=n_numbers, ridge=max(ridge, SMALLEST_RIDGE))

    def learned(values: Parameters) -> tuple[Array, float]:
        log_weights, (log_gamma, log_ridge) = values
        return start * np.exp(log_weights + log_gamma), USUAL_RIDGE * float(np.exp(log_ridge))

    def gradient(values: Parameters, rows: Array) -> Parameters:
        points = (current := view(*learned(values)))(X[rows])
        exponents = current.distances(points, points) + 1e-9
        slopes = Likelihood.of(exponents, classes[rows], current.ridge)
        pulls = single(slopes.by_exponents / exponents)
        # Σᵢⱼ pullsᵢⱼ (zᵢₖ − zⱼₖ)² for each feature k, from the entries that are stored.
        used, places = np.unique(points.indices, return_inverse=True)
        compact = sparse.csr_array((points.data, places, points.indptr), (len(rows), len(used)))
        owners = np.repeat(np.arange(len(rows)), np.diff(points.indptr))
        terms = pulls.sum(axis=1)[owners] * points.data - (compact.T @ pulls)[places, owners]
        by_features = np.bincount(points.indices, 2 * points.data * terms, len(parts))
        by_features[:n_numbers] = weighted_gaps(pulls, points[:, :n_numbers].toarray())
        by_weights = np.bincount(parts, by_features)
        return [by_weights, np.array([by_weights.sum(), slopes.by_ridge])]

    def typical(weights: Array) -> float:
        points = (one := view(weights))(probes)
        return float(one.distances(points, points).mean()) or 1.0

    probes, start = X[draw()], np.ones(parts.max() + 1)
    start *= _TYPICAL_EXPONENT / typical(start)
    weights, ridge = learned(ascent.run([0 * start, np.zeros(2)], [0.15, 0.05], draw, gradient))
    views = [view(weights, ridge)]
    if kinds.is_encoded is not None:
        is_encoded = np.bincount(parts, kinds.is_encoded) > 0
        for name, own in (("words", weights * ~is_encoded), ("encoder", weights * is_encoded)):
            views.append(replace(view(own * _TYPICAL_EXPONENT / typical(own), ridge), name=name))
    return views


def learn_views(
    roles: FoldRoles, kinds: FeatureKinds, rng: np.random.Generator, n_threads: int, deadline: float
) -> list[Similarity]:
    """The projected view, and then those that keep all features."""
    rows = rows_for_views(roles, rng, _MOST_ROWS)
    x, classes, basis, units = roles.X[rows], roles.classes[rows], None, kinds.units
    if x.shape[1] > WIDEST:
        basis = _widest_axes(x)
        x, units = x @ basis, np.ones(basis.shape[1])
    x, groups = single(dense(x)), None if roles.groups is None else roles.groups[rows]
    x -= x.mean(axis=0)
    steps = int(np.clip(_EPOCHS * len(rows) / (2 * _BATCH), *_STEPS))
    ascent = Ascent(steps, n_threads, deadline)
    lda = Discriminants(x, classes, groups, rng, n_threads)
    first = lda.best(classes, usual_starts(units))
    subclasses = subclasses_of(x @ first.axes, classes)
    batches = _Neighbourhoods(x, subclasses, first.axes, rng)
    starts = [(first.scales, first.shrinkage)]
    if kinds.parts is not None:
        whole = joint_views(
            roles.X[rows], classes, kinds, batches, replace(ascent, n_steps=_STEPS[0])
        )
    elif basis is None:
        whole = _stretched(
            x, classes, scalings_of(units), batches, replace(ascent, n_steps=_STEPS[0])
        )
        starts.append((np.asarray(whole[0].scales), 0.7))
    else:
        spread = 2 * float(np.square(x - means_of(x, classes)[classes]).sum(axis=1).mean())
        whole = [Similarity(gamma=0.5 / (spread**0.5 or 1))]
    axes = lda.best(subclasses, starts).axes
    batches = _Neighbourhoods(x, subclasses_of(x @ axes, classes), axes, rng)
    projected = _projected(x, classes, axes, batches, ascent)
    return [projected if basis is None else replace(projected, axes=basis @ projected.axes), *whole]


def _widest_axes(x: Rows) -> Array:
    """Among the commonest features, since the decomposition holds several tables of them all."""
    counts = (
        np.bincount(x.indices, minlength=x.shape[1]) if sparse.issparse(x) else np.ones(x.shape[1])
    )
    used = np.sort(np.argsort(-counts, kind="stable")[:_MOST_FEATURES])
    axes = randomized_svd(x[:, used], _REDUCED, n_iter=2, random_state=0)[2].T
    whole = np.zeros((x.shape[1], axes.shape[1]), np.float32)  # Untouched pages take no memory.
    whole[used] = axes
    return whole


def rows_for_views(roles: FoldRoles, rng: np.random.Generator, most: int) -> Array:
    """Some rows of each class, or of as many classes as there is room for."""
    rows = np.flatnonzero(roles.is_learning)
    each = max(_ROWS_PER_CLASS, min(most, _ROWS_OF_FEW_CLASSES) // roles.n_classes)
    runs = runs_of(roles.classes[rows])
    chosen = [rng.permutation(runs[at])[:each] for at in rng.permutation(len(runs))]
    return np.sort(rows[np.concatenate(chosen)[:most]])


class _Neighbourhoods:
    """Batches of the subclasses that are nearest to a random row's."""

    def __init__(self, x: Array, subclasses: Array, axes: Array, rng: np.random.Generator) -> None:
        self.subclasses, self._rng = subclasses, rng
        self._rows, self._sizes = runs_of(subclasses), np.bincount(subclasses)
        self._centres = means_of(x, subclasses) @ axes
        self._half_norms = np.square(self._centres).sum(axis=1) / 2

    def __call__(self, _: Parameters | None = None) -> Array:
        anchor = self._centres[self._rng.choice(self.subclasses)]
        order = np.argsort(self._half_norms - self._centres @ anchor)
        count = np.searchsorted(np.cumsum(self._sizes[order]), _BATCH) + 1
        return np.concatenate([self._rows[at] for at in order[:count]])


def _projected(
    x: Array, classes: Array, axes: Array, batches: _Neighbourhoods, ascent: Ascent
) -> Similarity:
    """From these axes: a weight for each feature, a shift of each entry, and a mix of the axes."""
    batch = x[batches()] @ axes
    axes = axes / (float(np.sqrt(batch.var(axis=0).sum())) or 1.0) * 0.7
    (n_features, n_axes), steps = axes.shape, np.sqrt(np.square(axes).mean(axis=1, keepdims=True))

    def parts(values: Parameters) -> tuple[Array, Array, float, float]:
        log_weights, shifts, mix, (log_gamma, log_ridge, bend) = values
        shifted = np.exp(log_weights + log_gamma) * (axes + steps * shifts)
        return shifted, mix, USUAL_RIDGE * float(np.exp(log_ridge)), 2 / float(1 + np.exp(-bend))

    def gradient(values: Parameters, rows: Array) -> Parameters:
        (shifted, mix, ridge, power), batch = parts(values), x[rows] - x[rows[0]]
        points = batch @ (shifted @ mix)
        squares = Similarity().distances(points, points, np.float64) + 1e-9
        logs = np.log(squares)
        slopes = Likelihood.of(np.exp(power / 2 * logs), classes[rows], ridge)
        pulls = slopes.by_exponents / squares * (2 * power)
        by_axes = batch.T @ (pulls.sum(axis=1, keepdims=True) * points - pulls @ points)
        by_shifted = by_axes @ mix.T
        by_weights = (by_shifted * shifted).sum(axis=1, keepdims=True)
        by_bend = np.vdot(slopes.by_exponents, logs) / 2 * power * (1 - power / 2)
        by_shifts = by_shifted * steps * np.exp(values[0] + values[3][0])
        scalars = np.array([by_weights.sum(), slopes.by_ridge, by_bend])
        return [by_weights, by_shifts, shifted.T @ by_axes, scalars]

    start = [np.zeros((n_features, 1)), 0 * axes, np.eye(n_axes), np.array([0, 0, 1])]
    values = ascent.run(start, [0.03, 0.025, 0.025 / n_axes**0.5, 0.04], batches, gradient)
    shifted, mix, ridge, power = parts(values)
    axes = _without_idle(shifted @ mix, [x[batches()] for _ in range(20)])
    return Similarity(axes, None, 1 + (power > 1.5), 1, max(ridge, SMALLEST_RIDGE))


def _without_idle(axes: Array, neighbourhoods: list[Array]) -> Array:
    """Turned, and without the directions along which neighbours hardly differ."""
    points = [(one - one.mean(axis=0)) @ axes for one in neighbourhoods]
    scatter = sum(one.T @ one / (np.vdot(one, one) or 1) for one in points)
    variances, directions = np.linalg.eigh(np.asarray(scatter, np.float64))
    n_idle = np.searchsorted(np.cumsum(variances), _IDLE * variances.sum())
    return single(axes @ directions[:, min(n_idle, len(variances) - 1) :])


def _stretched(
    x: Array, classes: Array, scalings: list[Array], batches: _Neighbourhoods, ascent: Ascent
) -> list[Similarity]:
    """A weight for each feature under the Laplacian kernel: learned, and as it started.

    The start is the likelier of the scalings. It is better where few rows use each feature.
    """
    probes, distances = [batches() for _ in range(3)], Similarity(scales=scalings[0]).distances

    def start_from(scales: Array) -> tuple[float, Array]:
        exponents = [distances(x[rows] * scales, x[rows] * scales) for rows in probes]
        typical = float(np.mean([one.mean() for one in exponents])) or 1.0
        pairs = zip(exponents, probes, strict=True)
        loss = sum(
            Likelihood.of(one / typical, classes[rows], USUAL_RIDGE).loss for one, rows in pairs
        )
        return loss, scales / typical

    def gradient(values: Parameters, rows: Array) -> Parameters:
        log_weights, (log_gamma, log_ridge) = values
        points = single(x[rows] * (scales * np.exp(log_weights + log_gamma)))
        exponents = distances(points, points) + 1e-9
        slopes = Likelihood.of(exponents, classes[rows], USUAL_RIDGE * float(np.exp(log_ridge)))
        by_weights = weighted_gaps(slopes.by_exponents / exponents, points)
        return [by_weights, np.array([slopes.by_exponents.sum(), slopes.by_ridge])]

    scales = min(map(start_from, scalings), key=lambda start: start[0])[1]
    start = [np.zeros(len(scales)), np.zeros(2)]
    log_weights, (log_gamma, log_ridge) = ascent.run(start, [0.12, 0.1], batches, gradient)
    ridge = max(USUAL_RIDGE * float(np.exp(log_ridge)), SMALLEST_RIDGE)
    weights = np.exp(log_weights + log_gamma), 1
    return [Similarity(scales=single(scales * one), ridge=ridge) for one in weights]


def chosen_ranks(
    roles: FoldRoles, units: Array, rng: np.random.Generator, n_threads: int
) -> RankedView | None:
    """Each feature mapped to a normal one, if the nearest row then errs clearly less."""
    if sparse.issparse(roles.X) or roles.X.shape[1] > WIDEST:
        return None
    rows = rows_for_views(roles, rng, _ROWS_TO_TRY_RANKS)
    x, classes, seed = single(roles.X[rows]), roles.classes[rows], rng.integers(2**63)
    groups = None if roles.groups is None else roles.groups[rows]

    def error(x: Array, units: Array) -> float:
        same_probes = np.random.default_rng(seed)
        lda = Discriminants(x - x.mean(axis=0), classes, groups, same_probes, n_threads)
        return lda.best(classes, usual_starts(units)).error

    some = x[:: 1 + len(x) // _RANKED_ROWS]
    ranks = plain_ranks(some, np.ones(len(some)), _KNOTS)
    shares = np.clip(ranks.levels / 12**0.5 + 0.5, 0.5 / _KNOTS, 1 - 0.5 / _KNOTS)
    ranks = replace(ranks, levels=single(special.ndtri(shares)))
    plain, ranked = error(x, units), error(ranks(x), np.ones(len(units)))
    chance = 2 * np.sqrt((plain + ranked) / min(len(x), PROBES))
    return ranks if plain - ranked > max(_GAIN * plain, chance) else None
