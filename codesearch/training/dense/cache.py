"""Trained columns of any config, each trained once and kept within one memory limit."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from codesearch.codes.decoders.losses import LOSSES
from codesearch.codes.matrix import PLAIN, ColumnConfig
from codesearch.core.arrays import Array
from codesearch.core.names import STANDARD
from codesearch.learners.trainer import Fits, Trainer
from codesearch.search.genes import Gene, signs_of
from codesearch.training.dense.cross_fitting import Trainers, cross_fit
from codesearch.training.dense.table_loops import LOSS_UNIT

_LARGEST_LOSS = 40_000  # in loss units, so that the sum over the most columns fits 32 bits
_ROW_BYTES, _COLUMN_BYTES = 21, 1000


@dataclass(frozen=True, slots=True)
class Outputs:
    """A column's margins on the search's rows, and their losses for a +1 and a −1 entry."""

    margins: Array
    losses: Array
    n_support: int  # of the fit on all rows or, without one, as the folds suggest

    @classmethod
    def each(cls, margins: Array, n_support: Array) -> Iterator["Outputs"]:
        """For each of columns × samples."""
        bounded = np.clip(np.nan_to_num(margins), -1e3, 1e3)
        losses = LOSSES["squareplus"](np.stack([bounded, -bounded], axis=1)) * LOSS_UNIT + 0.5
        units = np.clip(losses, 0, _LARGEST_LOSS).astype(np.uint16)
        for own, own_units, count in zip(margins, units, n_support.tolist(), strict=True):
            yield cls(own.copy(), own_units.copy(), round(count))


@dataclass(frozen=True, slots=True)
class FullFit:
    """A column that is trained on all rows."""

    outputs: Outputs
    support: Array  # one bit for each row
    duals: Array  # of the support rows
    caps: float  # Σᵢ capᵢ θ(αᵢ)
    cost: float


@dataclass(slots=True)
class TrainedColumn:
    """The fit on all rows is made when a term first reads it."""

    column: Gene
    holdout: Outputs
    full_fit: FullFit | None = None


class ColumnCache:
    """Drops the least recently used column. Training it again gives the same bits."""

    def __init__(self, trainers: Trainers, configs: Sequence[ColumnConfig] = (PLAIN,)) -> None:
        self.trainers, self.configs, self.data = trainers, tuple(configs), trainers.data
        each = _ROW_BYTES * len(self.data) + _COLUMN_BYTES
        self._capacity = max(1, trainers.resources.memory // each)
        self._columns: OrderedDict[Gene, TrainedColumn] = OrderedDict()
        # Once a term has read the fit on all rows, every new column gets it at once.
        self._wants_full_fits = False
        self.n_trained = 0

    def __contains__(self, column: Gene) -> bool:
        return column in self._columns

    def trainer(self, config: int = 0) -> Trainer:
        """The one of this config that fits all rows."""
        return self.trainers.of(self.configs[config])

    def get(self, columns: Sequence[Gene]) -> list[TrainedColumn]:
        """Those not yet known are trained together."""
        known = self._columns
        new = [one for one in dict.fromkeys(columns) if one not in self._columns]
        for number in sorted({column.config for column in new}):
            known.update(self._cross_fit([one for one in new if one.config == number]))
        self.n_trained += len(new)
        for column in columns:
            known.move_to_end(column)
        trained = [known[column] for column in columns]
        while len(known) > self._capacity:
            known.popitem(last=False)
        return trained

    def outputs(self, columns: Sequence[TrainedColumn], is_holdout: bool) -> list[Outputs]:
        """Their outputs out of fold, or on their own training rows."""
        if is_holdout:
            return [one.holdout for one in columns]
        return [fit.outputs for fit in self.full_fits(columns)]

    def full_fits(self, columns: Sequence[TrainedColumn]) -> list[FullFit]:
        """Their fits on all rows."""
        lacking = [one for one in columns if one.full_fit is None]
        self._wants_full_fits = True
        for number in sorted({one.column.config for one in lacking}):
            own = [one for one in lacking if one.column.config == number]
            batches = self.trainer(number).train_all(signs_of([one.column for one in own]))
            fits = (fit for batch in batches for fit in self._described(batch, number))
            for one, fit in zip(own, fits, strict=True):
                one.full_fit = fit
        return [one.full_fit for one in columns if one.full_fit is not None]

    def _cross_fit(self, columns: list[Gene]) -> dict[Gene, TrainedColumn]:
        config, full_fits = self.configs[number := columns[0].config], list[FullFit]()

        def take(fits: Fits) -> None:
            full_fits.extend(self._described(fits, number))

        is_free = config.view == STANDARD  # Its folds start from the fit on all rows.
        wanted = take if is_free or self._wants_full_fits else None
        result = cross_fit(self.trainers, config, signs_of(columns), wanted)
        parts = zip_longest(columns, Outputs.each(result.margins, result.n_support), full_fits)
        return {column: TrainedColumn(column, holdout, full) for column, holdout, full in parts}

    def _described(self, fits: Fits, config: int) -> Iterator[FullFit]:
        C, each = self.trainer(config).C, Outputs.each(fits.margins, (fits.duals != 0).sum(axis=1))
        for outputs, duals, cost in zip(each, fits.duals, fits.costs, strict=True):
            is_support = duals > 0
            caps, own = C * float(self.data.weights[is_support].sum()), duals[is_support]
            yield FullFit(outputs, np.packbits(is_support), own.astype(np.float32), caps, cost)
