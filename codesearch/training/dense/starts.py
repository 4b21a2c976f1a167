"""The matrices that a search starts from: the designs, fitted to the allowed length."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from codesearch.codes.graph_cuts import cut_columns, likeness_graph
from codesearch.codes.matrix import ternary_columns, usable_columns
from codesearch.codes.repair import repaired
from codesearch.core.arrays import Array
from codesearch.search.genes import Genes, columns_of
from codesearch.search.moves import pair_with_neighbours
from codesearch.search.params import Limits
from codesearch.training.dense.designs import Designer

_CLOSE_PAIRS = 4  # for each class


def starting_matrices(
    designer: Designer, limits: Limits, given: Array | None, rng: np.random.Generator
) -> Iterator[Array]:
    """Valid matrices, with a user's own first and the dear ones last."""
    n_classes, longest = designer.data.n_codewords, limits.max_columns
    distances = designer.geometry.distances
    filler = _neighbourly_columns(distances, longest, rng)

    def fitted(entries: Array, length: int = 0) -> Array:
        own_length = int(np.clip(len(usable_columns(entries.T)), limits.min_columns, longest))
        return repaired(np.hstack([entries, filler.T]), length or own_length, rng)

    def design(name: str) -> Array:
        return designer.design(name, longest).entries

    if given is not None:
        yield fitted(given)
    yield fitted(filler.T, longest)
    yield fitted(cut_columns(likeness_graph(distances), longest, rng).T)
    natural_lengths = {
        "ova": n_classes,
        "ovo": n_classes * (n_classes - 1) // 2,
        "decoc": n_classes - 1,
        "forest": n_classes,
        "minimal": 0,
        "ordinal": n_classes - 1,
        "ternary-complete": ternary_columns(n_classes),
        "exhaustive": 2 ** (n_classes - 1) - 1,
        "sparse": 0,
        "dense": 0,
        "hadamard": n_classes,
        "ecoc-one": 2 * n_classes,
    }
    for name, length in natural_lengths.items():
        if length <= longest:
            yield fitted(design(name))


def starting_blocks(blocks: Sequence[Sequence[Array]]) -> Iterator[Genes]:
    """From each view's designs, the best view first: each design, their union, and mixtures."""
    joined = [[*own, np.hstack(own)] if len(own) > 1 else own for own in blocks]
    for designs in zip(*joined, strict=True):
        by_view = [columns_of(usable_columns(one.T), view) for view, one in enumerate(designs)]
        yield from by_view
        for count in range(2, len(by_view) + 1):
            yield tuple(chain(*by_view[:count]))


def lengthened(entries: Array, length: int, distances: Array, seed: int) -> Array:
    """A design that is too short, completed with columns between close classes."""
    rng = np.random.default_rng(seed)
    return repaired(
        np.hstack([entries, _neighbourly_columns(distances, length, rng).T]), length, rng
    )


def _neighbourly_columns(distances: Array, count: int, rng: np.random.Generator) -> Array:
    """Genes that are likely to be easy and useful: close pairs with their neighbours."""
    n_classes = len(distances)
    nearest = np.argsort(distances + np.diag(np.full(n_classes, np.inf)), axis=1, kind="stable")
    columns = []
    for first in np.resize(rng.permutation(n_classes), 2 * count):
        second = nearest[first, rng.integers(min(_CLOSE_PAIRS, n_classes - 1))]
        columns.append(pair_with_neighbours(distances, int(first), second, rng))
    return usable_columns(np.array(columns))
