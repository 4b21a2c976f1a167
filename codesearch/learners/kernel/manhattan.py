"""L1 distances between rows, for the Laplacian kernel. No matrix product gives them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from scipy import sparse

from codesearch.core.arrays import Array, Rows
from codesearch.core.compiled import borrowing, use_widest_vectors

LANES = 16  # points in a panel
_ROWS = 6  # that share one pass over a panel; their sums fill AVX2's registers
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
    _subtract_overlaps(_parts(by_row), _parts(by_feature), out)
    return np.maximum(out, 0, out=out)


@dataclass(frozen=True)
class Panels:
    """Single-precision points as panels × features × `LANES`, padded with zeros.

    ‖a − b‖₁ = Σ a + Σ b − 2 Σ min(a, b), whose last sum takes two operations a term, not three.
    """

    values: Array
    sums: Array  # of each point's features

    @classmethod
    def of(cls, points: Array) -> "Panels":
        """These rows, in order."""
        padded = np.zeros((-(-len(points) // LANES) * LANES, points.shape[1]), np.float32)
        padded[: len(points)] = points
        values = padded.reshape(-1, LANES, points.shape[1]).transpose(0, 2, 1)
        return cls(np.ascontiguousarray(values), feature_sums(padded))

    def between(self, start: int, stop: int) -> "Panels":
        """The panels that hold these points. `start` is a multiple of `LANES`."""
        values = self.values[start // LANES : -(-stop // LANES)]
        return Panels(values, self.sums[start : start + len(values) * LANES])

    def negated_distances(self, rows: Array, row_sums: Array) -> Array:
        """−‖row − point‖₁ for each single-precision row and each point, padding included."""
        if rows.shape[1] != self.values.shape[1] or len(rows) != len(row_sums):
            raise ValueError(f"rows of shape {rows.shape}, and panels of {self.values.shape}")
        out = np.empty((len(rows), len(self.sums)), np.float32)
        _panel_distances(np.ascontiguousarray(rows), row_sums, self.values, self.sums, out)
        return out


def feature_sums(points: Array) -> Array:
    """For `Panels.negated_distances`."""
    return points.sum(axis=1, dtype=np.float64).astype(np.float32)


def _canonical(matrix: Any) -> Any:
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _parts(matrix: Any) -> tuple[Array, Array, Array]:
    return matrix.indptr, matrix.indices, matrix.data


@borrowing
def _dense_distances(left: Array, right: Array, out: Array) -> None:
    size = 1 + _CACHED // right.shape[1]
    for first in range(0, len(right), size):
        for i in range(len(left)):
            for j in range(first, min(first + size, len(right))):
                total = 0.0
                for k in range(left.shape[1]):
                    total += abs(left[i, k] - right[np.uint64(j), k])
                out[i, j] = total


@borrowing
def _subtract_overlaps(
    by_row: tuple[Array, ...], by_feature: tuple[Array, ...], out: Array
) -> None:
    """Turn ‖a‖₁ + ‖b‖₁ into ‖a − b‖₁. They differ only on the features that both rows have."""
    (row_starts, features, values), (feature_starts, others, other_values) = by_row, by_feature
    for i in range(len(out)):
        for p in range(row_starts[i], row_starts[i + 1]):
            a = values[p]
            for q in range(feature_starts[features[p]], feature_starts[features[p] + 1]):
                b = other_values[q]
                out[i, others[q]] -= abs(a) + abs(b) - abs(a - b)


@borrowing
def _panel_distances(rows: Array, row_sums: Array, panels: Array, sums: Array, out: Array) -> None:
    size = 1 + _CACHED // (rows.shape[1] * LANES)
    for first in range(0, len(panels), size):
        for row in range(0, len(rows), _ROWS):
            for panel in range(first, min(first + size, len(panels))):
                _block(rows, row_sums, panels, sums, out, row, panel)  # type: ignore[call-arg]


@intrinsic
def _block(
    _: Any, rows: Any, row_sums: Any, panels: Any, sums: Any, out: Any, row: Any, panel: Any
) -> Any:
    """Fill `out` for the points of one panel, and `_ROWS` rows from `row` on, or the last again.

    Written in LLVM's portable vectors, since its vectoriser would not keep the sums in registers.
    """
    arrays = rows, row_sums, panels, sums, out
    if any(one.layout != "C" or one.dtype != types.float32 for one in arrays):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        *arrays, first_row, panel = values
        vector, index = ir.VectorType(ir.FloatType(), LANES), panel.type
        lane_zero = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)

        def array(position: int) -> Any:
            return context.make_array(signature.args[position])(context, builder, arrays[position])

        def address(position: int, *indices: Any) -> Any:
            kind = signature.args[position]
            return cgutils.get_item_pointer(context, builder, kind, array(position), indices)

        def lanes_at(position: int, *indices: Any) -> Any:
            return builder.bitcast(address(position, *indices), vector.as_pointer())

        def in_each_lane(position: int, *indices: Any) -> Any:
            value = builder.load(address(position, *indices))
            first = builder.insert_element(vector(None), value, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, lane_zero)

        n_rows, n_features = cgutils.unpack_tuple(builder, array(0).shape)
        last, first_point = builder.sub(n_rows, index(1)), builder.mul(panel, index(LANES))
        own_rows = [builder.add(first_row, index(step)) for step in range(_ROWS)]
        own_rows = [builder.select(builder.icmp_signed("<", r, last), r, last) for r in own_rows]
        totals = [cgutils.alloca_once_value(builder, vector(None)) for _ in own_rows]
        with cgutils.for_range(builder, n_features) as loop:
            points = builder.load(lanes_at(2, panel, loop.index, index(0)), align=4)
            for row, total in zip(own_rows, totals, strict=True):
                value = in_each_lane(0, row, loop.index)
                least = builder.select(builder.fcmp_ordered("<", points, value), points, value)
                builder.store(builder.fadd(builder.load(total), least), total)
        point_sums = builder.load(lanes_at(3, first_point), align=4)
        for row, total in zip(own_rows, map(builder.load, totals), strict=True):
            halves = builder.fsub(total, point_sums), builder.fsub(total, in_each_lane(1, row))
            builder.store(builder.fadd(*halves), lanes_at(4, row, first_point), align=4)

    return types.void(*arrays, row, panel), generate


def distance_slopes(weights: Array, points: Array, others: Array) -> Array:
    """Points × features: the slopes of Σⱼ weights[i, j] × the L1 distance from the j-th other."""
    sums = np.empty(points.shape[::-1], np.float32)
    tables = (np.ascontiguousarray(one, np.float32) for one in (weights, points.T, others.T))
    _signed_sums(*[*tables, sums])
    return sums.T


@borrowing
def _signed_sums(weights: Array, points: Array, others: Array, sums: Array) -> None:
    use_widest_vectors()
    for first in range(0, len(weights), 16):  # So many rows of weights stay in the cache.
        for k in range(len(points)):
            for i in range(first, min(first + 16, len(weights))):
                own, below, above = points[k, np.uint64(i)], np.float32(0), np.float32(0)
                for j in range(others.shape[1]):
                    weight = weights[np.uint64(i), j]
                    below += weight if others[k, j] < own else np.float32(0)
                    above += weight if others[k, j] > own else np.float32(0)
                sums[k, i] = below - above
