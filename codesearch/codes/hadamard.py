"""Hadamard matrices by Sylvester's and Paley's constructions, and the finite fields they need."""

from collections.abc import Iterator
from itertools import count, product

import numpy as np

from codesearch.core.arrays import Array

_DOUBLE = np.array([[1, 1], [1, -1]], np.int8)
_ON_DIAGONAL = np.array([[1, -1], [-1, -1]], np.int8)


def hadamard_matrices(min_order: int) -> Iterator[Array]:
    """One matrix of each constructible order from `min_order` up, its first column all +1."""
    for order in count(max(min_order, 1)):
        matrix = _hadamard(order)
        if matrix is not None:
            yield matrix * matrix[:, :1]


def field_powers(prime: int, degree: int) -> Array:
    """The successive powers of a primitive element of GF(prime^degree), as rows of digits."""
    one = (1,) + (0,) * (degree - 1)
    size = prime**degree - 1
    # Try each rule for reducing x^degree, until the powers of x run through the whole field.
    for rule in product(range(1, prime), *[range(prime)] * (degree - 1)):
        powers = [one]
        while True:
            *low, top = powers[-1]
            power = tuple((a + top * b) % prime for a, b in zip([0, *low], rule, strict=True))
            if power == one:
                break
            powers.append(power)
        if len(powers) == size:
            return np.array(powers)
    raise ValueError(f"{prime} is not a prime.")


def _hadamard(order: int) -> Array | None:
    if order == 1:
        return np.ones((1, 1), np.int8)
    if order > 2 and order % 4:
        return None
    if (half := _hadamard(order // 2)) is not None:
        return np.kron(_DOUBLE, half)
    if (skew := _conference(order - 1)) is not None:
        return skew + np.eye(order, dtype=np.int8)
    if order % 8 == 4 and (symmetric := _conference(order // 2 - 1)) is not None:
        diagonal = np.kron(np.eye(order // 2, dtype=np.int8), _ON_DIAGONAL)
        return np.kron(symmetric, _DOUBLE) + diagonal
    return None


def _conference(q: int) -> Array | None:
    """Paley's matrix of order q + 1, if q is an odd prime power: is a − b a square in GF(q)?"""
    prime = next(p for p in range(2, q + 1) if q % p == 0)
    degree = round(np.log(q) / np.log(prime))
    if prime**degree != q:
        return None
    places = prime ** np.arange(degree)
    character = np.zeros(q, np.int8)
    character[field_powers(prime, degree) @ places] = 1 - 2 * (np.arange(q - 1) % 2)
    digits = np.arange(q) // places[:, None] % prime
    differences = sum(
        (digit[:, None] - digit) % prime * place
        for digit, place in zip(digits, places, strict=True)
    )
    matrix = np.zeros((q + 1, q + 1), np.int8)
    matrix[0, 1:], matrix[1:, 0] = 1, character[prime - 1]
    matrix[1:, 1:] = character[differences]
    return matrix
