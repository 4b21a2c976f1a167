"""The encoding, filling and scaling that a model applies to its input."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows
from codesearch.core.errors import InputError
from codesearch.data.preprocessing import frames, inputs, statistics

# Far beyond any kernel's reach, yet its square is finite in single precision.
LARGEST_SCALED = 1e15


class Preprocessor:
    """One-hot encodes text, fills missing numbers with the mean, and scales numbers.

    The output has the numeric features first, then one block for each text feature. It is CSR
    if the training data was sparse and dense if not, whichever form later rows come in.
    With `scale`, dense features are standardised and sparse ones divided by their peak.
    """

    def __init__(self, scale: bool) -> None:
        self.scale = scale

    def fit(self, X: Any, weights: Array | None = None) -> Self:
        given_as_frame = inputs.is_frame(X)
        X = inputs.as_features(X)
        for size, noun in zip(X.shape, ("sample", "feature"), strict=True):
            if size == 0:
                raise InputError(
                    f"Found array with 0 {noun}(s) (shape={X.shape}) while a minimum of 1 is "
                    "required."
                )
        row_weights = np.broadcast_to(
            np.asarray(1 if weights is None else weights, dtype=np.float64), X.shape[0]
        )
        self.n_features_in: int = X.shape[1]
        self.feature_names = inputs.column_names(X)
        inputs.check_distinct(self.feature_names or [])
        self.is_sparse: bool = sparse.issparse(X)
        self.categories: dict[int, list[str]] = {
            position: frames.frequent_categories(column, row_weights)
            for position, (_, column) in enumerate(X.items() if inputs.is_frame(X) else ())
            if frames.is_text(column, parse_strings=not given_as_frame)
        }
        self._lay_out()
        self.means, self.spreads = self._measure(X, row_weights)
        return self

    def transform(self, X: Any, rows: Array | None = None) -> Rows:
        """Return the prepared rows of X: all of them, or those that `rows` indexes."""
        X = self.matched(X)
        single = self.scale or _is_float32(X)
        dtype = np.float32 if single else np.float64
        if self.is_sparse:
            return self._transform_sparse(X, rows, dtype)
        if type(X) is np.ndarray and rows is None and X.size <= inputs.CHUNK_CELLS:
            block = X.astype(np.float64, order="C")
            return self._prepared(block, range(len(X))).astype(dtype, copy=False)
        chosen = range(X.shape[0]) if rows is None else np.asarray(rows)
        out = np.empty((len(chosen), self.n_features_out), dtype)
        for chunk in inputs.row_chunks(*out.shape):
            part = _take(X, chunk if rows is None else chosen[chunk])
            pieces = [self._prepared(self._numbers(part), chosen[chunk])]
            pieces += [frames.one_hot(part.iloc[:, at], kept) for at, kept in self._text()]
            np.concatenate(pieces, axis=1, out=out[chunk])
        return out

    @property
    def text_features(self) -> list[str]:
        """The names of the text features: x0, x1 and so on if X had no names."""
        names = self.feature_names
        return [names[position] if names else f"x{position}" for position in self.categories]

    def to_state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        settings = {
            "scale": bool(self.scale),
            "sparse": self.is_sparse,
            "n_features_in": self.n_features_in,
            "feature_names": self.feature_names,
            "categories": [list(pair) for pair in self._text()],
        }
        return settings, {"means": self.means, "spreads": self.spreads}

    @classmethod
    def from_state(cls, settings: dict[str, Any], arrays: dict[str, Array]) -> Self:
        """Rebuild what `to_state` described. Raise ValueError if the parts do not fit."""
        try:
            self = cls(bool(settings["scale"]))
            self.is_sparse = bool(settings["sparse"])
            self.n_features_in = int(settings["n_features_in"])
            names = settings["feature_names"]
            self.feature_names = None if names is None else list(map(str, names))
            self.categories = {int(at): list(map(str, kept)) for at, kept in settings["categories"]}
            self.means = np.asarray(arrays["means"], dtype=np.float64)
            self.spreads = np.asarray(arrays["spreads"], dtype=np.float64)
        except (KeyError, TypeError) as error:
            raise ValueError(f"the preprocessing is incomplete ({error})") from error
        if not (
            self.means.shape == self.spreads.shape == (self.n_features_in - len(self.categories),)
            and all(0 <= position < self.n_features_in for position in self.categories)
            and (names is None or len(names) == self.n_features_in)
            and np.isfinite([self.means, self.spreads]).all()
            and (self.spreads > 0).all()
        ):
            raise ValueError(f"the preprocessing does not fit {self.n_features_in} features")
        self._lay_out()
        return self

    def _text(self) -> list[tuple[int, list[str]]]:
        return list(self.categories.items())

    def _lay_out(self) -> None:
        self._numeric = np.delete(np.arange(self.n_features_in), list(self.categories))
        self.n_features_out = len(self._numeric) + sum(map(len, self.categories.values()))

    def _measure(self, X: Any, weights: Array) -> tuple[Array, Array]:
        if self.is_sparse:
            statistics.check_sparse_finite(X)
            return statistics.sparse_mean_and_peak(X, weights)

        def blocks() -> Iterator[tuple[Array, Array]]:
            for chunk in inputs.row_chunks(*X.shape):
                block = self._numbers(_take(X, chunk))
                self._check_finite(block, range(len(X))[chunk])
                yield block, weights[chunk]

        return statistics.mean_and_deviation(blocks, len(self._numeric))

    def matched(self, X: Any, asker: str = "the model") -> Any:
        """Return X with the features of the training data, in their order."""
        X = inputs.as_features(X)
        if self.feature_names and inputs.column_names(X):
            return inputs.select_columns(X, self.feature_names)
        if X.shape[1] != self.n_features_in:
            raise InputError(
                f"X has {X.shape[1]} features, but {asker} is expecting {self.n_features_in} "
                "features as input. Give the features it was trained on, in the same order."
            )
        if self.categories and not inputs.is_frame(X):
            import pandas as pd

            return pd.DataFrame(X.toarray() if sparse.issparse(X) else X)
        return X

    def _numbers(self, part: Any) -> Array:
        """Return the numeric features of some rows as a new float64 array."""
        if inputs.is_frame(part):
            return frames.frame_numbers(part.iloc[:, self._numeric] if self.categories else part)
        return (part.toarray() if sparse.issparse(part) else part).astype(np.float64)

    def _prepared(self, block: Array, rows: Array | range) -> Array:
        # One product finds NaN, infinity and huge values, at a microsecond for one row.
        ordinary = np.vdot(block, block) < LARGEST_SCALED**2
        if not ordinary:
            self._check_finite(block, rows)
            np.copyto(block, self.means, where=np.isnan(block))
        if self.scale:
            block -= self.means
            block /= self.spreads
            if not ordinary:
                np.clip(block, -LARGEST_SCALED, LARGEST_SCALED, out=block)
        return block

    def _check_finite(self, block: Array, rows: Array | range) -> None:
        if np.isinf(block).any():
            row, place = np.argwhere(np.isinf(block))[0]
            position, names = int(self._numeric[place]), self.feature_names
            raise inputs.infinity_error(int(rows[row]), names[position] if names else position)

    def _transform_sparse(self, X: Any, rows: Array | None, dtype: type) -> Rows:
        part = X if rows is None else _take(X, rows)
        part = sparse.csr_matrix(part if sparse.issparse(part) else self._numbers(part))
        statistics.check_sparse_finite(part, rows)
        data = np.empty(part.nnz, dtype)
        for chunk in inputs.row_chunks(part.nnz, 1):
            features = part.indices[chunk]
            values = np.where(np.isnan(part.data[chunk]), self.means[features], part.data[chunk])
            data[chunk] = values / self.spreads[features] if self.scale else values
        return sparse.csr_matrix((data, part.indices.copy(), part.indptr.copy()), part.shape)


def _take(X: Any, rows: Any) -> Any:
    return X.iloc[rows] if inputs.is_frame(X) else X[rows]


def _is_float32(X: Any) -> bool:
    if inputs.is_frame(X):
        return all(dtype == np.float32 for dtype in X.dtypes)
    return bool(X.dtype == np.float32)
