"""Tells a column that names a row, or a patient, device or recording, from a feature.

Rows with the same ID resemble each other, and no more so if their IDs are merely close.
With a measurement it is the other way round.
"""

import re
from dataclasses import dataclass

import numpy as np

from codesearch.core.arrays import Array
from codesearch.data.id_names import ID_NAME, SOURCE_NAME, has_id_name
from codesearch.data.preprocessing.categories import MANY_VALUES, is_free_text
from codesearch.data.preprocessing.evidence_of_use import values_tell
from codesearch.data.survey.plain_columns import PlainColumn
from codesearch.data.survey.resemblance import Resemblance, Residuals

_CODE = re.compile(r"\s*[^\W\d]*[ _#-]?\d[\w-]*\s*|[0-9a-fA-F-]{8,}")
_ROWS_FOR_PAIRS, _CLASSES_FOR_PAIRS = 20_000, 200
_FEWEST_GROUPS, _FEWEST_UNNAMED_GROUPS = 3, 10
# How alike the rows of a group must be: if its name says that it is one, if its values look
# like codes, and otherwise.
_ALIKE, _MUCH_ALIKE, _NEAR_COPIES = 0.1, 0.25, 0.5
_MANY_FEATURES = 4
ROW_NUMBER = "it is an ID or row number"
_NO_USEFUL_WORDS = "it holds names or free text, in which this run finds nothing to use"


@dataclass(frozen=True)
class Identifier:
    """A column that names what its rows come from."""

    column: PlainColumn
    groups: Array  # from 0; a row without a value is a group of its own

    @property
    def n_groups(self) -> int:
        """How many there are."""
        return int(self.groups.max()) + 1


def is_named_code(column: PlainColumn) -> bool:
    """Whether both its name and its texts are those of an ID. Its terms could only leak."""
    return has_id_name(column.name or "") and all(map(_CODE.fullmatch, column.texts or ()))


def reason_if_unique(column: PlainColumn, classes: Array) -> str | None:
    """Why a column that is different in most rows is no feature; None if it may be one."""
    values, is_text = column.filled, column.texts is not None
    is_named = has_id_name(column.name or "") and (is_text or _are_whole(values))
    if not (is_named or is_text):
        return None
    n_distinct = len(np.unique(values))
    # Numbering starts again in each of several tables that were joined.
    counts_up = not is_text and np.count_nonzero(np.diff(values) == 1) > 0.9 * len(values)
    if is_named and (n_distinct == len(values) > 1 or counts_up):
        return ROW_NUMBER
    if is_text and is_free_text(n_distinct, len(values)):
        if not is_named and values_tell(values, classes[~np.isnan(column.values)]):
            return None
        return "it is an ID" if is_named else _NO_USEFUL_WORDS
    return None


def identifier_in(
    column: PlainColumn, residuals: Residuals, by_name_alone: bool
) -> Identifier | None:
    """The column's groups, if it is an ID. Where rows are independent, only a name can say so."""
    values, is_text = column.filled, column.texts is not None
    is_id_name = bool(ID_NAME.fullmatch(column.words))
    is_id_name &= not column.is_derived or is_named_code(column)
    if column.is_date or (by_name_alone and not is_id_name) or not (is_text or _are_whole(values)):
        return None
    _, groups, sizes = np.unique(
        column.values, return_inverse=True, return_counts=True, equal_nan=False
    )
    sizes = sizes[: len(sizes) - len(groups) + len(values)]  # The missing ones come last.
    is_many, are_codes = len(sizes) > MANY_VALUES, _are_codes(column, sizes)
    is_hinted = is_id_name or bool(SOURCE_NAME.fullmatch(column.words) and (is_many or are_codes))
    if is_id_name and is_many and are_codes:
        return Identifier(column, groups)
    fewest = _FEWEST_GROUPS if is_hinted else _FEWEST_UNNAMED_GROUPS
    if not (is_id_name and is_many) and (
        by_name_alone or len(sizes) < fewest or sizes.max() > 2 * len(groups) / fewest
    ):
        return None
    same, close = _resemblances(column, groups, residuals, is_hinted)
    floor = _ALIKE if is_hinted else _MUCH_ALIKE if is_many and are_codes else _NEAR_COPIES
    # A vendor has its usual amount too. An unnamed subject shows in many measurements.
    is_in_many = not column.is_derived and (same.by_feature > _MUCH_ALIKE).sum() >= _MANY_FEATURES
    if same.exceeds(floor, close) and (is_hinted or is_in_many or (is_text and are_codes)):
        return Identifier(column, groups)
    if not (is_id_name and is_many):
        return None
    is_scale = not is_text and (close.exceeds(_ALIKE) or _follows_class(groups, residuals.classes))
    return None if is_scale else Identifier(column, groups)


