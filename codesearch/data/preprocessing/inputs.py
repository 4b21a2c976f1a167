"""Bring any X to one of three forms: a numeric array, a CSR matrix or a DataFrame."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError

CHUNK_CELLS = 2**17


def is_frame(X: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(X, pandas.DataFrame)


def as_pandas(X: Any) -> Any:
    """Return a Polars, Arrow or other table as a pandas DataFrame, and anything else as it is."""
    if is_frame(X) or not hasattr(X, "columns"):
        return X
    import narwhals as nw
    import pandas as pd

    if hasattr(X, "column_names"):  # Arrow, which allows repeated names, and batches of rows
        check_distinct(X.column_names)
        arrow = sys.modules.get("pyarrow")
        X = arrow.table(X) if arrow and isinstance(X, arrow.RecordBatch) else X
    table = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(table, nw.DataFrame):
        return X
    # Column by column, since Polars's own conversion needs pyarrow.
    columns = {
        column.name: pd.Categorical(column.to_list())
        if column.dtype in (nw.Categorical, nw.Enum)
        else column.to_numpy()
        for column in table.iter_columns()
    }
    return pd.DataFrame(columns, copy=False)


def as_features(X: Any) -> Any:
    """Return X as a 2-D numeric array, a CSR matrix or a DataFrame, copying only if needed."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "biuf":
        return X
    X = as_pandas(X)
    if not (is_frame(X) or sparse.issparse(X)):
        X = _as_array(X)
    if X.ndim != 2:
        raise InputError(
            f"Expected a 2D array of rows by features, got shape {X.shape}. Reshape your data "
            "with X.reshape(1, -1) for one row, or X.reshape(len(X), -1) for many."
        )
    kinds = {dtype.kind for dtype in (X.dtypes if is_frame(X) else [X.dtype])}
    if "c" in kinds:
        raise InputError("Complex data not supported. Pass real and imaginary parts as features.")
    if sparse.issparse(X):
        return _as_canonical_csr(X)
    if is_frame(X) or kinds <= set("biuf"):
        return X
    import pandas as pd

    return pd.DataFrame(X)


def _as_array(X: Any) -> Array:
    if np.ma.isMaskedArray(X):
        return np.ma.filled(X.astype(np.float64), np.nan)
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise InputError("The rows of X differ in length. Give each the same features.") from error
    # NumPy turns a list of numbers and words into words alone.
    return np.asarray(X, dtype=object) if array.dtype.kind in "US" else array


def _as_canonical_csr(X: Any) -> Any:
    X = X.tocsr()
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def column_names(X: Any) -> list[str] | None:
    """Return a DataFrame's column names if all are text, as scikit-learn does."""
    if is_frame(X) and all(isinstance(name, str) for name in X.columns):
        return [str(name) for name in X.columns]
    return None


def check_distinct(names: Sequence[str]) -> None:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(f"X has several columns named {listed(repeated)}. Rename or drop them.")


def select_columns(frame: Any, names: list[str]) -> Any:
    """Return the named columns of a DataFrame, in the order of `names`."""
    if list(frame.columns) == names:
        return frame
    missing = [name for name in names if name not in frame.columns]
    if missing:
        raise InputError(
            f"The data lacks columns that the model was trained on: {listed(missing)}. "
            f"It has {listed(list(frame.columns))}. Add or rename the missing columns."
        )
    selected = frame[names]
    check_distinct(list(selected.columns))
    return selected


def listed(names: Sequence[Any], limit: int = 12) -> str:
    """Quote names for a message, cutting a long list short."""
    shown = ", ".join(repr(str(name)[:60]) for name in names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


def row_chunks(n_samples: int, n_features: int) -> Iterator[slice]:
    """Split rows into pieces small enough to stay in the processor's cache."""
    step = max(CHUNK_CELLS // max(n_features, 1), 16)
    return (slice(start, start + step) for start in range(0, n_samples, step))


def infinity_error(row: int, feature: int | str) -> InputError:
    return InputError(
        f"X contains infinity at row {row} (counting from 0), feature {feature!r}. "
        "Replace it with a finite number, or with NaN to have it filled in."
    )
