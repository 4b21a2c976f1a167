"""One kernel column from start to finish: the full fit, then each fold from its solution."""

import threading
from dataclasses import dataclass

import numpy as np

from codesearch.core import stopping
from codesearch.core.arrays import Array
from codesearch.learners import smo
from codesearch.learners.gram import KernelRows

_per_thread = threading.local()


def _scratch(size: int, dtype: np.dtype) -> Array:
    """This thread's space for the solver's block. Fresh pages would cost more than a small fit."""
    n_bytes = size * dtype.itemsize
    if len(getattr(_per_thread, "space", ())) < n_bytes:
        _per_thread.space = np.empty(n_bytes, np.uint8)
    return _per_thread.space[:n_bytes].view(dtype)


@dataclass(frozen=True)
class Solution:
    """A solved column. The arrays have one entry for each row of the kernel matrix."""

    alpha: Array
    bias: float
    margins: Array
    held_out: Array
    converged: bool


class ColumnSolver:
    """Solves for labels `y` in {−1, 0, +1}, where 0 leaves a row out, and 0 ≤ α ≤ cap."""

    def __init__(
        self, kernel: KernelRows, y: Array, cap: Array, has_bias: bool, tol: float, max_steps: int
    ) -> None:
        self._kernel, self._y, self._cap = kernel, y.astype(np.float64), cap
        self._has_bias, self._tol, self._max_steps = has_bias, tol, max_steps
        self._is_member = y != 0
        self._runs = smo.runs_of(self._is_member)
        self._members = np.flatnonzero(self._is_member).astype(np.int32)
        size = min(len(self._members), smo.MAX_WORKING, len(kernel.rows))
        self._working = np.empty(size + 1, np.int32)
        self._buffer = _scratch(size * (size + smo.PADDING), kernel.rows.dtype)
        self._converged = True

    def solve(self, folds: Array | None, all_rows: bool) -> Solution:
        """Margins are valid on the column's own rows, and on the others too if `all_rows`."""
        beta, f = np.zeros(len(self._y)), np.zeros(len(self._y))
        bias = self._finish(self._members, beta, f)
        if all_rows and len(self._members) < len(f):
            support = np.flatnonzero(beta).astype(np.int32)
            self._add(support, beta[support], smo.runs_of(~self._is_member), f)
        margins = held_out = f + bias
        if folds is not None:
            held_out = margins.copy()
            for fold in range(folds.max() + 1):
                self._hold_out(folds, fold, beta.copy(), f.copy(), held_out)
        return Solution(np.abs(beta), bias, margins, held_out, self._converged)

    def _hold_out(self, folds: Array, fold: int, beta: Array, f: Array, out: Array) -> None:
        kept, changed, change = smo.leave_out(
            self._members, folds, fold, self._cap, beta, self._has_bias
        )
        if len(changed):
            self._add(changed, change, self._runs, f)
            bias = self._finish(kept, beta, f)
            np.copyto(out, f + bias, where=(folds == fold) & self._is_member)

    def _add(self, changed: Array, change: Array, runs: Array, f: Array) -> None:
        kernel, size = self._kernel, len(self._kernel.rows)
        for start in range(0, len(changed), size):
            kernel.provide(changed[start : start + size])
            part = slice(start, start + size)
            smo.add_rows(kernel.rows, kernel.slot, changed[part], change[part], runs, f)

    def _finish(self, members: Array, beta: Array, f: Array) -> float:
        kernel, progress = self._kernel, np.zeros(3)
        while True:
            status = smo.solve(
                kernel.rows, kernel.slot, kernel.diagonal, members, self._runs, self._y,
                self._cap, beta, f, self._has_bias, self._tol, self._max_steps, self._buffer,
                self._working, progress,
            )  # fmt: skip
            if status in (smo.SOLVED, smo.CAPPED):
                self._converged &= status == smo.SOLVED
                return float(progress[smo.BIAS])
            stopping.check()
            if status == smo.NEEDS_ROWS:
                kernel.provide(self._working[: int(progress[smo.N_WORKING])])
