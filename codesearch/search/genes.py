"""A code as the search knows it: a tuple of genes, each of which is trained on its own."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from codesearch.codes.matrix import column_keys
from codesearch.core.arrays import Array
from codesearch.core.checks import check_choice
from codesearch.core.errors import InputError


class Gene(NamedTuple):
    """A column, whose key is its signs, or a block. Its config is a number, to hash quickly."""

    key: bytes  # A column's is oriented, so that it and its negation are one.
    config: int = 0


Genes = tuple[Gene, ...]
_new_column = partial(tuple.__new__, Gene)  # Several times quicker than its constructor.


def columns_of(signs: Array, config: int = 0) -> Genes:
    """From columns × codewords."""
    return tuple([Gene(key, config) for key in column_keys(signs)])


def columns_in_views(keys: list[bytes], views: Any, known: Sequence[str]) -> Genes:
    """From `column_keys`, with a view's name for each or for all. None is the first."""
    names = [views or known[0]] * len(keys) if isinstance(views, str | None) else list(views)
    if len(names) != len(keys):
        raise InputError(f"There are {len(names)} views for {len(keys)} columns. Give one each.")
    for name in set(names):
        check_choice("A column's view", name, known)
    return tuple(map(_new_column, zip(keys, map(known.index, names), strict=True)))


def signs_of(columns: Sequence[Gene]) -> Array:
    """Genes × codewords."""
    joined = bytearray().join([column.key for column in columns])
    return np.frombuffer(joined, np.int8).reshape(len(columns), -1)


class Change(NamedTuple):
    """Some genes give way to others."""

    leaving: Genes
    arriving: Genes

    def applied(self, genes: Genes) -> Genes:
        """The code after the change."""
        return (*(one for one in genes if one not in self.leaving), *self.arriving)
