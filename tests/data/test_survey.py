"""Which columns are no features, and which rows belong together."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.signal import lfilter

from codesearch.core.errors import InputError
from codesearch.data.survey import Survey, survey_of

N = 600


def table(seed=0, n=N):
    """Independent rows."""
    rng = np.random.default_rng(seed)
    classes = rng.integers(4, size=n)
    X = rng.normal(size=(n, 6)) + 2 * rng.normal(size=(4, 6))[classes]
    return pd.DataFrame(X, columns=list("abcdef")), classes


def patients(n_groups=60, likeness=0.8, seed=0):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.arange(N) % n_groups)
    X = np.sqrt(likeness) * rng.normal(size=(n_groups, 6))[groups]
    X += np.sqrt(1 - likeness) * rng.normal(size=(N, 6))
    classes = groups % 4 if n_groups > 10 else rng.integers(4, size=N)
    return pd.DataFrame(X, columns=list("abcdef")), classes, groups


def recording(memory=0.9, run=20, seed=0):
    rng = np.random.default_rng(seed)
    X = lfilter([1], [1, -memory], rng.normal(size=(N, 6)), axis=0)
    return pd.DataFrame(X, columns=list("abcdef")), rng.integers(4, size=N // run).repeat(run)


def same_partition(first, second):
    return len(set(first)) == len(set(second)) == len(set(zip(first, second, strict=True)))


@pytest.mark.parametrize(
    ("name", "spelled", "n_groups", "likeness"),
    [
        ("patient_id", "P{}".format, 60, 0),
        ("DeviceID", lambda n: 1000 + 7 * n, 30, 0),
        ("subject", int, 6, 0.3),
        ("rec", "R-{:03}".format, 40, 0.4),
        ("who", lambda n: chr(97 + n // 26) + chr(97 + n % 26), 60, 0.8),
        ("k", lambda n: n * 7919 % 1009, 300, 0.8),
    ],
)
def test_a_repeated_id_gives_the_groups_and_is_no_feature(name, spelled, n_groups, likeness):
    X, classes, groups = patients(n_groups, likeness)
    found = survey_of(X.assign(**{name: list(map(spelled, groups.tolist()))}), classes)
    assert list(found.left_out) == [6] and same_partition(found.groups, groups)
    assert f"{n_groups} groups" in found.grouping and name in found.grouping


def test_an_id_is_found_in_an_array_and_rows_without_one_stand_alone():
    X, classes, groups = patients()
    found = survey_of(np.c_[np.where(np.arange(N) < 5, np.nan, groups), X], classes)
    assert same_partition(found.groups, np.where(np.arange(N) < 5, -1 - np.arange(N), groups))


def test_of_nested_ids_the_outer_one_is_taken():
    X, classes, groups = patients()
    X = X.assign(visit_id=2 * groups + np.arange(N) % 2, patient_id=groups)
    assert same_partition(survey_of(X, classes).groups, groups)


def test_an_id_that_is_the_class_gives_no_groups():
    X, classes = table()
    classes = np.arange(N) % 30
    found = survey_of(X.assign(user_id=classes), classes)
    assert found.groups is None and list(found.left_out) == [6]


def test_the_user_has_the_last_word():
    X, classes, groups = patients()
    X = X.assign(unit=groups, t=np.arange(N))
    assert survey_of(X, classes, said={"keep": ["unit", 7]}) == Survey(kept={6: "keep", 7: "keep"})
    assert list(survey_of(X, classes, find_groups=False).left_out) == [7]
    with pytest.raises(InputError, match="keep has 'units'"):
        survey_of(X, classes, said={"keep": "units"})


@pytest.mark.parametrize("name", ["NO", "ID50", "ID", "index", "time", "vendor"])
@pytest.mark.parametrize("seed", range(3))
def test_a_measurement_or_a_category_stays_whatever_its_name(name, seed):
    (X, classes), rng = table(seed), np.random.default_rng(seed)
    values = (100 + 30 * classes + rng.normal(0, 8, N)).round()
    X[name] = [f"V{value:.0f}" for value in values] if name == "vendor" else values
    found = survey_of(X, classes)
    assert not found.left_out and found.groups is None


CLOCKS = {
    "row number": lambda rng: np.arange(N),
    "jittered": lambda rng: 5000 + np.cumsum(rng.uniform(8, 14, N)),
    "odometer": lambda rng: np.cumsum(rng.exponential(30, N)).round(),
    "newest first": lambda rng: -0.1 * np.arange(N),
    "with nights": lambda rng: np.cumsum(np.where(np.arange(N) % 50, 1.0, 900)),
    "with gaps": lambda rng: np.where(rng.random(N) < 0.05, np.nan, 2.5 * np.arange(N)),
    "since 1970": lambda rng: 1.7e12 + np.cumsum(rng.lognormal(5, 2, N)),
}


@pytest.mark.parametrize("kind", CLOCKS)
@pytest.mark.parametrize("form", [pd.DataFrame, np.asarray, sparse.csr_array])
def test_a_clock_is_known_by_what_it_holds(kind, form):
    X, classes = table()
    X.insert(2, "pressure", CLOCKS[kind](np.random.default_rng(0)))
    for rows in (np.arange(N), np.argsort(classes, kind="stable")):
        found = survey_of(form(X.iloc[rows]), classes[rows])
        assert list(found.left_out) == [2] and found.groups is None


@pytest.mark.parametrize("kind", ["row number", "jittered", "with nights", "since 1970"])
def test_a_clock_is_known_in_a_random_part_of_the_rows(kind):
    (X, classes), rng = table(), np.random.default_rng(0)
    X["pressure"], rows = CLOCKS[kind](rng), rng.permutation(N)[:420]
    assert list(survey_of(X.iloc[rows], classes[rows]).left_out) == [6]


def test_cycles_and_ranks_are_features_and_so_are_clocks_where_there_is_nothing_else():
    X, classes = table()
    assert not survey_of(X.assign(hour=np.arange(N) % 24), classes).left_out
    assert not survey_of(X.rank(), classes).left_out
    assert not survey_of(np.arange(2 * N).reshape(N, 2), classes).left_out


@pytest.mark.parametrize(("memory", "run"), [(0.5, 5), (0.9, 20), (0.99, 1), (0.995, 100)])
@pytest.mark.parametrize("clock", [None, "ticks", "dates", "text"])
def test_time_order_is_cut_into_stretches(memory, run, clock):
    (X, classes), rows = recording(memory, run), np.arange(N)
    if clock:
        days = pd.date_range("2025-01-01", periods=N)
        X["when"] = {"ticks": 0.5 * rows, "dates": days, "text": days.strftime("%m/%d/%Y")}[clock]
        rows = np.random.default_rng(0).permutation(N)
    found = survey_of(X.iloc[rows], classes[rows])
    in_time = found.groups[np.argsort(rows)]
    assert set(np.diff(in_time)) == {0, 1} and 6 <= in_time.max() + 1 <= N / 4
    assert list(found.left_out) == [6] * bool(clock) and "stretches" in found.grouping


def test_recordings_without_an_id_are_cut_where_they_meet():
    X, classes, groups = patients(60, 0.95)
    rows = np.argsort(groups, kind="stable")
    stretches = survey_of(X.iloc[rows], classes[rows]).groups
    assert len(set(zip(stretches, groups[rows], strict=True))) == 60


def test_one_drifting_feature_is_enough_where_the_classes_come_in_runs():
    drift, classes = recording(0.99)
    X = table()[0].assign(temperature=drift["a"])
    assert survey_of(X, classes).groups is not None


def test_an_uneven_clock_is_known_by_the_rows_beside_it():
    X, classes = recording()
    rates = np.random.default_rng(0).lognormal(0, 2, 20).repeat(N // 20)
    found = survey_of(X.assign(k=np.cumsum(np.random.default_rng(1).exponential(rates))), classes)
    assert list(found.left_out) == [6] and found.groups is not None


@pytest.mark.parametrize("n", [40, 200, 3000])
@pytest.mark.parametrize("seed", range(5))
def test_sorting_shuffling_and_repeating_set_nothing_off(n, seed):
    X, classes = table(seed, n)
    X = X.assign(b=X.a + X.b / 2, count=(3 * X.c + X.d).round(), kind=(X.e // 1).astype(str))
    X["class"] = classes
    orders = [X, X.sort_values("class"), X.loc[X.index.repeat(3)], X.sort_values(["kind", "class"])]
    orders += [X.sort_values("a"), X.sort_values(["class", "a"])] * (n > 100)
    for rows in orders:
        found = survey_of(rows.drop(columns="class"), rows["class"].to_numpy())
        assert not found.left_out and found.groups is None


def test_a_table_of_all_combinations_is_no_recording():
    X = pd.DataFrame(itertools.product(["low", "mid", "high", "top"], repeat=5))
    classes = (X == "top").sum(axis=1).clip(0, 3).to_numpy()
    assert survey_of(X, classes).groups is None
