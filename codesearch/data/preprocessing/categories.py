"""Which values of a text column are categories, and which spellings mean the same one."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from codesearch.core.arrays import Array, Rows
from codesearch.core.compressed import assembled

MAX_CATEGORIES = 100  # of a plain model, and of dense rows
# Up to so many values may be kinds, such as regions. With more, new ones may come, as vendors do.
MANY_VALUES = 20
SPACES = " \t\r\n\xa0"
DECIMAL = re.compile(r"(-?[0-9]+)(?:\.([0-9]*?)0*)?")  # its whole part, and the digits that count
_FEWEST_ROWS = 10  # to call a column free text
_FREE_TEXT_ROWS, _FREE_TEXT_SHARE = 3, 0.01  # that a value of free text needs, to be a category


def category_name(value: Any) -> str:
    """Spell a value so that 1, 1.0 and "1" are one category."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def is_missing(value: Any) -> bool:
    """For None, NaN and pandas's own gaps."""
    return (
        value is None
        or type(value).__name__ in ("NAType", "NaTType")
        or (isinstance(value, float | np.floating) and bool(np.isnan(value)))
    )


def factorize(column: Any) -> tuple[Array, list[str]]:
    """Return each cell's code, which is −1 if it is missing, and the name of each code."""
    if type(column) is list:
        places: dict[str, int] = {}
        names = (
            one if type(one) is str else None if is_missing(one) else category_name(one)
            for one in column
        )
        own = [-1 if name is None else places.setdefault(name, len(places)) for name in names]
        return np.array(own), list(places)
    try:
        codes, values = column.factorize()
    except TypeError:  # unhashable cells, such as lists
        codes, values = column.map(str).factorize()
    cells = values.tolist() if values.dtype.kind == "O" else values
    return codes, [one if type(one) is str else category_name(one) for one in cells]


def is_free_text(n_distinct: int, n_rows: int) -> bool:
    """Whether a text column is different in most of its filled rows."""
    return n_distinct >= _FEWEST_ROWS and n_distinct > n_rows / 2


def learned_categories(
    column: Any, counts: Array, most: int | None, is_part: bool = False
) -> list[str]:
    """The commonest categories, sorted, if each row counts so often. A constant column has none."""
    codes, names = factorize(column)
    totals: Counter[str] = Counter()
    sums = np.bincount(codes + 1, counts, minlength=len(names) + 1)
    for name, count in zip(names, sums[1:], strict=True):
        if count and trimmed(name):
            totals[name] += count
    n_filled = totals.total()
    if not is_part and len(totals) == 1 and np.isclose(n_filled, sums.sum()):
        return []
    if most and is_free_text(len(totals), n_filled):
        fewest = max(_FREE_TEXT_ROWS, _FREE_TEXT_SHARE * n_filled)
        totals = Counter({name: count for name, count in totals.items() if count >= fewest})
    return sorted(sorted(totals, key=lambda name: (-totals[name], name))[:most])


def trimmed(text: str) -> str:
    """Without outer spaces."""
    return text.strip(SPACES)


def folded(letter: str) -> str:
    """One letter for all cases of a letter, so that an export can do the same by a table."""
    return next((one for one in (letter.casefold(), letter.lower()) if len(one) == 1), letter)


def spelling_key(text: str) -> str:
    """What is left of a value without outer spaces, letter case, or zeros after the point."""
    text = trimmed(text)
    if number := DECIMAL.fullmatch(text):
        return f"{number[1]}.{number[2]}" if number[2] else number[1]
    if text.isascii():
        return text.lower()
    return "".join(map(folded, unicodedata.normalize("NFC", text)))


# From the strictest way to compare two spellings to the loosest.
COMPARISONS: tuple[Callable[[str], str], ...] = (str, trimmed, spelling_key)


def looseness(categories: Sequence[str]) -> list[int]:
    """For each category, the last of `COMPARISONS` that still tells it from the others."""
    counts = [Counter(map(form, categories)) for form in COMPARISONS]
    return [
        max((at for at, form in enumerate(COMPARISONS) if counts[at][form(name)] == 1), default=0)
        for name in categories
    ]


class HiddenValues(list[str]):
    """The categories of a column of text, each by a hash of its spelling."""

    @classmethod
    def of(cls, values: Sequence[str]) -> "HiddenValues":
        """From the values as they are written."""
        return cls(dict.fromkeys(map(_hidden, values)))


def _hidden(value: str) -> str:
    key = spelling_key(value).encode(errors="surrogatepass")
    return hashlib.blake2b(key, digest_size=8).hexdigest() if key else ""


@lru_cache(256)
def _spellings(categories: tuple[str, ...]) -> dict[tuple[int, str], int]:
    """The place of each category, by a level of comparison and its form there."""
    known = {(0, name): place for place, name in enumerate(categories)}
    for place, (name, level) in enumerate(zip(categories, looseness(categories), strict=True)):
        known[level, COMPARISONS[level](name)] = place
    return known


def category_places(column: Any, categories: Sequence[str]) -> Array:
    """Each row's index into the categories: −1 if it is missing, and −2 if it is none of them."""
    codes, names = factorize(column)
    names = list(map(_hidden, names)) if isinstance(categories, HiddenValues) else names
    known = _spellings(tuple(categories))

    def place_of(name: str) -> int:
        forms = ((level, form(name)) for level, form in enumerate(COMPARISONS))
        return next((known[one] for one in forms if one in known), -2 if trimmed(name) else -1)

    return np.array([*map(place_of, names), -1])[codes]


def one_hot(column: Any, categories: Sequence[str], size: int, is_sparse: bool = False) -> Rows:
    """Mark each row's category. A missing one is all zeros, as is an unknown one unless the
    `size` leaves a last mark for it.

    The marks are not scaled: two different categories lie √2 apart, which is the
    root-mean-square distance between two values of a standardised feature.
    """
    places = category_places(column, categories)
    if size > len(categories):
        places[places == -2] = len(categories)
    if not is_sparse:
        return places[:, None] == np.arange(size)
    rows = np.flatnonzero(places >= 0)
    starts = np.searchsorted(rows, np.arange(len(places) + 1)).astype(np.int32)
    return assembled(np.ones(len(rows), np.float32), places[rows].astype(np.int32), starts, size)
