"""The terms of a batch of strings, by standard ONNX operators.

No operator gives a string's characters, so the strings are split at each one of the alphabet in
turn. All texts then lie in one run of letters, and integer arithmetic hashes their terms.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from codesearch.core.arrays import Array
from codesearch.data.preprocessing.letters import SKIPPED
from codesearch.data.preprocessing.lexicon import Lexicon
from codesearch.data.preprocessing.term_loops import BASE, MIXER
from codesearch.exporting.onnx_graph import Graph

_MODULUS, _HALF = 2**32, 2**16
_BASE, _MIXER = int(BASE) % _MODULUS, int(MIXER) % _MODULUS  # Both are below 2³¹.
_START, _SPACE = 2, 32  # the letter before each text, which is a space; the code of a space
_POWERS = 128  # in each of two tables


def letters_of(g: Graph, texts: str, alphabet: Array) -> tuple[str, str]:
    """The letters of all texts, and the row of each. A made-up row comes last."""
    pieces = g.Concat(g.Reshape(texts, [-1]), np.array([b"?"], object), axis=0)
    before = g.Expand(_START, g.Shape(pieces))  # the letter in front of each piece
    zero, one, flat, last = (g.constant(value) for value in (0, 1, [-1], [1]))
    for point, letter in alphabet.T.tolist():
        parts, counts = g.outputs("StringSplit", 2, pieces, delimiter=chr(point))
        places = g.Range(zero, g.Gather(g.Shape(parts), one), one)
        is_there = g.Reshape(g.Less(places, g.Unsqueeze(g.Max(counts, one), last)), flat)
        before = g.Compress(
            g.Where(g.Equal(places, zero), g.Unsqueeze(before, last), letter), is_there
        )
        pieces = g.Compress(parts, is_there)
    # What is left of a piece has no letter of the alphabet, and so is a space.
    gaps = g.Where(g.RegexFullMatch(pieces, pattern=""), SKIPPED, 0)
    letters = g.Reshape(g.Concat(g.Unsqueeze(before, last), g.Unsqueeze(gaps, last), axis=1), flat)
    letters = g.Concat(
        g.Compress(letters, g.Not(g.Equal(letters, SKIPPED))), [_SPACE + 1, 0], axis=0
    )
    is_start = g.Equal(letters, _START)
    return g.Where(is_start, 0, letters), g.Sub(g.CumSum(g.cast(is_start, np.int64), 0), 1)


def term_keys(g: Graph, lexicon: Lexicon, letters: str, rows: str) -> tuple[str, str]:
    """The short hash of each of the lexicon's terms in these letters, and its row."""
    found = (
        _words(g, letters, rows)
        if lexicon.is_of_words
        else _runs(g, letters, rows, *lexicon.lengths)
    )
    hashes, owners = (g.Concat(*parts, axis=0) for parts in zip(*found, strict=True))
    return g.Div(g.Mod(g.Mul(hashes, _MIXER), _MODULUS), 2 ** (32 - lexicon.bits)), owners


def summed(g: Graph, places: str, values: Any, length: str, dtype: Any = np.int64) -> str:
    """The sum of the values at each of so many places."""
    zeros = g.Expand(np.zeros(1, dtype), length)
    return g.ScatterElements(zeros, places, g.Expand(values, g.Shape(places)), reduction="add")


def counting(g: Graph, like: str) -> str:
    """0, 1, 2 and so on, as many as this has."""
    return g.Range(0, g.Size(like), 1)


def _shifted(g: Graph, values: str, step: int, fill: int = 0) -> str:
    """Each value's neighbour so many places on."""
    return g.Pad(values, [-step, step], np.array(fill, np.int64))


def _runs(
    g: Graph, letters: str, rows: str, shortest: int, longest: int
) -> Iterator[tuple[str, str]]:
    letters, rows = (g.Pad(one, [0, longest]) for one in (letters, rows))
    hashes = codes = g.Where(g.Equal(letters, 0), _SPACE, g.Abs(letters))
    is_letter = [g.Not(g.Equal(_shifted(g, letters, step), 0)) for step in range(longest)]
    is_run = g.Or(*is_letter[:2])
    for step in range(1, longest):
        hashes = g.Mod(g.Add(g.Mul(hashes, _BASE), _shifted(g, codes, step)), _MODULUS)
        is_run = g.And(is_run, is_letter[step - 1]) if step > 1 else is_run
        if step + 1 >= shortest:
            yield g.Compress(hashes, is_run), g.Compress(rows, is_run)


def _words(g: Graph, letters: str, rows: str) -> Iterator[tuple[str, str]]:
    is_letter = g.Not(g.Equal(letters, 0))
    is_first = g.And(is_letter, g.Or(g.Less(letters, 0), g.Less(_shifted(g, letters, -1), 1)))
    rows, codes = g.Compress(rows, is_first), g.Abs(g.Compress(letters, is_letter))
    words = g.Sub(g.Compress(g.CumSum(g.cast(is_first, np.int64), 0), is_letter), 1)
    lengths = summed(g, words, 1, g.Shape(rows))
    left = g.Sub(g.Gather(g.Sub(g.CumSum(lengths, 0), 1), words), counting(g, words))
    hashes = g.Mod(summed(g, words, _times_power(g, codes, left), g.Shape(rows)), _MODULUS)
    yield hashes, rows
    firsts = g.Mod(g.Add(g.Mul(_shifted(g, hashes, -1), _BASE), _SPACE), _MODULUS)
    pairs = g.Mod(g.Add(_times_power(g, firsts, lengths), hashes), _MODULUS)
    is_pair = g.Equal(rows, _shifted(g, rows, -1, -1))
    yield g.Compress(pairs, is_pair), g.Compress(rows, is_pair)


def _times_power(g: Graph, values: str, exponents: str) -> str:
    """By halves of each factor, so that no product overflows."""
    for unit in (1, _POWERS):
        table = np.array([pow(_BASE, unit * at, _MODULUS) for at in range(_POWERS)])
        factors = g.Gather(table, g.Mod(g.Div(exponents, unit), _POWERS))
        high = g.Mul(g.Mod(g.Mul(values, g.Div(factors, _HALF)), _HALF), _HALF)
        values = g.Mod(g.Add(high, g.Mul(values, g.Mod(factors, _HALF))), _MODULUS)
    return values
