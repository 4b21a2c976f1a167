"""The steps of a dense code: from prepared rows to margins, and from those to an answer.

Single precision cannot hold a small difference between large numbers. So the exported rows are
Python's rows less an `origin`, which is folded into the tables in double precision.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.codes.decoders import losses
from codesearch.codes.decoders.decoding import Decoding
from codesearch.codes.decoders.fitted import LdaDecoder, LearnedDecoder
from codesearch.codes.decoders.fixed import RULES, EuclideanDecoder, FixedDecoder, nudge_size
from codesearch.core.arrays import Array
from codesearch.exporting.steps import (
    LOSSES,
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
from codesearch.learners.hmlsvm.trainer import ForestBank
from codesearch.learners.kernel.bank import KernelBank
from codesearch.learners.kernel.kernels import TIP, dense
from codesearch.learners.linear.trainer import LinearBank
from codesearch.learners.views.view import BaseView
from codesearch.model.dense.columns import ColumnSet
from codesearch.model.dense.rounding import LEVELS, feature_bytes

_SIDES = "sides"  # a loss of each margin, then of each margin negated


def column_steps(
    column_set: ColumnSet, origin: Array, offset: int, is_int8: bool
) -> Iterator[Step]:
    """Its view, then its columns, whose margins start at `offset`."""
    views, origin = view_steps(column_set.view, origin)
    yield from views
    bank, source = column_set.bank, views[-1].target if views else ROWS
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


def decoding_steps(decoding: Decoding, order: Array, is_int8: bool) -> Iterator[Step]:
    """`order` gives each exported margin's column of the coding matrix."""
    decoder: Any = decoding.decoder
    kinds = FixedDecoder, EuclideanDecoder, LearnedDecoder, LdaDecoder
    if type(decoder) not in kinds or callable(decoder.loss):
        raise NotExportable(
            "This model's decoder or loss is your own Python code, which cannot be exported. "
            "Train it with a built-in decoder and loss."
        )
    if isinstance(decoder, FixedDecoder):
        yield _codeword_step(decoder, order)
    elif decoder.weights is None or decoder.biases is None:
        yield _codeword_step(decoder.prior, order)
    elif isinstance(decoder, LdaDecoder):
        yield affine(MARGINS, LOSSES, -decoder.weights[:, order], -decoder.biases, is_int8)
    else:
        yield Step("hinges", MARGINS, _SIDES, 2 * len(order))
        weights = decoder.weights[:, np.r_[order, order + len(order)]]
        yield affine(_SIDES, LOSSES, -weights, -decoder.biases, is_int8)
        if decoder.blend:
            yield _codeword_step(decoder.prior, order, decoder.blend)
    beta, offsets = decoding.inverse_temperature, decoder.code.class_offsets
    tables = floats(offsets=None if offsets is None else offsets / beta, costs=decoding.costs)
    n_classes = int((classes := decoder.code.row_classes)[-1]) + 1
    tables |= indices(classes=classes) if n_classes < len(classes) else {}
    yield Step("answer", LOSSES, LOSSES, n_classes, tables, {"inverse_temperature": beta})


def _codeword_step(decoder: FixedDecoder, order: Array, blend: float | None = None) -> Step:
    """A codeword's loss is (its summed loss + addend) / divisor. With `blend`, it is added."""
    signs = sparse.csr_array(decoder.code.entries)
    sides = np.argsort(order)[signs.indices] + len(order) * (signs.data < 0)
    weights = decoder.code.weights
    used = abs(signs) @ weights
    if isinstance(decoder, EuclideanDecoder):  # The margins' squares are the same for all.
        loss, at_zero, at_one = "linear", -used, 4 - used
    else:
        own_loss, rule = RULES[decoder.name]
        loss = own_loss or decoder.loss
        at_zero, at_one = (rule(np.full_like(used, at), used, weights.sum()) for at in (0, 1))
    divisors = 1 / (at_one - at_zero)
    tables = indices(starts=signs.indptr, entries=sides)
    tables |= floats(addends=at_zero * divisors if at_zero.any() else None, divisors=divisors)
    settings = {"loss": loss, "nudge": nudge_size(loss, len(order)), "blend": blend}
    if decoder.code.column_weights is not None:
        tables |= floats(weights=weights[order], used=used if settings["nudge"] else None)
    settings |= {"n_columns": len(order), "bend": losses.BEND}
    return Step("codewords", MARGINS, LOSSES, len(used), tables, settings)
