"""Train one column of a coding matrix, or one binary classifier."""

import numpy as np

from codesearch.core.arrays import Array
from codesearch.learners.hmlsvm.forest import Forest
from codesearch.learners.hmlsvm.paper import paper_tree
from codesearch.learners.hmlsvm.refined import refined_trees
from codesearch.learners.hmlsvm.sample import LIGHTEST, Sample, constant_tree
from codesearch.learners.hmlsvm.settings import TreeSettings

# A row whose signed margin is below this stands in for a support vector.
SUPPORT_MARGIN = 0.75


def grow_column(
    X: Array, rows: Array, signs: Array, weights: Array, settings: TreeSettings, seed: int
) -> tuple[Forest, Array]:
    """Fit the given rows of X, whose `signs` (±1) and `weights` align with `rows`.

    Returns a forest of one column, and a mask over `rows` of the stand-ins for support vectors.
    The result depends on the arguments alone. Only the ratios of the weights matter.
    """
    used = np.flatnonzero(weights > LIGHTEST * weights.max(initial=0))
    used = used[np.argsort(signs[used] > 0, kind="stable")]
    relative = weights[used] / weights[used].mean() if len(used) else weights[used]
    sample = Sample(
        np.ascontiguousarray(X[rows[used]], dtype=np.float32),
        signs[used].astype(np.float32),
        relative.astype(np.float32),
    )
    is_support = np.zeros(len(rows), bool)
    if not sample.has_both_sides:
        return Forest.of_column([constant_tree(sample)]), is_support
    rng = np.random.default_rng(seed)
    if settings.algorithm == "paper":
        tree, is_support[used] = paper_tree(sample, settings, rng)
        return Forest.of_column([tree], is_min_max=True), is_support
    forest = Forest.of_column(refined_trees(sample, settings, rng))
    is_support[used] = sample.signs * forest.margins(sample.X)[:, 0] < SUPPORT_MARGIN
    return forest, is_support
