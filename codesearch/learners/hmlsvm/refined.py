"""The refined algorithm: grow, prune and refit soft trees, unless one hyperplane will do."""

from dataclasses import replace

import numpy as np

from codesearch.core.arrays import Array
from codesearch.learners.hmlsvm.forest import MIN_SHARE, Forest, Tree
from codesearch.learners.hmlsvm.growth import grow
from codesearch.learners.hmlsvm.refit import local_frames, prune, refit
from codesearch.learners.hmlsvm.sample import Sample, constant_tree, linear_svm, stump
from codesearch.learners.hmlsvm.settings import TreeSettings

_RATE = 0.6
_LINEAR_RATE = 0.05
_LINEAR_C = 1.0
_VALUES_PER_CALL = 2_000_000  # keeps each compiled call short, so that Ctrl-C is heard
_MIN_TRIAL_ROWS = 40
_FIRST_TRIAL_ROWS = 1000
_TRIAL_EPOCHS = 8
_CLEAR_LEAD = 2.0  # in standard errors


def refined_trees(sample: Sample, settings: TreeSettings, rng: np.random.Generator) -> list[Tree]:
    """The trees of one column."""
    if settings.try_linear and linear_is_enough(sample, settings, rng):
        return [linear_tree(sample, settings, rng)]
    return [soft_tree(sample, settings, rng)[0] for _ in range(settings.n_trees)]


def soft_tree(
    sample: Sample, settings: TreeSettings, rng: np.random.Generator
) -> tuple[Tree, Array]:
    """One tree, and the mask of the rows that were support vectors while it grew."""
    size = min(settings.n_neighbors, len(sample.signs))
    seed = int(rng.integers(1, 2**31 - 1))
    planes, children, spans, totals, order, is_support = grow(
        *sample, size, settings.C, settings.plane_cost, seed
    )
    if len(children) == 1:
        return constant_tree(sample), is_support
    kept, links, values = prune(children, totals, settings.plane_cost)
    tree = Tree(planes[kept], links, values)
    _refit(tree, sample, local_frames(sample.X, order, spans[kept]), settings.epochs, _RATE, rng)
    return tree, is_support


def linear_tree(sample: Sample, settings: TreeSettings, rng: np.random.Generator) -> Tree:
    """A linear SVM, gently refitted so that its margins mean the same as a tree's."""
    n = len(sample.signs)
    tree = stump(linear_svm(sample, _LINEAR_C, np.zeros(n, bool)), -1, 1)
    frames = local_frames(sample.X, np.arange(n, dtype=np.int64), np.array([[0, n]], np.int64))
    _refit(tree, sample, frames, settings.epochs, _LINEAR_RATE, rng)
    return tree


def _refit(
    tree: Tree, sample: Sample, frames: Array, epochs: int, rate: float, rng: np.random.Generator
) -> None:
    rates = (rate * (1 - np.arange(epochs) / epochs)).astype(np.float32)
    per_call = max(1, _VALUES_PER_CALL // sample.X.size)
    is_free = np.ones(len(tree.planes), bool)
    for part in (rates[first : first + per_call] for first in range(0, epochs, per_call)):
        orders = _row_orders(sample.weights, len(part), rng)
        refit(sample.X, sample.signs, orders, part, *tree, frames, MIN_SHARE, is_free, 1.0)


def _row_orders(weights: Array, epochs: int, rng: np.random.Generator) -> Array:
    """Shuffled epochs. A heavy row is drawn more often, since a longer step could diverge."""
    n = len(weights)
    if weights.min() == weights.max():
        orders = np.tile(np.arange(n, dtype=np.int64), (epochs, 1))
    else:
        ends = np.cumsum(weights, dtype=np.float64)
        draws = (np.arange(n) + rng.random((epochs, 1))) * (ends[-1] / n)
        orders = np.searchsorted(ends[:-1], draws).astype(np.int64)
    return rng.permuted(orders, axis=1, out=orders)


def linear_is_enough(
    sample: Sample, settings: TreeSettings, rng: np.random.Generator, slack: float = 0.0
) -> bool:
    """Whether one hyperplane does as well as a tree on held-out rows, to `slack` standard errors.

    More rows favour the tree, so a clear lead on a few rows settles the matter cheaply.
    """
    n = len(sample.signs)
    if n < _MIN_TRIAL_ROWS:
        return False
    trial = replace(settings, epochs=min(settings.epochs, _TRIAL_EPOCHS))
    shuffled = rng.permutation(n)
    if n > 2 * _FIRST_TRIAL_ROWS:
        gains = _tree_gains(sample, shuffled[:_FIRST_TRIAL_ROWS], 0, trial, rng)
        if _lead(gains) > _CLEAR_LEAD:
            return False
    gains = np.empty(0)
    for fold in range(4):
        gains = np.concatenate([gains, _tree_gains(sample, shuffled, fold, trial, rng)])
        if len(gains) == 0 or abs(_lead(gains)) > _CLEAR_LEAD:
            break
    return len(gains) > 0 and _lead(gains) <= slack


def _tree_gains(
    sample: Sample, rows: Array, fold: int, settings: TreeSettings, rng: np.random.Generator
) -> Array:
    """The error that a tree saves on each row of a held-out quarter of `rows`."""
    is_held = np.arange(len(rows)) % 4 == fold
    train, held = sample.take(np.sort(rows[~is_held])), sample.take(np.sort(rows[is_held]))
    if not train.has_both_sides:
        return np.empty(0)
    rivals = linear_tree(train, settings, rng), soft_tree(train, settings, rng)[0]
    linear, tree = (Forest.of_column([rival]).margins(held.X)[:, 0] for rival in rivals)
    return held.weights * np.subtract(held.signs * linear <= 0, held.signs * tree <= 0, dtype=float)


def _lead(gains: Array) -> float:
    """The mean gain in standard errors."""
    return float(gains.sum() / np.sqrt(gains @ gains + 1e-30))
