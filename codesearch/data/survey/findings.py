"""The whole survey: first the columns that are no features, then the groups among the rest."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.data.fingerprints import row_fingerprints
from codesearch.data.folds import groups_per_class
from codesearch.data.preprocessing.categories import category_name
from codesearch.data.preprocessing.column_kinds import KEEP, USE, USUAL_READING, Reading
from codesearch.data.preprocessing.evidence_of_use import are_codes
from codesearch.data.preprocessing.inputs import (
    as_features,
    as_pandas,
    column_names,
    is_frame,
    listed,
)
from codesearch.data.survey import clocks
from codesearch.data.survey.identifiers import (
    ROW_NUMBER,
    Identifier,
    identifier_in,
    is_named_code,
    reason_if_unique,
)
from codesearch.data.survey.plain_columns import Columns, PlainColumn
from codesearch.data.survey.resemblance import Residuals
from codesearch.data.survey.time_order import stretches_in

_DATES = "it holds dates, of which no cycle can be used"
_DATES_IN_ORDER = "it holds dates, which only tell the stretches of rows apart"
_COUNTS = "it only counts time or rows"
_LOOKED_UP = "it is an ID, so only the labels of its known values are looked up"
_MOST_TRIED = 1000  # columns, as IDs
_ENOUGH_GROUPS = 10


@dataclass(frozen=True)
class Survey:
    """What was found. `grouping` says in a sentence what the groups are, and what is done."""

    left_out: dict[int, str] = field(default_factory=dict)  # "NAME: the reason", or "" if asked for
    groups: Array | None = None
    grouping: str | None = None
    kept: Mapping[int, str] = field(default_factory=dict)  # as in `Reading`
    subject: int | None = None  # an ID that is left out of the features, and is looked up


def survey_of(
    X: Any,
    classes: Array,
    weights: Array | None = None,
    said: Mapping[str, Any] | None = None,
    find_groups: bool = True,
    reading: Reading = USUAL_READING,
) -> Survey:
    """`said` has the columns that `keep`, `text`, `category` and `use` name."""
    X = as_pandas(X)
    parse_strings, X = not is_frame(X), as_features(X)
    rows = np.arange(len(classes)) if weights is None else np.flatnonzero(weights > 0)
    if len(rows) < 2:
        return Survey()
    chosen = {how: _positions(how, one, X) for how, one in (said or {}).items()}
    classes = classes[rows]
    kept = dict.fromkeys(sorted(chosen.pop(USE, ())), USE)
    unwanted = set(range(X.shape[1])).difference(kept, *chosen.values()) if kept else set()
    for how, positions in sorted(chosen.items(), key=lambda pair: pair[0] != KEEP):
        if any(kept.get(at, KEEP) not in (KEEP, USE) for at in positions):
            raise InputError("A column is named both as text and as a category. Choose one.")
        kept |= dict.fromkeys(positions, how)
    columns = Columns(X, rows, parse_strings, replace(reading, kept=kept), classes)
    reasons, timers = _no_features(
        columns, classes, _originals(X, rows), [at for at in columns.positions if at not in kept]
    )
    reasons |= dict.fromkeys(unwanted, "")  # They may still show the groups.
    features = [at for at in columns.positions if at not in reasons]
    if not features:  # Then the clocks are all that there is to learn from.
        reasons = {at: reason for at, reason in reasons.items() if reason != _COUNTS}
        return Survey({at: f"{columns[at].title}: {why}" for at, why in reasons.items()}, kept=kept)
    residuals = Residuals.of(columns, features, classes)
    not_tried = {*kept, *(one.position for one in timers)}
    tried = [at for at in columns.positions if at not in not_tried][:_MOST_TRIED]
    ids = [one for at in tried if (one := identifier_in(columns[at], residuals, not find_groups))]
    if ids and (rest := sorted(set(features) - {one.column.position for one in ids})):
        reasons |= {one.column.position: "it is an ID" for one in ids}
        residuals = Residuals.of(columns, rest, classes)
    found = (_by_id(ids, classes) or _by_time(residuals, timers)) if find_groups else None
    if found is not None and found.is_by_time:  # There a date's cycles would name the stretch.
        reasons |= {one.position: _DATES_IN_ORDER for one in timers if one.is_derived}
    groups = None
    if found is not None:
        reasons |= {at: _COUNTS for at in found.clocks if at not in kept}
        groups = np.zeros(X.shape[0], np.int64)
        groups[rows] = found.groups
    ids = [one for one in ids if one.column.position in reasons.keys() - unwanted]
    subject = None if reading.is_plain else _most_telling(ids, classes)
    reasons |= {} if subject is None else {subject: _LOOKED_UP}
    left_out = {
        at: "" if at in unwanted else f"{columns[at].title}: {reasons[at]}"
        for at in sorted(reasons)
    }
    return Survey(left_out, groups, found.sentence if found else None, kept, subject)


class _Grouping(NamedTuple):
    groups: Array
    sentence: str
    clocks: Collection[int] = ()
    is_by_time: bool = False


def _originals(X: Any, rows: Array) -> Array:
    """The places among these rows without the second copies, which would hide a clock."""
    firsts = np.sort(np.unique(row_fingerprints(X)[rows], return_index=True)[1])
    return firsts if 3 * len(firsts) > len(rows) else np.arange(len(rows))


def _no_features(
    columns: Columns, classes: Array, originals: Array, positions: Iterable[int]
) -> tuple[dict[int, str], list[PlainColumn]]:
    """The reason for each column that is none, and those among them that tell the time."""
    reasons, timers, shuffled = {}, [], []
    for column in map(columns.__getitem__, positions):
        is_number = column.texts is None
        # Whole numbers whose equals share their class, as ten-digit vendors do, are no clock.
        may_tick = is_number and not are_codes(column.values, classes)
        once = replace(column, values=column.values[originals])
        if column.is_derived and not column.is_date and clocks.numbers_its_rows(once):
            reasons[column.position] = ROW_NUMBER
        elif column.is_derived and not is_named_code(column):
            timers += [column] * column.is_date
        elif column.is_date or (may_tick and clocks.runs_with_the_file(once)):
            reasons[column.position] = _DATES if column.is_date else _COUNTS
            timers.append(column)
        elif reason := reason_if_unique(column, classes):
            reasons[column.position] = reason
            timers += [column] * is_number
        elif may_tick and clocks.ticks(once):
            shuffled.append(column)
    # Clocks agree on the order of the rows. Columns that were turned into ranks do not.
    if len({np.argsort(column.values).tobytes() for column in shuffled}) <= 2:
        reasons |= {column.position: _COUNTS for column in shuffled}
        timers += shuffled
    return reasons, timers


def _usable(ids: list[Identifier], classes: Array) -> list[Identifier]:
    """Those that repeat, and are not just another name for the class."""
    return [
        one
        for one in ids
        if one.n_groups < len(classes)
        and np.mean(groups_per_class(classes, one.groups)[classes] > 1) > 0.5
    ]


def _most_telling(ids: list[Identifier], classes: Array) -> int | None:
    """The position of the one whose other rows most often have a row's class."""

    def agreement(one: Identifier) -> float:
        cells = np.unique(one.groups * len(classes) + classes, return_inverse=True)[1]
        n_same, n_others = (np.bincount(own)[own] - 1 for own in (cells, one.groups))
        return float(np.mean(n_same / np.maximum(n_others, 1)))

    return max(usable, key=agreement).column.position if (usable := _usable(ids, classes)) else None


