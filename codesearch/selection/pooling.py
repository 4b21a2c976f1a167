"""The search's last step: its matrix is pooled with SVM and ridge columns of every view."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from codesearch.codes.configs import ColumnConfig
from codesearch.codes.matrix import CodingMatrix, column_keys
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
from codesearch.selection.rivals import NamedCode
from codesearch.selection.run_data import RunData


def pooled_finalist(
    data: RunData, searched: NamedCode, trainers: Trainers, known: KnownParts
) -> Finalist:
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
    return Finalist(replace(searched, code=code), trained, result, data.is_check[data.is_held_out])


def _classical_parts(learner: LearnerPlan, n_classes: int) -> Iterator[CodingMatrix]:
    for config in learner.configs:
        for name in learner.pooled:
            code = CodingMatrix.of(FIXED_LENGTH["ova" if name == "ridge" else name](n_classes))
            yield code.configured(replace(config, is_ridge=name == "ridge"))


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
