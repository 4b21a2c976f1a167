"""The search's last step: its matrix is pooled with the classical codes of every view."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from codesearch.codes.decoders.decoding import Decoding, best_inverse_temperature
from codesearch.codes.decoders.fixed import FixedDecoder
from codesearch.codes.matrix import CodingMatrix, ColumnConfig, column_keys
from codesearch.codes.named import FIXED_LENGTH
from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.training.dense.columns import KnownParts, held_out_of, train_code
from codesearch.training.dense.cross_fitting import Trainers
from codesearch.training.dense.learner_plans import LearnerPlan
from codesearch.training.dense.rivals import NamedCode
from codesearch.training.dense.run_data import RunData
from codesearch.training.dense.validation import CrossValidation, ValidatedCode

_PENALTY = 20.0  # towards equal weights, against the summed log loss of all rows
_NEGLIGIBLE = 0.2  # of the largest weight: such a part is not worth its cost


def part_weights(losses: Array, classes: Array, weights: Array) -> Array:
    """From calibrated losses, as parts × classes × rows. Most parts get 0, and none less."""
    found = _best(losses, classes, weights)
    is_kept = found >= _NEGLIGIBLE * found.max()
    found[:] = 0
    found[is_kept] = _best(losses[is_kept], classes, weights)
    return found


def _best(losses: Array, classes: Array, weights: Array) -> Array:
    equal = np.full(len(losses), 1 / len(losses))
    if not len(classes):
        return equal
    shares, flat = (weights / weights.sum()).astype(np.float32), losses.reshape(len(losses), -1)
    of_truth = losses[:, classes, np.arange(len(classes))] @ shares
    penalty = _PENALTY / len(classes)

    def loss_and_slopes(point: Array) -> tuple[float, Array]:
        summed = (point.astype(np.float32) @ flat).reshape(losses.shape[1:])
        odds = np.exp(np.maximum((least := summed.min(axis=0)) - summed, -30))
        totals, offsets = odds.sum(axis=0), point - equal
        loss = point @ of_truth + shares @ (np.log(totals, dtype=np.float64) - least)
        slopes = of_truth - flat @ (odds * (shares / totals)).ravel()
        return float(loss + penalty * offsets @ offsets), slopes + 2 * penalty * offsets

    bounds, options = [(0, None)] * len(equal), {"ftol": 1e-6, "maxiter": 50}
    found = minimize(loss_and_slopes, equal, jac=True, bounds=bounds, options=options).x
    return found if found.any() else equal


def pooled_finalist(
    data: RunData, searched: NamedCode, trainers: Trainers, known: KnownParts
) -> ValidatedCode:
    """Each fold is judged with the parts and weights that the other folds chose."""
    parts = [*_classical_parts(searched.learner, len(searched.code.entries)), searched.code]
    whole, shares = _union(parts)
    with progress.step("Pooling the views", len(whole.places)) as step:
        rows = held_out_of(trainers, whole, known, step)
    losses = np.empty((len(parts), len(whole.entries), len(rows.classes)), np.float32)
    for own, share in zip(losses, shares, strict=True):
        own[:] = FixedDecoder(_weighted(whole, share)).losses(rows.margins[share > 0])
        scale = best_inverse_temperature(own, rows.classes, rows.weights)
        own[:], share[:] = scale * (own - own.min(axis=0)), scale * share

    def weighed(is_used: Array) -> Array:
        chosen = losses[:, :, is_used], rows.classes[is_used], rows.weights[is_used]
        return part_weights(*chosen) @ shares

    class_losses = np.empty(losses.shape[1:])
    for fold in np.unique(rows.folds):
        weights = weighed(is_other := rows.folds != fold)
        margins = rows.margins[np.ix_(weights > 0, ~is_other)]
        own = FixedDecoder(_weighted(whole, weights)).losses(margins)
        class_losses[:, ~is_other] = own * (abs(whole.entries) @ weights).mean()
    weights = weighed(rows.folds >= 0)
    code = _weighted(whole, weights)
    class_losses /= (abs(whole.entries) @ weights).mean()
    trained = train_code(trainers, code, "Training the searched code", known)
    beta = best_inverse_temperature(class_losses, rows.classes, rows.weights)
    decoding = Decoding(FixedDecoder(code), beta, data.metric.costs)
    result = CrossValidation.of(decoding, class_losses, trained.held_out, data.metric)
    return ValidatedCode(
        replace(searched, code=code), trained, result, data.is_check[data.is_held_out]
    )


def _classical_parts(learner: LearnerPlan, n_classes: int) -> Iterator[CodingMatrix]:
    for config in learner.configs:
        for name in learner.pooled:
            yield CodingMatrix.of(FIXED_LENGTH[name](n_classes)).configured(config)


def _union(parts: list[CodingMatrix]) -> tuple[CodingMatrix, Array]:
    """Every column once; and for parts × columns, the weights that give a mean codeword 1."""
    places: dict[tuple[ColumnConfig, bytes], int] = {}
    members = [
        [places.setdefault(key, len(places)) for key in zip(*own, strict=True)]
        for own in ((part.column_configs, column_keys(part.signs)) for part in parts)
    ]
    entries = np.empty((len(parts[0].entries), len(places)), np.int8)
    shares = np.zeros((len(parts), len(places)))
    for part, own, share in zip(parts[::-1], members[::-1], shares[::-1], strict=True):
        entries[:, own] = part.entries
        np.add.at(share, own, len(entries) / np.count_nonzero(part.entries))
    return CodingMatrix.of(entries).configured([config for config, _ in places]), shares


def _weighted(code: CodingMatrix, weights: Array) -> CodingMatrix:
    """Without the columns of no weight."""
    kept, configs = np.flatnonzero(weights), code.column_configs
    code = CodingMatrix.of(code.entries[:, kept]).configured([configs[at] for at in kept])
    return replace(code, column_weights=weights[kept] / weights[kept].mean())
