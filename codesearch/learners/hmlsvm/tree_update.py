"""Teaches one fitted tree new rows: it prunes, splits and refits the nodes that they reach."""

from dataclasses import dataclass

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.compiled import compiled
from codesearch.learners.hmlsvm.forest import LEAF, MIN_SHARE, Forest, Tree
from codesearch.learners.hmlsvm.growth import grow
from codesearch.learners.hmlsvm.refit import prune, refit
from codesearch.learners.hmlsvm.sample import Sample, Scaling
from codesearch.learners.hmlsvm.settings import TreeSettings

_RATE = 0.2
_STEPS_PER_NEW_ROW = 60
_MIN_STEPS = 500


@compiled
def reached_nodes(X: Array, planes: Array, children: Array, min_share: float) -> Array:
    """The mask of the nodes that get more than `min_share` of some row, as in a prediction."""
    n_nodes, d = len(planes), X.shape[1]
    is_reached = np.zeros(n_nodes, np.bool_)
    nodes, shares = np.empty(n_nodes, np.int64), np.empty(n_nodes, np.float32)
    for row in range(len(X)):
        nodes[0], shares[0], top = 0, 1, 1
        while top:
            top -= 1
            node, share = nodes[top], shares[top]
            is_reached[node] = True
            f = planes[node, d]
            for j in range(d):
                f += planes[node, j] * X[row, j]
            p = min(max((1 + f) / 2, 0), 1)
            for side in range(2):
                part = share * (p if side else 1 - p)
                if children[node, side] >= 0 and part > min_share:
                    nodes[top], shares[top] = children[node, side], part
                    top += 1
    return is_reached


@compiled
def leaves_of(X: Array, planes: Array, children: Array) -> Array:
    """The leaf that each row comes to by the hyperplanes' signs, as 2 × node + side."""
    d = X.shape[1]
    leaves = np.empty(len(X), np.int64)
    for row in range(len(X)):
        node = 0
        while node >= 0:
            f = planes[node, d]
            for j in range(d):
                f += planes[node, j] * X[row, j]
            side = int(f >= 0)
            leaves[row], node = 2 * node + side, children[node, side]
    return leaves


