"""Recognise a run's training rows in any file, without keeping them.

A hash of each row would confirm a guess at that row. So a sketch has one digest of all the rows,
and a Bloom filter that a fifth of all other rows pass too: only many rows together prove anything.
"""

import base64
import hashlib
from typing import Any

import numpy as np
import pandas as pd

from codesearch.core.arrays import Array
from codesearch.data.fingerprints import row_fingerprints
from codesearch.data.preprocessing.inputs import as_features, is_frame
from codesearch.files.formats.cells import cell_text

Sketch = dict[str, Any]

_BITS_FOR_A_ROW, _MOST_ROWS = 4, 8192  # Of more rows, the filter has a sample.
_STANDARD_ERRORS = 4  # by which the rows that pass must exceed chance


def sketch_of(X: Any, y: Array) -> Sketch:
    """JSON values, the same for these rows in any order and file format."""
    hashes = _row_hashes(X, y)
    distinct, counts = np.unique(hashes, return_counts=True)
    stride = -(-len(distinct) // _MOST_ROWS)
    n_bytes = len(distinct) // stride * _BITS_FOR_A_ROW // 8 + 1
    bits = np.zeros(8 * n_bytes, bool)
    bits[_places(distinct, stride, len(bits))] = True
    return {
        "digest": _digest(hashes),
        "n_samples": len(hashes),
        "n_repeated": int(counts[counts > 1].sum()),
        "stride": stride,
        "filter": base64.b64encode(np.packbits(bits).tobytes()).decode(),
    }


def shared_part(sketch: Sketch, X: Any, y: Array) -> float:
    """Estimate the share of these rows that are in the sketch. It is 0 if chance explains it."""
    hashes = _row_hashes(X, y)
    if _digest(hashes) == sketch["digest"]:
        return 1.0
    bits = np.unpackbits(np.frombuffer(base64.b64decode(sketch["filter"]), np.uint8))
    passes = bits[_places(np.unique(hashes), sketch["stride"], len(bits))]
    if not len(passes):
        return 0.0
    # A new row equals a training row as often as the training rows repeat each other.
    fill, repeats = bits.mean(), sketch["n_repeated"] / sketch["n_samples"]
    chance = fill + (1 - fill) * repeats
    variance = chance * (1 - chance) / len(passes)
    variance += 2 * repeats * (1 - repeats) / sketch["n_samples"]
    if passes.mean() <= chance + _STANDARD_ERRORS * np.sqrt(variance):
        return 0.0
    return float((passes.mean() - fill) / (1 - fill))


def _row_hashes(X: Any, y: Array) -> Array:
    """In single precision, since text and workbooks change a number's last digits."""
    X = as_features(X)
    with np.errstate(over="ignore"):
        if is_frame(X):
            X = X.astype(dict.fromkeys(X.select_dtypes("number"), np.float32))
        else:
            X = X.astype(np.float32, copy=False)
    classes, labels = pd.factorize(y)
    names = np.array(list(map(cell_text, labels.tolist())), dtype=object)
    return pd.util.hash_array(row_fingerprints(X) + pd.util.hash_array(names)[classes])


def _digest(hashes: Array) -> str:
    return hashlib.sha256(np.sort(hashes).astype("<u8").tobytes()).hexdigest()


def _places(hashes: Array, stride: int, n_bits: int) -> Array:
    """The hash also picks the sample, so that every file has the same rows in it."""
    return hashes[hashes % stride == 0] // stride % n_bits
