"""The integer arithmetic and the training of its network, against plain references."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import log_softmax, softmax

from codesearch.data.preprocessing import Preprocessor
from codesearch.learners.trainer import TrainingSet
from codesearch.model.device.bank import Units
from codesearch.model.device.layers import MISSING, TOP, fraction, half_to
from codesearch.training.device import shapes
from codesearch.training.device.inputs import DeviceInputs
from codesearch.training.device.network import DeviceNetwork
from codesearch.training.device.quantising import quantised, start_rounding
from codesearch.training.distillation.network import BATCH
from codesearch.training.distillation.teacher import made_up_rows

FAMILIES = shapes.ONE_LAYER, shapes.TWO_LAYERS, shapes.RBF, shapes.LAPLACIAN


def prepared(X):
    preprocessor = Preprocessor(True).fit(X)
    return preprocessor, preprocessor.transform(X), preprocessor.unscaled().transform(X)


def untrained(X, family, n_pieces=4, n_bits=8):
    rng, (*scaled, raw) = np.random.default_rng(0), prepared(X)
    inputs = DeviceInputs.of("cortex-m0", *scaled, raw)
    curves, levels = inputs.first_curves(n_pieces)
    features = inputs.bank(curves, (), 0, 0).features(raw)
    places = (curves.places(features) / 256).astype("f4")
    layers = shapes.DeviceShape(family, n_pieces, 9).layers(curves.width, 3)
    network = DeviceNetwork(levels, curves.sizes, layers, 3, places, rng)
    network.values += rng.normal(0, 0.03, len(network.values))
    network.parts[-1][:] = rng.normal(size=network.parts[-1].shape)
    return network, places, features, quantised(network, inputs, curves, places, n_bits)


def test_the_helpers_are_a_quotient_and_a_power():
    powers = np.arange(6000)
    assert half_to(powers) == pytest.approx(TOP * 0.5 ** (powers / 256), rel=0.008, abs=2)
    assert (np.diff(half_to(powers)) <= 0).all()
    assert fraction(np.array([0, 1, 2, 3, 9, 1]), np.array([3, 3, 3, 3, 3, 0])).tolist() == [
        0,
        85,
        170,
        255,
        255,
        255,
    ]


def test_whole_numbers_that_fit_go_in_as_they_are_and_others_keep_four_digits():
    rng = np.random.default_rng(0)
    normal, gaps = rng.normal(size=200), np.where(np.arange(200) % 9, 1, np.nan)
    X = np.c_[
        rng.integers(-32767, 32768, 200) * gaps,
        rng.integers(10**6, size=200),
        normal * 1e-9,
        1e9 + normal,
        np.full(200, 0.5),
        gaps * np.nan,
    ]
    units = Units.of(X)
    whole = units(X)
    assert (units.offsets[0], units.scales[0]) == (0, 1)
    assert (whole[np.isnan(X)] == MISSING).all()
    assert (whole[gaps > 0, 0] == X[gaps > 0, 0]).all()
    back = whole[:, 1:4] / units.scales[1:4] + units.offsets[1:4]
    assert (abs(back - X[:, 1:4]).max(axis=0) < 1e-4 * np.ptp(X[:, 1:4], axis=0)).all()
    assert abs(whole[:, 1:5]).max() <= 16_000
    assert units(np.full((2, 6), 1e300) * [[1], [-1]])[:, 2].tolist() == [32767, -32767]
    assert units(np.full((2, 6), 2.5) * [[1], [-1]])[:, 0].tolist() == [3, -3]


@pytest.mark.parametrize("family", FAMILIES)
def test_the_slopes_are_those_of_the_loss(family, table):
    network, places, *_ = untrained(table(BATCH)[0], family)
    targets = np.eye(3, dtype="f4")[:, np.arange(BATCH) % 3].copy()
    network.find_slopes(places.T.copy(), targets)
    start, rng = network.values.copy(), np.random.default_rng(1)
    for part, slopes in zip(network.parts, [one.copy() for one in network._slopes], strict=True):
        direction, losses = np.sign(slopes) * rng.random(part.shape), []
        for sign in (1, -1):
            network.values[:] = start
            part += sign * 1e-3 * direction
            losses.append(
                -(targets * log_softmax(network.scores(places).astype(float), 0)).sum() / BATCH
            )
        assert (losses[0] - losses[1]) / 2e-3 == pytest.approx((slopes * direction).sum(), rel=0.03)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_bytes_are_the_networks_probabilities(family, table):
    network, places, features, bank = untrained(table(300)[0], family)
    shares, expected = bank.answers(features)[1], softmax(network.scores(places), 0).T
    assert (shares.sum(axis=1) == 255).all()
    assert expected.std(axis=0).max() > 0.03
    assert abs(shares / 255 - expected).mean() < 0.01


def test_a_model_whose_sums_could_overflow_is_refused(table):
    bank = untrained(table(300)[0], shapes.ONE_LAYER)[-1]
    hidden, last = bank.layers
    with pytest.raises(ValueError, match="overflow"):
        replace(bank, layers=(hidden, replace(last, bias_shift=20))).check()


def test_made_up_rows_keep_categories_and_gaps_whole(table):
    X, y = table(300)
    preprocessor = Preprocessor(True).fit(X)
    real = preprocessor.transform(X)
    rows, _ = made_up_rows(
        TrainingSet(real, y, np.ones(300), 3, preprocessor), real, 4000, np.random.default_rng(0)
    )
    origins = preprocessor.feature_of_output
    assert set(np.unique(rows[:, origins == 1].sum(axis=1))) == {1}
    assert set(np.unique(rows[:, len(preprocessor.means) :])) == {0, 1}
    assert abs(rows[rows[:, -1] == 1, 1]).max() < 1e-6  # A gap is the mean.
    assert 0.05 < rows[:, -1].mean() < 0.15
    assert len(np.unique(rows[:, 0])) > 3000


def test_weights_of_four_bits_lose_nothing_more_once_they_are_learned_as_such(table):
    X = table(BATCH)[0]
    network, places, features, bank = untrained(X, shapes.TWO_LAYERS, n_bits=4)
    start_rounding(network, 4)
    network.values[:] = np.rint(network.held() / network.steps) * network.steps
    inputs = DeviceInputs.of("avr", *prepared(X))
    bank = quantised(network, inputs, bank.curves, places, 4)
    assert [abs(layer.weights).max() for layer in bank.layers] == [7, 7, 7]
    assert bank.layers[1].stored.shape == (9, 5)
    expected = softmax(network.scores(places), 0).T
    assert abs(bank.answers(features)[1] / 255 - expected).mean() < 0.005
