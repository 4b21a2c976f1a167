"""Trained columns, each trained once and kept within a memory limit."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from codesearch.codes.matrix import oriented
from codesearch.core.arrays import Array
from codesearch.decoders.losses import LOSSES
from codesearch.learners.trainer import Fits, Trainer
from codesearch.scoring.table_loops import LOSS_UNIT

# A column is known by the bytes of its oriented signs. A cache belongs to one trainer, so the
# learner's settings are the other half of the key.
Key = bytes

_LARGEST_LOSS = 40_000  # in loss units, so that the sum over the most columns fits 32 bits


def keys_of(signs: Array) -> tuple[Key, ...]:
    """The keys of columns × codewords."""
    return tuple(map(bytes, oriented(signs)))


def signs_of(keys: Sequence[Key]) -> Array:
    """Columns × codewords."""
    return np.frombuffer(bytearray().join(keys), np.int8).reshape(len(keys), -1)


@dataclass(frozen=True, slots=True)
class Outputs:
    """A column's margins on the search's rows, and their losses for a +1 and a −1 entry."""

    margins: Array
    losses: Array

    @classmethod
    def of(cls, margins: Array) -> "Outputs":
        """Work out the losses."""
        bounded = np.clip(np.nan_to_num(margins), -1e3, 1e3)
        losses = LOSSES["squareplus"](np.array([bounded, -bounded])) * LOSS_UNIT + 0.5
        return cls(margins.copy(), np.clip(losses, 0, _LARGEST_LOSS).astype(np.uint16))


@dataclass(slots=True)
class TrainedColumn:
    """What terms need of one column."""

    key: Key
    training: Outputs
    holdout: Outputs | None
    support: Array  # one bit for each row
    n_support: int
    support_weight: float
    cost: float


class ColumnCache:
    """Drops the least recently used column. Training it again gives the same bits."""

    def __init__(self, trainer: Trainer, folds: Array, memory: int) -> None:
        self.trainer, self._folds = trainer, folds
        self._capacity = max(1, memory // (17 * len(trainer.data) + 1000))
        self._columns: OrderedDict[Key, TrainedColumn] = OrderedDict()
        self._with_folds = False
        self.n_trained = 0

    def get(self, keys: Sequence[Key]) -> list[TrainedColumn]:
        """The columns. Those not yet known are trained together, on the threads."""
        if missing := [key for key in keys if key not in self._columns]:
            trained = self._train(list(dict.fromkeys(missing)))
            self._columns.update((column.key, column) for column in trained)
        for key in keys:
            self._columns.move_to_end(key)
        columns = [self._columns[key] for key in keys]
        while len(self._columns) > self._capacity:
            self._columns.popitem(last=False)
        return columns

    def holdout(self, columns: Sequence[TrainedColumn]) -> list[Outputs]:
        """Their out-of-fold outputs. Once asked for, every new column gets them at once."""
        self._with_folds = True
        lacking = [column for column in columns if column.holdout is None]
        if lacking:
            again = self._train([column.key for column in lacking])
            for column, trained in zip(lacking, again, strict=True):
                column.holdout = trained.holdout
        return [column.holdout for column in columns if column.holdout is not None]

    def _train(self, keys: list[Key]) -> list[TrainedColumn]:
        folds = self._folds if self._with_folds else None
        columns: list[TrainedColumn] = []
        for fits in self.trainer.train_all(signs_of(keys), folds):
            held_out = None if folds is None else fits.held_out(folds)
            columns += [self._column(fits, held_out, index) for index in range(len(fits.signs))]
        self.n_trained += len(columns)
        return columns

    def _column(self, fits: Fits, held_out: Array | None, index: int) -> TrainedColumn:
        is_support = fits.duals[index] > 0
        return TrainedColumn(
            bytes(fits.signs[index]),
            Outputs.of(fits.margins[index]),
            None if held_out is None else Outputs.of(held_out[index]),
            np.packbits(is_support),
            int(np.count_nonzero(is_support)),
            float(self.trainer.data.weights[is_support].sum()),
            float(fits.costs[index]),
        )
