"""Where the classes lie, and the discriminant trees of the designs `decoc` and `forest`."""

from collections.abc import Set
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from codesearch.codes.matrix import oriented, usable_columns
from codesearch.core.arrays import Array, Rows

_WHITEN_UP_TO = 1000  # features
_COVARIANCE_ROWS = 20_000
_FOREST_SIZE = 3


@dataclass(frozen=True)
class ClassGeometry:
    """`products` holds the inner products of the whitened class means."""

    products: Array
    sizes: Array

    @classmethod
    def of(cls, X: Rows, classes: Array, n_classes: int) -> "ClassGeometry":
        """Measure the rows. A class may have none, and then lies at the centre."""
        sizes = np.maximum(np.bincount(classes, minlength=n_classes), 1)
        rows = np.arange(len(classes))
        shares = (1 / sizes[classes]).astype(X.dtype)
        means = sparse.csr_array((shares, (classes, rows)), (n_classes, len(rows))) @ X
        if sparse.issparse(X):
            products = (means @ means.T).toarray().astype(np.float64)
            return cls(products / max(np.trace(products) / n_classes, 1e-30), sizes)
        stride = -(-len(rows) // _COVARIANCE_ROWS)
        residuals = (X[::stride] - means[classes[::stride]]).astype(np.float64)
        means = means - means.mean(axis=0, dtype=np.float64)
        variance = max(float(np.mean(residuals**2)), 1e-12)
        if X.shape[1] > _WHITEN_UP_TO:
            return cls(means @ means.T / variance, sizes)
        covariance = residuals.T @ residuals / len(residuals)
        # The fewer the rows for each feature, the less the covariance is trusted.
        covariance += variance * (0.02 + X.shape[1] / len(residuals)) * np.eye(X.shape[1])
        return cls(means @ np.linalg.solve(covariance, means.T), sizes)

    @property
    def distances(self) -> Array:
        """The Mahalanobis distance between each two class means."""
        norms = np.diagonal(self.products)
        return np.sqrt(np.maximum(norms[:, None] + norms - 2 * self.products, 0))

    def explained(self, group: Array) -> tuple[Array, Array]:
        """Q and the class shares p, for splits of these classes.

        For a split with 0/1 indicator a, aᵀQa / (p·a (1 − p·a)) is the R² of the best linear fit
        to it: 1 when a hyperplane separates the two sides widely, 0 when their means coincide.
        """
        shares = self.sizes[group] / self.sizes[group].sum()
        roots = np.sqrt(shares)
        centring = roots[:, None] * (np.eye(len(group)) - shares)
        between = centring @ self.products[np.ix_(group, group)] @ centring.T
        fitted = np.linalg.solve(np.eye(len(group)) + between, between)
        return roots[:, None] * fitted * roots, shares


def leaning_column(distances: Array, first: int, second: int, clearance: float) -> Array:
    """A column that opposes two classes, joined by those clearly on one side of their bisector.

    A class joins if it lies `clearance` times as far from that plane as the two themselves.
    """
    lean = distances[second] ** 2 - distances[first] ** 2
    column = np.where(np.abs(lean) > clearance * (distances[first, second] ** 2 + 1e-9), lean, 0)
    column[first], column[second] = 1, -1
    return np.sign(column).astype(np.int8)


def discriminant_tree(geometry: ClassGeometry, avoid: Set[bytes] = frozenset()) -> Array:
    """Split the classes in two, recursively. Each split is a column, the root first."""
    columns, groups = [], [np.arange(len(geometry.sizes))]
    for group in groups:
        column = best_split(geometry, group, avoid)
        columns.append(column)
        sides = (np.flatnonzero(column > 0), np.flatnonzero(column < 0))
        groups.extend(side for side in sides if len(side) > 1)
    return np.array(columns).T


def forest(geometry: ClassGeometry) -> Array:
    """Three trees. Each takes a split of an earlier one only where it finds no other."""
    signs = np.empty((0, len(geometry.sizes)), np.int8)
    for _ in range(_FOREST_SIZE):
        tree = discriminant_tree(geometry, {column.tobytes() for column in signs})
        signs = usable_columns(np.vstack([signs, tree.T]))
    return signs.T


def best_split(geometry: ClassGeometry, group: Array, avoid: Set[bytes] = frozenset()) -> Array:
    """The column that splits these classes into the two best separated sides."""
    columns = []
    for side in _floating_search(*geometry.explained(group)):
        column = np.zeros(len(geometry.sizes), np.int8)
        column[group] = np.where(side, 1, -1)
        columns.append(oriented(column))
        if columns[-1].tobytes() not in avoid:
            return columns[-1]
    return columns[0]


def _floating_search(Q: Array, shares: Array) -> list[Array]:
    """Sequential forward floating search. Gives the best side of each size, the best first."""
    side = np.zeros(len(shares), dtype=bool)
    products = np.zeros(len(shares))  # Q @ side
    best: dict[int, tuple[float, Array]] = {}

    def move(removing: bool) -> bool:
        sign = -1 if removing else 1
        share = shares @ side + sign * shares
        spread = np.maximum(share * (1 - share), 1e-12)
        scores = (products @ side + 2 * sign * products + np.diagonal(Q)) / spread
        chosen = int(np.argmax(np.where(side == removing, scores, -np.inf)))
        size = int(side.sum()) + sign
        is_record = size not in best or scores[chosen] > best[size][0] + 1e-9
        if removing and not is_record:
            return False
        side[chosen] = not removing
        products[:] += sign * Q[chosen]
        if is_record:
            best[size] = (scores[chosen], side.copy())
        return True

    while side.sum() < len(side) - 1:
        move(removing=False)
        while side.sum() > 2 and move(removing=True):
            pass
    return [side for _, side in sorted(best.values(), key=lambda entry: -entry[0])]
