"""Tells a column that only counts time or rows from a measurement.

Sorted, a measurement's values lie at random gaps, which widen where values are rare. A clock's
gaps are regular or, where events come at random, at least alike from start to end.
"""

import re
import warnings

import numpy as np

from codesearch.core.arrays import Array
from codesearch.data.survey.plain_columns import PlainColumn

_LAST_NUMBER = re.compile(r"\d{1,18}(?=\D*$)")
_FEWEST_ROWS = 20
_ONE_WAY = 0.9  # of the steps down the file. A sort by class or by device turns the others.
_UNIX_SECONDS = (8e8, 2.5e9)  # 1995 to 2049
# Of a measurement's gaps, over a tenth are below this share of the median one, even if rounded.
_SHORT_GAP, _SHORT_GAPS_OF_A_CLOCK, _GAPS_TO_TELL = 0.3, 0.02, 100
_OUTER_GAPS, _GAPS_IN_A_BLOCK, _LUCK = 5, 10, 0.005


def goes_one_way(column: PlainColumn) -> bool:
    """Whether the numbers rise or fall down the file. A cycle, such as the hour, does not."""
    values = column.filled
    if column.texts is not None or len(values) < _FEWEST_ROWS:
        return False
    steps = np.diff(values)
    n_up, n_down = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    is_one_way = max(n_up, n_down) >= max(_ONE_WAY * (n_up + n_down), _FEWEST_ROWS / 2)
    return bool(is_one_way and len(np.unique(values)) >= (n_up + n_down) / 2)


def runs_with_the_file(column: PlainColumn) -> bool:
    """Whether it goes one way as a clock does, and not as a sorted measurement."""
    if not goes_one_way(column):
        return False
    values = np.sort(column.filled)
    if _are_timestamps(values):
        return True
    gaps = np.diff(values)
    return not column.has_repeats and (_are_regular(gaps) or not _are_uneven(gaps[gaps > 0]))


def ticks(column: PlainColumn) -> bool:
    """Whether the values are those of a clock or a row number, in whatever order the rows are."""
    values = np.sort(column.filled)
    if len(values) < _FEWEST_ROWS / 2:
        return False
    gaps = np.diff(values)
    if _are_timestamps(values):
        return bool(np.count_nonzero(gaps) >= _FEWEST_ROWS)
    if np.count_nonzero(gaps) < (1 - _SHORT_GAPS_OF_A_CLOCK) * len(gaps):
        return False
    is_numbering = gaps.min() >= 1 and gaps.mean() < 1.05 and not (values % 1).any()
    return is_numbering or (len(gaps) >= _GAPS_TO_TELL and _are_regular(gaps))


def numbers_its_rows(column: PlainColumn) -> bool:
    """Whether its texts are such as INV-1042: alike but for one number, which is a row number."""
    texts = column.texts or ()
    if len(texts) < _ONE_WAY * len(column.filled) or not texts:
        return False
    if len({_LAST_NUMBER.sub("", text) for text in texts}) > 1:
        return False
    numbers = np.array(
        [*(float((_LAST_NUMBER.findall(text) or ["nan"])[0]) for text in texts), np.nan]
    )
    values = numbers[np.nan_to_num(column.values, nan=-1).astype(np.intp)]
    return runs_with_the_file(one := PlainColumn(column.position, None, values)) or ticks(one)


def times_of(column: PlainColumn) -> Array:
    """Numbers that put the rows of a clock or of a column of dates in order."""
    if column.texts is None:
        return column.values
    import pandas as pd

    with warnings.catch_warnings(action="ignore"):  # of the format that it had to guess
        dates = pd.Series(pd.to_datetime(column.texts, errors="coerce", utc=True))
    ranks = dates.rank(na_option="bottom", method="first").to_numpy()
    return np.append(ranks, np.nan)[np.nan_to_num(column.values, nan=-1).astype(np.intp)]


def _are_timestamps(values: Array) -> bool:
    """Whether these sorted values are all seconds since 1970, or thousandths and so on."""
    low, high = _UNIX_SECONDS
    return any(low * unit < values[0] and values[-1] < high * unit for unit in (1, 1e3, 1e6, 1e9))


def _are_regular(gaps: Array) -> bool:
    middle = np.partition(gaps, len(gaps) // 2)[len(gaps) // 2]
    return bool(np.mean(gaps <= _SHORT_GAP * middle) <= _SHORT_GAPS_OF_A_CLOCK)


def _are_uneven(gaps: Array) -> bool:
    """Whether the gaps are wider at the ends, or in some stretches, than chance explains."""
    from scipy.special import betainc, fdtrc  # Predicting does without this import.

    n_outer = min(_OUTER_GAPS, len(gaps) // 4)
    inner_share = gaps[n_outer:-n_outer].sum() / gaps.sum()
    chance_of_ends = betainc(len(gaps) - 2 * n_outer, 2 * n_outer, inner_share)
    n_blocks = max(len(gaps) // _GAPS_IN_A_BLOCK, 2)
    logs, blocks = np.log(gaps).round(6), np.arange(len(gaps)) * n_blocks // len(gaps)
    means = (np.bincount(blocks, logs) / np.bincount(blocks))[blocks]
    between, within = means.var() / (n_blocks - 1), (logs - means).var() / (len(gaps) - n_blocks)
    chance_of_stretches = fdtrc(n_blocks - 1, len(gaps) - n_blocks, between / max(within, 1e-12))
    return bool(min(chance_of_ends, chance_of_stretches) < _LUCK)
