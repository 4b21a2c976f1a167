"""Turn the columns of a table into a DataFrame of features."""

from typing import Any

import pandas as pd

from codesearch.core.errors import InputError
from codesearch.core.read_options import ReadOptions
from codesearch.data.preprocessing import Preprocessor
from codesearch.data.preprocessing.column_kinds import CATEGORY, TEXT
from codesearch.data.readers.column_types import column_numbers, column_texts, holds_numbers
from codesearch.data.readers.notes import left_out_note
from codesearch.data.readers.table import Table
from codesearch.data.survey.identifiers import has_id_name


def training_features(
    table: Table, frame: Any, positions: list[int], options: ReadOptions, notes: list[str]
) -> tuple[Any, dict[int, str]]:
    """Give each column its type. Also return what the user said of those that are left."""
    kept = options.said(table.positions)
    as_text = {at for at in kept if kept[at] in (TEXT, CATEGORY)} | table.declared_text
    features = {}
    for at in positions:
        name, reason = table.names[at], None if at in kept else table.left_out.get(at)
        if reason is None:
            literal = table.is_arff and at in table.declared_text
            values = (
                column_texts(frame[at], (), literal)
                if at in as_text
                else _typed(frame[at], name, table, bool(options.use) and at not in kept)
            )
            reason = "it is empty" if at not in kept and values.isna().all() else None
        if reason:
            notes.append(left_out_note(f"{name!r}: {reason}"))
        else:
            features[at] = values
    X = pd.DataFrame({table.names[at]: values for at, values in features.items()})
    return X.reset_index(drop=True), {i: kept[at] for i, at in enumerate(features) if at in kept}


def _typed(column: Any, name: str, table: Table, is_unused: bool) -> Any:
    if holds_numbers(column):
        remedy = ", or give the column to --drop, --category or --text"
        try:
            return pd.Series(column_numbers(column, name, table.decimal, remedy), column.index)
        except InputError:
            if not (is_unused or has_id_name(name)):  # IDs such as 17b are no typing errors
                raise
    return column_texts(column)


def model_features(
    table: Table, frame: Any, model: Preprocessor, positions: list[int], subject: dict[str, int]
) -> Any:
    """Return a fitted model's features, each with the name and type it had in training."""
    as_text = {*model.worded, *model.ignored}
    columns = {
        model.feature_names[place] if model.feature_names else place: (
            column_texts(frame[at], model.categories.get(place, ()))
            if place in as_text
            else column_numbers(frame[at], table.names[at], table.decimal)
        )
        for place, at in enumerate(positions)
    }
    columns |= {name: None if at < 0 else column_texts(frame[at]) for name, at in subject.items()}
    return pd.DataFrame(columns, index=frame.index)
