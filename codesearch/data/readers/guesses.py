"""Guess which column holds the labels."""

import re
from typing import Any

from codesearch.core import limits
from codesearch.core.errors import InputError
from codesearch.data.formats.cells import LABEL_NAMES, cell_kind, cell_number, name_key
from codesearch.data.preprocessing.inputs import listed
from codesearch.data.readers.labels import FEW_ROWS, NO_LABEL, distinct_texts
from codesearch.data.readers.table import Table
from codesearch.data.survey.identifiers import has_id_name


def label_named(table: Table) -> list[int]:
    return [at for at, name in enumerate(table.names) if name_key(name) in LABEL_NAMES]


def label_kind(column: Any) -> str | None:
    """Return "text" or "number" for a column that could hold classes, and None otherwise."""
    cells = column.dropna().unique()
    most = len(column) if len(column) <= FEW_ROWS else len(column) / 2
    if len(cells) > min(most, 2 * limits.MAX_CLASSES):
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
    kinds = {at: kind for at in free if (kind := label_kind(frame[at]))}
    named = [at for at in label_named(table) if at in free]
    # `y` is as often a coordinate as a label.
    beside_x = table.lookup("x") is not None
    named = [at for at in named if name_key(table.names[at]) != "y"] or [
        at for at in named if at == free[-1] or (at in kinds and not beside_x)
    ]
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
