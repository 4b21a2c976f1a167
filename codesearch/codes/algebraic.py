"""Hadamard matrices and classical binary codes, cut down to a given number of codewords."""

from collections.abc import Iterator
from itertools import count, islice, product

import numpy as np

from codesearch.core.arrays import Array

_DOUBLE = np.array([[1, 1], [1, -1]], np.int8)
_ON_DIAGONAL = np.array([[1, -1], [-1, -1]], np.int8)
_MAX_CHECK_BITS = 18
_MAX_SHORTENING = 3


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


def classical_codes(n_words: int, max_length: int) -> Iterator[Array]:
    """Good codes of `n_words` distinct words, of many lengths up to about `max_length`."""
    dimension = (n_words - 1).bit_length()
    yield counting_code(n_words, dimension)
    for distance in range(2, 14, 2):
        if (words := lexicode(dimension, distance)) is not None:
            yield words[:n_words]
    yield from _shortenings(nordstrom_robinson(), n_words)
    for degree in range(3, min(dimension + 1, max_length.bit_length()) + 1):
        for extra in range(_MAX_SHORTENING + 1):
            yield from _shortenings(extended_bch(degree, dimension + extra), n_words)
    if n_words <= 2 * max_length:
        for matrix in islice(hadamard_matrices((n_words + 1) // 2), 3):
            yield (np.vstack([matrix, -matrix])[:n_words] < 0).astype(np.uint8)
    if n_words <= max_length:
        for matrix in islice(hadamard_matrices(n_words), 4):
            yield (matrix[:n_words] < 0).astype(np.uint8)
    if 2 * n_words <= max_length:
        yield from _shortenings(
            (next(hadamard_matrices(2 * n_words)) < 0).astype(np.uint8), n_words
        )


def counting_code(n_words: int, length: int) -> Array:
    """The numbers from 0 up, in binary."""
    return (np.arange(n_words)[:, None] >> np.arange(length) & 1).astype(np.uint8)


def lexicode(dimension: int, distance: int) -> Array | None:
    """The greedy linear code, or None if its table of syndromes would be too large."""
    # For each syndrome, the fewest columns of the check matrix that sum to it.
    weights = np.zeros(1, np.uint8)
    checks: list[int] = []
    while len(checks) < dimension:
        syndrome = int(np.argmax(weights >= distance - 1))
        if syndrome:
            checks.append(syndrome)
            weights = np.minimum(weights, weights[np.arange(len(weights)) ^ syndrome] + 1)
        elif len(weights) < 2**_MAX_CHECK_BITS:
            weights = np.concatenate([weights, weights + 1])
        else:
            return None
    parity = np.array(checks)[:, None] >> np.arange(len(weights).bit_length() - 1) & 1
    messages = counting_code(2**dimension, dimension)
    return np.hstack([messages, messages @ parity % 2]).astype(np.uint8)


def extended_bch(degree: int, dimension: int) -> Array:
    """The best subcode of at most this dimension in the chain of BCH codes of length 2^degree."""
    powers = field_powers(2, degree).astype(np.uint8)
    n = len(powers)
    # The cyclotomic cosets with the largest leaders are the last to become zeros of a BCH code.
    leaders = sorted({min((e << shift) % n for shift in range(degree)) for e in range(1, n)})[::-1]
    words = np.zeros((1, n + 1), np.uint8)
    for leader in leaders:
        generators = list(np.pad(powers[leader * np.arange(n) % n].T, ((0, 0), (0, 1))))
        for generator in [*generators, np.ones(n + 1, np.uint8)]:
            if len(words) == 2**dimension:
                return words
            if not (words == generator).all(axis=1).any():
                words = np.vstack([words, words ^ generator])
    return words


def nordstrom_robinson() -> Array:
    """256 words of length 16 at distance 6: the Gray image of the octacode over Z₄."""
    cyclic = np.array([np.roll([3, 1, 2, 1, 0, 0, 0], shift) for shift in range(4)])
    generator = np.column_stack([cyclic, -cyclic.sum(axis=1)])
    words = np.array(list(product(range(4), repeat=4))) @ generator % 4
    return np.hstack([words >> 1, (words >> 1) ^ (words & 1)]).astype(np.uint8)


def _shortenings(words: Array, n_words: int) -> Iterator[Array]:
    """The code, if large enough, shortened as far as it goes: columns drop at no cost."""
    if len(words) < n_words:
        return
    while True:
        ones = words.sum(axis=0, dtype=np.int64)
        majority = np.maximum(ones, len(words) - ones) * (ones > 0) * (ones < len(words))
        column = int(majority.argmax())
        if majority[column] < n_words:
            yield words[:n_words]
            return
        words = words[words[:, column] == (2 * ones[column] > len(words))]
