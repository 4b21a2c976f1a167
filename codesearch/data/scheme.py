"""An official classification: its codes, how they nest, and their titles."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.core.limits import MAX_LEVELS
from codesearch.data.preprocessing.categories import category_name
from codesearch.data.preprocessing.inputs import listed

Successors = Mapping[str, Sequence[str]]  # of each old code in a new edition; none if it is retired
_SHOWN = 5


@dataclass(frozen=True, eq=False)
class Scheme:
    """Each code is a node of a forest. Level 1 is the top."""

    text: Array  # the codes and then the titles, in UTF-8 and parted by NUL
    parents: Array  # −1 at the top

    @classmethod
    def of(
        cls,
        codes: Sequence[str],
        parents: Sequence[str] | None,
        titles: Sequence[str],
        rows: Sequence[int] | None = None,
    ) -> "Scheme":
        """Without `parents`, a code's parent is the longest other code that it starts with.

        `rows` numbers the codes in messages.
        """
        rows = rows or range(1, len(codes) + 1)

        def refuse(places: Sequence[int], fault: str, remedy: str, names: Sequence[str]) -> None:
            if len(places):
                where = rows_with([names[at] for at in places], [rows[at] for at in places])
                raise InputError(f"The scheme {fault}: {where}. {remedy}")

        counts, places = Counter(codes), {code: at for at, code in enumerate(codes)}
        twice = [at for at, code in enumerate(codes) if counts[code] > 1]
        refuse(twice, "gives a code twice", "Keep one row for each code.", codes)
        if parents is None:
            prefixes = ((code[:end] for end in range(len(code) - 1, 0, -1)) for code in codes)
            parents = [next(filter(places.__contains__, own), "") for own in prefixes]
        orphans = [at for at, one in enumerate(parents) if one and one not in places]
        refuse(orphans, "lacks a parent that it names", "Add its row, or correct it.", parents)
        ups = np.array([places.get(one, -1) for one in parents], np.int32)
        far = np.r_[ups, -1]
        for _ in range(len(codes).bit_length()):  # Then only the members of circles are left.
            far = far[far]
        circle = np.unique(far[far >= 0]).tolist()
        refuse(circle, "has a circle of parents", "Leave the parent of a top code empty.", codes)
        text = "\0".join(one.replace("\0", "") for one in (*codes, *titles))
        scheme = cls(np.frombuffer(text.encode(errors="replace"), np.uint8), ups)
        deep = np.flatnonzero(scheme.levels > MAX_LEVELS).tolist()
        refuse(deep, f"has over {MAX_LEVELS} levels", "Leave some of them out.", codes)
        return scheme

    @cached_property
    def codes(self) -> list[str]:
        """Of the nodes."""
        return self._texts[: len(self.parents)]

    @cached_property
    def titles(self) -> list[str]:
        """Empty where a node has none."""
        return self._texts[len(self.parents) :]

    @cached_property
    def levels(self) -> Array:
        """Of the nodes."""
        levels, ups = np.ones(len(self.parents), np.intp), self.parents
        while (ups >= 0).any() and levels.max() <= MAX_LEVELS:
            levels, ups = levels + (ups >= 0), np.where(ups < 0, -1, self.parents[ups])
        return levels

    @cached_property
    def paths(self) -> Array:
        """Nodes × levels: its ancestor at each. Below its own level, a node stands for itself."""
        nodes, columns = np.arange(len(self.parents)), []
        for level in range(self.levels.max(), 0, -1):
            columns.append(
                nodes := np.where(self.levels[nodes] > level, self.parents[nodes], nodes)
            )
        return np.column_stack(columns[::-1])

    @cached_property
    def is_leaf(self) -> Array:
        """For each node."""
        return ~np.isin(np.arange(len(self.parents)), self.parents)

    def nodes_of(self, labels: Array) -> Array:
        """−1 for a label that it lacks. A number also stands for a code with zeros in front."""
        nodes = []
        for label in labels.tolist():
            name = category_name(label)
            node = self._places.get(name, -1)
            if not isinstance(label, str) and (node < 0 or not self.is_leaf[node]):
                node = self._numbered_leaves.get(name, node)
            nodes.append(node)
        return np.array(nodes, np.intp)

    def check(self, y: Array, rows: Array | None) -> None:
        """Refuse labels that it lacks. `rows` numbers them as their file does."""
        labels, classes = np.unique(y, return_inverse=True)
        if len(odd := np.flatnonzero(self.nodes_of(labels)[classes] < 0)):
            where = rows_with(y[odd].tolist(), (odd + 1 if rows is None else rows[odd]).tolist())
            raise InputError(
                f"Some labels are not in the scheme: {where}. Correct them, or add them to the "
                "scheme."
            )

    def groups(self, labels: Array) -> sparse.csc_array:
        """These classes × the nodes, marking each class's own node and its ancestors."""
        paths = self.paths[self.nodes_of(labels)]
        cells = np.repeat(np.arange(len(labels)), paths.shape[1]), paths.ravel()
        return sparse.csc_array((np.ones(paths.size, np.float32), cells)).sign()

    def recoded(self, successors: Successors) -> "Scheme":
        """The next edition, from its changes alone. A new code lies where the old one did."""
        ups = [self.codes[at] if at >= 0 else "" for at in self.parents.tolist()]
        lines = dict(zip(self.codes, zip(ups, self.titles, strict=True), strict=True))
        for old, heirs in successors.items():
            for heir in heirs if old in self._places else ():
                lines.setdefault(heir, (lines[old][0], lines[old][1] * (len(heirs) == 1)))
        kept = {*ups, *(heir for heirs in successors.values() for heir in heirs)}
        codes = [code for code in lines if code in kept or code not in successors]
        return Scheme.of(codes, *zip(*map(lines.__getitem__, codes), strict=True))

    @cached_property
    def _texts(self) -> list[str]:
        return self.text.tobytes().decode().split("\0")

    @cached_property
    def _places(self) -> dict[str, int]:
        return {code: at for at, code in enumerate(self.codes)}

    @cached_property
    def _numbered_leaves(self) -> dict[str, int]:
        leaves = np.flatnonzero(self.is_leaf).tolist()
        return {
            self.codes[at].lstrip("0") or "0": at for at in leaves if self.codes[at].isdecimal()
        }


def rows_with(names: Sequence[object], rows: Sequence[int]) -> str:
    """The first few values, each with the first of its rows, for a message."""
    found: dict[object, list[int]] = {}
    for name, row in zip(names, rows, strict=True):
        found.setdefault(name, []).append(row)
    parts = [
        f"{listed([name])} in data row{'s' * (len(own) > 1)} {', '.join(map(str, own[:_SHOWN]))}"
        + " and others" * (len(own) > _SHOWN)
        for name, own in list(found.items())[:_SHOWN]
    ]
    return "; ".join(parts) + f"; and {len(found) - _SHOWN:,} more" * (len(found) > _SHOWN)
