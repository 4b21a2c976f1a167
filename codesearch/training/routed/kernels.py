"""Chooses the blocks' views, and tunes each one's kernel, on a few blocks' tuning rows."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from codesearch.core.arrays import Array
from codesearch.model.answers import truth_table
from codesearch.model.routed.decoder import ShortlistDecoder, brier_scores
from codesearch.model.routed.similarity import Similarity
from codesearch.training.routed.blocks import SMALLEST_RIDGE, BlockLayout, BlockTraining

# What a change must gain: a share of the Brier score, and standard errors.
_STEP_GAIN = 0.005, 0.5
_VIEW_GAIN = 0.03, 2.0  # A second view doubles the cost,
_CHEAP_ROWS = 5000  # but that of so few rows is small, and mostly well spent.
_HOPELESS = 1.3  # times the best view's score, before tuning
_MOST_STEPS = 4


def choose_kernels(
    training: BlockTraining, layouts: Sequence[BlockLayout], deadline: float
) -> tuple[Similarity, ...]:
    """The best of `training.similarities`, or two if they do clearly better together."""
    trial = _Trial(training, layouts)
    if not len(trial.rows):
        return training.similarities[:1]
    worst_first = sorted(training.similarities, key=trial.score, reverse=True)
    views = sorted({one.view: one for one in worst_first}.values(), key=trial.score)
    views[1:] = [min(views[1:], key=lambda one: trial.score(views[0], one))]
    if trial.score(views[1]) > _HOPELESS * trial.score(views[0]):
        views = trial.worth_keeping(views)
    views = sorted((_tuned(one, trial, deadline) for one in views), key=trial.score)
    return tuple(trial.worth_keeping(views))


def _tuned(best: Similarity, trial: "_Trial", deadline: float) -> Similarity:
    def improved(**changes: Any) -> bool:
        nonlocal best
        other = replace(best, **changes)
        if time.monotonic() > deadline or other.ridge < SMALLEST_RIDGE:
            return False
        best = other if trial.gains([other], [best], *_STEP_GAIN) else best
        return best is other

    if best.scales is None and best.axes is not None:
        improved(power=3 - best.power)
    for name, factor in (("gamma", 2.0), ("ridge", 4.0)):
        for step in (factor, 1 / factor):
            n_steps = 0
            while n_steps < _MOST_STEPS and improved(**{name: getattr(best, name) * step}):
                n_steps += 1
            if n_steps:
                break
    return best


class _Trial:
    """The tuning rows that ask these blocks, each with only the places that they answer."""

    def __init__(self, training: BlockTraining, layouts: Sequence[BlockLayout]) -> None:
        self._training, shortlist = training, training.routing.shortlist
        self._width, is_tuning = shortlist.classes.shape[1], training.roles.is_tuning
        self._layouts = [
            replace(one, queries=one.queries[is_tuning[one.queries // self._width]])
            for one in layouts
        ]
        queries = np.concatenate([one.queries for one in self._layouts])
        self.rows, spread = np.unique(queries // self._width, return_inverse=True)
        self._cells, shortlist = (spread, queries % self._width), shortlist[self.rows]
        classes = np.full_like(shortlist.classes, -1)
        classes[self._cells] = shortlist.classes[self._cells]
        self._shortlist = replace(shortlist, classes=classes)
        self._margins, self._scores = cache(self._margins_in), cache(self._row_scores)

    def score(self, *views: Similarity) -> float:
        """With half a row added, so that a few near misses decide nothing."""
        return float(self._scores(*views).sum()) + 0.5

    def gains(
        self, new: list[Similarity], old: list[Similarity], share: float, n_errors: float
    ) -> bool:
        """Whether the new views lower the score by this share, and by so many standard errors."""
        gains = self._scores(*old) - self._scores(*new)
        return bool(gains.sum() > max(share * self.score(*old), n_errors * np.linalg.norm(gains)))

    def worth_keeping(self, views: list[Similarity]) -> list[Similarity]:
        """The first, or all."""
        needed = (0, 0) if len(self._training.roles.classes) <= _CHEAP_ROWS else _VIEW_GAIN
        return views if self.gains(views, views[:1], *needed) else views[:1]

    def _row_scores(self, *views: Similarity) -> Array:
        roles, margins = self._training.roles, np.array([self._margins(one) for one in views])
        margins = self._shortlist.with_linear(margins)
        left_out, weights = roles.left_out(self.rows), roles.fold_weights[self.rows]
        decoder = ShortlistDecoder.usual(len(margins), roles.classes, roles.weights)
        decoder = decoder.fit(self._shortlist, margins, left_out, weights)
        probabilities = decoder.probabilities(self._shortlist, margins, left_out)
        scores = brier_scores(probabilities, truth_table(self._shortlist.classes, left_out[0]))
        return weights * scores

    def _margins_in(self, view: Similarity) -> Array:
        trained = replace(self._training, similarities=(view,)).train_all(self._layouts)
        margins = np.zeros(self._shortlist.classes.shape, np.float32)
        margins[self._cells] = np.concatenate([one.outputs.held_out[0] for one in trained])
        return margins
