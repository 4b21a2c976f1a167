"""Ridge columns for any coding matrix. Those on the same rows share one factorisation."""

from functools import lru_cache
from typing import Any

import numpy as np

from codesearch.core import stopping
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.learners.kernel.kernels import Kernel
from codesearch.learners.kernel.trainer import KernelSettings, KernelTrainer
from codesearch.learners.ridge.system import RidgeSystem
from codesearch.learners.trainer import Fits, Resources, TrainingSet

_TOLERANCE = 0.02  # of a Gram matrix that need not be exact
BYTES_PER_PAIR = 24  # of rows, while one factorisation is made
_KEPT_SYSTEMS = 6


class RidgeTrainer(KernelTrainer):
    """A column minimises ‖f‖² + C Σ weight × (y − f(x))², with its intercept in the norm."""

    support = None

    def __init__(
        self, data: TrainingSet, resources: Resources, kernel: Kernel, C: float, is_exact: bool
    ) -> None:
        super().__init__(data, resources, KernelSettings(kernel, C, True, _TOLERANCE, None))
        self._is_exact = is_exact
        n_kept = min(_KEPT_SYSTEMS * is_exact, resources.memory // (8 * len(data) ** 2 + 1))
        self._known_system = lru_cache(n_kept)(lambda rows: self.system(np.frombuffer(rows, int)))

    def plan(self, signs: Array | None) -> None:
        super().plan(None)
        self._will_share &= not self._is_exact

    def system(self, rows: Array) -> RidgeSystem:
        """The factorisation for these rows."""
        if BYTES_PER_PAIR * len(rows) ** 2 > self.resources.memory:
            raise InputError(
                f"A ridge column on {len(rows):,} rows does not fit the memory. Give more memory, "
                "or let the search cut the rows into blocks: name the ridge learner alone, with "
                "no code or other limit."
            )
        return RidgeSystem(self._values(rows, rows), 1 / (self.C * self.data.weights[rows]))

    def _values(self, rows: Array, others: Array) -> Array:
        """Of the kernel, with 1 added for the intercept."""
        self.prepare()
        if self.gram is None:
            return self.settings.kernel.matrix(self._points[rows], self._points[others]) + 1
        values = self.gram.take(rows, axis=0).take(others, axis=1)
        values += 1
        return values

    def train(self, signs: Array, folds: Array | None = None, scored: bool = True) -> Fits:
        fits, data = Fits.blank(signs, len(self.data), folds, scored), self.data
        for models in fits.models:
            models += [None] * len(signs)
        used, kinds = np.unique(signs != 0, axis=0, return_inverse=True)
        for kind, is_used in enumerate(used):
            columns = np.flatnonzero(kinds == kind)
            members = np.flatnonzero(is_used[data.codewords] * data.weights)
            fits.duals[np.ix_(columns, members)] = 1
            values = self._values(members, np.arange(len(data))) if scored else None
            for fit, models in enumerate(fits.models):
                stopping.check()
                is_in = members >= 0 if folds is None or not fit else folds[members] != fit - 1
                rows = members[is_in]
                solved = signs[np.ix_(columns, data.codewords[rows])].T.astype(np.float64)
                solved = self._known_system(rows.tobytes()).solve(solved) if len(rows) else solved
                for column, own in zip(columns, solved.T, strict=True):
                    models[column] = rows, own.astype(np.float64), float(own.sum(dtype=np.float64))
                if values is not None:
                    fits.outputs[fit, columns] = solved.T @ values[is_in]
        fits.costs = [float(len(rows)) for rows, _, _ in fits.models[0]]
        return fits

    def train_all(self, signs: Array, folds: Array | None = None, scored: bool = True) -> Any:
        """In few, large batches, since a further column on the same rows is nearly free."""
        size = max(1, 2**22 // max(1, len(self.data)))
        return (
            self.train(signs[at : at + size], folds, scored) for at in range(0, len(signs), size)
        )
