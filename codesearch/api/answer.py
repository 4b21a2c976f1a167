"""Answers rows in the form in which they come: a table, records, or strings."""

import warnings
from collections.abc import Mapping, Sequence
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np

from codesearch.core.errors import DataWarning, InputError
from codesearch.data.preprocessing.inputs import Cells, as_pandas, is_frame, listed
from codesearch.data.preprocessing.preprocessor import Preprocessor
from codesearch.data.preprocessing.surprises import Surprises
from codesearch.model.answering import Answerer, Wishes
from codesearch.model.model import Model

_MOST_REMEMBERED = 32  # wishes


def answer(
    model: Model, rows: Any, wishes: Wishes, allowed_column: str | None, n_jobs: int | None
) -> Any:
    """See `ECOCClassifier.answer`."""
    answerer = model.answerers.get(wishes) or _new_answerer(model, wishes)
    preprocessor = model.preprocessor
    if (record := _as_record(rows)) is not None:
        X, allowed = _cells(preprocessor, [record]), _allowed([record], allowed_column)
        columns = answerer.columns(X, preprocessor.prepared(X), allowed)
        return dict(zip(answerer.header, [one[0] for one in columns], strict=True))
    if isinstance(rows, list | tuple) and rows and isinstance(rows[0], Mapping):
        parts = answerer.chunks(_cells(preprocessor, rows), n_jobs, _allowed(rows, allowed_column))
        lines = chain.from_iterable(zip(*columns, strict=True) for columns in parts)
        return [dict(zip(answerer.header, line, strict=True)) for line in lines]
    return _table(answerer, as_pandas(rows), allowed_column, n_jobs)


def _new_answerer(model: Model, wishes: Wishes) -> Answerer:
    if len(model.answerers) >= _MOST_REMEMBERED:
        model.answerers.clear()
    answerer = model.answerers[wishes] = Answerer(model, wishes)
    if answerer.shortfall:
        warnings.warn(answerer.shortfall, DataWarning, stacklevel=4)
    return answerer


def _as_record(rows: Any) -> Any:
    """One row as a string, a mapping or an array of numbers; None if these are several."""
    if isinstance(rows, str | dict | Mapping):
        return rows
    if isinstance(rows, np.ndarray):
        return rows if rows.ndim == 1 and rows.dtype.kind in "biuf" else None
    if isinstance(rows, list | tuple) and rows and all(isinstance(one, Real) for one in rows):
        return np.array(rows, np.float64)
    return None


def _cells(preprocessor: Preprocessor, records: Sequence[Any]) -> Any:
    """As a matched X."""
    if isinstance(records[0], np.ndarray):
        return preprocessor.matched(records[0][None])
    if isinstance(records[0], str) and preprocessor.n_features_in == 1:
        return Cells([list(records)])
    names = preprocessor.input_names
    if isinstance(records[0], str):
        used = [name for at, name in enumerate(names) if at not in preprocessor.ignored]
        if len(used) > 1:
            raise InputError(
                f"The model needs {listed(used)}, not one string. Give a dict of them."
            )
        records = [{used[0]: records[0]}]
    try:
        if ignored := {names[at] for at in preprocessor.ignored}:
            records = [dict.fromkeys(ignored) | dict(one) for one in records]
        columns = list(zip(*(map(one.__getitem__, names) for one in records), strict=True))
    except KeyError as error:
        raise InputError(
            f"A record lacks {error}, which the model was trained on. Add it, with None if it is "
            "unknown."
        ) from None
    except (TypeError, AttributeError, ValueError):
        raise InputError("Some of the records are no dicts. Give a dict for each.") from None
    if preprocessor.is_sparse or len(preprocessor.numeric) == len(names):
        return Cells(columns).numbers(np.arange(len(names)), names)
    return Cells(list(map(list, columns)))


def _allowed(records: Sequence[Any], column: str | None) -> list[Any] | None:
    if column is not None and not all(
        isinstance(one, Mapping) and column in one for one in records
    ):
        raise InputError(
            f"A record lacks {column!r}, its allowed codes. Add it, with None for no limit."
        )
    return None if column is None else [one[column] for one in records]


def _table(answerer: Answerer, X: Any, allowed_column: str | None, n_jobs: int | None) -> Any:
    import pandas as pd

    allowed = None
    if allowed_column is not None:
        if not is_frame(X) or allowed_column not in X:
            raise InputError(
                f"The rows have no column {allowed_column!r}. Give a table that has it."
            )
        allowed = X[allowed_column].tolist()
    index = X.index if isinstance(X, pd.DataFrame | pd.Series) else None
    X = answerer.model.matched(X)
    for note in Surprises(answerer.model.preprocessor).add(X).notes():
        warnings.warn(note, DataWarning, stacklevel=4)
    columns = zip(*answerer.chunks(X, n_jobs, allowed), strict=True)
    return pd.DataFrame(
        dict(zip(answerer.header, (list(chain(*one)) for one in columns), strict=True)), index
    )
