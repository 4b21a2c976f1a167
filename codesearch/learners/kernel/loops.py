"""Compiled loops that turn dot products or exponents into kernel values, and those into margins."""

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.compiled import borrowing, inlined
from codesearch.core.vectors import use_widest_vectors

_F = np.float32


@inlined
def _exp(x: np.float32) -> np.float32:
    """exp(min(x, 0)) to single precision, in a form that vectorises, which libm's does not.

    It stops at exp(−60): products of smaller values go subnormal, and those are slow.
    """
    x = x if x > _F(-60) else _F(-60)
    x = x if x < _F(0) else _F(0)
    power = x * _F(1.4426950408889634)
    whole = np.rint(power)
    r = power - whole  # 2^r on [−½, ½], by the polynomial with the least relative error: 10⁻⁷
    series = _F(0.05550733745) + r * (_F(0.009671512812) + r * _F(0.001326472721))
    series = _F(1) + r * (_F(0.6931469776) + r * (_F(0.2402224208) + r * series))
    return series * np.int32((np.int32(whole) + np.int32(127)) << np.int32(23)).view(np.float32)


@borrowing
def exponentiate(exponents: Array) -> None:
    """Replace each exponent, which only rounding can make positive, by its exponential."""
    use_widest_vectors()
    for i in range(len(exponents)):
        exponents[i] = _exp(exponents[i])


@borrowing
def store_mirrored(tile: Array, gram: Array, row: int, column: int) -> None:
    """Copy the tile to this place in the matrix, and to the opposite one. Padding is left out."""
    height, width = np.uint64(len(tile)), np.uint64(min(tile.shape[1], len(gram) - column))
    top, left = np.uint64(row), np.uint64(column)
    for i in range(height):
        for j in range(width):
            gram[top + i, left + j] = tile[i, j]
    for j in range(width):
        for i in range(height):
            gram[left + j, top + i] = tile[i, j]


@borrowing
def rbf_from_dots(
    dots: Array, row_norms: Array, column_norms: Array, gamma: float, out: Array, offset: int
) -> None:
    """out[i, offset + j] = exp(−γ‖aᵢ − bⱼ‖²), with the distance taken in double precision."""
    for i in range(dots.shape[0]):
        source, target, own = dots[i], out[i, offset:], row_norms[i]
        for j in range(len(source)):
            target[j] = _exp(_F(gamma * (2 * source[j] - own - column_norms[j])))


@borrowing
def add_radial_terms(
    exponents: Array, terms: tuple[Array, ...], margins: Array, values: Array
) -> None:
    """Add each support vector's kernel values to the margins of the columns that use it.

    The values are exp(exponents), support vectors × samples; `values` has room for one row.
    `terms` are the coefficients, as CSR.
    """
    pointers, columns, coefficients = terms
    use_widest_vectors()
    for s in range(exponents.shape[0]):
        if pointers[s] == pointers[s + 1]:
            continue
        for i in range(len(values)):
            values[i] = _exp(exponents[s, i])
        for p in range(pointers[s], pointers[s + 1]):
            column, coefficient = columns[p], coefficients[p]
            for i in range(len(values)):
                margins[column, i] += coefficient * values[i]
