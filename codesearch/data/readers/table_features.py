"""Turn the columns of a table into a DataFrame of features."""

from typing import Any

import pandas as pd

from codesearch.core.errors import InputError
from codesearch.data.preprocessing import Preprocessor
from codesearch.data.preprocessing.frames import MAX_CATEGORIES
from codesearch.data.preprocessing.inputs import listed
from codesearch.data.readers.columns import column_numbers, column_texts, holds_numbers
from codesearch.data.readers.dataset import ReadOptions
from codesearch.data.readers.guesses import has_id_name, reason_to_leave_out
from codesearch.data.readers.labels import look_alike
from codesearch.data.readers.table import Table


def training_features(
    table: Table, frame: Any, positions: list[int], options: ReadOptions, notes: list[str]
) -> Any:
    """Give each column its type, and leave out those that only identify a row."""
    as_text = table.positions(options.text, "--text")
    kept = table.positions(options.keep, "--keep") | as_text
    as_text |= table.declared_text
    features = {}
    for at in positions:
        name = table.names[at]
        if at in table.left_out and at not in kept:
            reason: str | None = table.left_out[at]
        else:
            literal = table.is_arff and at in table.declared_text
            values = (
                column_texts(frame[at], (), literal)
                if at in as_text
                else _typed(frame[at], name, table)
            )
            reason = None if at in kept else reason_to_leave_out(values, name, is_first=at == 0)
        if reason:
            notes.append(f"Left out {name!r}: {reason}. --keep uses it as a feature.")
        else:
            features[name] = values
    if not features:
        raise InputError(f"No feature is left. {' '.join(notes[-3:])}")
    _note_text({name: values for name, values in features.items() if values.dtype == object}, notes)
    return pd.DataFrame(features).reset_index(drop=True)


def _typed(column: Any, name: str, table: Table) -> Any:
    if holds_numbers(column):
        remedy = ", or give the column to --drop or --text"
        try:
            return pd.Series(column_numbers(column, name, table.decimal, remedy), column.index)
        except InputError:
            if not has_id_name(name):  # IDs such as 17b are no typing errors
                raise
    return column_texts(column)


def _note_text(columns: dict[str, Any], notes: list[str]) -> None:
    if columns:
        notes.append(f"Text features, one-hot encoded: {listed(list(columns), 6)}.")
    for name, column in columns.items():
        values = column.dropna().unique().tolist()
        if len(values) > MAX_CATEGORIES:
            notes.append(f"Only the {MAX_CATEGORIES} commonest values of {name!r} are used.")
        elif alike := look_alike(values):
            notes.append(f"In {name!r}, these look alike but are separate: {listed(alike)}.")


def model_features(table: Table, frame: Any, model: Preprocessor, positions: list[int]) -> Any:
    """Return a fitted model's features, each with the name and type it had in training."""
    columns = {
        model.feature_names[place] if model.feature_names else place: (
            column_texts(frame[at], model.categories[place])
            if place in model.categories
            else column_numbers(frame[at], table.names[at], table.decimal)
        )
        for place, at in enumerate(positions)
    }
    return pd.DataFrame(columns, index=frame.index)
