"""Brings any X to one of three forms: a numeric array, a CSR matrix or a DataFrame."""

import sys
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.data.preprocessing.categories import category_name, is_missing

TRUTH_VALUES = {"true": 1.0, "false": 0.0}


class Cells:
    """A matched table as one list for each column, which is quicker to make than a DataFrame."""

    def __init__(self, columns: Sequence[Any]) -> None:
        self.columns, self.shape = columns, (len(columns[0]), len(columns))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> "Cells":
        return Cells([one[rows] for one in self.columns])

    def numbers(self, positions: Array, names: Sequence[Any]) -> Array:
        """These columns, as a new float64 array."""
        columns = [self.columns[at] for at in positions.tolist()]
        with suppress(TypeError, ValueError, OverflowError):
            if (table := np.array(columns, np.float64)).ndim == 2:
                return table.T
        cells = [
            [np.nan if is_missing(one) else _number(one, names[at]) for one in own]
            for at, own in zip(positions, columns, strict=True)
        ]
        return np.array(cells).reshape(len(columns), len(self)).T


def column_at(X: Any, position: int) -> Any:
    """Of a matched table: a list, or a Series."""
    return X.columns[position] if type(X) is Cells else X.iloc[:, position]


def as_series(column: Any) -> Any:
    """For what only pandas can read."""
    import pandas as pd

    if type(column) is not list:
        return column
    return pd.Series(column, dtype=object if any(isinstance(one, str) for one in column) else None)


def is_text(column: Any, parse_strings: bool) -> bool:
    """Tell whether a column holds categories. With `parse_strings`, "1.5" counts as a number."""
    if column.dtype.kind in "biuf":
        return False
    if column.dtype.kind in "mM":
        raise InputError(
            f"Feature {column.name!r} holds dates or durations that this model cannot use: a "
            "plain one takes none, and dates must go round a year, two weeks or two days. Convert "
            "it to a number, or drop it."
        )
    if column.dtype.name == "category":
        return True
    if not parse_strings and any(isinstance(value, str) for value in column.array):
        return True
    try:
        column_numbers(column)
    except InputError:
        return True
    return False


def column_numbers(column: Any) -> Array:
    """Return a column as float64, with NaN for what is missing."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    values = column.astype(object).to_numpy(na_value=np.nan, copy=True)
    try:
        return values.astype(np.float64)
    except (TypeError, ValueError):
        return np.array([_number(value, column.name) for value in values])


def _number(value: Any, feature: Any) -> float:
    try:
        return float(TRUTH_VALUES.get(str(value).strip().lower(), value))
    except (TypeError, ValueError, OverflowError):
        raise InputError(
            f"Feature {feature!r} held numbers in training, but now holds {value!r}. "
            "Correct the value, or leave it empty to have it filled in."
        ) from None


def frame_numbers(frame: Any) -> Array:
    """Return a DataFrame's values as a new float64 array."""
    if all(dtype.kind in "biuf" for dtype in set(frame.dtypes)):
        return frame.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
    return np.column_stack([column_numbers(column) for _, column in frame.items()])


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
    columns: dict[str, Any] = {}
    for column in table.iter_columns():  # Polars's own conversion needs pyarrow.
        if column.dtype in (nw.Categorical, nw.Enum):
            columns[column.name] = pd.Categorical(column.to_list())
        elif column.dtype in (nw.Array, nw.List):
            columns |= _vector_features(column.name, column.to_list())
        else:
            columns[column.name] = column.to_numpy()
    return pd.DataFrame(columns, copy=False)


def _vector_features(name: str, cells: list[Any]) -> dict[str, Array]:
    """A column of equally long lists of numbers is that many features, as in a Parquet file."""
    try:
        blank = np.full(np.shape(next(cell for cell in cells if cell is not None)), np.nan)
        table = np.array([blank if cell is None else cell for cell in cells], np.float64)
    except (StopIteration, TypeError, ValueError):
        raise InputError(
            f"The column {name!r} holds lists that are not all numbers of one length. "
            "Give each part a column of its own, or drop it."
        ) from None
    return {f"{name}[{at}]": values for at, values in enumerate(table.reshape(len(cells), -1).T)}


def as_features(X: Any) -> Any:
    """Return X as a 2-D numeric array, a CSR matrix or a DataFrame, copying only if needed."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "biuf":
        return X
    X = as_pandas(X)
    if not (is_frame(X) or sparse.issparse(X)):
        X = _as_array(X)
        if X.ndim == 1 and X.dtype.kind == "O" and any(isinstance(one, str) for one in X):
            X = X[:, None]  # a list of texts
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
    return X if is_frame(X) or kinds <= set("biuf") else as_frame(X)


def as_frame(X: Any) -> Any:
    """Return an array or a sparse matrix as a DataFrame."""
    import pandas as pd

    # pandas's own type for strings cannot hold half an emoji.
    return pd.DataFrame(X.toarray() if sparse.issparse(X) else X, dtype=X.dtype)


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
    """Return a DataFrame's column names as text, unless they are pandas's own 0, 1, 2, ..."""
    if not is_frame(X) or all(
        type(name) is int and name == at for at, name in enumerate(X.columns)
    ):
        return None
    return list(map(category_name, X.columns))


def check_distinct(names: Sequence[str]) -> None:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(f"X has several columns named {listed(repeated)}. Rename or drop them.")


def select_columns(frame: Any, names: list[str], optional: Collection[str] = ()) -> Any:
    """Return the named columns of a DataFrame, in the order of `names`."""
    own = list(map(category_name, frame.columns))
    if own == names:
        return frame
    available = {*own, *optional}
    if missing := [name for name in names if name not in available]:
        raise InputError(
            f"The data lacks columns that the model was trained on: {listed(missing)}. "
            f"It has {listed(own)}. Add or rename the missing columns."
        )
    selected = frame.set_axis(own, axis=1).loc[:, np.isin(own, names)]
    check_distinct(list(selected.columns))
    return selected.reindex(columns=names)


def listed(names: Sequence[Any], limit: int = 12) -> str:
    """Quote names for a message, cutting a long list short."""
    shown = ", ".join(repr(str(name)[:60]) for name in names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


def take_rows(X: Any, rows: Any) -> Any:
    """Return some rows of what `as_features` returns."""
    return X.iloc[rows] if is_frame(X) else X[rows]


def infinity_error(row: int, feature: int | str) -> InputError:
    return InputError(
        f"X contains infinity at row {row} (counting from 0), feature {feature!r}. "
        "Replace it with a finite number, or with NaN to have it filled in."
    )
