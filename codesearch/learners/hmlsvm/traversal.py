"""Prediction: a block of rows walks each tree together, one row in each SIMD lane.

Testing a hyperplane on a whole block costs about as much as one mispredicted branch, so this
beats walking row by row although most lanes are idle at most nodes. A subtree that no row of the
block reaches is skipped. The vector operations are LLVM's, which splits them to fit any CPU; they
live in this file so that the cached walk cannot go stale.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.extending import models, register_model

from codesearch.core.arrays import Array
from codesearch.core.compiled import compiled

# Untyped, because a call leaves out the first parameter of an intrinsic's definition.
intrinsic: Any = extending.intrinsic

BLOCK = 64
_VECTOR = ir.VectorType(ir.FloatType(), BLOCK)
_ZEROS = ir.Constant(_VECTOR, None)


class _Lanes(types.Type):
    """One float32 for each row of a block, held in registers."""


_LANES = _Lanes("hmlsvm_lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [args[1]])


@intrinsic
def _load(_: Any, blocks: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return _LANES(blocks, types.intp), emit


@intrinsic
def _store(_: Any, blocks: Any, index: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return types.void(blocks, types.intp, _LANES), emit


@intrinsic
def _fill(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(_ZEROS, args[0], ir.IntType(32)(0))
        from_first = ir.Constant(ir.VectorType(ir.IntType(32), BLOCK), None)
        return builder.shuffle_vector(first, first, from_first)

    return _LANES(types.float32), emit


@intrinsic
def _any_above(_: Any, lanes: Any, limit: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", *args), ir.IntType(BLOCK))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(_LANES, _LANES), emit


@intrinsic
def _where_above(_: Any, lanes: Any, limit: Any, above: Any, otherwise: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args[:2]), *args[2:])

    return _LANES(_LANES, _LANES, _LANES, _LANES), emit


def _arithmetic(instruction: str) -> Callable[[Any, Any], Any]:
    def operation(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args, flags=("contract",))

        return _LANES(_LANES, _LANES), emit

    operation.__name__ = instruction
    return intrinsic(operation)


_add, _subtract, _multiply = map(_arithmetic, ("fadd", "fsub", "fmul"))


@compiled
def traverse(X: Array, forest: Any, min_share: Any, count_planes: bool, result: Array) -> None:
    """Fill `result` with each column's margins, or with the number of hyperplanes met."""
    planes, children, values, tree_sizes, column_sizes, is_min_max = forest
    n_samples, n_features = X.shape
    largest = 1
    for size in tree_sizes:
        largest = max(largest, size)
    room = np.empty((n_features + 2 * largest + 4) * BLOCK, np.float32)
    output = room[(-np.int64(room.ctypes.data) % 64) // 4 :]  # It starts on a cache line.
    block = output[BLOCK:]
    # The nodes that wait for a visit, each row's share in them, and their parents' outputs.
    waiting = np.empty(largest + 1, np.int64)
    shares = block[n_features * BLOCK :]
    inherited = shares[(largest + 1) * BLOCK :]
    zero, half, one, floor = _fill(0), _fill(0.5), _fill(1), _fill(min_share)

    for start in range(0, n_samples, BLOCK):
        for lane in range(BLOCK):
            row = min(start + lane, n_samples - 1)
            for j in range(n_features):
                block[j * BLOCK + lane] = X[row, j]
        tree = root = 0
        for column in range(len(column_sizes)):
            total = zero
            for _ in range(column_sizes[column]):
                waiting[0], top = root, 1
                _store(shares, 0, one)
                while top:
                    top -= 1
                    node, share = waiting[top], _load(shares, top)
                    f = _fill(planes[node, n_features])
                    for j in range(n_features):
                        f = _add(f, _multiply(_fill(planes[node, j]), _load(block, j)))
                    if is_min_max[column]:
                        p = _where_above(zero, f, zero, one)
                        if node != root:
                            parent = _load(inherited, top)
                            low = _where_above(f, parent, parent, f)
                            high = _where_above(f, parent, f, parent)
                            f = _where_above(zero, parent, high, low)
                        f = _where_above(f, one, one, _where_above(f, _fill(-1), f, _fill(-1)))
                    else:
                        p = _add(half, _multiply(half, f))
                        p = _where_above(p, one, one, _where_above(p, zero, p, zero))
                    if count_planes:
                        total = _add(total, _where_above(share, zero, one, zero))
                    positive = _multiply(share, p)
                    for side in range(2):
                        ending = positive if side else _subtract(share, positive)
                        if children[node, side] >= 0:
                            waiting[top] = root + children[node, side]
                            _store(shares, top, _where_above(ending, floor, ending, zero))
                            if is_min_max[column]:
                                _store(inherited, top, f)
                            top += _any_above(ending, floor)
                            ending = _where_above(ending, floor, zero, ending)
                        if not count_planes:
                            value = f if is_min_max[column] else _fill(values[node, side])
                            total = _add(total, _multiply(ending, value))
                root += tree_sizes[tree]
                tree += 1
            if not count_planes:
                total = _multiply(total, _fill(1 / column_sizes[column]))
            _store(output, 0, total)
            for lane in range(min(BLOCK, n_samples - start)):
                result[start + lane, column] = output[lane]
