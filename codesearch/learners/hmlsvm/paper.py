"""Algorithm 1 of the HMLSVM paper. docs/hmlsvm.md says which details are reconstructed."""

from dataclasses import dataclass

import numpy as np

from codesearch.core.arrays import Array
from codesearch.learners.hmlsvm.forest import LEAF, Tree
from codesearch.learners.hmlsvm.growth import fit_plane, nearest, neighbourhood
from codesearch.learners.hmlsvm.sample import Sample, linear_svm
from codesearch.learners.hmlsvm.settings import TreeSettings

_HOST_CANDIDATES = 20
_GUEST_CANDIDATES = 10
_PATIENCE = 100
# Every (w, b) is scaled to this norm, the bound's B. That moves no boundary.
_NORM = 100.0


@dataclass
class _Leaf:
    parent: int
    side: int
    rows: Array


def paper_tree(
    sample: Sample, settings: TreeSettings, rng: np.random.Generator
) -> tuple[Tree, Array]:
    """The tree at the step with the lowest bound, and the mask of its support vectors."""
    growth = _Growth(sample, settings)
    best_bound, best_size, best_support = growth.bound(), 1, growth.is_support.copy()
    for _ in range(2 * settings.max_planes):
        size = len(growth.planes)
        if size >= min(settings.max_planes, best_size + _PATIENCE):
            break
        host = growth.next_host(rng)
        if host is None:
            break
        if growth.split_at(host) and (bound := growth.bound()) < best_bound:
            best_bound, best_size, best_support = bound, size + 1, growth.is_support.copy()
    children = np.array(growth.children[:best_size], np.int32)
    children[children >= best_size] = LEAF
    values = np.zeros((best_size, 2), np.float32)
    return Tree(np.array(growth.planes[:best_size]), children, values), best_support


class _Growth:
    """The tree so far, with the leaf and the output of each training row."""

    def __init__(self, sample: Sample, settings: TreeSettings) -> None:
        self.sample, self.settings = sample, settings
        n = len(sample.signs)
        self.n_negative = int((sample.signs < 0).sum())
        self.planes: list[Array] = []
        self.children: list[list[int]] = []
        self.leaves: list[_Leaf] = []
        self.leaf_of = np.zeros(n, np.int64)
        self.outputs = np.zeros(n, np.float32)
        self.losses = np.zeros(n, np.float32)
        self.was_host, self.is_support = np.zeros(n, bool), np.zeros(n, bool)
        self.sizes = sample.weights * (np.square(sample.X, dtype=np.float64).sum(axis=1) + 1)
        root = _scaled(linear_svm(sample, 1.0, self.is_support))
        self._add_node(root, np.arange(n, dtype=np.int64), sample.X @ root[:-1] + root[-1])

    def bound(self) -> float:
        """Eq. (13): the soft loss plus λ times the Rademacher term, which is λ/√n for a root."""
        leaf_terms = np.sqrt(np.bincount(self.leaf_of, self.sizes) / self.sizes.mean())
        total = self.losses.sum() + self.settings.bound_weight * leaf_terms.sum()
        return float(total / len(self.losses))

    def next_host(self, rng: np.random.Generator) -> int | None:
        """Eq. (1): of some misclassified rows, the one with the most loss around it."""
        is_wrong = (self.outputs >= 0) != (self.sample.signs > 0)
        rows = np.flatnonzero(is_wrong & ~self.was_host)
        if len(rows) == 0:
            return None
        candidates = rng.choice(rows, min(len(rows), _HOST_CANDIDATES), replace=False).tolist()
        host: int = max(candidates, key=self._loss_around)
        self.was_host[host] = True
        return host

    def split_at(self, host: int) -> bool:
        """Split the host's leaf with a local SVM. False if that would move no row."""
        X, signs, _ = self.sample
        leaf = self.leaves[self.leaf_of[host]]
        friends, foes = self._sides(host)
        plane, is_support = np.zeros(X.shape[1] + 1, np.float32), self.is_support.copy()
        if len(foes) == 0:
            plane[-1] = signs[host]
        else:
            parts = self._around(host, friends), self._around(self._guest(host, foes), foes)
            rows, emphasis = (np.concatenate(part) for part in zip(*parts, strict=True))
            bounds = emphasis * np.float32(self.settings.C * len(rows) / 2)
            fit_plane(X, signs, rows, bounds, plane, is_support)
        plane = _scaled(plane)
        mix = np.minimum if leaf.side else np.maximum
        outputs = mix(X[leaf.rows] @ plane[:-1] + plane[-1], self.outputs[leaf.rows])
        if ((outputs >= 0) == leaf.side).all():
            return False
        self.is_support = is_support
        self.children[leaf.parent][leaf.side] = len(self.planes)
        self._add_node(plane, leaf.rows, outputs)
        return True

    def _add_node(self, plane: Array, rows: Array, outputs: Array) -> None:
        _, signs, weights = self.sample
        self.outputs[rows] = outputs
        self.losses[rows] = weights[rows] * np.clip(1 - signs[rows] * outputs, 0, 1)
        for side in range(2):
            members = rows[(outputs >= 0) == side]
            self.leaf_of[members] = len(self.leaves)
            self.leaves.append(_Leaf(len(self.planes), side, members))
        self.planes.append(plane)
        self.children.append([LEAF, LEAF])

    def _sides(self, row: int) -> tuple[Array, Array]:
        """The rows of this row's leaf with its sign, and with the other."""
        rows, signs = self.leaves[self.leaf_of[row]].rows, self.sample.signs
        cut = rows.searchsorted(self.n_negative)
        return (rows[:cut], rows[cut:]) if signs[row] < 0 else (rows[cut:], rows[:cut])

    def _loss_around(self, row: int) -> float:
        found, _ = self._nearest(row, self._sides(row)[0], self.settings.n_neighbors)
        return float(self.losses[found].sum())

    def _guest(self, host: int, foes: Array) -> int:
        """Eq. (2): a near row of the other sign that is not isolated from its kind."""
        found, distances = self._nearest(host, foes, _GUEST_CANDIDATES)
        points = self.sample.X[found]
        isolation = np.square(points[:, None] - points).sum(axis=2).mean(axis=1)
        return int(found[np.argmin(distances + isolation)])

    def _nearest(self, centre: int, rows: Array, size: int) -> tuple[Array, Array]:
        size = min(size, len(rows))
        found, distances = np.empty(size, np.int64), np.empty(size, np.float32)
        nearest(self.sample.X, rows, centre, size, found, distances)
        return found, distances

    def _around(self, centre: int, rows: Array) -> tuple[Array, Array]:
        """Eq. (3) and (4): a centre's neighbours and their training weights."""
        size = min(self.settings.n_neighbors, len(rows))
        found, emphasis = np.empty(size, np.int64), np.empty(size, np.float32)
        neighbourhood(self.sample.X, self.sample.weights, rows, centre, size, found, emphasis)
        return found, emphasis


def _scaled(plane: Array) -> Array:
    norm = np.linalg.norm(plane.astype(np.float64))
    return (plane * (_NORM / norm)).astype(np.float32) if norm > 0 else plane