def _resemblances(
    column: PlainColumn, groups: Array, residuals: Residuals, is_hinted: bool
) -> tuple[Resemblance, Resemblance]:
    """Of rows with the same value, and of rows with neighbouring ones."""
    rows, keys = np.flatnonzero(~np.isnan(column.values)), residuals.classes * len(groups) + groups
    # Pairs lie within a class, and only some are used: of many classes, a few hundred give enough.
    stride = min(len(rows) // _ROWS_FOR_PAIRS, residuals.classes.max() // _CLASSES_FOR_PAIRS)
    rows = rows[residuals.classes[rows] % stride == 0] if stride > 1 else rows
    rows = np.random.default_rng(0).permutation(rows)  # The file's order must play no part.
    rows = rows[np.argsort(keys[rows], kind="stable")]
    is_same = np.diff(keys[rows]) == 0
    # Where one value has most rows of a class, the class's mean has taken what they share.
    cells, sizes = np.unique(keys, return_inverse=True, return_counts=True)[1:]
    is_minor = 3 * sizes[cells] <= 2 * np.bincount(residuals.classes)[residuals.classes]
    is_pair = is_same & is_minor[rows[1:]]
    first, second = rows[:-1][is_pair], rows[1:][is_pair]
    features = np.array([one.position != column.position for one in residuals.columns])
    if not is_hinted:  # A category's other columns, such as a town's latitude, prove nothing.
        some = slice(None, None, len(first) // 1000 + 1)
        features &= (residuals.table[first[some]] != residuals.table[second[some]]).any(axis=0)
    # Each row meets one of the next run of equal values.
    runs, starts = np.r_[0, np.cumsum(~is_same)], np.flatnonzero(np.r_[True, ~is_same, True])
    places = np.flatnonzero(runs < runs[-1])
    following = runs[places] + 1
    others = rows[starts[following] + places % np.diff(starts)[following]]
    same = residuals.between(first, second, features)
    return same, residuals.between(rows[places], others, features)


def _follows_class(groups: Array, classes: Array) -> bool:
    """Whether rows with neighbouring values share their class more often than by chance."""
    rows = np.random.default_rng(0).permutation(len(groups))
    rows = rows[np.argsort(groups[rows], kind="stable")]
    agrees = (np.diff(classes[rows]) == 0)[np.diff(groups[rows]) > 0]
    by_chance = np.square(np.bincount(classes) / len(rows)).sum()
    return bool(agrees.mean() - by_chance > 3 * np.sqrt(by_chance * (1 - by_chance) / len(agrees)))


def _are_whole(values: Array) -> bool:
    return len(values) > 0 and not (values[:100] % 1).any() and not (values % 1).any()


def _are_codes(column: PlainColumn, sizes: Array) -> bool:
    """Text such as P127, or numbers that all repeat, as the rarest of a measurement do not."""
    if column.texts is None:
        return bool((sizes > 1).all())
    return all(_CODE.fullmatch(text) for text in column.texts)
