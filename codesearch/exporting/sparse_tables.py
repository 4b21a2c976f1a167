"""The tables of a small sparse code, as both formats store them."""

from copy import copy
from dataclasses import dataclass
from itertools import chain

import numpy as np

from codesearch.core.arrays import Array
from codesearch.data.preprocessing.lexicon import Lexicon
from codesearch.data.preprocessing.preprocessor import Preprocessor
from codesearch.exporting.program import encoded
from codesearch.exporting.steps import input_step
from codesearch.learners.sparse.sizes import FINGERPRINT_BITS, VALUE_BITS, weight_bits
from codesearch.model.model import Model
from codesearch.model.sparse.columns import bias_step
from codesearch.model.sparse.scorer import sparse_scorer

PLAIN_BITS = 7  # So many bits of the number of a feature that is no term are its fingerprint.
_POINTER, _CONSTANTS = 4, 8  # bytes; the last are the sharpness and the biases' step


@dataclass(frozen=True, eq=False)
class SparseTables:
    """A feature's key is its bucket, followed by its fingerprint. Only those with weights are kept.

    Each lexicon has its own buckets, after those of the features that are no terms.
    """

    buckets: Array  # 2 × (buckets + 1): where the fingerprints of each start, and its weights
    fingerprints: Array
    weights: Array  # packed bits, the lowest first: a mark on a feature's last, a level, a column
    levels: Array
    biases: Array  # in steps
    group_sizes: Array
    members: Array  # of the groups: twice the class, plus 1 for an entry of −1

    @classmethod
    def of(cls, model: Model) -> "SparseTables":
        """Of a model under a size limit."""
        columns, preprocessor = sparse_scorer(model).columns, model.preprocessor
        keys, used = _keys(preprocessor), np.flatnonzero(np.diff(columns.weights.indptr))
        table, keys = columns.weights[used[np.argsort(keys[used])]], np.sort(keys[used])
        firsts = np.searchsorted(
            keys >> FINGERPRINT_BITS, np.arange(first_buckets(preprocessor)[-1] + 1)
        )
        levels, values = np.unique(table.data, return_inverse=True)
        cells = (table.indices.astype(np.int64) << VALUE_BITS | values) << 1
        cells[table.indptr[1:] - 1] |= 1
        bits = cells[:, None] >> np.arange(weight_bits(table.shape[1])) & 1
        groups = columns.groups
        return cls(
            np.array([firsts, table.indptr[firsts]], np.uint32),
            np.r_[keys % 2**FINGERPRINT_BITS, 0].astype(np.uint16),
            np.pad(np.packbits(bits.astype(bool), bitorder="little"), (0, 3)),
            np.pad(levels, (0, 2**VALUE_BITS - len(levels))),
            np.round(columns.biases / bias_step(columns.biases)).astype(np.int8),
            np.r_[np.diff(groups.indptr), 0].astype(np.uint16),
            np.r_[2 * groups.indices + (groups.data < 0), 0].astype(np.uint16),
        )


def fixed_bytes(preprocessor: Preprocessor, labels: Array) -> int:
    """All that an export holds beside `table_bytes`, with the names of the classes."""
    names = [len(encoded(name)) + 1 + _POINTER for name in chain(*preprocessor.categories.values())]
    pointed = sum(len(encoded(str(label))) + 1 + _POINTER for label in labels.tolist())
    own = len(labels) + ((label_width(labels) or 0) * len(labels) or pointed)
    own += 8 * int(first_buckets(preprocessor)[-1] + 1) + 4 * 2**VALUE_BITS + _CONSTANTS
    own += 9  # No table is empty, and a weight is read as four bytes.
    alphabets = sum(np.asarray(one.alphabet).nbytes for one in lexicons_of(preprocessor)[::2])
    return own + sum(names) + alphabets + input_step(without_terms(preprocessor))[0].size


def label_width(labels: Array) -> int | None:
    """That of a table of the labels; None if pointers to them take less room."""
    lengths = [len(encoded(str(label))) + 1 for label in labels.tolist()]
    return (
        max(lengths)
        if max(lengths) * len(labels) <= sum(lengths) + _POINTER * len(labels)
        else None
    )


def lexicons_of(preprocessor: Preprocessor) -> list[Lexicon]:
    """They come in pairs that share a text and an alphabet: of its words, and of its runs."""
    return [one for one in preprocessor.derived if isinstance(one, Lexicon)]


def text_positions(preprocessor: Preprocessor) -> list[int]:
    """Of the input features that are read as text."""
    return sorted({one.position for one in lexicons_of(preprocessor)})


def without_terms(preprocessor: Preprocessor) -> Preprocessor:
    """One that ignores the texts."""
    rest = copy(preprocessor)
    rest.derived, rest.ignored = [], sorted([*preprocessor.ignored, *text_positions(preprocessor)])
    return rest


def first_buckets(preprocessor: Preprocessor) -> Array:
    """Of each lexicon, and then the number of all buckets."""
    plain = -(-without_terms(preprocessor).n_features_out >> PLAIN_BITS)
    return np.cumsum(
        [plain, *(2 ** (one.bits - FINGERPRINT_BITS) for one in lexicons_of(preprocessor))]
    )


def plain_keys(count: int) -> Array:
    """Of the features that are no terms."""
    return np.arange(count) >> PLAIN_BITS << FINGERPRINT_BITS | np.arange(count) % 2**PLAIN_BITS


def _keys(preprocessor: Preprocessor) -> Array:
    """Of each prepared feature."""
    plain = plain_keys(without_terms(preprocessor).n_features_out)
    pairs = zip(first_buckets(preprocessor), lexicons_of(preprocessor), strict=False)
    terms = [(first << FINGERPRINT_BITS) + one.hashes.astype(np.int64) for first, one in pairs]
    cut = len(plain) - len(preprocessor.flagged)
    return np.concatenate([plain[:cut], *terms, plain[cut:]])
