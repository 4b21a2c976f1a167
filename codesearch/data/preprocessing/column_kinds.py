"""What a table's column is taken for, beyond a plain number or category."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from codesearch.core.arrays import Array
from codesearch.data.preprocessing.categories import factorize, is_free_text, trimmed
from codesearch.data.preprocessing.encoder import Encoded
from codesearch.data.preprocessing.evidence_of_use import text_tells
from codesearch.data.preprocessing.lexicon import ANALYZERS, Lexicon, holds_words
from codesearch.data.preprocessing.times import Dates, Durations, MonthNames

Derived = Dates | MonthNames | Durations | Lexicon | Encoded
_KINDS = {kind.kind: kind for kind in (Dates, MonthNames, Durations, Lexicon, Encoded)}


@dataclass(frozen=True)
class Reading:
    """How columns are read. A plain model has only numbers and small categories, as C can."""

    is_plain: bool = False
    kept: tuple[
        int, ...
    ] = ()  # positions: a number stays one, and values that repeat are categories
    encoder: str | None = None


def derived_from(
    position: int, column: Any, reading: Reading, classes: Array | None
) -> list[Derived]:
    """The features that are made of a column that holds no numbers; none for categories.

    With `classes`, text must say something about them.
    """
    if reading.is_plain:
        return []
    is_kept = position in reading.kept
    # A user's word makes a column a category, unless its values hardly repeat.
    is_category = (
        is_kept
        and column.dtype.kind not in "mM"
        and not is_free_text(column.astype(str).nunique(), len(column))
    )
    if not is_category and (time := _as_time(position, column)):
        return [time]
    if not _is_wordy(column, is_kept):
        return []
    if not (classes is None or reading.encoder or text_tells(column, classes)):
        return []
    words: list[Derived] = [Lexicon.of(position, column, analyzer) for analyzer in ANALYZERS]
    return words + ([Encoded.of(position, reading.encoder)] if reading.encoder else [])


def gives_features(column: Any, classes: Array | None = None) -> bool:
    """Whether `derived_from` would give any, under the usual reading."""
    if _as_time(0, column):
        return True
    return _is_wordy(column, False) and (classes is None or text_tells(column, classes))


def _as_time(position: int, column: Any) -> Derived | None:
    if column.dtype.kind in "mM":
        return (Dates if column.dtype.kind == "M" else Durations).of(position, column)
    return (
        Dates.of(position, column)
        or Durations.of(position, column)
        or MonthNames.of(position, column)
    )


def _is_wordy(column: Any, is_kept: bool) -> bool:
    if column.dtype.kind in "mM":
        return False
    codes, names = factorize(column)
    is_filled = np.array([*map(bool, map(trimmed, names)), False])
    texts = sorted(name for name in names if trimmed(name))
    return bool(texts) and holds_words(texts, int(is_filled[codes].sum()), is_kept)


def derived_to_state(derived: Derived) -> dict[str, Any]:
    """As JSON values."""
    return {"kind": derived.kind} | asdict(derived)


def derived_from_state(state: dict[str, Any]) -> Derived:
    """Raises KeyError or TypeError if it is incomplete."""
    return _KINDS[state["kind"]](**{name: one for name, one in state.items() if name != "kind"})
