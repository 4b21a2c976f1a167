"""Online learning: a bounded sample of the rows so far, and one step on the trees.

The method is not the paper's. It routes the new rows, prunes the subtrees that no longer pay,
splits the leaves that hold a misclassified new row, and refits the nodes that were reached. A node
that no new row reaches stays the same. The stored rows are then thinned, keeping more of those
near the boundary or of a rare class, and are weighted to make up for it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.data.distinct import distinct_rows
from codesearch.learners.hmlsvm.forest import Forest, Tree
from codesearch.learners.hmlsvm.refined import linear_is_enough, linear_tree, soft_tree
from codesearch.learners.hmlsvm.sample import LIGHTEST, Sample, Scaling, constant_tree
from codesearch.learners.hmlsvm.settings import TreeSettings
from codesearch.learners.hmlsvm.tree_update import TreeUpdate

_MIN_CLASS_ODDS = 1 / 3  # of a class's priorities to the other's, so that a rare one is not lost
_ROWS_PER_PLANE = 4  # Splits stop at one hyperplane for this many rows of the store's bound.
_EASY_PRIORITY = 0.05  # of a row with the full margin; a misclassified one has 1 more
_TRIAL_SHARE = 0.1  # One hyperplane is challenged about whenever this share of the rows is new.
_TRIAL_SLACK = 1.0  # in standard errors: the lead that trees need
_RARE_ROWS = 25  # A class counts for at least this many of its stored rows.
_MADE_UP_WEIGHT = 0.5  # against a real row
_MADE_UP_RADII = (0.2, 1.5)  # Plain normal rows would all lie on one shell in many dimensions.


@dataclass(frozen=True, eq=False)
class RowStore:
    """Rows in their own units. Once joined, they are distinct, and those of class 0 come first."""

    X: Array
    classes: Array
    weights: Array  # of all the rows that each one stands for, before any class weight

    def __len__(self) -> int:
        return len(self.X)

    @property
    def signs(self) -> Array:
        return (2 * self.classes - 1).astype(np.float32)

    def joined(self, part: "RowStore") -> tuple["RowStore", Array]:
        """The rows of both, with repeats merged, and the places of the part's rows among them."""
        X = np.concatenate([self.X, part.X])
        classes = np.concatenate([self.classes, part.classes])
        distinct = distinct_rows(X, classes, np.concatenate([self.weights, part.weights]))
        store = RowStore(X[distinct.rows], classes[distinct.rows], distinct.weights)
        return store, np.unique(distinct.position[len(self) :][part.weights > 0])

    def thinned(self, size: int, priorities: Array, rng: np.random.Generator) -> "RowStore":
        """At most `size` rows, drawn in proportion to their priorities.

        A row's weight is divided by its chance, so the weight expected in any region is unchanged.
        """
        totals = np.bincount(self.classes, priorities)
        raised = np.maximum(totals, _MIN_CLASS_ODDS * totals.max())
        chances = _chances(priorities / totals[self.classes] * raised[self.classes], size)
        order = rng.permutation(len(self))
        order = order[np.argsort(self.classes[order], kind="stable")]
        # Evenly spaced draws give the exact number of rows, and each class its share of them.
        draws = np.searchsorted(np.cumsum(chances[order])[:-1], np.arange(size) + rng.random())
        kept = np.unique(order[draws])
        return RowStore(self.X[kept], self.classes[kept], self.weights[kept] / chances[kept])


def _chances(priorities: Array, size: int) -> Array:
    """min(1, c × priority), with the c that makes them sum to `size`."""
    ascending = np.sort(priorities)
    # Entry k is c where the k highest priorities are certain.
    factors = (size - np.arange(size)) / np.cumsum(ascending)[::-1][:size]
    n_certain = np.argmax(factors * ascending[::-1][:size] <= 1 + 1e-9)
    return np.minimum(1, factors[n_certain] * priorities)


