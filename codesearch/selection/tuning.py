"""Chooses C and γ by cross-validation: a coarse grid on a few rows, then a climb on all."""

import itertools
import math
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from codesearch.codes.classical import one_vs_all, one_vs_one
from codesearch.codes.matrix import CodingMatrix
from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.core.stopping import OutOfTime
from codesearch.core.threads import thread_map
from codesearch.data.folds import stratified_sample
from codesearch.decoders.decoder import Decoder
from codesearch.learners.kernel.kernels import scale_gamma
from codesearch.learners.registry import trainer_for
from codesearch.learners.trainer import Resources, TrainingSet
from codesearch.model.designs import Designer
from codesearch.model.training import train_code
from codesearch.scoring.metrics import Metric
from codesearch.selection.settings import Learner
from codesearch.selection.splits import MOST_PAIRS
from codesearch.selection.validation import try_decoder

_COARSE_ROWS = 1500
_COARSE_MEMORY = 2**26  # bytes that one point of the coarse grid may take
_MOST_CLASSES = 40
_MOST_WEIGHTS = 3e6  # pairs of classes × features
_NOTABLE_GAIN = 0.002
# A linear fit's time grows with C, so each step above C = 1 must earn this share of the score.
_LINEAR_C_PRICE = 0.06

# A point (c, g) means C = 10^(c/2) and γ = 2^g × the usual γ. Each axis has its coarse grid, with
# the fallback first, and its bounds.
Point = tuple[int, int]
_AXES = {
    "rbf": (((2, 0, 4), -3, 7), ((0, -2, 2, -4, 4), -9, 7)),
    "poly": (((0, 2, -2), -6, 6), ((0, -2, -4, 2), -9, 3)),
    "linear": (((0, -2, 2, -4), -7, 2), ((0,), 0, 0)),
}
_MOVES = ((1, 0), (-1, 0), (0, 1), (0, -1), (1, -1), (-1, 1))


def tuned_settings(
    learner: Learner, data: TrainingSet, folds: Array, resources: Resources, seed: int
) -> dict[str, float]:
    """Values for the settings that are left to tune; the best so far if the time runs out."""
    if not learner.to_tune:
        return {}
    usual_gamma = scale_gamma(data.X, data.weights) if "gamma" in learner.to_tune else 1.0
    axes = [
        axis if name in learner.to_tune else ((0,), 0, 0)
        for name, axis in zip(("C", "gamma"), _AXES[learner.name], strict=True)
    ]

    def values(point: Point) -> dict[str, float]:
        both = {"C": 10 ** (point[0] / 2), "gamma": usual_gamma * 2.0 ** point[1]}
        return {name: float(f"{both[name]:.3g}") for name in learner.to_tune}

    rng = np.random.default_rng([seed, 2])
    # With hundreds of classes one-vs-one is out of reach, and a linear C that suits it can be far
    # too small for one-vs-all.
    has_many = learner.name == "linear" and math.comb(data.n_codewords, 2) > MOST_PAIRS
    data, folds = _some_classes(data, folds, rng)
    codes = [make(data.n_codewords) for make in (one_vs_one, one_vs_all)[: 1 + has_many]]
    few = stratified_sample(data.codewords, _COARSE_ROWS, rng)
    grid: list[Point] = list(itertools.product(axes[0][0], axes[1][0]))
    best = grid[0]
    if (folds[few] < 0).all():
        return values(best)

    def measured(point: Point, data: TrainingSet, folds: Array, resources: Resources) -> float:
        estimator = clone(learner.estimator).set_params(**values(point))
        loss = sum(_cross_validated(estimator, code, data, folds, resources) for code in codes)
        return loss * (1 + _LINEAR_C_PRICE * max(point[0], 0) * (learner.name == "linear"))

    with suppress(OutOfTime), progress.step("Choosing " + " and ".join(learner.to_tune)) as step:
        known: dict[Point, float] = {}

        def score(point: Point) -> float:
            if point not in known:
                known[point] = measured(point, data, folds, resources)
                step.advance(1)
            return known[point]

        # These fits are too small to share out, so each thread takes whole points.
        alone = replace(resources, n_threads=1)
        coarse = partial(measured, data=data.subset(few), folds=folds[few], resources=alone)
        n_threads = min(resources.n_threads, max(1, resources.memory // _COARSE_MEMORY))
        for point, loss in zip(grid, thread_map(coarse, grid, n_threads), strict=True):
            known[point] = loss
            best = min(best, point, key=score)
            step.advance(1)
        if len(few) < len(data):
            known.clear()
        previous = None
        while previous != best:
            previous = best
            for move in _MOVES:
                point = (best[0] + move[0], best[1] + move[1])
                is_inside = all(
                    low <= p <= high for p, (_, low, high) in zip(point, axes, strict=True)
                )
                if is_inside and score(point) < (1 - _NOTABLE_GAIN) * score(best):
                    best = point
    return values(best)


def _cross_validated(
    estimator: Any, entries: Array, data: TrainingSet, folds: Array, resources: Resources
) -> float:
    code = CodingMatrix.of(entries)
    designer = Designer(data, lambda rows: trainer_for(estimator, rows, resources, 0), 0)
    held_out = train_code(designer, code, folds).held_out
    trial = try_decoder(Decoder(code, "loss-weighted", "squareplus"), held_out, Metric())
    return float(np.average(trial.steady_losses, weights=held_out.weights))


def _some_classes(
    data: TrainingSet, folds: Array, rng: np.random.Generator
) -> tuple[TrainingSet, Array]:
    """One-vs-one grows with the square of the classes, and a few dozen tell enough."""
    most = int(np.clip((2 * _MOST_WEIGHTS / data.X.shape[1]) ** 0.5, 3, _MOST_CLASSES))
    if data.n_codewords <= most:
        return data, folds
    kept = np.sort(rng.choice(data.n_codewords, most, replace=False))
    rows = np.flatnonzero(np.isin(data.codewords, kept))
    classes = np.searchsorted(kept, data.codewords[rows])
    return TrainingSet(data.X[rows], classes, data.weights[rows], most), folds[rows]
