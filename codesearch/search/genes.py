"""A column as the search knows it: its signs and its config."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from codesearch.codes.matrix import ColumnConfig, column_keys
from codesearch.core.arrays import Array
from codesearch.core.checks import check_choice
from codesearch.core.errors import InputError


class Column(NamedTuple):
    """The cache's key. The config is a place among the cache's, since that hashes quickly."""

    signs: bytes  # oriented, so that a column and its negation are one
    config: int = 0


Columns = tuple[Column, ...]
_new_column = partial(tuple.__new__, Column)  # Several times quicker than its constructor.


def columns_of(signs: Array, config: int = 0) -> Columns:
    """From columns × codewords."""
    return tuple([Column(key, config) for key in column_keys(signs)])


def columns_in_views(keys: list[bytes], views: Any, configs: Sequence[ColumnConfig]) -> Columns:
    """From `column_keys`, with a view's name for each or for all. None is the first."""
    known = [config.view for config in configs]
    names = [views or known[0]] * len(keys) if isinstance(views, str | None) else list(views)
    if len(names) != len(keys):
        raise InputError(f"There are {len(names)} views for {len(keys)} columns. Give one each.")
    for name in set(names):
        check_choice("A column's view", name, known)
    return tuple(map(_new_column, zip(keys, map(known.index, names), strict=True)))


def signs_of(columns: Sequence[Column]) -> Array:
    """Columns × codewords."""
    joined = bytearray().join([column.signs for column in columns])
    return np.frombuffer(joined, np.int8).reshape(len(columns), -1)