@dataclass(frozen=True)
class ScaledForest:
    """Trees, and the scaling of the rows that they take."""

    forest: Forest
    scaling: Scaling

    def margins(self, X: Array) -> Array:
        return self.forest.margins(self.scaling.standardise(X))[:, 0]

    def priorities(self, rows: RowStore) -> Array:
        """How much each row is worth storing, for a unit of its weight."""
        return _EASY_PRIORITY + np.clip(1 - rows.signs * self.margins(rows.X), 0, 1)

    def made_up_rows(self, n_rows: int, weight: float, rng: np.random.Generator) -> RowStore:
        """Random rows that the trees label, in the place of rows of this weight that are gone."""
        radii = rng.uniform(*_MADE_UP_RADII, (n_rows, 1))
        steps = radii * rng.standard_normal((n_rows, self.forest.n_features))
        # `fit` gives a constant feature the scale 1 and no weight in any hyperplane.
        steps *= self.forest.planes[:, :-1].any(axis=0)
        X = self.scaling.mean + self.scaling.scale * steps
        weights = np.full(n_rows, _MADE_UP_WEIGHT * weight / n_rows)
        return RowStore(X, (self.margins(X) > 0).astype(np.int8), weights)


@dataclass(frozen=True)
class OnlineStep:
    """How one part is learned."""

    settings: TreeSettings
    max_rows: int
    weigh: Callable[[RowStore], Array]  # gives the rows' weights, with their classes' factors
    trust: float  # the share of all weight so far that did not come through `fit`
    rng: np.random.Generator

    def learn(
        self, model: ScaledForest | None, stored: RowStore, part: RowStore
    ) -> tuple[ScaledForest, RowStore]:
        """The model and the stored rows that follow. The arguments stay as they are."""
        rows, new = stored.joined(part)
        weights = self.weigh(rows)
        # A stream may drift far from its first rows, so distances follow the rows of today.
        with np.errstate(over="ignore", invalid="ignore"):
            scaling = Scaling.of(rows.X, weights)
        if not np.isfinite(scaling.scale).all():
            raise InputError("X has values too large to standardise. Rescale or drop them.")
        unit = (
            _unit(rows.classes, weights, model.priorities(rows), new) if model else weights.mean()
        )
        relative = np.maximum(weights / unit, LIGHTEST).astype(np.float32)
        sample = Sample(scaling.standardise(rows.X), rows.signs, relative)
        if model is None or model.forest.n_planes == 1:
            model = ScaledForest(Forest.of_column(self._first_trees(sample, len(new))), scaling)
        else:
            max_planes = self.max_rows // _ROWS_PER_PLANE
            update = TreeUpdate(
                sample, scaling, new, self.trust, max_planes, self.settings, self.rng
            )
            trees = [update.apply(tree, model.scaling) for tree in model.forest.trees()]
            model = ScaledForest(Forest.of_column(trees), model.scaling)
        if len(rows) > self.max_rows:
            rows = rows.thinned(self.max_rows, weights * model.priorities(rows), self.rng)
        return model, rows

    def _first_trees(self, sample: Sample, n_new: int) -> list[Tree]:
        """One hyperplane, until a trial shows that trees do better."""
        if not sample.has_both_sides:
            return [constant_tree(sample)]
        line = linear_tree(sample, self.settings, self.rng)
        has_errors = (sample.signs * Forest.of_column([line]).margins(sample.X)[:, 0] <= 0).any()
        is_on_trial = has_errors and self.rng.random() * _TRIAL_SHARE * len(sample.X) < n_new
        # One of many trials would favour trees by luck, and for good. So they must win two.
        trials = (linear_is_enough(sample, self.settings, self.rng, _TRIAL_SLACK) for _ in range(2))
        if not is_on_trial or any(trials):
            return [line]
        return [soft_tree(sample, self.settings, self.rng)[0] for _ in range(self.settings.n_trees)]


def _unit(classes: Array, weights: Array, priorities: Array, new: Array) -> float:
    """The weight that `plane_cost` counts as one error: that of a typical row near the boundary.

    The new rows may raise it but not lower it, since a stored row may stand for thousands.
    """
    unit = np.average(weights, weights=priorities)
    if len(new) < len(weights):
        unit = max(unit, np.average(np.delete(weights, new), weights=np.delete(priorities, new)))
    # By that unit, a rare class could weigh less than one hyperplane costs.
    counts, totals = np.bincount(classes), np.bincount(classes, weights)
    rare = (totals[counts > 0] / np.minimum(counts[counts > 0], _RARE_ROWS)).min()
    return float(min(unit, max(rare, weights[new].mean())))
