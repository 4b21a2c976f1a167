"""Trained columns of any config, each trained once and kept within one memory limit."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from codesearch.codes.configs import PLAIN, ColumnConfig
from codesearch.core.arrays import Array
from codesearch.core.names import STANDARD
from codesearch.decoders.losses import LOSSES
from codesearch.learners.trainer import Fits, Trainer
from codesearch.model.trainers import Trainers
from codesearch.scoring.column import Column, signs_of
from codesearch.scoring.table_loops import LOSS_UNIT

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
    """What the fit on all rows tells beside its margins."""

    support: Array  # one bit for each row
    duals: Array  # of the support rows
    caps: float  # Σᵢ capᵢ θ(αᵢ)
    cost: float


@dataclass(slots=True)
class TrainedColumn:
    """Each part is trained when a term first reads it."""

    column: Column
    training: Outputs | None = None
    holdout: Outputs | None = None
    full_fit: FullFit | None = None


class ColumnCache:
    """Drops the least recently used column. Training it again gives the same bits."""

    def __init__(
        self, trainers: Trainers, configs: Sequence[ColumnConfig] = (PLAIN,),
        memory: int | None = None, starts_with_holdout: bool = False,
    ) -> None:  # fmt: skip
        self.trainers, self.configs, self.data = trainers, tuple(configs), trainers.data
        memory = trainers.resources.memory if memory is None else memory
        self._capacity = max(1, memory // (_ROW_BYTES * len(self.data) + _COLUMN_BYTES))
        self._columns: OrderedDict[Column, TrainedColumn] = OrderedDict()
        # Once a part has been asked for, every new column gets it at once, on the threads.
        self._with_holdout, self._with_training = starts_with_holdout, not starts_with_holdout
        self.n_trained = 0

    def __contains__(self, column: Column) -> bool:
        return column in self._columns

    def trainer(self, config: int = 0) -> Trainer:
        """The one of this config that fits all rows."""
        return self.trainers.of(self.configs[config])

    def get(self, columns: Sequence[Column]) -> list[TrainedColumn]:
        """Those not yet known are trained together."""
        known = self._columns
        if new := {column: TrainedColumn(column) for column in columns if column not in known}:
            self._train(list(new.values()))
            known.update(new)
            self.n_trained += len(new)
        for column in columns:
            known.move_to_end(column)
        trained = [known[column] for column in columns]
        while len(known) > self._capacity:
            known.popitem(last=False)
        return trained

    def outputs(self, columns: Sequence[TrainedColumn], is_holdout: bool) -> list[Outputs]:
        """Their outputs out of fold, or on their own training rows."""
        outputs = [one.holdout if is_holdout else one.training for one in columns]
        if all(outputs):
            return outputs  # type: ignore[return-value]
        self._with_holdout |= is_holdout
        self._with_training |= not is_holdout
        self._train([one for one, known in zip(columns, outputs, strict=True) if known is None])
        return self.outputs(columns, is_holdout)

    def full_fits(self, columns: Sequence[TrainedColumn]) -> list[FullFit]:
        """Their fits on all rows."""
        self.outputs(columns, is_holdout=False)
        return [one.full_fit for one in columns if one.full_fit is not None]

    def _train(self, columns: list[TrainedColumn]) -> None:
        for number, config in enumerate(self.configs):
            own = [one for one in columns if one.column.config == number]
            if config.view == STANDARD:
                self._fit_all_rows(own, config, self._with_holdout)
                continue
            if self._with_training:
                self._fit_all_rows([one for one in own if one.training is None], config, False)
            if self._with_holdout:
                self._fit_each_fold([one for one in own if one.holdout is None], config)

    def _fit_all_rows(
        self, columns: list[TrainedColumn], config: ColumnConfig, with_folds: bool
    ) -> None:
        if not columns:
            return
        trainer, folds = self.trainers.of(config), self.trainers.folds if with_folds else None
        done = 0
        for fits in trainer.train_all(signs_of([one.column for one in columns]), folds):
            batch, counts = columns[done : (done := done + len(fits.signs))], _n_support(fits)
            for place, outputs in enumerate(Outputs.each(fits.margins, counts)):
                is_support = fits.duals[place] > 0
                caps = trainer.C * float(self.data.weights[is_support].sum())
                duals = fits.duals[place, is_support].astype(np.float32)
                batch[place].training = outputs
                batch[place].full_fit = FullFit(
                    np.packbits(is_support), duals, caps, fits.costs[place]
                )
            if folds is not None:
                for place, outputs in enumerate(Outputs.each(fits.held_out(folds), counts)):
                    batch[place].holdout = outputs

    def _fit_each_fold(self, columns: list[TrainedColumn], config: ColumnConfig) -> None:
        if not columns:
            return
        signs, trainers = signs_of([one.column for one in columns]), self.trainers
        margins = np.zeros((len(signs), len(self.data)), np.float32)

        def fit(fold: int) -> Array:
            # A row that is never held out gets a training margin, as in the standard view.
            is_spare = (trainers.folds < 0) & (fold == trainers.fold_numbers[-1])
            rows, done, counts = np.flatnonzero((trainers.folds == fold) | is_spare), 0, []
            for fits in trainers.of(config, fold).train_all(signs):
                margins[done : (done := done + len(fits.signs)), rows] = fits.margins[:, rows]
                counts.append(_n_support(fits))
            return np.concatenate(counts) / max(1, len(trainers.fold_numbers) - 1)

        counts = sum(trainers.for_each(fit, trainers.fold_numbers), np.zeros(len(signs)))
        for one, outputs in zip(columns, Outputs.each(margins, counts), strict=True):
            one.holdout = outputs


def _n_support(fits: Fits) -> Array:
    return np.count_nonzero(fits.duals, axis=1)
