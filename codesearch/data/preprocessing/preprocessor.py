"""The encoding, filling and scaling that a model applies to its input."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from copy import copy
from functools import cache, lru_cache
from typing import Any, Self

import numpy as np
from scipy import sparse

from codesearch.core.arrays import CHUNK_CELLS, Array, Rows, row_chunks
from codesearch.core.compressed import assembled
from codesearch.core.errors import InputError
from codesearch.data.preprocessing import inputs, measuring, wild_values
from codesearch.data.preprocessing import inputs as frames
from codesearch.data.preprocessing.bounds import Bounds
from codesearch.data.preprocessing.categories import (
    MANY_VALUES,
    MAX_CATEGORIES,
    HiddenValues,
    category_places,
    factorize,
    is_free_text,
    learned_categories,
    one_hot,
    spelling_key,
)
from codesearch.data.preprocessing.column_kinds import (
    CATEGORY,
    KEEP,
    TEXT,
    USUAL_READING,
    Derived,
    Reading,
    cells_for,
    text_features,
    times_and_texts,
)
from codesearch.data.preprocessing.evidence_of_use import are_codes, values_tell
from codesearch.data.preprocessing.lexicon import Lexicon
from codesearch.data.preprocessing.measuring import measure_dense, measure_sparse
from codesearch.data.preprocessing.wide_rows import derived_parts, part_of, side_by_side

# Far beyond any kernel's reach, yet its square is finite in single precision.
LARGEST_SCALED = 1e15


class Preprocessor:
    """Turns categories, dates and text into numbers, fills missing numbers, and scales numbers.

    The output has the numeric features, then one block for each category column, then those that
    are `derived`, then a flag for each numeric feature that some training rows lacked. It is CSR
    if the training data was sparse, or has text or a large category, whichever form later rows
    come in. Sparse features that never occur are left out, if they are many and the majority.

    With `scale`, numbers are held within `bounds`. Then dense features are standardised, and
    sparse ones divided by their peak, unless no peak is above 1: TF-IDF is best left as it is.
    """

    categories: dict[int, list[str]]
    derived: list[Derived]
    coded: list[int]  # the categories that came as numbers
    telling: list[int]  # those that say something about the class, so that a new value matters
    open_ended: list[int]  # those of them that have one more mark, for any unknown value
    subject: int | None  # an ignored ID, by which a model looks labels up
    gives_sparse: bool  # whether the prepared rows are CSR
    feature_ids: Array | None = None  # each prepared feature's first place, if updates moved any
    bounds: Bounds | None
    flagged: Array  # the places among the numeric features of those with a flag
    wild: Sequence[wild_values.WildValues] = ()  # what `fit` found, also without `scale`

    def __init__(self, scale: bool) -> None:
        self.scale = scale

    def fit(
        self,
        X: Any,
        weights: Array | None = None,
        classes: Array | None = None,
        ignored: Collection[int] = (),
        reading: Reading = USUAL_READING,
    ) -> Self:
        """`classes` only say which wild values mean something, and which numbers are codes.

        `ignored` columns are never read.
        """
        X = inputs.as_pandas(X)
        self.was_frame = inputs.is_frame(X)
        X = inputs.as_features(X)
        for size, noun in zip(X.shape, ("sample", "feature"), strict=True):
            if size == 0:
                raise InputError(
                    f"Found array with 0 {noun}(s) (shape={X.shape}) while a minimum of 1 is "
                    "required."
                )
        weights = np.broadcast_to(np.float64(1 if weights is None else weights), X.shape[0])
        self.n_features_in: int = X.shape[1]
        self.feature_names = inputs.column_names(X)
        inputs.check_distinct(self.feature_names or [])
        self.is_sparse: bool = sparse.issparse(X)
        self.ignored = sorted(ignored)
        self.categories, self.derived, self.coded = {}, [], []
        self.telling, self.open_ended, self.subject = [], [], reading.subject
        if {TEXT, CATEGORY} & {*reading.kept.values()} and not inputs.is_frame(X):
            if self.is_sparse:
                raise InputError("Sparse features are numbers. Name none as text or a category.")
            X = inputs.as_frame(X)
        if inputs.is_frame(X):
            self._read(X, wild_values.row_counts(weights), classes, reading)
        if reading.encoder and not any(one.kind == "encoded" for one in self.derived):
            raise InputError("An encoder needs a column of text, and none was found. Leave it out.")
        self.gives_sparse = self.is_sparse or self.has_terms
        self.gives_sparse |= any(len(one) > MAX_CATEGORIES for one in self.categories.values())
        self.kept = measuring.worth_keeping(X, weights, self.ignored) if self.is_sparse else None
        self.find_numeric()
        if self.is_sparse:
            measuring.check_sparse_finite(X)
            found = measure_sparse(self._narrowed(X), weights, classes, self.numeric, self.scale)
        else:
            found = measure_dense(
                X, self._finite_numbers, weights, classes, self.numeric, self.scale
            )
        self.means, self.spreads, self.bounds, self.flagged, self.wild = found
        if not self.n_features_out:
            raise InputError(
                f"Nothing can be learned from {inputs.listed(self.input_names)}: these are "
                "constant, or different in most rows without being text. Add other columns."
            )
        return self

    def _read(self, X: Any, counts: Array, classes: Array | None, reading: Reading) -> None:
        """Take each column that is no number for a time, or for its terms, its value or both."""
        is_used, said = counts > 0, reading.kept
        judges = None if classes is None else classes[is_used]
        used = X if is_used.all() else X[is_used]
        if self.was_frame and not (is_empty := used.isna().all().to_numpy()).all():
            self.ignored = sorted({*self.ignored, *np.flatnonzero(is_empty).tolist()})
        columns = {at: one for at, (_, one) in enumerate(used.items()) if at not in self.ignored}
        worded = {
            at: one
            for at, one in columns.items()
            if said.get(at) in (TEXT, CATEGORY)
            or one.dtype.kind in "mM"
            or frames.is_text(one, parse_strings=not self.was_frame)
        }
        times, texts = times_and_texts(worded, judges, reading, len(columns) == 1)
        self.derived = [
            *times,
            *text_features({at: worded[at] for at in texts}, judges, reading),
        ]
        for at in sorted(columns.keys() - {one.position for one in times}):
            column, is_named = columns[at], said.get(at) == CATEGORY
            if at not in worded:
                if judges is None or reading.is_plain or said.get(at) == KEEP:
                    continue
                if not are_codes(frames.column_numbers(column), judges):
                    continue
                self.coded.append(at)
            elif not is_named and at not in texts:
                frames.is_text(column, False)  # It refuses dates that have no use.
            every = learned_categories(column, counts[is_used], None)
            places = category_places(column, every)
            is_known, is_many = places >= 0, len(every) > MANY_VALUES
            is_telling = len(columns) == 1 or judges is None or is_named
            is_telling = is_telling or values_tell(places[is_known], np.asarray(judges)[is_known])
            # A text that is all there is, or that hardly repeats, is known by its terms alone.
            is_free = len(columns) == 1 or is_free_text(len(every), is_known.sum())
            if at in texts and (is_free or reading.is_plain or not is_telling):
                continue
            takes_all = is_telling and not reading.is_plain
            self.categories[at] = (
                every if takes_all else learned_categories(column, counts[is_used], MAX_CATEGORIES)
            )
            if at in texts:
                self.categories[at] = HiddenValues.of(every)
            if is_telling and self.categories[at] and (is_many or is_known.all()):
                self.telling.append(at)
            if takes_all and is_many:
                self.open_ended.append(at)

    def transform(self, X: Any, rows: Array | None = None) -> Rows:
        """Return the prepared rows of X: all of them, or those that `rows` indexes."""
        prepared = self.prepared(self.matched(X), rows)
        if self.gives_sparse and not self.is_sparse:
            prepared.sort_indices()
        return prepared

    def prepared(self, X: Any, rows: Array | None = None) -> Rows:
        """The same for a matched X. The features of a row of text are not sorted."""
        if self.gives_sparse and not self.is_sparse:
            return self._transform_wide(X if rows is None else inputs.take_rows(X, rows), rows)
        single = self.scale or _is_float32(X)
        dtype = np.float32 if single else np.float64
        if self.is_sparse:
            return self._transform_sparse(X, rows, dtype)
        is_plain = type(X) in (np.ndarray, inputs.Cells) and not (self.categories or self.derived)
        if is_plain and rows is None and len(X) * X.shape[1] <= CHUNK_CELLS:
            numbers, flags = self._prepared(self.numbers(X), range(len(X)))
            return (np.hstack([numbers, flags]) if flags.size else numbers).astype(dtype, "C")
        chosen = range(X.shape[0]) if rows is None else np.asarray(rows)
        out = np.empty((len(chosen), self.n_features_out), dtype)
        for chunk in row_chunks(*out.shape):
            part = inputs.take_rows(X, chunk if rows is None else chosen[chunk])
            numbers, flags = self._prepared(self.numbers(part), chosen[chunk])
            marks = self._marks(part, False)
            marks += [one(cells_for(one, part)) for one in self.derived]
            np.concatenate([numbers, *marks, flags], axis=1, out=out[chunk])
        return out

    def unscaled(self) -> Self:
        """One that changes no number, and flags every gap."""
        plain = copy(self)
        plain.scale, plain.bounds, plain.flagged = False, None, np.arange(len(self.means))
        return plain

    def far_values(self, X: Any) -> Iterator[tuple[Array, Array]]:
        """The rows and input positions of the numbers in a matched X that count as missing."""
        if self.bounds is None or not len(self.numeric):
            return
        if self.is_sparse:
            cells = self._narrowed(self._as_sparse(X)).tocoo()
            is_far = self.bounds.is_far(cells.data, cells.col) & (cells.data != 0)
            is_far &= self.bounds.highs[cells.col] > 0  # A new word is no odd number.
            yield cells.row[is_far], self.numeric[cells.col[is_far]]
            return
        for chunk in row_chunks(*X.shape):
            is_far = self.bounds.is_far(self.numbers(inputs.take_rows(X, chunk)))
            if is_far.any():
                rows, places = np.nonzero(is_far)
                yield chunk.start + rows, self.numeric[places]

    def has_numbers(self, X: Any) -> Array:
        """Whether each row of a matched X has a number that is not missing."""
        if self.is_sparse or not len(self.numeric):
            return (np.ones if self.is_sparse else np.zeros)(X.shape[0], bool)
        if type(X) is np.ndarray and not math.isnan(X[:, self.numeric[0]].sum()):
            return np.ones(len(X), bool)
        parts = (self.numbers(inputs.take_rows(X, chunk)) for chunk in row_chunks(*X.shape))
        return np.concatenate([~np.isnan(part).all(axis=1) for part in parts])

    def hashes(self, rows: Rows) -> Array:
        """Of prepared rows. A row keeps its hash when an update adds features."""
        if self.feature_ids is not None:
            rows = rows if isinstance(rows, sparse.csr_matrix) else sparse.csr_matrix(rows)
            rows = assembled(rows.data, self.feature_ids[rows.indices], rows.indptr, rows.shape[1])
        return _row_hashes()(rows)

    def subject_keys(self, X: Any) -> Array:
        """A hash of the subject's ID in each row of a matched X; 0 where it is missing."""
        import pandas as pd

        if self.subject is None or sparse.issparse(X):
            return np.zeros(X.shape[0], np.uint64)
        column = (
            pd.Series(X[:, self.subject])
            if isinstance(X, np.ndarray)
            else inputs.column_at(X, self.subject)
        )
        codes, names = factorize(column)
        spellings = np.array([*map(spelling_key, names), ""], object)
        return np.where(spellings == "", np.uint64(0), pd.util.hash_array(spellings))[codes]

    def without_subject(self) -> Self:
        """For a table whose reader has put the subject's ID after all features."""
        if self.subject is None or self.feature_names is None:
            return self
        rest = copy(self)
        rest.subject, rest.ignored = None, self.ignored[:-1]
        rest.n_features_in, rest.feature_names = self.subject, self.feature_names[:-1]
        return rest

    @property
    def category_sizes(self) -> dict[int, int]:
        """The marks of each category column."""
        return {at: len(own) + (at in self.open_ended) for at, own in self.categories.items()}

    def marks_of(self, position: int) -> slice:
        """Where the marks of this column's known categories lie among the prepared features."""
        start = len(self.numeric) + sum(n for at, n in self.category_sizes.items() if at < position)
        return slice(start, start + len(self.categories[position]))

    @property
    def n_features_out(self) -> int:
        """The width of the prepared rows."""
        n_marks = sum(self.category_sizes.values()) + len(self.flagged)
        return len(self.numeric) + n_marks + sum(sum(one.sizes) for one in self.derived)

    @property
    def worded(self) -> list[int]:
        """The positions of the input features that are not read as numbers."""
        return sorted({*self.categories, *(one.position for one in self.derived)})

    @property
    def text_positions(self) -> list[int]:
        """Those of the columns that are read as text."""
        return sorted({one.position for one in self.derived if isinstance(one, Lexicon)})

    @property
    def has_terms(self) -> bool:
        """Whether there are any."""
        return bool(self.text_positions)

    @property
    def encoded_features(self) -> Array:
        """The places of the prepared features that an encoder gives."""
        marks = [np.full(sum(one.sizes), one.kind == "encoded") for one in self.derived]
        start = len(self.numeric) + sum(self.category_sizes.values())
        return start + np.flatnonzero(np.concatenate([[], *marks]))

    @property
    def joined(self) -> set[int]:
        """The positions of the columns that also give the terms of their joined text."""
        shared = (one for one in self.derived if isinstance(one, Lexicon) and one.further)
        return {at for one in shared for at in (one.position, *one.further)}

    @property
    def plain_categories(self) -> dict[int, list[str]]:
        """Those of the columns that give no terms beside their values."""
        derived = {one.position for one in self.derived}
        return {at: values for at, values in self.categories.items() if at not in derived}

    @property
    def part_sizes(self) -> list[int]:
        """The prepared features in runs that mean one thing, such as a number or a weekday."""
        derived = [size for one in self.derived for size in one.sizes]
        sizes = *self.category_sizes.values(), *derived
        return [1] * len(self.numeric) + list(sizes) + [1] * len(self.flagged)

    @property
    def input_names(self) -> list[str]:
        """The names of all input features."""
        return list(self.feature_names or _plain_names(self.n_features_in))

    def name_of(self, position: int) -> str:
        """An input feature's name: x0, x1 and so on if X had no names."""
        return self.feature_names[position] if self.feature_names else f"x{position}"

    @property
    def feature_of_output(self) -> Array:
        """For each output feature, the position of the input feature that it comes from."""
        blocks = [np.full(size, position) for position, size in self.category_sizes.items()]
        blocks += [np.full(sum(one.sizes), one.position) for one in self.derived]
        return np.concatenate([self.numeric, *blocks, self.numeric[self.flagged]])

    def matched(self, X: Any, caller: str = "the model") -> Any:
        """Return X with the features of the training data, in their order."""
        if type(X) is inputs.Cells:
            return X
        X = inputs.as_features(X)
        if inputs.is_frame(X) and (names := self._names_to_match(X)):
            return inputs.select_columns(X, names, [names[at] for at in self.ignored])
        if X.shape[1] != self.n_features_in:
            raise InputError(
                f"X has {X.shape[1]} features, but {caller} is expecting {self.n_features_in} "
                "features as input. Give the features it was trained on, in the same order."
            )
        if self.worded and not inputs.is_frame(X):
            return inputs.as_frame(X)
        return X

    def find_numeric(self) -> None:
        """The input position of each numeric feature."""
        if self.kept is None:
            others = [*self.worded, *self.ignored]
            self.numeric: Array = np.delete(np.arange(self.n_features_in), others)
        else:
            self.numeric = self.kept

    def _names_to_match(self, frame: Any) -> list[str] | None:
        """None matches by position: where one side has only pandas's own 0, 1, 2, ..."""
        if self.feature_names is None and not self.was_frame:
            return None
        names = self.feature_names or list(map(str, range(self.n_features_in)))
        if self.feature_names and inputs.column_names(frame):
            return names
        return names if set(names) <= set(map(inputs.category_name, frame.columns)) else None

    def _narrowed(self, X: Rows) -> Rows:
        """Return the kept features of a CSR matrix, at no cost for each of the others."""
        if self.kept is None:
            return X
        places = np.minimum(np.searchsorted(self.kept, X.indices), len(self.kept) - 1)
        entries = np.flatnonzero(self.kept[places] == X.indices)
        parts = X.data[entries], places[entries], np.searchsorted(entries, X.indptr)
        return sparse.csr_matrix(parts, (X.shape[0], len(self.kept)))

    def numbers(self, part: Any) -> Array:
        """Return the numeric features of some rows as a new float64 array."""
        if type(part) is inputs.Cells:
            return part.numbers(self.numeric, self.feature_names or range(self.n_features_in))
        places = slice(None) if len(self.numeric) == self.n_features_in else self.numeric
        if inputs.is_frame(part):
            return frames.frame_numbers(part.iloc[:, places])
        return (part.toarray() if sparse.issparse(part) else part)[:, places].astype(np.float64)

    def _finite_numbers(self, part: Any, rows: Array | range) -> Array:
        self._check_finite(block := self.numbers(part), rows)
        return block

    def _prepared(self, block: Array, rows: Array | range) -> tuple[Array, Array]:
        """The numeric features, and the flags."""
        # One product finds NaN, infinity and huge values, at a microsecond for one row.
        ordinary = np.vdot(block, block) < LARGEST_SCALED**2
        if not ordinary:
            self._check_finite(block, rows)
        if self.bounds is not None:
            self.bounds.hold(block)
        is_missing = np.isnan(block)
        np.copyto(block, self.means, where=is_missing)
        if self.scale:
            block -= self.means
            block /= self.spreads
            if not ordinary:
                np.clip(block, -LARGEST_SCALED, LARGEST_SCALED, out=block)
        return block, is_missing[:, self.flagged]

    def _check_finite(self, block: Array, rows: Array | range) -> None:
        if np.isinf(block).any():
            row, place = np.argwhere(np.isinf(block))[0]
            position, names = int(self.numeric[place]), self.feature_names
            raise inputs.infinity_error(int(rows[row]), names[position] if names else position)

    def _transform_wide(self, X: Any, rows: Array | None) -> Rows:
        """A table with text or a large category."""
        parts = [*map(part_of, self._marks(X, True)), *derived_parts(self.derived, X)]
        if len(self.numeric):
            numbers, flags = self._prepared(
                self.numbers(X), range(len(X)) if rows is None else rows
            )
            parts = [part_of(numbers), *parts, part_of(flags)]
        return side_by_side(parts)

    def _marks(self, X: Any, is_sparse: bool) -> list[Rows]:
        sizes = self.category_sizes.items()
        return [
            one_hot(inputs.column_at(X, at), self.categories[at], size, is_sparse)
            for at, size in sizes
        ]

    def _as_sparse(self, X: Any) -> Rows:
        return sparse.csr_matrix(frames.frame_numbers(X) if inputs.is_frame(X) else X)

    def _transform_sparse(self, X: Any, rows: Array | None, dtype: type) -> Rows:
        part = self._as_sparse(X if rows is None else inputs.take_rows(X, rows))
        measuring.check_sparse_finite(part, rows)
        part = self._narrowed(part)
        data = np.empty(part.nnz, dtype)
        for chunk in row_chunks(part.nnz, 1):
            values, features = part.data[chunk].astype(np.float64), part.indices[chunk]
            if self.bounds is not None:
                self.bounds.hold(values, features)
            np.copyto(values, self.means[features], where=np.isnan(values))
            data[chunk] = values / self.spreads[features] if self.scale else values
        return sparse.csr_matrix((data, part.indices.copy(), part.indptr.copy()), part.shape)


def _is_float32(X: Any) -> bool:
    if inputs.is_frame(X):
        return all(dtype == np.float32 for dtype in X.dtypes)
    return type(X) is not inputs.Cells and X.dtype.char == "f"


@lru_cache(4)
def _plain_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{position}" for position in range(count))


@cache
def _row_hashes() -> Callable[[Rows], Array]:
    """Reading a file needs no numba, and an import statement is too slow for each row."""
    from codesearch.data.distinct import row_hashes

    return row_hashes
