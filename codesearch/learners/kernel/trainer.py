"""Trains kernel columns, each with its folds, on one shared Gram matrix where that fits."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core import stopping
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.learners.kernel import smo
from codesearch.learners.kernel.bank import KernelBank, PrecomputedBank
from codesearch.learners.kernel.gram import (
    ExactRows,
    KernelRows,
    LaplacianRows,
    QuickRows,
    RowCache,
    RowSource,
    gram_matrix,
)
from codesearch.learners.kernel.kernels import SINGLE_EPSILON, Kernel, Points
from codesearch.learners.kernel.merging import merged
from codesearch.learners.trainer import Bank, Fits, Resources, Trainer, TrainingSet

_per_thread = threading.local()
_SMALL_COLUMN = 2048  # rows
_SMALL_STEPS = 20_000
_SCREENING_TOL = 0.02
_ALWAYS_SHARED = 1200  # rows
_CACHE_SHARE = 4  # A column's own row cache takes a quarter of the memory.

_Wanted = tuple[Array, int, bool]  # the folds, the number of fits, and whether to score all rows


def scratch(n_rows: int, dtype: np.dtype) -> Array:
    """This thread's space for the solver's block. Fresh pages would cost more than a small fit."""
    n_bytes = n_rows * (n_rows + smo.PADDING) * dtype.itemsize
    if len(getattr(_per_thread, "space", ())) < n_bytes:
        _per_thread.space = np.empty(n_bytes, np.uint8)
    return _per_thread.space[:n_bytes].view(dtype)


@dataclass(frozen=True)
class Solution:
    """A solved column. The first axis is the fit, and the second the kernel matrix's rows."""

    betas: Array
    biases: Array
    margins: Array  # valid on the column's own rows, and on all if that was asked for
    converged: bool


