"""Text, dates, durations, large categories and codes, as the preprocessor reads them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from codesearch import InputError
from codesearch.data.preprocessing import Preprocessor
from codesearch.data.preprocessing.column_kinds import Reading
from codesearch.data.preprocessing.evidence_of_use import are_codes
from codesearch.data.preprocessing.lexicon import term_hashes
from codesearch.data.preprocessing.surprises import Surprises
from codesearch.data.survey import survey_of
from codesearch.report.column_roles import column_roles
from codesearch.storage.preprocessor_state import preprocessor_from_state, preprocessor_to_state

RNG = np.random.default_rng(0)
TIMES = pd.Series(
    pd.Timestamp("2023-01-01") + pd.to_timedelta(RNG.uniform(0, 700, 300), "D")
).dt.floor("s")
WORDS = ["".join(RNG.choice(list("aeiklmnoprst"), 6)) for _ in range(300)]


def kind_of(values, tells=True, **reading):
    """The class follows the values' order, if they are to tell it."""
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"a": values, "n": rng.normal(size=len(values))})
    y = (
        3 * X["a"].rank(method="min").to_numpy(int) // (len(X) + 1)
        if tells
        else np.arange(len(X)) % 3
    )
    said = {how: [at] for at, how in reading.get("kept", {}).items()}
    left_out = survey_of(X, y, said=said, reading=Reading(**reading)).left_out
    roles = column_roles(Preprocessor(True).fit(X, None, y, left_out, Reading(**reading)), {})
    return next(kind for kind, names in roles.items() if "a" in names)


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([" ".join(RNG.choice(sorted(WORDS)[n : n + 9], 5)) for n in range(290)], "text"),
        (WORDS, "text"),
        (["".join(map(chr, RNG.integers(0x4E00, 0x4E20, 8))) for _ in range(300)], "text"),
        ([f"INV-{n}" for n in RNG.permutation(300)], "left out"),
        ([f"Order {n}" for n in RNG.permutation(300)], "left out"),
        ([RNG.bytes(16).hex() for _ in range(300)], "text"),  # It tells the class here.
        ([f"Vendor {n}" for n in RNG.integers(140, size=900)], "category"),
        (RNG.choice(["very good indeed", "not so good"], 300), "category"),
        (TIMES, "date"),
        (TIMES.dt.strftime("%d.%m.%Y"), "date"),
        (pd.date_range("2024-03-01", periods=10).strftime("%Y-%m-%d").repeat(30), "left out"),
        ([f"{d}/{m}/2024" for d, m in RNG.integers(1, 13, (300, 2))], "text"),
        (TIMES.dt.strftime("00:%M:%S"), "duration"),
        (pd.to_timedelta(RNG.uniform(1, 900, 300), "s"), "duration"),
        (TIMES.dt.strftime("%B"), "month"),
    ],
)
def test_what_a_column_is_taken_for(values, kind):
    assert kind_of(values) == kind


@pytest.mark.parametrize("dates", [TIMES, TIMES.dt.strftime("%Y-%m-%d"), TIMES.sort_values()])
def test_a_date_is_no_sign_that_its_own_neighbours_are_alike(dates):
    X = pd.DataFrame({"day": dates, "n": np.random.default_rng(1).normal(size=300)})
    survey = survey_of(X, np.arange(300) % 3)
    assert survey.groups is None and not survey.left_out


def test_text_and_rare_values_that_say_nothing_do_not_count():
    assert kind_of(WORDS, tells=False) == "left out"
    X = pd.DataFrame(
        {"a": [f"V{n}" for n in RNG.integers(300, size=3000)], "n": RNG.normal(size=3000)}
    )
    for y, width in ((X["n"] > 0, 101), (X["a"].str[-1] < "5", 302)):
        assert Preprocessor(True).fit(X, None, y.to_numpy(int)).n_features_out == width


def test_flags_change_it():
    assert kind_of(TIMES.dt.strftime("%B"), kept={0: "keep"}) == "category"
    assert kind_of(WORDS, is_plain=True) == kind_of(TIMES, is_plain=True) == "left out"


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%dT%H:%M:%S+02:00",
        "%d/%m/%Y %H:%M",
        "%m/%d/%Y %I:%M %p",
        "%d-%b-%y %H:%M",
        "%Y/%m/%d %H:%M:%S",
    ],
)
def test_a_date_gives_the_same_cycles_in_any_form_and_in_any_year(form):
    typed = Preprocessor(True).fit(TIMES.to_frame("a")).transform(TIMES.to_frame("a"))
    fitted = Preprocessor(True).fit(written := TIMES.dt.strftime(form).to_frame("a"))
    assert np.array_equal(fitted.transform(written), typed)
    assert np.array_equal(fitted.transform((TIMES + pd.DateOffset(years=28)).to_frame("a")), typed)
    assert np.array_equal(typed[:, 2:14].argmax(axis=1), TIMES.dt.month - 1)
    assert np.array_equal(typed[:, 16:23].argmax(axis=1), (TIMES.dt.day_of_week - 3) % 7)


