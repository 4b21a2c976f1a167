"""Compiled loops that turn dot products or exponents into kernel values, and those into margins."""

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.compiled import borrowing, inlined, use_widest_vectors

_F = np.float32


@inlined
def _exp(x: np.float32) -> np.float32:
    """exp(min(x, 0)) to single precision, in a form that vectorises, which libm's does not.

    It stops at exp(−60): products of smaller values go subnormal, and those are slow.
    """
    x = x if x > _F(-60) else _F(-60)
    return _exp2((x if x < _F(0) else _F(0)) * _F(1.4426950408889634))


@inlined
def _exp2(power: np.float32) -> np.float32:
    whole = np.rint(power)
    r = power - whole  # 2^r on [−½, ½], by the polynomial with the least relative error: 10⁻⁷
    series = _F(0.05550733745) + r * (_F(0.009671512812) + r * _F(0.001326472721))
    series = _F(1) + r * (_F(0.6931469776) + r * (_F(0.2402224208) + r * series))
    return series * np.int32((np.int32(whole) + np.int32(127)) << np.int32(23)).view(np.float32)


@inlined
def _log2(x: np.float32) -> np.float32:
    """Of a positive number, as m × 2^whole with m near 1, by the series of artanh."""
    bits = _F(x).view(np.int32)
    whole = np.int32(np.int32(bits - np.int32(0x3F3504F3)) >> np.int32(23))
    m = np.int32(bits - np.int32(whole << np.int32(23))).view(np.float32)
    s = (m - _F(1)) / (m + _F(1))
    t = s * s
    series = _F(2.885390082) + t * (_F(0.961796694) + t * (_F(0.577078016) + t * _F(0.412198583)))
    return _F(whole) + s * series


@borrowing
def raise_exponents(exponents: Array, share: np.float32, tip: np.float32) -> None:
    """Replace each −t by tip^share − (t + tip)^share."""
    use_widest_vectors()
    at_zero = _exp2(share * _log2(tip))
    for i in range(len(exponents)):
        shifted = tip - max(exponents[i], _F(-1e30)) if exponents[i] < 0 else tip
        exponents[i] = at_zero - _exp2(share * _log2(shifted))


@borrowing
def exponentiate(exponents: Array) -> None:
    """Replace each exponent, which only rounding can make positive, by its exponential."""
    use_widest_vectors()
    for i in range(len(exponents)):
        exponents[i] = _exp(exponents[i])


@borrowing
def store_exponentials(exponents: Array, out: Array) -> None:
    """The same into another table, which may be narrower."""
    use_widest_vectors()
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = _exp(exponents[i, j])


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
def exponents_from_dots(
    dots: Array, row_norms: Array, column_norms: Array, gamma: float, out: Array, offset: int
) -> None:
    """out[i, offset + j] = −γ‖aᵢ − bⱼ‖², with the distance taken in double precision."""
    for i in range(dots.shape[0]):
        source, target, own = dots[i], out[i, offset:], row_norms[i]
        for j in range(len(source)):
            target[j] = gamma * (2 * source[j] - own - column_norms[j])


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


@inlined
def _exact_exp(x: float) -> float:
    """As `_exp`, to double precision."""
    x = x if x > -700 else -700.0
    whole = np.rint(x * 1.4426950408889634)
    r, series = x - whole * 0.6931471805599453, 1.0
    for order in range(12, 0, -1):
        series = 1 + series * r * (1 / order)
    return series * np.int64((np.int64(whole) + 1023) << 52).view(np.float64)


@inlined
def _exact_log(x: float) -> float:
    """As `_log2`, but natural and to double precision."""
    bits = np.float64(x).view(np.int64)
    whole = (bits - 0x3FE6A09E667F3BCD) >> 52
    m = np.int64(bits - (whole << 52)).view(np.float64)
    s, series = (m - 1) / (m + 1), 0.0
    for order in range(19, 0, -2):
        series = series * s * s + 2 / order
    return whole * 0.6931471805599453 + s * series


@borrowing
def fill_exact_margins(
    X: Array,
    by_feature: Array,
    shape: tuple[bool, float, float, float],
    terms: tuple[Array, ...],
    values: Array,
    margins: Array,
) -> None:
    """Of a radial kernel, for rows too few to pay for a matrix product.

    The `shape` says whether it is Laplacian, and has γ, half the power and the tip. `terms` are the
    biases, and the coefficients as CSR by columns. `values` has room for each vector.
    """
    use_widest_vectors()
    (is_l1, gamma, share, tip), (biases, pointers, vectors, coefficients) = shape, terms
    for row in range(len(X)):
        for s in range(len(values)):
            values[s] = 0
        for k in range(len(by_feature)):
            x = np.float64(X[row, k])
            for s in range(len(values)):
                gap = abs(x - by_feature[k, s])
                values[s] += gap if is_l1 else gap * gap
        if share == 1:
            for s in range(len(values)):
                values[s] = _exact_exp(-gamma * values[s])
        else:
            peak = tip**share
            for s in range(len(values)):
                raised = _exact_exp(share * _exact_log(min(tip + gamma * values[s], 1e300)))
                values[s] = _exact_exp(peak - raised)
        for column in range(len(biases)):
            total = 0.0
            for p in range(np.uint64(pointers[column]), np.uint64(pointers[column + 1])):
                total += coefficients[p] * values[vectors[p]]
            margins[column, row] = biases[column] + total
