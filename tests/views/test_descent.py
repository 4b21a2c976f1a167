"""The gradients that views are learned by, against finite differences of real leave-one-out."""

from functools import partial

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import expit, log_softmax

from codesearch.learners.adam import adam
from codesearch.learners.kernel.kernels import TIP
from codesearch.learners.views.descent import Descent
from codesearch.learners.views.linear import LinearMap
from codesearch.learners.views.ranked import Curves
from codesearch.learners.views.view import Effort
from codesearch.training.routed.maps import ProjectionMap, WeightsMap

ROWS = np.arange(24)


def slope_of(function, point, direction, step=1e-6):
    return (function(point + step * direction) - function(point - step * direction)) / (2 * step)


@pytest.mark.parametrize("by_odds", [False, True])
def test_the_slopes_are_those_of_retraining_without_each_row(by_odds):
    rng, classes = np.random.default_rng(0), ROWS // 8
    X, weights, truth = rng.normal(size=(24, 3)), rng.uniform(0.5, 2, 24), np.eye(3)[classes]
    gram, shares, centred = np.exp(-cdist(X, X)), weights / weights.sum(), truth - 1 / 3

    def loss(gram, sharpness=0.4):
        margins = np.empty((24, 3))
        for row in ROWS:
            rest = np.delete(ROWS, row)
            system = gram[np.ix_(rest, rest)] + 0.2 * np.eye(23)
            margins[row] = gram[row, rest] @ np.linalg.solve(system, centred[rest])
        if by_odds:
            return -shares @ log_softmax(8 * expit(sharpness) * margins, axis=1)[ROWS, classes]
        return np.log(shares @ np.square(centred - margins).sum(axis=1)) / 2

    descent = Descent.on(X, classes, weights, Effort(), rng, by_odds)
    by_gram, by_sharpness = descent.slopes(gram, ROWS, 0.2, 0.4)
    direction = np.cov(rng.normal(size=(24, 3)))
    assert np.vdot(by_gram, direction) == pytest.approx(slope_of(loss, gram, direction), rel=1e-4)
    assert by_sharpness == pytest.approx(slope_of(lambda s: loss(gram, s), 0.4, 1), abs=1e-6)


def by_curves(X, values):
    rises = np.exp(values[0] + values[1][:, None] + values[2]) / 16
    heights = np.pad(rises.cumsum(axis=1), ((0, 0), (1, 0)))
    z = [np.interp(x, np.linspace(0, 1, 17), own) for x, own in zip(X.T, heights, strict=True)]
    return cdist(np.transpose(z), np.transpose(z), "cityblock")


def by_linear_map(X, values):
    z, power = X * np.exp(values[0] + values[1]), 2
    if values[3].size:
        z, power = z + z @ values[3], 0.5 + 1.5 * expit(values[2][0])
    return (cdist(z, z, "sqeuclidean") + TIP) ** (power / 2) - TIP ** (power / 2)


def by_weights(X, values, n_numbers=4):
    weights = np.exp(values[0] + values[1])[[0, 1, 2, 2]]
    z, squared = X * weights, X[:, n_numbers:] * weights[n_numbers:] ** 0.5
    return cdist(z[:, :n_numbers], z[:, :n_numbers], "cityblock") + cdist(
        squared, squared, "sqeuclidean"
    )


def by_projection(X, values):
    steps, (log_gamma, bend) = np.sqrt(np.square(AXES).mean(axis=1))[:, None], values[3]
    z = X @ (np.exp(values[0] + log_gamma) * (AXES + steps * values[1])) @ values[2]
    return (cdist(z, z, "sqeuclidean") + 1e-9) ** expit(bend)


PARTS, AXES = np.array([0, 1, 2, 2]), np.arange(8.0).reshape(4, 2) / 8 - 0.3


@pytest.mark.parametrize(
    ("new_map", "reference"),
    [
        (lambda X: WeightsMap(X, PARTS, None, np.ones(3)), by_weights),
        (
            lambda X: WeightsMap(sparse.csr_array(X), PARTS, 1, np.ones(3)),
            partial(by_weights, n_numbers=1),
        ),
        (lambda X: ProjectionMap(X, AXES), by_projection),
        (lambda X: Curves(X, np.zeros(4)), by_curves),
        (LinearMap, by_linear_map),
        (lambda X: LinearMap(X, has_matrix=True, has_power=True), by_linear_map),
    ],
)
def test_a_map_gives_its_exponents_and_their_gradient(new_map, reference):
    rng = np.random.default_rng(1)
    X, slopes = rng.random((24, 4)).round(1), np.cov(rng.normal(size=(24, 3)))
    view = new_map(X)
    values = [one + rng.normal(size=one.shape) / 4 for one in view.start]
    exponents, backward = view.exponents(values, ROWS)
    np.testing.assert_allclose(exponents, reference(X, values), atol=1e-4)
    for at, found in enumerate(backward(slopes.astype(np.float32))):

        def total(own, at=at):
            return np.vdot(slopes, reference(X, [*values[:at], own, *values[at + 1 :]]))

        direction = rng.normal(size=values[at].shape)
        expected = slope_of(total, values[at], direction)
        assert np.vdot(found, direction) == pytest.approx(expected, rel=2e-3, abs=1e-3)


def test_adam_settles_at_the_minimum():
    found = adam([np.zeros(2)], [0.2], lambda values: [values[0] - [1, -2]], 120, momentum=0.6)
    np.testing.assert_allclose(found[0], [1, -2], atol=0.01)
