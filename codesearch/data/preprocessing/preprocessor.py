"""The encoding, filling and scaling that a model applies to its input."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows
from codesearch.core.errors import InputError
from codesearch.data.preprocessing import frames, inputs, statistics, wild_values
from codesearch.data.preprocessing.wild_values import WildValues

# Far beyond any kernel's reach, yet its square is finite in single precision.
LARGEST_SCALED = 1e15
_MANY_UNUSED = 1000  # sparse features


class Preprocessor:
    """One-hot encodes text, fills missing numbers with the mean, and scales numbers.

    The output has the numeric features first, then one block for each text feature. It is CSR
    if the training data was sparse and dense if not, whichever form later rows come in.
    Sparse features that never occur are left out, if they are many and the majority.

    With `scale`, wild values are clipped to fences. Then dense features are standardised, and
    sparse ones divided by their peak, unless no peak is above 1: TF-IDF is best left as it is.
    """

    # One for each numeric feature of the output, or None if nothing is clipped.
    lows: Array | None = None
    highs: Array | None = None
    wild: Sequence[WildValues] = ()  # what `fit` found, also without `scale`
    _kept: Array | None = None  # the sparse features of the output, unless all are

    def __init__(self, scale: bool) -> None:
        self.scale = scale

    def fit(self, X: Any, weights: Array | None = None) -> Self:
        X = inputs.as_pandas(X)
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
        self._kept = _worth_keeping(X, row_weights) if self.is_sparse else None
        self._lay_out()
        measure = self._measure_sparse if self.is_sparse else self._measure_dense
        self.means, self.spreads = measure(X, row_weights)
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
        """The names of the text features."""
        return list(map(self.name_of, self.categories))

    @property
    def input_names(self) -> list[str]:
        """The names of all input features."""
        return list(map(self.name_of, range(self.n_features_in)))

    def name_of(self, position: int) -> str:
        """An input feature's name: x0, x1 and so on if X had no names."""
        return self.feature_names[position] if self.feature_names else f"x{position}"

    @property
    def feature_of_output(self) -> Array:
        """For each output feature, the position of the input feature that it comes from."""
        blocks = [np.full(len(kept), position) for position, kept in self._text()]
        return np.concatenate([self._numeric, *blocks])

    def to_state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        settings = {
            "scale": bool(self.scale),
            "sparse": self.is_sparse,
            "n_features_in": self.n_features_in,
            "feature_names": self.feature_names,
            "categories": [list(pair) for pair in self._text()],
        }
        optional = {"lows": self.lows, "highs": self.highs, "kept": self._kept}
        arrays = {name: array for name, array in optional.items() if array is not None}
        return settings, {"means": self.means, "spreads": self.spreads} | arrays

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
            if "lows" in arrays:
                self.lows = np.asarray(arrays["lows"], dtype=np.float64)
                self.highs = np.asarray(arrays["highs"], dtype=np.float64)
            if "kept" in arrays:
                self._kept = np.asarray(arrays["kept"], dtype=np.int64).ravel()
        except (KeyError, TypeError) as error:
            raise ValueError(f"the preprocessing is incomplete ({error})") from error
        kept, lows, highs = self._kept, self.lows, self.highs
        shape = (self.n_features_in - len(self.categories),) if kept is None else kept.shape
        if not (
            self.means.shape == self.spreads.shape == shape
            and (
                lows is None
                or highs is None
                or (lows.shape == highs.shape == shape and (lows < highs).all())
            )
            and (
                kept is None
                or (
                    self.is_sparse
                    and len(kept)
                    and (np.diff(np.r_[-1, kept, self.n_features_in]) > 0).all()
                )
            )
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
        if self._kept is None:
            self._numeric = np.delete(np.arange(self.n_features_in), list(self.categories))
        else:
            self._numeric = self._kept
        self.n_features_out = len(self._numeric) + sum(map(len, self.categories.values()))

    def _measure_sparse(self, X: Rows, weights: Array) -> tuple[Array, Array]:
        statistics.check_sparse_finite(X)
        X = self._narrowed(X)
        self._set_fences(
            list(wild_values.in_sparse(X, wild_values.row_counts(weights), self._numeric))
        )
        if self.lows is not None:
            X = sparse.csr_matrix((self._clipped(X.data, X.indices), X.indices, X.indptr), X.shape)
        means, peaks = statistics.sparse_mean_and_peak(X, weights)
        return means, peaks if peaks.max() > 1 else np.ones_like(peaks)

    def _measure_dense(self, X: Any, weights: Array) -> tuple[Array, Array]:
        def blocks() -> Iterator[tuple[Array, Array]]:
            for chunk in inputs.row_chunks(*X.shape):
                block = self._numbers(_take(X, chunk))
                self._check_finite(block, range(len(X))[chunk])
                yield block, weights[chunk]

        counts = wild_values.row_counts(weights)
        sample = self._numbers(_take(X, wild_values.sample_rows(counts)))
        suspects = self._numeric[wild_values.suspects(sample, blocks())].tolist()
        found = (wild_values.in_feature(at, _column(X, at), counts) for at in suspects)
        self._set_fences([wild for wild in found if wild])
        return statistics.mean_and_deviation(
            lambda: ((self._clipped(block), part) for block, part in blocks()), len(self._numeric)
        )

    def _set_fences(self, wild: list[WildValues]) -> None:
        self.wild, self.lows, self.highs = wild, None, None
        if wild and self.scale:
            fences = np.tile([-np.inf, np.inf], (len(self._numeric), 1))
            places = np.searchsorted(self._numeric, [found.feature for found in wild])
            fences[places] = [found.fences for found in wild]
            self.lows, self.highs = fences.T.copy()

    def _clipped(self, values: Array, places: Array | slice = slice(None)) -> Array:
        """Return values of the numeric features at these places, held within their fences."""
        if self.lows is None or self.highs is None:
            return values
        return np.minimum(np.maximum(values, self.lows[places]), self.highs[places])

    def _narrowed(self, X: Rows) -> Rows:
        """Return the kept features of a CSR matrix, at no cost for each of the others."""
        if self._kept is None:
            return X
        places = np.minimum(np.searchsorted(self._kept, X.indices), len(self._kept) - 1)
        entries = np.flatnonzero(self._kept[places] == X.indices)
        parts = X.data[entries], places[entries], np.searchsorted(entries, X.indptr)
        return sparse.csr_matrix(parts, (X.shape[0], len(self._kept)))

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
            block = self._clipped(block)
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
        part = self._narrowed(part)
        data = np.empty(part.nnz, dtype)
        for chunk in inputs.row_chunks(part.nnz, 1):
            features = part.indices[chunk]
            values = np.where(np.isnan(part.data[chunk]), self.means[features], part.data[chunk])
            values = self._clipped(values, features)
            data[chunk] = values / self.spreads[features] if self.scale else values
        return sparse.csr_matrix((data, part.indices.copy(), part.indptr.copy()), part.shape)


def _worth_keeping(X: Rows, weights: Array) -> Array | None:
    occurring = statistics.occurring_features(X, weights)
    n_unused = X.shape[1] - len(occurring)
    return occurring if len(occurring) and n_unused > max(_MANY_UNUSED, len(occurring)) else None


def _column(X: Any, position: int) -> Array:
    if inputs.is_frame(X):
        return frames.column_numbers(X.iloc[:, position])
    return X[:, position].astype(np.float64)


def _take(X: Any, rows: Any) -> Any:
    return X.iloc[rows] if inputs.is_frame(X) else X[rows]


def _is_float32(X: Any) -> bool:
    if inputs.is_frame(X):
        return all(dtype == np.float32 for dtype in X.dtypes)
    return bool(X.dtype == np.float32)
