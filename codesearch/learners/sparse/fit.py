"""Sparse columns under training: which weights they have, their passes, and their pruning."""

import math
from dataclasses import astuple, dataclass, replace

import numpy as np
from scipy import sparse

from codesearch.core import memo, stopping
from codesearch.core.arrays import Array, Rows
from codesearch.core.compressed import compressed, entries_kept, single_csr, with_values
from codesearch.learners.sparse.loops import mark_largest, mark_worthy, train_pass
from codesearch.learners.sparse.sizes import table_bytes, whole_code
from codesearch.learners.trainer import TrainingSet

_ROW_WORK, _PASS_WORK, _FEWEST_RIVALS = 12_000, 3e9, 16  # weights read, and those of a feature
_PASSES, _STEPS = (2, 5, 20), (20_000, 750_000)  # the fewest, the usual and the most
_MOST_COUNTED = 2**22  # entries
_MOST_VISITS = 8  # of a heavy row, in one pass
_KEPT_BY_A_CUT, _CURVATURE_POWER = 0.75, 0.4


@dataclass(frozen=True)
class SparseSettings:
    """The regularisation. A row's class must lead by the `margin`, despite the `dropout`."""

    rate: float = 1.0
    margin: float = 3.0
    dropout: float = 0.3
    damping: float = 1e-3  # Adagrad's first sum. A large one keeps rare features from noise.
    group_rate: float = 0.5  # of the rate, for a group's column: all its classes move with it