class ColumnSolver:
    """Solves for labels `y` in {−1, 0, +1}, and 0 ≤ α ≤ cap. A 0 in either leaves a row out."""

    def __init__(
        self, kernel: KernelRows, y: Array, cap: Array, has_bias: bool, tol: float, max_steps: int
    ) -> None:
        self._kernel, self._dual = kernel, (y.astype(np.float64), cap, has_bias, tol, max_steps)
        # f is kept up on rows with a cap of 0 too: skipping them would break up the runs.
        self._is_labelled = y != 0
        self._runs = smo.runs_of(self._is_labelled)
        self._members = np.flatnonzero(self._is_labelled & (cap > 0)).astype(np.int32)
        size = min(len(self._members), smo.MAX_WORKING, len(kernel.rows))
        self._working = np.empty(size + 1, np.int32)
        self._space = smo.space_for(len(y), scratch(size, kernel.rows.dtype))
        self._converged = True

    def solve(self, folds: Array, n_fits: int, scored: bool) -> Solution:
        """The fit on all rows, then those without each fold."""
        betas, sums = np.zeros((2, n_fits, len(self._is_labelled)))
        biases = np.zeros(n_fits)
        for fit, (beta, f) in enumerate(zip(betas, sums, strict=True)):
            members = self._members
            if fit > 0:
                beta[:], f[:] = betas[0], sums[0] * self._is_labelled
                members = self._leave_out(folds, fit - 1, beta, f)
            biases[fit] = self._finish(members, beta, f)
            if scored and not self._is_labelled.all():
                support = np.flatnonzero(beta).astype(np.int32)
                self._add(support, beta[support], smo.runs_of(~self._is_labelled), f)
        return Solution(betas, biases, sums + biases[:, None], self._converged)

    def _leave_out(self, folds: Array, fold: int, beta: Array, f: Array) -> Array:
        members = self._members
        kept, changed = np.empty_like(members), np.empty_like(members)
        change = np.empty(len(members))
        lists = kept, changed, change
        n_kept, n_changed = smo.leave_out(members, folds, fold, self._dual, beta, lists)
        self._add(changed[:n_changed], change, self._runs, f)
        return kept[:n_kept]

    def _add(self, changed: Array, change: Array, runs: Array, f: Array) -> None:
        kernel, size = self._kernel, len(self._kernel.rows)
        for start in range(0, len(changed), size):
            kernel.provide(changed[start : start + size])
            part = slice(start, start + size)
            smo.add_rows(kernel.rows, kernel.slot, changed[part], change[part], runs, f)

    def _finish(self, members: Array, beta: Array, f: Array) -> float:
        kernel, progress = self._kernel, np.zeros(3)
        # Once a fit has met the cap, its folds would too, so they give up early.
        dual = self._dual if self._converged else (*self._dual[:-1], self._dual[-1] // 20)
        extent, cursor = (members, self._runs), (self._working, progress)
        while True:
            gram = kernel.rows, kernel.slot, kernel.diagonal
            status = smo.solve(gram, dual, extent, (beta, f), cursor, self._space)
            if status in (smo.SOLVED, smo.CAPPED):
                self._converged &= status == smo.SOLVED
                return float(progress[smo.BIAS])
            stopping.check()
            if status == smo.NEEDS_ROWS:
                kernel.provide(self._working[: int(progress[smo.N_WORKING])])


@dataclass(frozen=True)
class KernelSettings:
    """A kernel SVM's settings, with γ resolved to a number."""

    kernel: Kernel
    C: float
    has_bias: bool
    tol: float
    max_steps: int | None
    merges_vectors: bool = False


class KernelTrainer(Trainer):
    """With a precomputed kernel, `data.X` is the square kernel matrix.

    A row of weight zero is in no fit, but is scored like any other.
    """

    def __init__(self, data: TrainingSet, resources: Resources, settings: KernelSettings) -> None:
        super().__init__(data, resources)
        if resources.screening or resources.is_for_fold:
            settings = replace(settings, tol=max(settings.tol, _SCREENING_TOL))
        self.settings, self.C = settings, settings.C
        self._starts = np.concatenate([[0], np.cumsum(self._sizes)])
        self._fitted_sizes = np.bincount(
            data.codewords[data.weights > 0], minlength=data.n_codewords
        )
        self._shared: KernelRows | None = None
        self._lent: KernelRows | None = None
        self._will_share = False
        self._cache_slots = threading.Semaphore(_CACHE_SHARE)
        self._is_given = settings.kernel.name == "precomputed"
        if self._is_given:
            self._diagonal = np.diagonal(data.X).astype(np.float64)
            self._shared = KernelRows(np.ascontiguousarray(data.X), self._diagonal)
        else:
            self._origin = settings.kernel.origin(data.X)
            self._points = Points.of(data.X, self._origin)
            self._diagonal = settings.kernel.diagonal(self._points)
            is_sparse = sparse.issparse(data.X)
            self.vector_cost = data.X.nnz / len(data) if is_sparse else data.X.shape[1]
        self._kappa = float(self._diagonal.max())
        if not self._kappa < 1e30:
            raise InputError("The kernel's values overflow. Scale the features, or lower gamma.")

    @property
    def kappa(self) -> float:
        return self._kappa

    @property
    def gram(self) -> Array | None:
        """The shared kernel matrix, once `prepare` has computed it."""
        return None if self._shared is None else self._shared.rows

    def plan(self, signs: Array | None) -> None:
        """Share the Gram matrix, unless it does not fit or these columns would use little."""
        n, is_worthwhile = len(self.data), True
        if signs is not None and n > _ALWAYS_SHARED:
            sizes = self.count_rows(signs != 0).astype(np.float64)
            # A column reads about a quarter of its own block, and at least a few rows of it.
            is_worthwhile = (sizes * np.minimum(sizes, sizes / 4 + 200) + 3e5).sum() >= 1.6 * n * n
        self._will_share |= bool(is_worthwhile) and 4 * n * n <= self.resources.memory

    def prepare(self, signs: Array | None = None) -> None:
        if self._shared is not None:
            return
        self.plan(signs)
        if self._will_share:
            self._shared = self._lent or KernelRows(
                gram_matrix(self._source, self._diagonal, self.resources.n_threads), self._diagonal
            )

    def borrow(self, other: Trainer) -> None:
        if not isinstance(other, KernelTrainer) or other.settings.kernel != self.settings.kernel:
            return
        if self._shared is None and type(other._source) is type(self._source):
            self._lent = self._lent or other._shared

    def train(self, signs: Array, folds: Array | None = None, scored: bool = True) -> Fits:
        fits, settings = Fits.blank(signs, len(self.data), folds, scored), self.settings
        n_fits, cap = len(fits.models), self.C * self.data.weights
        folds = np.full(len(cap), -1) if folds is None else folds
        betas, biases = np.zeros((n_fits, *fits.duals.shape)), np.zeros((n_fits, len(signs)))
        solved = np.zeros(len(signs), dtype=bool)
        small = np.flatnonzero((signs != 0) @ self._fitted_sizes <= _SMALL_COLUMN)
        if self._shared is not None and len(small):
            rows, max_steps = self._shared.rows, min(_SMALL_STEPS, self._max_steps(0))
            dual = np.empty(len(cap)), cap, settings.has_bias, settings.tol, max_steps
            batch = np.ascontiguousarray(signs), small, self._starts, folds
            results = (betas, biases, fits.outputs, solved)
            block = scratch(_SMALL_COLUMN, rows.dtype)
            smo.solve_small_columns(rows, self._diagonal, dual, batch, results, block)
            if self._needs_double(cap):
                solved &= ~self._needs_double(betas[0])
        for column in np.flatnonzero(~solved):
            solution = self._solve(signs[column][self.data.codewords], cap, (folds, n_fits, scored))
            betas[:, column], biases[:, column] = solution.betas, solution.biases
            fits.converged &= solution.converged
            if scored:
                fits.outputs[:, column] = solution.margins
        np.abs(betas[0], out=fits.duals)
        fits.models = list(map(_models, betas, biases))
        fits.costs = [len(support) for support, _, _ in fits.models[0]]
        return fits

    def bank(self, models: Sequence[Any]) -> Bank:
        supports, betas, biases = zip(*models, strict=True)
        rows = np.concatenate(supports)
        is_support = np.bincount(rows, minlength=len(self.data)) > 0
        support, positions = np.flatnonzero(is_support), (np.cumsum(is_support) - 1)[rows]
        pointers = np.cumsum([0, *map(len, supports)])
        coefficients = sparse.csr_array(
            (np.concatenate(betas), positions, pointers), shape=(len(models), len(support))
        )
        if self._is_given:
            return PrecomputedBank(support, coefficients, np.array(biases))
        vectors = self.data.X[support]
        bank = KernelBank(self.settings.kernel, vectors, coefficients, np.array(biases), support)
        is_merged = self.settings.merges_vectors and bank.exports_rows
        return merged(bank, support, self.data) if is_merged else bank

    @cached_property
    def _source(self) -> RowSource:
        """The quick one, if its rounding would be harmless even with every α at its cap."""
        kernel, points = self.settings.kernel, self._points
        if self._origin is not None:
            caps = np.maximum(self.C * self.data.weights, 1)
            worst = caps * kernel.rounding_spread(points)
            if SINGLE_EPSILON * np.linalg.norm(worst) < self.settings.tol:
                quick = LaplacianRows if kernel.name == "laplacian" else QuickRows
                return quick.of(points, kernel)
        return ExactRows(kernel, points)

    def _solve(self, y: Array, cap: Array, wanted: _Wanted) -> Solution:
        # With so large a C, single precision could spend its whole budget on rounding noise.
        if not self._needs_double(cap.max(keepdims=True) / 10):
            if self._shared is not None:
                solution = self._solver(self._shared, y, cap).solve(*wanted)
            else:
                solution = self._solve_on_demand(y, cap, wanted, np.float32)
            if not self._needs_double(solution.betas[0]):
                return solution
        return self._solve_on_demand(y, cap, wanted, np.float64)

    def _needs_double(self, alpha: Array) -> Array:
        """Whether rounding K to single precision could move a margin by more than `tol`."""
        if self.resources.screening or (self._is_given and self.data.X.dtype == np.float64):
            return np.zeros(alpha.shape[:-1], dtype=bool)
        size = np.sqrt(np.einsum("...i,...i->...", alpha, alpha))
        return SINGLE_EPSILON * self._kappa * size > self.settings.tol

    def _solve_on_demand(self, y: Array, cap: Array, wanted: _Wanted, dtype: type) -> Solution:
        folds, n_fits, scored = wanted
        rows = np.arange(len(y)) if scored else np.flatnonzero(y * cap)
        with self._cache_slots:
            if self._is_given:
                block = self.data.X[np.ix_(rows, rows)].astype(dtype)
                kernel = KernelRows(block, self._diagonal[rows])
            else:
                memory = self.resources.memory // _CACHE_SHARE
                exact = ExactRows(self.settings.kernel, self._points)
                source = exact if dtype == np.float64 else self._source
                kernel = RowCache(source.subset(rows), self._diagonal[rows], dtype, memory)
            part = self._solver(kernel, y[rows], cap[rows]).solve(folds[rows], n_fits, scored)
        betas = np.zeros((n_fits, len(y)))
        betas[:, rows] = part.betas
        return replace(part, betas=betas)

    def _solver(self, kernel: KernelRows, y: Array, cap: Array) -> ColumnSolver:
        settings, steps = self.settings, self._max_steps(int(np.count_nonzero(y * cap)))
        return ColumnSolver(kernel, y, cap, settings.has_bias, settings.tol, steps)

    def _max_steps(self, n_rows: int) -> int:
        if self.settings.max_steps is not None:
            return self.settings.max_steps
        if self.resources.screening:
            return max(_SMALL_STEPS, 60 * n_rows)
        return max(_SMALL_STEPS, 10**7 // self._n_planned) + 300 * n_rows


def _models(betas: Array, biases: Array) -> list[tuple[Array, Array, float]]:
    """Each column's support rows, their β, and its bias."""
    places = np.flatnonzero(betas != 0)
    columns, support = np.divmod(places, betas.shape[1])
    ends, values = np.searchsorted(columns, np.arange(len(betas) + 1)).tolist(), betas.flat[places]
    return [
        (support[start:stop], values[start:stop], bias)
        for start, stop, bias in zip(ends, ends[1:], biases.tolist(), strict=False)
    ]
