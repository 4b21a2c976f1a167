"""What a table's column is taken for, beyond a plain number or category."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array
from codesearch.data.preprocessing.categories import factorize, is_free_text, trimmed
from codesearch.data.preprocessing.encoder import Encoded
from codesearch.data.preprocessing.lexicon import ANALYZERS, Lexicon, holds_words
from codesearch.data.preprocessing.times import Dates, Durations, MonthNames

Derived = Dates | MonthNames | Durations | Lexicon | Encoded
_KINDS = {kind.kind: kind for kind in (Dates, MonthNames, Durations, Lexicon, Encoded)}

_FEWEST_CODES, _ROWS_PER_CODE = 6, 5
_STANDARD_ERRORS = 6  # Hundreds of columns may be tried.
_ORDER_SHARE = 0.25  # of what equal values say about the class, that neighbouring ones may say


@dataclass(frozen=True)
class Reading:
    """How columns are read. A plain model has only numbers and small categories, as C can."""

    is_plain: bool = False
    kept: tuple[
        int, ...
    ] = ()  # positions: a number stays one, and values that repeat are categories
    encoder: str | None = None


def derived_from(position: int, column: Any, reading: Reading) -> list[Derived]:
    """The features that are made of a column that holds no numbers; none for categories."""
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
    words: list[Derived] = [Lexicon.of(position, column, analyzer) for analyzer in ANALYZERS]
    return words + ([Encoded.of(position, reading.encoder)] if reading.encoder else [])


def gives_features(column: Any) -> bool:
    """Whether `derived_from` would give any, under the usual reading."""
    return bool(_as_time(0, column)) or _is_wordy(column, False)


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


def are_codes(values: Array, classes: Array) -> bool:
    """Whether whole numbers are names: equal ones share their class, and neighbours hardly do."""
    is_known = ~np.isnan(values)
    values, classes = values[is_known], classes[is_known]
    if (values[:100] % 1).any() or (values % 1).any():
        return False
    distinct, places, sizes = np.unique(values, return_inverse=True, return_counts=True)
    # A value in most rows is a floor or a count of none, on a scale.
    if not _FEWEST_CODES <= len(distinct) <= len(values) / _ROWS_PER_CODE or 2 * sizes.max() > len(
        values
    ):
        return False
    table = sparse.csr_array((np.ones(len(values)), (places, classes)))
    totals = table.sum(axis=0) / len(values)
    chance, typical = totals @ totals, table @ totals / sizes
    # How much likelier than chance two rows share their class, with the classes' sizes allowed for.
    repeated = sizes > 1
    same = ((table * table).sum(axis=1) - sizes)[repeated] / (sizes * (sizes - 1))[repeated]
    same = same - 2 * typical[repeated] + chance
    close = (table[1:] * table[:-1]).sum(axis=1) / (sizes[1:] * sizes[:-1])
    close = close - typical[1:] - typical[:-1] + chance
    lead = np.average(same, weights=sizes[repeated] - 1)
    near = np.average(close, weights=np.minimum(sizes[1:], sizes[:-1]))
    noise = np.sqrt(2 * chance * len(distinct)) / len(values)
    # Small steps from near 0 are a scale or a count, however the classes lie along it.
    is_spread_out = np.median(np.diff(distinct)) > 1 or distinct[0] >= 100
    return bool(is_spread_out and lead > _STANDARD_ERRORS * noise and near < _ORDER_SHARE * lead)


def derived_to_state(derived: Derived) -> dict[str, Any]:
    """As JSON values."""
    return {"kind": derived.kind} | asdict(derived)


def derived_from_state(state: dict[str, Any]) -> Derived:
    """Raises KeyError or TypeError if it is incomplete."""
    return _KINDS[state["kind"]](**{name: one for name, one in state.items() if name != "kind"})
