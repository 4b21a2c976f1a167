"""Groups of classes: the first ones, blind ones, and as the search's genes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.cluster import kmeans_plusplus
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from codesearch.core.arrays import Array, row_chunks
from codesearch.core.compressed import single_csr
from codesearch.learners.sparse.fit import class_sums, no_groups
from codesearch.learners.trainer import TrainingSet
from codesearch.search.genes import Gene, Genes

OWN_COLUMNS = Gene(b"")  # stands for the columns of single classes, which every code has
_SIZES = 5, 25  # of the first groups, on average
_AXES, _MOST_FEATURES, _STEPS = 96, 30_000, 6


def gene_of(members: Array, signs: Any = 1) -> Gene:
    """Of a group with these sorted classes."""
    return Gene(((members + 1) * signs).astype(np.int32).tobytes())


def genes_of(groups: sparse.csc_array) -> Genes:
    """Of a whole code. A group that has one class, or is there already, is left out."""
    groups = sparse.csc_array(groups).sorted_indices()
    cuts = (np.split(one, groups.indptr[1:-1]) for one in (groups.indices, groups.data))
    genes = (gene_of(*one) for one in zip(*cuts, strict=True) if len(one[0]) > 1)
    return OWN_COLUMNS, *dict.fromkeys(genes)


def groups_of(genes: Sequence[Gene], n_classes: int) -> sparse.csc_array:
    """Classes × groups."""
    keys = [one.key for one in genes if one != OWN_COLUMNS]
    entries = np.frombuffer(b"".join(keys), np.int32)
    starts = np.cumsum([0, *map(len, keys)], dtype=np.int32) // 4
    cells = np.sign(entries).astype(np.float32), abs(entries) - 1, starts
    return sparse.csc_array(cells, (n_classes, len(keys)))


def class_points(data: TrainingSet) -> Array:
    """A unit vector for each class. Those that share rare features lie near each other."""
    sums = class_sums(single_csr(data.X), data)
    counts = np.bincount(sums.indices, minlength=sums.shape[1])
    rarities = np.log1p(data.n_codewords / counts.clip(1), dtype=np.float32)
    sums.data = np.sign(sums.data) * np.sqrt(abs(sums.data)) * rarities[sums.indices]
    shared = normalize(sums)[:, np.argsort(-counts, kind="stable")[:_MOST_FEATURES]]
    axes, lengths, _ = randomized_svd(shared, min(_AXES, *shared.shape), n_iter=2, random_state=0)
    return normalize(axes * lengths)


def like_classes(points: Array, seed: int) -> sparse.csc_array:
    """Small and large groups, by spherical k-means."""
    parts, every = [no_groups(len(points))], np.arange(len(points))
    for count in (len(points) // size for size in _SIZES if len(points) >= 3 * size):
        centres = kmeans_plusplus(points, count, random_state=seed % 2**32, n_local_trials=1)[0]
        for _ in range(_STEPS):
            chunks = row_chunks(len(points), count)
            own = np.concatenate([(points[rows] @ centres.T).argmax(axis=1) for rows in chunks])
            cells = np.ones(len(own), np.float32), (every, own)
            centres = normalize((members := sparse.csc_array(cells, (len(own), count))).T @ points)
        parts.append(members)
    return sparse.hstack(parts, "csc")


def blind_groups(groups: sparse.csc_array, rng: np.random.Generator) -> sparse.csc_array:
    """Groups of the same sizes, filled with random classes."""
    return sparse.csc_array(groups.tocsr()[rng.permutation(groups.shape[0])])
