"""What a table's column is taken for, beyond a plain number or category."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from codesearch.core.arrays import Array
from codesearch.data.preprocessing.categories import (
    MAX_CATEGORIES,
    factorize,
    is_free_text,
    trimmed,
)
from codesearch.data.preprocessing.encoder import Encoded
from codesearch.data.preprocessing.evidence_of_use import are_sentences, text_tells
from codesearch.data.preprocessing.lexicon import ANALYZERS, Lexicon
from codesearch.data.preprocessing.times import Dates, Durations, MonthNames

# Values that occur once show that new ones will come: this share of the cells, within these counts.
_SINGLE_SHARE, _SINGLES = 0.1, (6, 20)

Derived = Dates | MonthNames | Durations | Lexicon | Encoded
_KINDS = {kind.kind: kind for kind in (Dates, MonthNames, Durations, Lexicon, Encoded)}


@dataclass(frozen=True)
class Reading:
    """How columns are read. A plain model has only numbers and small categories, as C can."""

    is_plain: bool = False
    kept: tuple[int, ...] = ()  # A number there stays one, and values that repeat are categories.
    encoder: str | None = None
    subject: int | None = None  # an ID that is no feature, but is looked up


def derived_from(
    position: int, column: Any, reading: Reading, classes: Array | None, is_alone: bool = False
) -> list[Derived]:
    """The features that are made of a column that holds no numbers; none for categories.

    With `classes`, terms must say something about them, unless the column has nothing else to
    offer and `is_alone`.
    """
    if reading.is_plain:
        return []
    is_kept = position in reading.kept
    # A user's word makes a column a category, unless its values hardly repeat.
    if is_kept and column.dtype.kind not in "mM" and not is_free_text(*_counted(column)[:2]):
        return []
    if time := _as_time(position, column):
        return [time]
    if not _has_terms(column, None if reading.encoder or is_kept else classes, is_alone):
        return []
    words: list[Derived] = [Lexicon.of(position, column, analyzer) for analyzer in ANALYZERS]
    return words + ([Encoded.of(position, reading.encoder)] if reading.encoder else [])


def gives_features(column: Any, classes: Array | None = None, is_alone: bool = False) -> bool:
    """Whether `derived_from` would give any, under the usual reading."""
    return bool(_as_time(0, column)) or _has_terms(column, classes, is_alone)


def _as_time(position: int, column: Any) -> Derived | None:
    if column.dtype.kind in "mM":
        return (Dates if column.dtype.kind == "M" else Durations).of(position, column)
    return (
        Dates.of(position, column)
        or Durations.of(position, column)
        or MonthNames.of(position, column)
    )


def _has_terms(column: Any, classes: Array | None, is_alone: bool) -> bool:
    """Terms can only add to a value where new rows bring new values."""
    if column.dtype.kind in "mM":
        return False
    n_values, n_filled, n_single = _counted(column)
    is_open = n_single >= np.clip(_SINGLE_SHARE * n_filled, *_SINGLES)
    if not (is_open or (n_values > MAX_CATEGORIES and are_sentences(column))):
        return False
    is_all_there_is = is_alone and is_free_text(n_values, n_filled)
    return classes is None or is_all_there_is or text_tells(column, classes)


def _counted(column: Any) -> tuple[int, int, int]:
    """Its different values, its filled cells, and the values that occur once."""
    codes, names = factorize(column)
    counts = np.bincount(codes[codes >= 0], minlength=len(names))
    counts = counts[np.array([bool(trimmed(name)) for name in names], bool)]
    return len(counts), int(counts.sum()), int(np.count_nonzero(counts == 1))


def derived_to_state(derived: Derived) -> dict[str, Any]:
    """As JSON values."""
    return {"kind": derived.kind} | asdict(derived)


def derived_from_state(state: dict[str, Any]) -> Derived:
    """Raises KeyError or TypeError if it is incomplete."""
    return _KINDS[state["kind"]](**{name: one for name, one in state.items() if name != "kind"})
