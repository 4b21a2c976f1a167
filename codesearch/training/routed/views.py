"""Learns the views of a routed code, on batches of neighbouring subclasses.

A random batch of many classes would hold one row of each, and teach nothing.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse, special
from sklearn.utils.extmath import randomized_svd

from codesearch.core.arrays import Array, Rows
from codesearch.learners.kernel.kernels import LARGEST_EXPONENT, dense
from codesearch.learners.ridge.system import RidgeSystem
from codesearch.learners.views.descent import Descent
from codesearch.learners.views.ranked import RankedView, plain_ranks
from codesearch.learners.views.view import single
from codesearch.model.routed.similarity import Similarity
from codesearch.training.routed.discriminants import (
    PROBES,
    Discriminants,
    scalings_of,
    usual_starts,
)
from codesearch.training.routed.maps import ProjectionMap, WeightsMap
from codesearch.training.routed.roles import FoldRoles
from codesearch.training.routed.subclasses import means_of, runs_of, subclasses_of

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
class FeatureKinds:
    """What the views know of the prepared features."""

    units: Array  # their other plausible scale, such as that in which they were measured
    parts: Array | None = None  # of a sparse table: the features of a part share their weight
    n_numbers: int = 0  # which come first
    is_encoded: Array | None = None  # whether each is an encoder's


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
    lda = Discriminants(x, classes, groups, rng, n_threads)
    first = lda.best(classes, usual_starts(units))
    subclasses = subclasses_of(x @ first.axes, classes)
    batches = _Neighbourhoods(x, subclasses, first.axes, rng)
    starts = [(first.scales, first.shrinkage)]
    descent = Descent(
        classes,
        np.ones(len(rows)),
        batches,
        _STEPS[0],
        False,
        0.9,
        2,
        n_threads,
        deadline,
    )
    if kinds.parts is not None:
        whole = joint_views(sparse.csr_array(roles.X[rows]), kinds, descent)
    elif basis is None:
        whole = _stretched(x, scalings_of(units), descent)
        starts.append((np.asarray(whole[0].scales), 0.7))
    else:
        spread = 2 * float(np.square(x - means_of(x, classes)[classes]).sum(axis=1).mean())
        whole = [Similarity(gamma=0.5 / (spread**0.5 or 1))]
    axes = lda.best(subclasses, starts).axes
    batches = _Neighbourhoods(x, subclasses_of(x @ axes, classes), axes, rng)
    projected = _projected(
        x,
        axes,
        replace(descent, draw=batches, n_steps=steps),
    )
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

    def __call__(self) -> Array:
        anchor = self._centres[self._rng.choice(self.subclasses)]
        order = np.argsort(self._half_norms - self._centres @ anchor)
        count = np.searchsorted(np.cumsum(self._sizes[order]), _BATCH) + 1
        return np.concatenate([self._rows[at] for at in order[:count]])


def _without_idle(axes: Array, neighbourhoods: list[Array]) -> Array:
    """Turned, and without the directions along which neighbours hardly differ."""
    points = [(one - one.mean(axis=0)) @ axes for one in neighbourhoods]
    scatter = sum(one.T @ one / (np.vdot(one, one) or 1) for one in points)
    variances, directions = np.linalg.eigh(np.asarray(scatter, np.float64))
    n_idle = np.searchsorted(np.cumsum(variances), _IDLE * variances.sum())
    return single(axes @ directions[:, min(n_idle, len(variances) - 1) :])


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


def _projected(x: Array, axes: Array, descent: Descent) -> Similarity:
    axes = axes / (float(np.sqrt((x[descent.draw()] @ axes).var(axis=0).sum())) or 1.0) * 0.7
    values, ridge = descent.run(learned := ProjectionMap(x, axes))
    shifted, mix, power = learned.parts(values)
    axes = _without_idle(shifted @ mix, [x[descent.draw()] for _ in range(20)])
    return Similarity(axes, None, 1 + (power > 1.5), 1, ridge)


def _stretched(x: Array, scalings: list[Array], descent: Descent) -> list[Similarity]:
    """Views with a weight for each feature, under the Laplacian kernel: learned, and as it started.

    The start is the scaling with the lower left-out error. It is better where few rows use each
    feature.
    """
    probes = [descent.draw() for _ in range(3)]

    def start_from(scales: Array) -> tuple[float, Array]:
        start, loss = WeightsMap(x, np.arange(len(scales)), None, scales), 0.0
        exponents = [start.exponents(start.start, rows)[0] for rows in probes]
        typical = float(np.mean([one.mean() for one in exponents])) or 1.0
        for own, classes in zip(exponents, (descent.classes[rows] for rows in probes), strict=True):
            gram = np.exp(-np.minimum(own / typical, LARGEST_EXPONENT))
            system = RidgeSystem(gram, np.full(len(own), Similarity.ridge))
            targets = (classes[:, None] == np.unique(classes)).astype(np.float32)
            loss += np.log(
                np.square(system.solve(targets) / system.inverse.diagonal()[:, None]).sum()
            )
        return loss, scales / typical

    start = min(map(start_from, scalings), key=lambda one: one[0])[1]
    values, ridge = descent.run(learned := WeightsMap(x, np.arange(len(start)), None, start))
    return [replace(learned.view(one), ridge=ridge) for one in (learned.weights(values), start)]


def joint_views(X: Rows, kinds: FeatureKinds, descent: Descent) -> list[Similarity]:
    """Views of a sparse table, with a learned weight for each number, category and text.

    The first has all parts. With an encoder, one lacks it, and one has it alone.
    """
    parts, probes = np.asarray(kinds.parts), X[descent.draw()]
    even = WeightsMap(X, parts, kinds.n_numbers, np.ones(parts.max() + 1))

    def at_usual_scale(weights: Array) -> Array:
        points = (one := even.view(weights))(probes)
        return weights * _TYPICAL_EXPONENT / (float(one.distances(points, points).mean()) or 1.0)

    learned = replace(even, first=at_usual_scale(even.first))
    values, ridge = descent.run(learned)
    named: dict[str | None, Array] = {None: (weights := learned.weights(values))}
    if kinds.is_encoded is not None:
        is_encoded = np.bincount(parts, kinds.is_encoded) > 0
        named |= {
            "words": at_usual_scale(weights * ~is_encoded),
            "encoder": at_usual_scale(weights * is_encoded),
        }
    return [replace(even.view(own), ridge=ridge, name=name) for name, own in named.items()]