@dataclass(frozen=True, eq=False)
class SparseFit:
    """The first columns are the classes' own, and the others those of the `groups`.

    A cell of the `table` has a weight as its real part, and its summed squared slopes as its
    imaginary part. So SciPy moves both together, and never takes a weight of 0 for a missing one.
    """

    groups: sparse.csc_array  # classes × groups, of ±1
    table: sparse.csr_array  # features × columns
    biases: Array

    @property
    def weights(self) -> sparse.csr_array:
        """Features × columns."""
        return with_values(self.table, self.table.data.real.copy())

    @property
    def worths(self) -> Array:
        """About how far the loss would rise without each weight."""
        return np.square(self.table.data.real) * self.table.data.imag ** np.float32(
            _CURVATURE_POWER
        )

    @property
    def n_bytes(self) -> int:
        """Of its weights and groups, once exported."""
        return table_bytes(
            self.table.nnz, np.count_nonzero(np.diff(self.table.indptr)), self.groups
        )

    @classmethod
    def of(
        cls,
        data: TrainingSet,
        groups: sparse.csc_array,
        settings: SparseSettings,
        seed: int,
        room: float = math.inf,
    ) -> "SparseFit":
        """Trained on these rows, and pruned to so many bytes."""

        def compute() -> tuple[Array, ...]:
            fit = cls.untrained(data, groups, settings.damping)
            rng = np.random.default_rng([seed, 41])
            n_passes = int(
                np.clip(_PASSES[1], *np.divide(_STEPS, len(data) + 1)).clip(*_PASSES[::2])
            )
            fit.train(data, settings, rng, n_passes if room == math.inf else n_passes // 2)
            fit = fit if room == math.inf else fit.shrunk(data, settings, rng, room)
            return *compressed(fit.table), fit.biases

        def inputs() -> tuple[object, ...]:
            tables = map(memo.checksum, (data.X, groups))
            return *tables, data.codewords, data.weights, settings, seed, room

        cells, columns, starts, biases = memo.remembered(memo.key_of(inputs), compute)
        parts = cells.view(np.complex64), columns.view(np.int32), starts.view(np.int32)
        return cls(groups, sparse.csr_array(parts, (data.X.shape[1], sum(groups.shape))), biases)

    @classmethod
    def untrained(cls, data: TrainingSet, groups: sparse.csc_array, damping: float) -> "SparseFit":
        """With a weight wherever a column's rows have a feature, but for those of an encoder.

        A common feature gets weights only in the columns that have it most, so that the work for
        a row does not grow with the classes. Those columns are the row's rivals.
        """
        X = single_csr(data.X)
        n_classes = groups.shape[0]
        sides = single_csr(whole_code(groups) > 0)
        if len(encoded := encoded_features(data)):
            X = entries_kept(X, ~np.isin(X.indices, encoded, kind="table"))
        sums = single_csr(class_sums(abs(X) if X.data.min(initial=0) < 0 else X, data).T) @ sides
        sums.sort_indices()
        sizes = np.bincount(data.codewords, minlength=n_classes) @ sides
        sums.data /= np.sqrt(sizes, dtype=np.float32)[sums.indices]
        step, lengths = 1 + X.nnz // _MOST_COUNTED, np.diff(sums.indptr)
        shares = step * np.bincount(X.indices[::step], minlength=X.shape[1])
        work, most = min(_ROW_WORK * len(data), _PASS_WORK), _FEWEST_RIVALS
        while most < lengths.max() and shares @ np.minimum(lengths, most * 5 // 4) <= work:
            most = most * 5 // 4
        is_kept = np.ones(sums.nnz, bool)
        mark_largest(sums.data, sums.indptr.astype(np.int64), np.empty(most, np.int64), is_kept)
        new = entries_kept(sums, is_kept)
        new = with_values(new, np.full(new.nnz, damping * 1j, np.complex64))
        return cls(groups, new, np.zeros(n_classes, np.float32))

    def train(
        self, data: TrainingSet, settings: SparseSettings, rng: np.random.Generator, n_passes: int
    ) -> None:
        """In place. A heavy row is visited several times, since Adagrad bounds each step."""
        X, weights = single_csr(data.X), data.weights / (data.weights.sum() / (len(data) or 1) or 1)
        visits = np.round(weights).clip(1, _MOST_VISITS).astype(np.intp)
        rows = compressed(X), data.codewords.astype(np.intp), (weights / visits).astype(np.float32)
        own = compressed(self.table), compressed(self.groups), compressed(self.groups.tocsr())
        margins = np.empty(self.table.shape[1], np.float32)
        kept = np.empty(np.diff(X.indptr).max(initial=0) + 1, np.uint32)
        for _ in range(n_passes):
            stopping.check()
            order = rng.permutation(np.repeat(np.arange(len(data)), visits))
            state = rng.integers(2**63)
            numbers = np.array(astuple(settings), np.float32), np.uint64(state)
            train_pass(*rows, order, *own, self.biases, *numbers, margins, kept)

    def shrunk(
        self, data: TrainingSet, settings: SparseSettings, rng: np.random.Generator, room: float
    ) -> "SparseFit":
        """A copy of at most so many bytes. After each cut, a pass lets the rest make up for it."""
        fit = self._cut(room)
        while fit.n_bytes > room and fit.table.nnz:
            fit.train(data, settings, rng, 1)
            fit = fit._cut(room)
        calm = replace(settings, dropout=settings.dropout / 2)
        fit.train(data, calm, rng, 3 if len(data) * _PASSES[1] < _STEPS[1] else 1)
        return fit

    def pruned(self, room: float) -> "SparseFit":
        """A copy with the weights that are worth most, within so many bytes."""
        worths, starts = self.worths, compressed(self.table)[2]
        is_kept, low, high = np.ones(len(worths), bool), 1e-12, float(worths.max(initial=1))
        if self.n_bytes > room:
            for _ in range(16):
                counts = mark_worthy(worths, starts, price := math.sqrt(low * high), is_kept)
                low, high = (
                    (price, high) if table_bytes(*counts, self.groups) > room else (low, price)
                )
            mark_worthy(worths, starts, high, is_kept)
        return SparseFit(self.groups, entries_kept(self.table, is_kept), self.biases.copy())

    def _cut(self, room: float) -> "SparseFit":
        """The cuts grow finer towards the end, where each weight matters more."""
        size = self.n_bytes
        return self.pruned(max(room, size * _KEPT_BY_A_CUT * max(0.5, min(1, 3 * room / size))))


def no_groups(n_classes: int) -> sparse.csc_array:
    """Those of one-vs-all."""
    return sparse.csc_array((n_classes, 0), dtype=np.float32)


def class_sums(X: Rows, data: TrainingSet) -> Rows:
    """Classes × features, from one row of X for each of the data's."""
    cells = np.ones(len(data), np.float32), (data.codewords, np.arange(len(data)))
    return sparse.csr_array(cells, (data.n_codewords, len(data))) @ X


def encoded_features(data: TrainingSet) -> Array:
    """Those that an encoder gives."""
    return data.preprocessor.encoded_features if data.preprocessor else np.empty(0, np.intp)
