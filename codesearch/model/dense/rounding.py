"""Weights rounded to what a signed byte and a scale can hold. Rounding twice changes nothing."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.codes.decoders.decoding import Decoder
from codesearch.codes.decoders.fitted import LdaDecoder, LearnedDecoder
from codesearch.core.arrays import Array, Rows
from codesearch.learners.hmlsvm.trainer import ForestBank
from codesearch.learners.kernel.bank import KernelBank
from codesearch.learners.linear.trainer import LinearBank
from codesearch.learners.trainer import Bank
from codesearch.model.dense.scorer import dense_scorer
from codesearch.model.model import Model, with_scorer

LEVELS = 127  # on each side of zero


def row_bytes(weights: Array) -> tuple[Array, Array]:
    """Bytes, and the scale of each row."""
    scales = _scales(np.abs(weights).max(axis=1, initial=0))
    return np.rint(weights / scales[:, None]).astype(np.int8), scales


def feature_bytes(vectors: Rows) -> tuple[Rows, Array, Array]:
    """Bytes, and the scale and middle of each feature. Sparse vectors keep their zeros."""
    if sparse.issparse(vectors):
        result = sparse.csr_array(vectors, copy=True)
        scales = _scales(abs(result).max(axis=0).toarray().ravel())
        result.data = np.rint(result.data / scales[result.indices]).astype(np.int8)
        return result, scales, np.zeros_like(scales)
    lows, highs = vectors.min(axis=0).astype(np.float64), vectors.max(axis=0).astype(np.float64)
    scales, middles = _scales((highs - lows) / 2), (highs + lows) / 2
    return np.rint((vectors - middles) / scales).astype(np.int8), scales, middles


def rounded(model: Model) -> Model:
    """The model that an int8 export computes."""
    preprocessor, scorer = model.preprocessor, dense_scorer(model)
    if scorer.is_int8:
        return model
    centre = np.zeros((1, preprocessor.n_features_out))
    if not preprocessor.scale:
        centre[0, : len(preprocessor.means)] = preprocessor.means
    sets = (replace(s, bank=rounded_bank(s.bank, s.view(centre)[0])) for s in scorer.column_sets)
    decoding = replace(scorer.decoding, decoder=rounded_decoder(scorer.decoding.decoder))
    return with_scorer(model, column_sets=tuple(sets), decoding=decoding, is_int8=True)


def rounded_bank(bank: Any, centre: Array) -> Bank:
    """Hyperplanes keep their values at the centre. Dual coefficients, which cancel, stay."""
    if isinstance(bank, LinearBank):
        return LinearBank(*_rounded_planes(bank.weights, bank.biases, centre))
    if isinstance(bank, ForestBank):
        forest = bank.forest
        planes = np.column_stack(
            _rounded_planes(forest.planes[:, :-1], forest.planes[:, -1], centre)
        )
        values = np.rint(forest.values * LEVELS) / LEVELS
        return replace(bank, forest=replace(forest, planes=planes.astype("f4"), values=values))
    if isinstance(bank, KernelBank) and bank.kernel.name != "linear" and bank.vectors.shape[0]:
        steps, scales, middles = feature_bytes(bank.vectors)
        if sparse.issparse(steps):
            return replace(bank, vectors=sparse.csr_matrix(steps.multiply(scales)))
        return replace(bank, vectors=middles + steps * scales)
    return bank


def rounded_decoder(decoder: Decoder) -> Decoder:
    """With a scale for each class."""
    if not isinstance(decoder, LearnedDecoder | LdaDecoder) or decoder.weights is None:
        return decoder
    steps, scales = row_bytes(decoder.weights)
    return replace(decoder, weights=steps * scales[:, None])


def _rounded_planes(weights: Array, biases: Array, centre: Array) -> tuple[Array, Array]:
    steps, scales = row_bytes(weights)
    near = steps * scales[:, None]
    return near, biases + (weights - near) @ centre


def _scales(peaks: Array) -> Array:
    return np.where(peaks > 0, peaks.astype(np.float64), LEVELS) / LEVELS
