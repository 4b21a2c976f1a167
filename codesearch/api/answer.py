"""Answers rows in the form in which they come: a table, records, or strings."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

from codesearch.core.threads import thread_count
from codesearch.data.preprocessing.inputs import as_pandas
from codesearch.model.answering import Answerer, Wishes
from codesearch.model.model import Model


def answer(
    model: Model, rows: Any, wishes: Wishes, allowed_column: str | None, n_jobs: int | None
) -> Any:
    """See `ECOCClassifier.answer`."""
    import pandas as pd

    answerer = Answerer(model, wishes)
    is_one = isinstance(rows, str | Mapping)
    rows = [rows] if is_one else rows
    are_records = isinstance(rows, list) and bool(rows) and isinstance(rows[0], Mapping)
    X, cells = pd.DataFrame(rows) if are_records else as_pandas(rows), None
    if allowed_column is not None:
        cells = X[allowed_column].tolist()
    parts = list(answerer.chunks(X, thread_count(n_jobs), cells))
    table = pd.DataFrame(
        {
            name: list(chain(*own))
            for name, own in zip(answerer.header, zip(*parts, strict=True), strict=True)
        }
    )
    return (
        table.to_dict("records")[0]
        if is_one
        else table.to_dict("records")
        if are_records
        else table
    )
