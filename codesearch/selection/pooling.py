"""The pooled code: SVM and ridge columns from every view, each part with the weight that it earns."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from codesearch.codes.matrix import CodingMatrix
from codesearch.codes.named import FIXED_LENGTH
from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.decoders.decoding import Decoding
from codesearch.decoders.fixed import FixedDecoder
from codesearch.decoders.part_weights import part_weights
from codesearch.decoders.temperature import best_inverse_temperature
from codesearch.model.trainers import Trainers
from codesearch.model.training import KnownParts, held_out_of, train_code
from codesearch.scoring.cross_validation import CrossValidation
from codesearch.selection.finalist import Finalist
from codesearch.selection.learner_plans import LearnerPlan
from codesearch.selection.rivals import POOLED, NamedCode
from codesearch.selection.run_data import RunData
from codesearch.views.descent import X_


def pooled_finalist(
    data: RunData, searched: NamedCode, trainers: Trainers, known: KnownParts
) -> Finalist:
    """Each fold is judged with the parts and weights that the other folds chose."""
    parts, margins, losses, scales = list(_parts(searched.learner, searched.code)), [], [], []
    with progress.step("Pooling the views", len(parts)) as step:
        for part in parts:
            rows = held_out_of(trainers, part, known)
            own = FixedDecoder(part).losses(rows.margins)
            scales.append(best_inverse_temperature(own, rows.classes, rows.weights))
            margins.append(rows.margins)
            losses.append(scales[-1] * (own - own.min(axis=0)).astype(np.float32))
            step.advance(1)
    table = np.array(losses)

    def weighed(is_used: Array) -> Array:
        chosen = table[:, :, is_used], rows.classes[is_used], rows.weights[is_used]
        return part_weights(*chosen) * scales

    class_losses = np.empty(table.shape[1:])
    for fold in np.unique(rows.folds):
        is_own = rows.folds == fold
        weights = weighed(~is_own)
        own = np.vstack([margins[at][:, is_own] for at in np.flatnonzero(weights)])
        class_losses[:, is_own] = weights.sum() * FixedDecoder(_joined(parts, weights)).losses(own)
    weights = weighed(rows.folds >= 0)
    code, class_losses = _joined(parts, weights), class_losses / weights.sum()
    cuts = np.cumsum([parts[at].n_columns for at in np.flatnonzero(weights)]).tolist()
    trained = train_code(trainers, code, f"Checking {POOLED}", known, cuts)
    beta = best_inverse_temperature(class_losses, rows.classes, rows.weights)
    decoding = Decoding(FixedDecoder(code), beta, data.metric.costs)
    result = CrossValidation.of(decoding, class_losses, trained.held_out, data.metric)
    named = NamedCode(POOLED, searched.learner, code, is_from_rows=True)
    return Finalist(named, trained, result, data.is_check[data.is_held_out])


def _parts(learner: LearnerPlan, searched: CodingMatrix) -> Iterator[CodingMatrix]:
    if X_("SEARCHED", 0):
        yield searched
    for config in learner.configs:
        for name in learner.pooled:
            code = CodingMatrix.of(FIXED_LENGTH["ovo" if name == "ovo" else "ova"](len(searched.entries)))
            yield code.configured(replace(config, is_ridge=name == "ridge"))


def _joined(parts: list[CodingMatrix], weights: Array) -> CodingMatrix:
    """A part's weight is shared among the entries of a typical codeword."""
    kept = [(parts[at], weights[at]) for at in np.flatnonzero(weights)]
    each = np.concatenate(
        [np.full(part.n_columns, weight / np.count_nonzero(part.entries)) for part, weight in kept]
    )
    code = CodingMatrix.of(np.hstack([part.entries for part, _ in kept]))
    code = code.configured([config for part, _ in kept for config in part.column_configs])
    return replace(code, column_weights=each / each.mean())