@compiled
def sums_by_node(values: Array, leaves: Array, children: Array) -> Array:
    """For each node and side, the sum of `values` over the rows whose leaves are below it."""
    sums = np.zeros((len(children), 2, values.shape[1]))
    for row in range(len(values)):
        for j in range(values.shape[1]):
            sums[leaves[row] // 2, leaves[row] % 2, j] += values[row, j]
    for node in range(len(children) - 1, -1, -1):
        for side in range(2):
            child = children[node, side]
            if child >= 0:
                for j in range(values.shape[1]):
                    sums[node, side, j] = sums[child, 0, j] + sums[child, 1, j]
    return sums


@dataclass(frozen=True)
class TreeUpdate:
    """What one part teaches each tree."""

    sample: Sample  # the stored rows and the new ones
    scaling: Scaling  # of the sample
    new: Array  # the places of the new rows in the sample
    trust: float  # the share of all weight so far that did not come through `fit`
    max_planes: int
    settings: TreeSettings
    rng: np.random.Generator

    def apply(self, old: Tree, scaling: Scaling) -> Tree:
        """The tree that follows `old`. Both take rows standardised by `scaling`."""
        tree = old._replace(planes=self.scaling.planes_from(scaling, old.planes))
        X, signs = self.sample.X[self.new], self.sample.signs[self.new]
        is_free = was_reached = reached_nodes(X, tree.planes, tree.children, MIN_SHARE)
        is_wrong = signs * Forest.of_column([tree]).margins(X)[:, 0] <= 0
        # Late in a long stream a new row weighs little. Were each error to try a split, the tree
        # would come to fit the noise of the stored rows.
        say = np.minimum(self.sample.weights[self.new], 1)
        hosts = self.new[is_wrong & (self.rng.random(len(say)) < say)]
        if self.trust >= 0.5:  # Made-up rows cannot show that a split is useless.
            tree, is_kept = self._pruned(tree, is_free)
            is_free = is_free[is_kept]
        tree = self._split(tree, hosts, is_free)
        is_free = np.pad(is_free, (0, len(tree.planes) - len(is_free)), constant_values=True)
        self._refit(tree, is_free, max(int(_STEPS_PER_NEW_ROW * say.sum()), _MIN_STEPS))
        planes = scaling.planes_from(self.scaling, tree.planes)
        planes[~is_free] = old.planes[~was_reached]  # The change of scale and back rounds them.
        return tree._replace(planes=planes)

    def _pruned(self, tree: Tree, is_reached: Array) -> tuple[Tree, Array]:
        """Drop each subtree that is reached throughout and no longer pays. Marks the kept nodes."""
        X, signs, weights = self.sample
        children, values = tree.children.copy(), tree.values.copy()
        by_class = weights[:, None].astype(np.float64) * (signs[:, None] == [-1, 1])
        totals = sums_by_node(by_class, leaves_of(X, tree.planes, children), children)
        costs = np.where(is_reached[:, None], totals.min(axis=2), -np.inf)
        links = np.argwhere((children != LEAF) & is_reached[:, None]).tolist()
        for node, side in reversed(links):
            child = children[node, side]
            split = costs[child, 0] + costs[child, 1] + self.settings.plane_cost
            if split < costs[node, side]:
                costs[node, side] = split
            else:
                negative, positive = totals[node, side]
                values[node, side] = (positive - negative) / (positive + negative + 1)
                children[node, side] = LEAF
        is_kept = np.ones(len(children), bool)
        for node, side in links:
            is_kept[tree.children[node, side]] = is_kept[node] and children[node, side] != LEAF
        children = np.where(children == LEAF, LEAF, np.cumsum(is_kept)[children] - 1)
        kept = Tree(tree.planes[is_kept], children[is_kept].astype(np.int32), values[is_kept])
        return kept, is_kept

    def _split(self, tree: Tree, hosts: Array, is_reached: Array) -> Tree:
        """Grow a subtree in each leaf that holds one of `hosts`. New nodes come last."""
        leaves = leaves_of(self.sample.X, tree.planes, tree.children)
        parts, size = [tree._replace(children=tree.children.copy())], len(tree.planes)
        for leaf in np.unique(leaves[hosts]):
            if not is_reached[leaf // 2]:
                continue
            branch = self._branch(self.sample.take(np.flatnonzero(leaves == leaf)))
            if branch is not None and size + len(branch.planes) <= self.max_planes:
                parts[0].children.flat[leaf] = size
                branch.children[branch.children != LEAF] += size
                parts.append(branch)
                size += len(branch.planes)
        return Tree(*map(np.concatenate, zip(*parts, strict=True)))

    def _branch(self, rows: Sample) -> Tree | None:
        """A pruned subtree for a leaf's rows, if it saves more errors than it costs."""
        size, cost = min(self.settings.n_neighbors, len(rows.signs)), self.settings.plane_cost
        seed = int(self.rng.integers(1, 2**31 - 1))
        planes, children, _, totals, _, _ = grow(*rows, size, self.settings.C, cost, seed)
        if len(children) == 1:
            return None
        kept, links, values = prune(children, totals, cost)
        errors = totals[children[kept][links == LEAF]].min(axis=1).sum()
        pays = errors + cost * len(kept) < totals[0].min()
        return Tree(planes[kept], links, values) if pays else None

    def _refit(self, tree: Tree, is_free: Array, budget: int) -> None:
        """At most `budget` gradient steps, on old and new rows alike."""
        (X, signs, weights), epochs = self.sample, self.settings.epochs
        frames, counts = _frames(X, tree)
        length = min(len(X), budget // epochs)
        ends, n_steps = np.cumsum(weights, dtype=np.float64), epochs * length
        draws = (np.arange(n_steps) + self.rng.random()) * (ends[-1] / n_steps)
        orders = self.rng.permutation(np.searchsorted(ends[:-1], draws)).reshape(epochs, length)
        rates = (_RATE * self.trust * (1 - np.arange(epochs) / epochs)).astype(np.float32)
        is_movable = is_free & (counts > 0)  # A node without rows has no frame.
        refit(X, signs, orders, rates, *tree, frames, MIN_SHARE, is_movable, length / len(X))


def _frames(X: Array, tree: Tree) -> tuple[Array, Array]:
    """What `local_frames` gives for each node's rows, and their number."""
    moments = np.column_stack([X, np.einsum("ij,ij->i", X, X, dtype=float), np.ones(len(X))])
    leaves = leaves_of(X, tree.planes, tree.children)
    sums = sums_by_node(moments, leaves, tree.children).sum(axis=1)
    frames = sums[:, :-1] / np.maximum(sums[:, -1:], 1)
    frames[:, -1] = 1 / np.maximum(frames[:, -1] - np.square(frames[:, :-1]).sum(axis=1), 1e-24)
    return frames.astype(np.float32), sums[:, -1]
