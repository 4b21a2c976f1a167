"""Finds the labels, and a fitted model's features, among the columns of a table."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from codesearch.core import limits
from codesearch.core.errors import InputError
from codesearch.core.read_options import ReadOptions
from codesearch.data.dataset import Layout
from codesearch.data.id_names import has_id_name
from codesearch.data.preprocessing import Preprocessor
from codesearch.data.preprocessing.inputs import listed
from codesearch.files.formats.cells import LABEL_NAMES, cell_kind, cell_number, name_key
from codesearch.files.labels import FEW_ROWS, NO_LABEL, distinct_texts
from codesearch.files.table import Table, unnamed

# A value this many deviations from the training mean is as wrong as a word.
WORST_MISFIT = 10.0


def label_named(table: Table) -> list[int]:
    return [at for at, name in enumerate(table.names) if name_key(name) in LABEL_NAMES]


def label_kind(column: Any) -> str | None:
    """Return "text" or "number" for a column that could hold classes, and None otherwise."""
    cells = column.dropna().unique()
    most = len(column) if len(column) <= FEW_ROWS else len(column) / 2
    if len(cells) > min(most, 2 * limits.MAX_CLASSES):
        return None
    if cells.dtype.kind == "f" and (cells != cells.round()).any():  # Text is slower to read.
        return None
    texts = [text for text in distinct_texts(cells)[0] if text not in NO_LABEL]
    if len(texts) < 2:
        return None
    if any(cell_kind(text) == "word" for text in texts):
        return "text"
    return None if any((cell_number(text) or 0) % 1 > 0 for text in texts) else "number"


def guess_target(table: Table, frame: Any, free: list[int], notes: list[str]) -> int:
    """Return the position of the label column, or raise if no choice is clear."""
    free = [at for at in free if not has_id_name(table.names[at]) or at == free[-1]]
    named = [at for at in label_named(table) if at in free]
    # `y` is as often a coordinate as a label.
    beside_x = table.lookup("x") is not None
    named = [at for at in named if name_key(table.names[at]) != "y"] or [
        at for at in named if at == free[-1] or (label_kind(frame[at]) and not beside_x)
    ]
    kinds = {at: kind for at in free if len(named) != 1 and (kind := label_kind(frame[at]))}
    choice = named[0] if len(named) == 1 else _by_position(table, frame, free, kinds)
    if choice is None:
        names = listed(
            [table.names[at] for at in sorted(kinds, key=lambda at: kinds[at] != "text")]
        )
        hint = f"It could be {names}." if kinds else "All are continuous, unique or constant."
        raise InputError(
            f"It is not clear which column holds the classes. {hint} Name it with --target."
        )
    notes.append(f"The labels are in {table.names[choice]!r}; --target chooses another column.")
    return choice


def _by_position(table: Table, frame: Any, free: list[int], kinds: dict[int, str]) -> int | None:
    first, last = free[0], free[-1]
    texts = [at for at, kind in kinds.items() if kind == "text"]
    if last not in kinds:
        if frame[last].nunique() == 1 and not texts:
            return None if kinds else last  # so that having one class is the fault named
        return first if first in kinds and [first] in (list(kinds), texts) else None
    if table.is_arff or not table.has_header or first == last:
        return last
    if last in texts:
        return None if first in texts and frame[first].nunique() < len(frame) else last
    # In "digit, pixel1, ..., pixel64" the last column is one of a series.
    stems = [re.sub(r"\d+", "", table.names[at]) for at in (first, free[-2], last)]
    return None if texts or (first in kinds and stems[0] != stems[1] == stems[2]) else last


@dataclass(frozen=True)
class Alignment:
    features: list[int]
    target: int | None


def align(
    table: Table,
    model: Preprocessor,
    layout: Layout,
    options: ReadOptions,
    need_target: bool,
    notes: list[str],
) -> Alignment:
    names = model.feature_names
    target = None
    if options.target is not None and (need_target or table.lookup(options.target) is not None):
        target = table.position(options.target, "--target")
    if names and table.has_header and layout.get("header", True):
        features = _by_name(table, names)
        if target is None and need_target:
            target = _named_target(table, layout, features)
        return Alignment(features, target)
    choices = _as_in_training(table, model, layout) or _without_extras(
        table, model, options, target, notes
    )
    if need_target:
        choices = [Alignment(c.features, c.target if target is None else target) for c in choices]
        if choices and all(choice.target is None for choice in choices):
            raise InputError("The table has the model's features but no labels. Add their column.")
        choices = [choice for choice in choices if choice.target not in (None, *choice.features)]
    if not choices:
        raise InputError(
            f"The table has {len(table.names)} columns, but the model is expecting "
            f"{model.n_features_in} features as input. Give the columns it was trained on in "
            "the same order; --target names the labels and --drop any others."
        )
    return min(choices, key=lambda choice: _misfit(table, model, choice.features))


def _by_name(table: Table, names: list[str]) -> list[int]:
    exact = {name: at for at, name in enumerate(table.names)}
    loose = defaultdict(list)
    for name in exact.keys() - set(names):
        loose[name_key(name)].append(exact[name])
    found = [[exact[name]] if name in exact else loose[name_key(name)] for name in names]
    if missing := [name for name, places in zip(names, found, strict=True) if len(places) != 1]:
        raise InputError(
            f"The table lacks columns that the model was trained on: {listed(missing)}. "
            f"It has {listed(table.names)}. Add or rename the missing columns."
        )
    return [places[0] for places in found]


def _named_target(table: Table, layout: Layout, features: list[int]) -> int:
    known = layout.get("target")
    if known and (found := table.lookup(known)) is not None:
        return found
    others = sorted(set(range(len(table.names))) - set(features))
    spare = [at for at in others if table.names[at] not in layout.get("columns", ())]
    for choices in ([at for at in label_named(table) if at in spare], [] if known else spare):
        if len(choices) == 1:
            return choices[0]
    wanted = f"the label column {known!r}" if known else "a clear label column"
    raise InputError(f"The table lacks {wanted}. Add it, or name it with --target.")


def _as_in_training(table: Table, model: Preprocessor, layout: Layout) -> list[Alignment]:
    """Return each way that the table could be the training table, less its labels or IDs."""
    columns, target = layout.get("columns"), layout.get("target")
    if not columns or not model.feature_names:
        return []
    left_out = set(columns) - {*model.feature_names, target}
    roles = set(layout.get("roles", ()))  # of groups and weights
    choices = []
    for absent in (set(), {target}, left_out, left_out | {target}, roles, roles | {target}):
        present = {name: at for at, name in enumerate(n for n in columns if n not in absent)}
        if len(present) in (len(table.names), _used_width(table)):
            features = [present[name] for name in model.feature_names]
            choices.append(Alignment(features, present.get(target)))
    return choices


def _used_width(table: Table) -> int:
    """Return the width without an empty last column, as a trailing separator leaves."""
    last = len(table.names) - 1
    empty = table.names[last] == unnamed(last) and not any(row[-1] != "" for row in table.sample)
    return last + (not empty)


def _without_extras(
    table: Table, model: Preprocessor, options: ReadOptions, target: int | None, notes: list[str]
) -> list[Alignment]:
    """Return the ways to leave out labels and IDs when the training table is unknown."""
    dropped = table.positions(options.drop, "--drop") | {target, *table.left_out}
    free = [at for at in range(_used_width(table)) if at not in dropped]
    if len(free) > model.n_features_in and table.has_header:
        named = [at for at in label_named(table) if at in free]
        if target is None and len(named) == 1:
            target = named[0]
            free.remove(target)
        if len(free) > model.n_features_in and (
            has_id_name(table.names[free[0]]) or table.names[free[0]] == unnamed(0)
        ):
            free.pop(0)
    if len(free) == model.n_features_in:
        return [Alignment(free, target)]
    if len(free) != model.n_features_in + 1 or target is not None:
        return []
    choices = [
        Alignment([other for other in free if other != at], at)
        for at in (free[-1], free[0])
        if not table.has_fractions(at)
    ]
    if choices:
        choices = [min(choices, key=lambda choice: _misfit(table, model, choice.features))]
        extra = table.names[choices[0].target or 0]
        notes.append(f"Took {extra!r} for the labels; --target chooses another column.")
    return choices


def _misfit(table: Table, model: Preprocessor, features: list[int]) -> float:
    """Measure how unlike the training data the sample is, with these columns as features."""
    numeric = [features[place] for place in model.feature_of_output[: len(model.means)]]
    rows = [row for row in table.sample[:20] if len(row) > max(features)]
    total = 0.0
    for row in rows:
        numbers = [cell_number(row[at], table.decimal) for at in numeric]
        values = np.array([np.inf if number is None else number for number in numbers])
        total += np.nansum(np.minimum(np.abs(values - model.means) / model.spreads, WORST_MISFIT))
        for place, categories in model.categories.items():
            total += WORST_MISFIT * (str(row[features[place]]).strip() not in categories)
    return total
