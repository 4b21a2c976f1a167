"""What a table's columns are taken for, beyond plain numbers and categories."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.data.preprocessing.categories import (
    MANY_VALUES,
    MAX_CATEGORIES,
    factorize,
    is_free_text,
    trimmed,
)
from codesearch.data.preprocessing.encoder import Encoded
from codesearch.data.preprocessing.evidence_of_use import joining_helps, text_tells
from codesearch.data.preprocessing.inputs import as_series, column_at
from codesearch.data.preprocessing.letters import ANALYZERS, words_in
from codesearch.data.preprocessing.lexicon import Lexicon, texts_of
from codesearch.data.preprocessing.times import Dates, Durations, MonthNames

# What a user may say of a column. Any of these makes it a feature, whatever it holds.
KEEP, TEXT, CATEGORY, USE = "keep", "text", "category", "use"
# Values that occur once show that new ones will come: this share of the cells, within these counts.
_SINGLE_SHARE, _SINGLES = 0.1, (6, 20)
_SHORT, _SAMPLE = 200, 5000  # characters of a usual text; texts whose words are compared

Time = Dates | MonthNames | Durations
Derived = Time | Lexicon | Encoded
_KINDS = {kind.kind: kind for kind in (Dates, MonthNames, Durations, Lexicon, Encoded)}


@dataclass(frozen=True)
class Reading:
    """How columns are read. A plain model has only numbers and small categories, as C can."""

    is_plain: bool = False
    kept: Mapping[int, str] = field(default_factory=dict)  # what the user said of some columns
    encoder: str | None = None
    subject: int | None = None  # an ID that is no feature, but is looked up
    hash_bits: int | None = None  # With these, a plain model reads text too, by portable lexicons.


USUAL_READING = Reading()


def times_and_texts(
    columns: Mapping[int, Any], classes: Array | None, reading: Reading, is_alone: bool
) -> tuple[list[Time], list[int]]:
    """Of the columns that hold no numbers: the times, and the positions of those that give terms.

    Terms count where they say something about the `classes`, or are those of a column that does.
    """
    if reading.is_plain and not reading.hash_bits:
        if TEXT in reading.kept.values():
            raise InputError(
                "This kind of model cannot take text. Name the column as a category, or leave "
                "out the limit or the learner."
            )
        return [], []
    times, texts, doubtful = list[Time](), list[int](), list[int]()
    for at, column in columns.items():
        n_values, n_filled, n_single = _counted(column)
        said, is_time = reading.kept.get(at), column.dtype.kind in "mM"
        is_free = is_free_text(n_values, n_filled)
        if said == CATEGORY or (said == KEEP and not is_free and not is_time):
            continue
        if said != TEXT and (time := _as_time(at, column)):
            times.append(time)
        elif said == TEXT or (not is_time and is_free and (said or is_alone)):
            texts.append(at)
        elif is_time:
            continue
        # Terms can only add to a value where new values come, or where many share their words.
        elif n_single >= np.clip(_SINGLE_SHARE * n_filled, *_SINGLES) or (
            n_values > MAX_CATEGORIES and _n_shared(_words(column)) > MANY_VALUES
        ):
            tells = classes is None or reading.encoder or text_tells(column, classes)
            (texts if tells else doubtful).append(at)
    known = {word for at in texts if doubtful for word in _words(columns[at])}
    texts += [at for at in doubtful if known and _share_in(known, _words(columns[at])) > 0.5]
    return [] if reading.is_plain else times, sorted(texts)


def text_features(
    columns: Mapping[int, Any], classes: Array | None, reading: Reading
) -> list[Derived]:
    """Each column's own terms. Short ones also give those of their joined text, if that helps."""
    features: list[Derived] = []
    encoder, bits = reading.encoder, reading.hash_bits
    for at, column in columns.items():
        features += [Lexicon.of(at, column, analyzer, bits) for analyzer in ANALYZERS]
        features += [Encoded.of(at, encoder)] if encoder else []
    parts = list(columns.values())
    if len(parts) > 1 and all(np.median([*map(len, texts_of(one)[1])]) < _SHORT for one in parts):
        text, (first, *further) = _joined(parts), columns
        if classes is None or joining_helps(parts, as_series(text), classes):
            features += [
                replace(Lexicon.of(first, text, a, bits), further=further) for a in ANALYZERS
            ]
    return features


def cells_for(derived: Derived, X: Any) -> Any:
    """The column of a matched X of which these features are made."""
    if isinstance(derived, Lexicon) and derived.further:
        return _joined([column_at(X, at) for at in (derived.position, *derived.further)])
    column = column_at(X, derived.position)
    return column if isinstance(derived, Lexicon | Encoded) else as_series(column)


def _joined(columns: list[Any]) -> list[str]:
    cells = (np.array(texts, object)[codes] for codes, texts in map(texts_of, columns))
    return [" ".join(filter(None, row)) for row in zip(*cells, strict=True)]


def _words(column: Any) -> list[str]:
    texts = sorted(texts_of(column)[1])
    words = words_in(" ".join(texts[:: 1 + len(texts) // _SAMPLE]).casefold())
    return [word for word in words if not word.isdigit()]


def _n_shared(words: list[str]) -> int:
    return sum(count > 1 for count in Counter(words).values())


def _share_in(known: set[str], words: list[str]) -> float:
    return sum(word in known for word in words) / max(1, len(words))


def _as_time(position: int, column: Any) -> Time | None:
    if column.dtype.kind in "mM":
        return (Dates if column.dtype.kind == "M" else Durations).of(position, column)
    return (
        Dates.of(position, column)
        or Durations.of(position, column)
        or MonthNames.of(position, column)
    )


def _counted(column: Any) -> tuple[int, int, int]:
    """Its different values, its filled cells, and the values that occur once."""
    codes, names = factorize(column)
    counts = np.bincount(codes[codes >= 0], minlength=len(names))
    counts = counts[np.array([bool(trimmed(name)) for name in names], bool)]
    return len(counts), int(counts.sum()), int(np.count_nonzero(counts == 1))


def derived_to_state(derived: Sequence[Derived]) -> tuple[list[dict[str, Any]], dict[str, Array]]:
    """As JSON values and named arrays."""
    states: list[dict[str, Any]] = [{"kind": one.kind} | asdict(one) for one in derived]
    arrays = {}
    for at, state in enumerate(states):
        for name in [name for name, one in state.items() if isinstance(one, np.ndarray)]:
            arrays[f"derived{at}.{name}"] = state.pop(name)
    return states, arrays


def derived_from_state(states: list[dict[str, Any]], arrays: dict[str, Array]) -> list[Derived]:
    """Raises KeyError or TypeError if one is incomplete."""
    derived = []
    for at, state in enumerate(map(dict, states)):
        state |= {key.partition(".")[2]: a for key, a in arrays.items() if f"derived{at}." in key}
        derived.append(_KINDS[state.pop("kind")](**state))
    return derived
