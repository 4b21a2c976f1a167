"""L1 distances between rows, for the Laplacian kernel. No matrix product gives them."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from scipy import sparse

from codesearch.core.arrays import Array, Rows
from codesearch.core.compiled import compiled

LANES = 16  # points in a panel
_ROWS = 4  # rows that share one pass over a panel
_CACHED = 2**15  # entries of the panels that are reused while they stay in the cache


def distances(left: Rows, right: Rows) -> Array:
    """All distances between two sets of rows, in double precision. Sparse rows stay sparse."""
    out = np.empty((left.shape[0], right.shape[0]))
    if not (sparse.issparse(left) or sparse.issparse(right)):
        _dense_distances(np.ascontiguousarray(left), np.ascontiguousarray(right), out)
        return out
    if left.shape[0] < right.shape[0]:  # Only the smaller set is transposed.
        return distances(right, left).T
    by_row, by_feature = _canonical(sparse.csr_array(left)), _canonical(sparse.csc_array(right))
    np.add.outer(abs(by_row).sum(axis=1), abs(by_feature).sum(axis=1), out=out)
    _subtract_overlaps(*_parts(by_row), *_parts(by_feature), out)
    return np.maximum(out, 0, out=out)


def panels_of(points: Array) -> Array:
    """Single-precision points as panels × features × `LANES`, padded with zeros."""
    padded = np.zeros((-(-len(points) // LANES) * LANES, points.shape[1]), np.float32)
    padded[: len(points)] = points
    return np.ascontiguousarray(padded.reshape(-1, LANES, points.shape[1]).transpose(0, 2, 1))


def negated_distances(rows: Array, panels: Array) -> Array:
    """−‖row − point‖₁ in single precision, for each row and each point, padding included."""
    if rows.shape[1] != panels.shape[1]:
        raise ValueError(f"rows of {rows.shape[1]} features, and points of {panels.shape[1]}")
    out = np.empty((len(rows), len(panels) * LANES), np.float32)
    _panel_distances(np.ascontiguousarray(rows, np.float32), panels, out)
    return out


def _canonical(matrix: Any) -> Any:
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _parts(matrix: Any) -> tuple[Array, Array, Array]:
    return matrix.indptr, matrix.indices, matrix.data


@compiled
def _dense_distances(left: Array, right: Array, out: Array) -> None:
    size = 1 + _CACHED // right.shape[1]
    for first in range(0, len(right), size):
        for i in range(len(left)):
            for j in range(first, min(first + size, len(right))):
                total = 0.0
                for k in range(left.shape[1]):
                    total += abs(left[i, k] - right[np.uint64(j), k])
                out[i, j] = total


@compiled
def _subtract_overlaps(
    row_starts: Array, features: Array, values: Array, feature_starts: Array, others: Array,
    other_values: Array, out: Array,
) -> None:  # fmt: skip
    """Turn ‖a‖₁ + ‖b‖₁ into ‖a − b‖₁. They differ only on the features that both rows have."""
    for i in range(len(out)):
        for p in range(row_starts[i], row_starts[i + 1]):
            a = values[p]
            for q in range(feature_starts[features[p]], feature_starts[features[p] + 1]):
                b = other_values[q]
                out[i, others[q]] -= abs(a) + abs(b) - abs(a - b)


@compiled
def _panel_distances(rows: Array, panels: Array, out: Array) -> None:
    size, last = 1 + _CACHED // (rows.shape[1] * LANES), len(rows) - 1
    for first in range(0, len(panels), size):
        for i in range(0, len(rows), _ROWS):
            chosen = (i, min(i + 1, last), min(i + 2, last), min(i + 3, last))
            for panel in range(first, min(first + size, len(panels))):
                _block(rows, chosen, panels, panel, out)  # type: ignore[call-arg]


@intrinsic
def _block(_: Any, rows: Any, chosen: Any, panels: Any, panel: Any, out: Any) -> Any:
    """out[r, the panel's points] = −Σₖ |rows[r, k] − panels[panel, k]|, for each chosen r.

    Written in LLVM's portable vectors, since its vectoriser would not keep the sums in registers.
    """
    if any(a.layout != "C" or a.dtype != types.float32 for a in (rows, panels, out)):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector, index = ir.VectorType(ir.FloatType(), LANES), values[3].type
        lane_zero = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
        absolute = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector]), f"llvm.fabs.v{LANES}f32"
        )

        def array(position: int) -> Any:
            return context.make_array(signature.args[position])(context, builder, values[position])

        def address(position: int, *indices: Any) -> Any:
            kind = signature.args[position]
            return cgutils.get_item_pointer(context, builder, kind, array(position), indices)

        def lanes_at(position: int, *indices: Any) -> Any:
            return builder.bitcast(address(position, *indices), vector.as_pointer())

        own_rows = cgutils.unpack_tuple(builder, values[1])
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in own_rows]
        with cgutils.for_range(builder, builder.extract_value(array(0).shape, 1)) as loop:
            points = builder.load(lanes_at(2, values[3], loop.index, index(0)), align=4)
            for row, total in zip(own_rows, sums, strict=True):
                value = builder.load(address(0, row, loop.index))
                first = builder.insert_element(vector(None), value, ir.IntType(32)(0))
                gaps = builder.fsub(points, builder.shuffle_vector(first, first, lane_zero))
                sizes = builder.call(absolute, [gaps])
                builder.store(builder.fsub(builder.load(total), sizes), total)
        for row, total in zip(own_rows, sums, strict=True):
            target = lanes_at(4, row, builder.mul(values[3], index(LANES)))
            builder.store(builder.load(total), target, align=4)

    return types.void(rows, chosen, panels, panel, out), generate
