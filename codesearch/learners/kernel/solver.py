"""One kernel column from start to finish: the full fit, then each fold from its solution."""

import threading
from dataclasses import dataclass

import numpy as np

from codesearch.core import stopping
from codesearch.core.arrays import Array
from codesearch.learners.kernel import smo
from codesearch.learners.kernel.gram import KernelRows

_per_thread = threading.local()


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