@pytest.mark.parametrize("trained", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y"])
@pytest.mark.parametrize("saved", ["%d/%m/%Y", "%m/%d/%Y"])
def test_day_and_month_are_told_by_training_and_another_order_is_refused(trained, saved):
    days = TIMES.dt.floor("D")
    fitted = Preprocessor(True).fit(days.dt.strftime(trained).to_frame("a"))
    right, new = fitted.transform(days.to_frame("a")), days.dt.strftime(saved).to_frame("a")
    if trained == saved:
        assert np.array_equal(fitted.transform(new), right)
    else:
        with pytest.raises(InputError, match="year first"):
            Surprises(fitted).add(new[:100]).add(new[100:]).notes()
    alone = Surprises(fitted).add(pd.DataFrame({"a": ["03/04/2024"]}))
    assert len(alone.notes()) == (trained == "%Y-%m-%d")


def test_a_month_that_only_says_how_late_it_is_is_no_feature():
    spring = TIMES[TIMES < "2023-05-01"].to_frame("a")
    assert Preprocessor(True).fit(spring).derived[0].cycles == ["weekday", "hour"]


def test_what_cannot_be_read_is_missing_and_counted():
    fitted = Preprocessor(True).fit(TIMES.astype(str).to_frame("a"))
    new = pd.DataFrame({"a": ["2024-02-30", None, "soon", "2024-02-03"]})
    assert fitted.transform(new).any(axis=1).tolist() == [False, False, False, True]
    assert Surprises(fitted).add(new).notes()[0].startswith("2 of 4 rows had a date")


def test_text_equals_scikit_learns_tfidf_and_survives_its_state():
    texts = sorted({" ".join(RNG.choice(WORDS[:40], 6)) for _ in range(100)})
    fitted = preprocessor_from_state(*preprocessor_to_state(Preprocessor(True).fit(texts)))
    peers = [
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True),
    ]
    new = [texts[0].upper(), f"  {texts[1]} "]
    rows, start = fitted.transform(new).toarray(), 0
    for peer, lexicon in zip(peers, fitted.derived, strict=True):
        expected = peer.fit([*texts, ""]).transform(new).toarray() * 0.5**0.5
        places = {one: at for at, one in enumerate(lexicon.hashes.tolist(), start)}
        own = [places[one] for one in term_hashes(peer.get_feature_names_out()).tolist()]
        assert len(own) == len(places)
        np.testing.assert_allclose(rows[:, own], expected, atol=1e-6)
        start += lexicon.sizes[0]


def test_unknown_and_empty_texts_lie_as_far_from_the_training_texts_as_those_from_each_other():
    fitted = Preprocessor(True).fit(WORDS)
    known, odd = fitted.transform(WORDS), fitted.transform(["", "zzz qqq", "退款"])
    np.testing.assert_allclose(odd.power(2).sum(axis=1), 1, atol=1e-6)
    assert (odd @ known.T).nnz == 0


def test_a_large_category_keeps_every_value_at_one_entry_for_each_row():
    X = pd.DataFrame({"a": [f"V{n}" for n in np.arange(30_000) % 5000]})
    rows = Preprocessor(True).fit(X).transform(X)
    assert (rows.shape[1], rows.nnz) == (5001, 30_000)  # with the mark for unknown values


@pytest.mark.parametrize("seed", range(5))
def test_numbers_are_codes_only_where_their_order_says_nothing(seed):
    rng = np.random.default_rng(seed)
    places, numbers = (
        rng.integers(30, size=1500),
        np.sort(rng.choice(np.arange(1000.0, 9999), 30, False)),
    )
    is_noise, noise = rng.random(1500) < 0.5, rng.integers(5, size=1500)
    assert are_codes(numbers[places], np.where(is_noise, noise, rng.integers(5, size=30)[places]))
    assert not are_codes(numbers[places], np.where(is_noise, noise, places // 6))
    assert not are_codes(numbers[places], noise)
