"""The steps from prepared rows to margins.

Single precision cannot hold a small difference between large numbers. So the exported rows are
Python's rows less an `origin`, which is folded into the tables in double precision.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array
from codesearch.exporting.steps import (
    MARGINS,
    ROWS,
    NotExportable,
    Step,
    affine,
    bytes_of,
    floats,
    indices,
    plane_tables,
)
from codesearch.learners.hmlsvm.forest import LEAF, MIN_SHARE, Forest
from codesearch.learners.hmlsvm.tree_trainer import ForestBank
from codesearch.learners.kernel.bank import KernelBank
from codesearch.learners.kernel.kernels import TIP, dense
from codesearch.learners.linear.linear_trainer import LinearBank
from codesearch.model.blocks import Block
from codesearch.model.rounding import LEVELS, feature_bytes
from codesearch.views.view import BaseView


def block_steps(block: Block, origin: Array, offset: int, is_int8: bool) -> Iterator[Step]:
    """Its view, then its columns, whose margins start at `offset`."""
    views, origin = view_steps(block.view, origin)
    yield from views
    bank, source = block.bank, views[-1].target if views else ROWS
    if isinstance(bank, LinearBank):
        step = affine(source, MARGINS, bank.weights, bank.biases + bank.weights @ origin, is_int8)
    elif isinstance(bank, KernelBank):
        step = _kernel_step(bank, source, origin, is_int8)
    elif isinstance(bank, ForestBank):
        step = _tree_step(bank.forest, source, origin, is_int8)
    else:
        raise NotExportable(
            "Only columns of KernelSVM, LinearSVM or HMLSVM, trained on features, can be exported. "
            "These need another library's code, or a precomputed kernel. Train with one of those."
        )
    yield replace(step, offset=offset)


def view_steps(view: BaseView, origin: Array) -> tuple[list[Step], Array]:
    """The view's operations on x, and the origin of their result.

    scale: x × `scales`. ranks: from `knots` to `levels`. product: x @ `matrix`.
    residual: the prepared row + x @ `matrix`.
    """
    if (operations := view.operations()) is None:
        raise NotExportable(
            "The model has columns in your own view, which exists only as Python code. "
            "To export one, search with the built-in views alone."
        )
    steps, source, first = [], ROWS, origin
    for number, (kind, tables) in enumerate(operations, 1):
        target = "viewed" if number == len(operations) else f"inner{number}"
        if kind == "scale":
            step = Step(kind, source, target, len(origin), floats(**tables))
            origin = origin * tables["scales"]
        elif kind == "ranks":
            tables = tables | {"knots": tables["knots"] - origin[:, None]}
            step = Step(kind, source, target, len(origin), floats(**tables))
            origin = np.zeros(len(origin))
        else:
            step, origin = affine(source, target, tables["matrix"].T), origin @ tables["matrix"]
            if kind == "residual":
                step, origin = replace(step, settings={"plus": ROWS}), first + origin
        steps.append(step)
        source = target
    return steps, origin


def _kernel_step(bank: KernelBank, source: str, origin: Array, is_int8: bool) -> Step:
    """The vectors are stored feature by feature, so that the loops over them vectorise."""
    kernel, vectors = bank.kernel, bank.vectors
    if kernel.name == "linear" or not bank.coefficients.nnz:  # Each column is one hyperplane.
        weights = dense(bank.coefficients @ vectors.astype(np.float64))
        return affine(source, MARGINS, weights, bank.biases + weights @ origin)
    order = bank.mixed_order
    vectors, terms = vectors[order], sparse.csr_array(bank.coefficients.T)[order]
    listed = floats(coefficients=terms.data) | indices(starts=terms.indptr, columns=terms.indices)
    tables = min(floats(coefficients=terms), listed, key=bytes_of) | floats(biases=bank.biases)
    shift = origin * kernel.is_radial
    if not kernel.is_radial and origin.any():
        tables |= floats(constants=kernel.coef0 + kernel.gamma * (vectors @ origin))
    if is_int8:
        steps, scales, middles = feature_bytes(vectors)
        tables |= {"vectors": steps.T} | floats(scales=scales, middles=middles - shift)
    else:
        tables |= floats(vectors=(vectors - shift if shift.any() else vectors).T)
    return Step("kernel", source, MARGINS, len(bank.biases), tables, vars(kernel) | {"tip": TIP})


def _tree_step(forest: Forest, source: str, origin: Array, is_int8: bool) -> Step:
    weights, roots = forest.planes[:, :-1], np.cumsum(forest.tree_sizes) - forest.tree_sizes
    tables = plane_tables(weights, forest.planes[:, -1] + weights @ origin, is_int8)
    values = np.rint(forest.values * LEVELS).astype(np.int8) if is_int8 else forest.values
    # No node has its tree's root as a child, so 0 can mark a leaf.
    tables |= {"values": values} | indices(
        children=np.where(forest.children == LEAF, 0, forest.children),
        roots=roots,
        starts=np.r_[0, np.cumsum(forest.column_sizes)],
    )
    if forest.is_min_max.any():
        tables["is_min_max"] = forest.is_min_max.astype(np.uint8)
    settings = {"min_share": MIN_SHARE, "unit": 1 / LEVELS if is_int8 else 1.0}
    settings["depth"] = len(list(tree_levels(tables["children"], roots)))
    return Step("trees", source, MARGINS, forest.n_columns, tables, settings)


def tree_levels(children: Array, roots: Array) -> Iterator[tuple[Array, Array, Array]]:
    """Each depth's nodes, with each one's tree, and its branch: side × parents + its parent."""
    roots = roots.astype(np.int64)
    nodes, trees, branches = roots, np.arange(len(roots)), roots[:0]
    while len(nodes):
        yield nodes, trees, branches
        links = children[nodes].T.ravel()
        branches = np.flatnonzero(links)
        trees = np.tile(trees, 2)[branches]
        nodes = roots[trees] + links[branches]
