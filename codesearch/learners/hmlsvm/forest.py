"""Fitted trees as flat arrays, for one column or many."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.learners.hmlsvm.traversal import traverse

LEAF = -1
# A branch that holds no more than this share of a row acts as a leaf.
MIN_SHARE = 0.01

_DTYPES = {
    "planes": np.float32,
    "children": np.int32,
    "values": np.float32,
    "tree_sizes": np.int64,
    "column_sizes": np.int64,
    "is_min_max": np.bool_,
}


class Tree(NamedTuple):
    """One row for each node. The root is first, and a parent comes before its children."""

    planes: Array  # the weights, then the bias
    children: Array  # the node on the negative and on the positive side, or LEAF
    values: Array  # the margin on each side, where the walk ends there


@dataclass(frozen=True, eq=False)
class Forest:
    """The trees of one or more columns, end to end. A column's margin is its trees' mean."""

    planes: Array
    children: Array  # counted from the root of their own tree
    values: Array
    tree_sizes: Array  # nodes in each tree
    column_sizes: Array  # trees in each column
    is_min_max: Array  # for each column: the paper's output, rather than the soft one

    @classmethod
    def of_column(cls, trees: Sequence[Tree], is_min_max: bool = False) -> "Forest":
        """One column that averages the given trees."""
        planes, children, values = (np.concatenate(parts) for parts in zip(*trees, strict=True))
        tree_sizes = np.array([len(tree.planes) for tree in trees], np.int64)
        column_sizes = np.array([len(trees)], np.int64)
        return cls(planes, children, values, tree_sizes, column_sizes, np.array([is_min_max]))

    @classmethod
    def join(cls, forests: Sequence["Forest"]) -> "Forest":
        """The columns of all the forests, in order."""
        return cls(*(np.concatenate([getattr(one, name) for one in forests]) for name in _DTYPES))

    @property
    def n_columns(self) -> int:
        return len(self.column_sizes)

    @property
    def n_planes(self) -> int:
        return len(self.planes)

    @property
    def n_features(self) -> int:
        return self.planes.shape[1] - 1

    def trees(self) -> list[Tree]:
        """The trees of all columns, as views."""
        cuts = np.cumsum(self.tree_sizes)[:-1]
        parts = (np.split(array, cuts) for array in (self.planes, self.children, self.values))
        return [Tree(*arrays) for arrays in zip(*parts, strict=True)]

    def margins(self, X: Array) -> Array:
        """Each column's margin in [-1, 1], as float32 of shape (n_samples, n_columns)."""
        return self._traverse(X, count_planes=False)

    def planes_met(self, X: Array) -> Array:
        """How many hyperplanes of each column decide each row's margin."""
        return self._traverse(X, count_planes=True).astype(np.int64)

    def to_arrays(self) -> dict[str, Array]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], n_features: int) -> "Forest":
        """The inverse of `to_arrays`. Refuses whatever the compiled walk could not trust."""
        for name, dtype in _DTYPES.items():
            _require(name in arrays, f"{name} is missing")
            _require(np.asarray(arrays[name]).dtype == dtype, f"{name} is not {dtype.__name__}")
        forest = cls(**{name: np.array(arrays[name], order="C") for name in _DTYPES})
        forest._check_shapes(n_features)
        forest._check_links()
        return forest

    def _check_shapes(self, n_features: int) -> None:
        _require(self.planes.shape[1:] == (n_features + 1,), f"not for {n_features} features")
        _require(self.children.shape == self.values.shape == (self.n_planes, 2), "shapes differ")
        _require(_divides(self.tree_sizes, self.n_planes), "tree_sizes does not add up")
        _require(_divides(self.column_sizes, len(self.tree_sizes)), "column_sizes does not add up")
        _require(self.is_min_max.shape == (self.n_columns,), "is_min_max has the wrong shape")
        _require(np.isfinite(self.planes).all(), "a hyperplane is not finite")
        _require((np.abs(self.values) <= 1).all(), "a value is outside [-1, 1]")

    def _check_links(self) -> None:
        ends = np.repeat(np.cumsum(self.tree_sizes), self.tree_sizes)
        roots = ends - np.repeat(self.tree_sizes, self.tree_sizes)
        parents, sides = np.nonzero(self.children != LEAF)
        linked = roots[parents] + self.children[parents, sides]
        _require(((parents < linked) & (linked < ends[parents])).all(), "a child is out of range")
        _require(len(np.unique(linked)) == len(linked), "a node has two parents")

    def _traverse(self, X: Array, count_planes: bool) -> Array:
        X = np.ascontiguousarray(X, dtype=np.float32)
        if X.shape[1:] != (self.n_features,):
            raise InputError(f"X has shape {X.shape}. Give rows of {self.n_features} features.")
        result = np.empty((len(X), self.n_columns), np.float32)
        arrays = [_read_only(getattr(self, name)) for name in _DTYPES]
        traverse(_read_only(X), tuple(arrays), np.float32(MIN_SHARE), count_planes, result)
        return result


def _read_only(array: Array) -> Array:
    """Writable and read-only arrays would each compile their own traversal."""
    view = array.view()
    view.flags.writeable = False
    return view


def _divides(sizes: Array, total: int) -> bool:
    in_range = sizes.ndim == 1 and len(sizes) > 0 and ((sizes >= 1) & (sizes <= total)).all()
    return bool(in_range and sizes.sum() == total)


def _require(condition: bool | np.bool_, fault: str) -> None:
    if not condition:
        raise InputError(f"The stored trees are damaged: {fault}. Fit and save the model again.")