def _by_id(ids: list[Identifier], classes: Array) -> _Grouping | None:
    """Of nested IDs the outer one, such as the patient of a visit, if it has groups enough."""
    usable = _usable(ids, classes)
    if not usable:
        return None
    best = min(usable, key=lambda one: (max(_ENOUGH_GROUPS - one.n_groups, 0), one.n_groups))
    sentence = (
        f"The {len(classes):,} rows come in {best.n_groups:,} groups with the same ID in "
        f"{best.column.title}, so each group was held out whole."
    )
    return _Grouping(best.groups, sentence)


def _by_time(residuals: Residuals, timers: list[PlainColumn]) -> _Grouping | None:
    """In the order of the file or of a clock, whichever makes neighbours most alike."""
    orders: dict[str, Array | None] = {"time order": None}
    for column in timers:
        orders[f"the order of {column.title}"] = np.argsort(clocks.times_of(column), kind="stable")
    found = {name: one for name, order in orders.items() if (one := stretches_in(residuals, order))}
    if not found:
        return None
    name, best = max(found.items(), key=lambda pair: pair[1].likeness)
    n_groups = int(best.groups.max()) + 1
    sentence = (
        f"In {name}, neighbouring rows are much alike, so they were held out together, in "
        f"{n_groups:,} stretches of about {len(best.groups) / n_groups:,.0f} rows."
    )
    if best.is_single:
        sentence += " Most classes have only one run of rows, so a new recording may do worse."
    return _Grouping(best.groups, sentence, best.clocks, True)


def _positions(setting: str, keep: Any, X: Any) -> Collection[int]:
    names, positions = column_names(X) or [], set()
    for one in [keep] if np.isscalar(keep) else (() if keep is None else keep):
        if category_name(one) in names:
            positions.add(names.index(category_name(one)))
        elif isinstance(one, int | np.integer) and 0 <= one < X.shape[1]:
            positions.add(int(one))
        else:
            raise InputError(
                f"{setting} has {one!r}, which is no column. Give positions from 0 to "
                f"{X.shape[1] - 1}" + (f", or some of {listed(names)}." if names else ".")
            )
    return positions
