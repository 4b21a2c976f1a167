"""Nested dataclasses as named arrays, and back. The type annotations say what to rebuild."""

from collections import ChainMap
from dataclasses import MISSING, fields, is_dataclass
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np
from scipy import sparse

from codesearch.learners.kernel.spec import packed, unpacked
from codesearch.learners.spec import Arrays


def flattened(value: Any, name: str = "") -> Arrays:
    """Each array, sparse matrix or number in the value, named by its path. None is left out."""
    if is_dataclass(value):
        value = {one.name: getattr(value, one.name) for one in fields(value)}
    if isinstance(value, dict):
        parts = (flattened(one, f"{name}.{key}".lstrip(".")) for key, one in value.items())
        return dict(ChainMap(*parts))
    return (
        {}
        if value is None
        else packed(name, value if sparse.issparse(value) else np.asarray(value))
    )


def rebuilt(kind: Any, arrays: Arrays, name: str = "") -> Any:
    """The inverse of `flattened`. Raises KeyError if a part is missing that may not be None."""
    prefix = f"{name}.".lstrip(".")
    keys = [one.removeprefix(prefix).partition(".")[0] for one in arrays if one.startswith(prefix)]
    if get_origin(kind) in (Union, UnionType):
        return rebuilt(get_args(kind)[0], arrays, name) if keys or name in arrays else None
    if get_origin(kind) is dict:
        return {key: rebuilt(get_args(kind)[1], arrays, prefix + key) for key in sorted(set(keys))}
    if isinstance(kind, type) and is_dataclass(kind):
        types = get_type_hints(kind)
        stored = (f.name for f in fields(kind) if f.name in keys or f.default_factory is MISSING)
        return kind(**{key: rebuilt(types[key], arrays, prefix + key) for key in stored})
    return kind(arrays[name]) if kind in (int, float, bool) else unpacked(name, arrays)


def part_of(arrays: Arrays, name: str) -> dict[str, Any]:
    """The arrays of one part of a model, without that part's name."""
    prefix = f"{name}/"
    return {key.removeprefix(prefix): one for key, one in arrays.items() if key.startswith(prefix)}
