"""Which copies of a row are observations of their own, and how observations are dealt."""

import numpy as np
import pandas as pd
import pytest

from codesearch.data.folds import Observations
from codesearch.training.samples import prepare_samples

N = 600


def texts(rng):
    return pd.DataFrame({"text": [f"item {n} of lot {n * 7 % 13}" for n in range(N)]})


def measurements(rng):
    return pd.DataFrame(rng.normal(size=(N, 4)))


def samples_of(table, rows, y=None, weights=None):
    X = table(np.random.default_rng(0)).iloc[rows]
    y = rows % 4 if y is None else y
    return prepare_samples(X, y, scale=True, sample_weight=weights, merge=True)


def zipf_rows(seed=0):
    odds = 1 / np.arange(1, N + 1)
    return np.random.default_rng(seed).choice(N, 2000, p=odds / odds.sum())


def test_texts_that_recur_count_as_often_as_they_occur_also_as_a_tally():
    rows, counts = np.unique(zipf_rows(), return_counts=True)
    for samples in (samples_of(texts, zipf_rows()), samples_of(texts, rows, weights=counts)):
        assert sorted(samples.draws) == sorted(counts)


@pytest.mark.parametrize("table", [texts, measurements])
@pytest.mark.parametrize("copied", [N, N // 3])
def test_a_table_that_was_copied_in_whole_or_part_has_each_observation_once(table, copied):
    samples = samples_of(table, np.r_[:N, :copied])
    assert (len(samples.observations.rows), samples.groups) == (N, None)


@pytest.mark.parametrize("table", [texts, measurements])
@pytest.mark.parametrize("bounds", [(1, 4), (1, 1000), (500, 3000)])
def test_weights_that_are_no_tally_add_no_observations(table, bounds):
    weights = np.random.default_rng(1).integers(*bounds, N)
    assert samples_of(table, np.arange(N), weights=weights).draws is None


def test_resampled_measurements_are_one_observation_each_and_a_stock_row_is_many():
    assert samples_of(measurements, np.random.default_rng(1).integers(N, size=N)).draws is None
    assert samples_of(measurements, np.r_[:N, [0] * 199]).draws.max() == 200


def test_a_measurement_with_two_labels_stays_on_one_side():
    rows = np.r_[:N, :N]
    samples = samples_of(measurements, rows, rows % 4 + (np.arange(2 * N) >= 2 * N - 60))
    assert (len(samples.data), len(set(samples.groups))) == (N + 60, N)


@pytest.mark.parametrize("seed", range(5))
def test_copies_go_to_different_folds_and_lone_rows_are_all_held_out(seed):
    rng = np.random.default_rng(seed)
    classes = np.sort(np.r_[rng.integers(10, size=300), 10:40])
    draws = np.where(classes < 10, rng.integers(1, 6, 330), 1)
    drawn = Observations.of(classes, None, draws)
    folds = drawn.folds(5, rng)
    assert len(set(zip(drawn.rows, folds, strict=True))) == draws.sum()
    assert drawn.is_lone.sum() == 30
    assert (drawn.folds(5, rng, most=100)[drawn.is_lone] == 0).all()
    assert (drawn.folds(5, rng, with_lone=False)[drawn.is_lone] == -1).all()
