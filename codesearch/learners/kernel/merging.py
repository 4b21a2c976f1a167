"""Kernel columns on the means of small groups of rows, so that the model holds no row itself."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from codesearch.core import stopping
from codesearch.core.arrays import Array, Rows
from codesearch.learners.kernel.bank import KernelBank
from codesearch.learners.kernel.kernels import Points, dense, squared_norms
from codesearch.learners.trainer import TrainingSet

FEWEST_MERGED = 3  # rows in a mean: from a mean of two, whoever knows one row has the other
_MOST_MEANS = 3000  # Fitting their coefficients takes the cube of this.
_NORM_WEIGHT = 0.1  # λ, for a kernel whose diagonal is 1
_RIDGE = 1e-6  # It keeps the coefficients within single precision's reach.
_CHUNK = 256  # support vectors at a time


def merged(bank: KernelBank, support: Array, data: TrainingSet) -> KernelBank:
    """The bank of these rows, with means of neighbours from one class as its vectors.

    A column takes the means that its own support vectors went into, so the model never grows.
    """
    size = max(FEWEST_MERGED, math.ceil(len(support) / _MOST_MEANS))
    classes, group_of = data.codewords[support], np.empty(len(support), int)
    groups: list[Array] = []
    for c in np.unique(classes):
        for group in _neighbourhoods(bank.vectors, np.flatnonzero(classes == c), size):
            group_of[group] = len(groups)
            groups.append(_filled(support[group], data))
    shares = sparse.csr_array(
        (
            np.concatenate([np.full(len(group), 1 / len(group)) for group in groups]),
            np.concatenate(groups),
            np.cumsum([0, *map(len, groups)]),
        ),
        shape=(len(groups), len(data)),
    )
    means = (shares @ data.X).astype(data.X.dtype)
    if sparse.issparse(means):
        means.sort_indices()  # The compiled loops expect it.
    coefficients, biases = _refitted(bank, means, group_of)
    return KernelBank(bank.kernel, means, coefficients, biases, holds_rows=False)


def _neighbourhoods(X: Rows, rows: Array, size: int) -> Iterator[Array]:
    """Groups of at least `size` rows, by halving along the line between two far ones.

    No row is in two groups, or the means could be solved for the rows.
    """
    if (n_groups := len(rows) // size) < 2:
        yield rows
        return
    own = X[rows]
    from_first = _distances(own, int(np.argmax(_distances(own, 0))))
    along = from_first - _distances(own, int(np.argmax(from_first)))
    order = rows[np.argsort(along, kind="stable")]
    for half in np.split(order, [len(rows) * (n_groups // 2) // n_groups]):
        yield from _neighbourhoods(X, half, size)


def _filled(group: Array, data: TrainingSet) -> Array:
    """A class with too few support vectors borrows the nearest other rows, its own first."""
    if len(group) >= FEWEST_MERGED:
        return group
    is_stranger = data.codewords != data.codewords[group[0]]
    order = np.lexsort((_distances(data.X, group[0]), is_stranger, data.weights == 0))
    return np.r_[group, order[~np.isin(order, group)]][:FEWEST_MERGED]


def _distances(X: Rows, row: int) -> Array:
    """The squared distance of each row from this one, less a constant."""
    return squared_norms(X) - 2 * (X @ dense(X[[row]])[0].astype(np.float64))


def _refitted(bank: KernelBank, means: Rows, group_of: Array) -> tuple[Rows, Array]:
    """The coefficients and biases of each column g that stands in for a column f.

    It minimises Σ (g(x) − f(x))² over f's support vectors, plus λ‖g − f‖² in the kernel's norm.
    """
    kernel, origin, terms = bank.kernel, bank.kernel.origin(means), bank.coefficients
    vectors, points = Points.of(bank.vectors, origin), Points.of(means, origin)
    coefficients, biases = sparse.lil_array((terms.shape[0], len(points))), bank.biases.copy()
    for column in np.flatnonzero(np.diff(terms.indptr)):
        start, stop = terms.indptr[column : column + 2]
        own, betas = terms.indices[start:stop], terms.data[start:stop]
        used = np.unique(group_of[own])
        gram = kernel.matrix(points[used], points[used])
        unit = gram.diagonal().mean() or 1.0
        normal = _NORM_WEIGHT * unit * np.pad(gram, (0, 1)) + _RIDGE * unit**2 * np.eye(
            len(used) + 1
        )
        right_side, support = np.zeros(len(normal)), vectors[own]
        for some in np.array_split(np.arange(len(own)), math.ceil(len(own) / _CHUNK)):
            stopping.check()
            values = kernel.matrix(support[some], points[used])
            right_side[:-1] += _NORM_WEIGHT * unit * betas[some] @ values
            values = np.c_[values, np.full(len(some), unit)]
            normal += values.T @ values
            right_side += betas @ kernel.matrix(support, support[some]) @ values
        solution = np.linalg.solve(normal, right_side)
        coefficients[column, used] = solution[:-1]
        biases[column] += unit * solution[-1]
    return sparse.csr_array(coefficients), biases
