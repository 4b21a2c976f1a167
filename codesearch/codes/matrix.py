"""The coding matrix: codewords by columns, with entries −1, 0 and +1, and each column's config."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.core.limits import MAX_COLUMNS
from codesearch.core.names import STANDARD


@dataclass(frozen=True)
class ColumnConfig:
    """A column's view, and how its learner differs from the classifier's own.

    `settings` were tuned for the named `learner`, so an estimator of another class ignores them.
    """

    view: str = STANDARD
    learner: str | None = None
    settings: tuple[tuple[str, Any], ...] = ()
    gamma_factor: float = 1.0


PLAIN = ColumnConfig()


class Code(Protocol):
    """A model's coding matrix, however it is stored."""

    @property
    def entries(self) -> Any:
        """Codewords × columns: an array, or a SciPy sparse one."""

    @property
    def n_columns(self) -> int:
        """The length of the code."""

    @property
    def row_classes(self) -> Array:
        """The class of each codeword."""

    def corner(self) -> tuple[Array, Array]:
        """The part that there is room to show, and its codewords' numbers."""

    def table(self, names: Sequence[str]) -> tuple[list[str], Iterator[list[Any]]]:
        """The header and the lines of its file, from the name of each codeword."""

    def as_json(self, names: Sequence[Any]) -> dict[str, Any]:
        """Its values in the output of `show`."""


@dataclass(frozen=True)
class CodingMatrix:
    """A coding matrix, with the class of each codeword.

    A class with several codewords has `centres`: a training row belongs to the nearest one of
    its class, measured on the preprocessed features. `configs` has one entry for each column,
    in any order. The `class_offsets` are added to each codeword's log-odds. A decoder that
    learns nothing counts each column's loss `column_weights` times.
    """

    entries: Array
    row_classes: Array
    centres: Array | None = None
    configs: tuple[ColumnConfig, ...] | None = None
    class_offsets: Array | None = None
    column_weights: Array | None = None

    @classmethod
    def of(cls, entries: Array) -> "CodingMatrix":
        """One codeword for each class."""
        return cls(entries, np.arange(len(entries)))

    def configured(self, configs: Sequence[ColumnConfig] | ColumnConfig) -> "CodingMatrix":
        """The same signs with one config for all columns, or one for each."""
        each = (configs,) * self.n_columns if isinstance(configs, ColumnConfig) else tuple(configs)
        return replace(self, configs=None if set(each) <= {PLAIN} else each)

    @property
    def n_columns(self) -> int:
        """The length of the code."""
        return self.entries.shape[1]

    @property
    def column_configs(self) -> tuple[ColumnConfig, ...]:
        """Each column's config."""
        return self.configs or (PLAIN,) * self.n_columns

    @property
    def weights(self) -> Array:
        """Each column's weight."""
        return np.ones(self.n_columns) if self.column_weights is None else self.column_weights

    @property
    def places(self) -> dict[ColumnConfig, Array]:
        """The columns of each config."""
        if self.configs is None:
            return {PLAIN: np.arange(self.n_columns)}
        places: dict[ColumnConfig, list[int]] = {}
        for place, config in enumerate(self.configs):
            places.setdefault(config, []).append(place)
        return {config: np.array(own) for config, own in places.items()}

    @property
    def as_parameter(self) -> "Array | CodingMatrix":
        """What to pass as a classifier's `code`: the bare entries, if they say everything."""
        extras = (self.centres, self.configs, self.class_offsets, self.column_weights)
        return self.entries if all(extra is None for extra in extras) else self

    @property
    def signs(self) -> Array:
        """Columns × codewords, as trainers take it."""
        return np.ascontiguousarray(self.entries.T)

    def corner(self) -> tuple[Array, Array]:
        return self.entries, np.arange(len(self.entries))

    def table(self, names: Sequence[str]) -> tuple[list[str], Iterator[list[Any]]]:
        header = ["class", *(f"column {number + 1}" for number in range(self.n_columns))]
        return header, (
            [name, *row.tolist()] for name, row in zip(names, self.entries, strict=True)
        )

    def as_json(self, names: Sequence[Any]) -> dict[str, Any]:
        return {"matrix": self.entries.tolist()}


def first_signs(signs: Array) -> Array:
    """Of columns × codewords: each one's first entry that is not 0, as columns × 1."""
    return signs[np.arange(len(signs)), (signs != 0).argmax(axis=1), None]


def oriented(signs: Array) -> Array:
    """Columns (along the last axis) negated where needed, so that each starts with +1."""
    flat = signs.reshape(-1, signs.shape[-1])
    return (flat * first_signs(flat)).astype(np.int8).reshape(signs.shape)


def column_keys(signs: Array) -> list[bytes]:
    """Of columns × codewords: each as bytes, which are the same for its negation."""
    return np.ascontiguousarray(oriented(signs)).view(f"V{signs.shape[1]}").ravel().tolist()


def usable_columns(signs: Array) -> Array:
    """Of columns × codewords, those with both signs, each once and in order."""
    return signs[usable_places(signs)]


def usable_places(signs: Array) -> list[int]:
    """Where those columns stand."""
    places = np.flatnonzero((signs > 0).any(axis=1) & (signs < 0).any(axis=1)).tolist()
    first: dict[bytes, int] = {}
    for place, key in zip(places, column_keys(signs[places]), strict=True):
        first.setdefault(key, place)
    return list(first.values())


def min_columns(n_classes: int) -> int:
    """The fewest columns that can oppose every pair of classes."""
    return math.ceil(math.log2(n_classes))


def binary_columns(n_classes: int) -> int:
    """How many different columns there are without zeros."""
    return 2 ** (n_classes - 1) - 1


def ternary_columns(n_classes: int) -> int:
    """How many different columns there are."""
    return (3**n_classes - 2 ** (n_classes + 1) + 1) // 2


def check_length(n_classes: int, n_columns: int) -> None:
    """Refuse a length for which no valid matrix exists."""
    if n_columns < min_columns(n_classes):
        raise InputError(
            f"{n_columns} columns are too few to tell {n_classes} classes apart. "
            f"Use at least {min_columns(n_classes)}."
        )
    if n_columns > MAX_COLUMNS:
        raise InputError(f"{n_columns:,} columns are past the limit. Use {MAX_COLUMNS:,} at most.")
    if n_columns > ternary_columns(n_classes):
        raise InputError(
            f"{n_classes} classes have only {ternary_columns(n_classes)} different columns, so "
            f"{n_columns} are too many. Use {ternary_columns(n_classes)} at most."
        )


def user_matrix(code: Any, labels: Array, names: Sequence[Any] | None = None) -> CodingMatrix:
    """A user's matrix, with its rows in the order of `labels`. Refused only if it cannot work."""
    if isinstance(code, CodingMatrix):
        if code.row_classes.max() + 1 != len(labels):
            raise InputError(
                f"The code is for {code.row_classes.max() + 1} classes, and the data has "
                f"{len(labels)}. Use it on the classes that it was made for."
            )
        return code
    if names is None and hasattr(code, "columns") and type(code.index).__name__ != "RangeIndex":
        names = list(code.index)
    entries = ternary_entries(code)
    if names is not None:
        entries = entries[rows_by_name(names, labels, "matrix")]
    if len(entries) != len(labels):
        hint = "Transpose it." if entries.shape[1] == len(labels) else "Give one row for each."
        raise InputError(
            f"The matrix has shape {entries.shape}, but {len(labels)} classes need shape "
            f"({len(labels)}, n_columns). {hint}"
        )
    _check_workable(entries, labels.tolist())
    return CodingMatrix.of(entries)


def rows_by_name(names: Sequence[Any], labels: Array, what: str) -> list[int]:
    """For each label, the place of its name."""
    places = {label_key(name, labels): place for place, name in enumerate(names)}
    if len(places) < len(names):
        raise InputError(
            f"The {what} names a class twice. Give each class one row; a subclass code cannot "
            "be reused from its matrix alone."
        )
    wanted = [label_key(label, labels) for label in labels.tolist()]
    missing = [name for name in wanted if name not in places]
    extra = sorted(set(places) - set(wanted))
    if missing or extra:
        raise InputError(
            f"The classes of the {what} and of the data differ. Only in the data: {missing[:20]}. "
            f"Only in the {what}: {extra[:20]}. Rename or remove them."
        )
    return [places[name] for name in wanted]


def label_key(name: Any, labels: Array) -> str:
    """A class's name as text. Among numeric labels, 1, "1" and 1.0 are one name."""
    text = str(name)
    return text.removesuffix(".0") if labels.dtype.kind in "iuf" else text


def ternary_entries(code: Any) -> Array:
    """The matrix as int8, after a check of its shape and entries."""
    is_bytes = type(code) is np.ndarray and code.dtype == np.int8 and code.ndim == 2 and code.size
    if is_bytes and not code.tobytes().translate(None, b"\xff\x00\x01"):
        return code.copy()
    try:
        values = np.asarray(code, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError("The code must be a design's name or a matrix of -1, 0 and 1.") from None
    if values.ndim != 2 or values.size == 0:
        raise InputError(f"The matrix has shape {values.shape}. It must be classes × columns.")
    if (is_wrong := values != np.sign(values)).any():
        row, column = np.argwhere(is_wrong)[0]
        raise InputError(
            f"Row {row + 1}, column {column + 1} of the matrix holds {values[row, column]:g}. "
            "Entries must be -1, 0 or 1."
        )
    return values.astype(np.int8)


def _check_workable(entries: Array, labels: list[Any]) -> None:
    for column in np.flatnonzero(~((entries > 0).any(axis=0) & (entries < 0).any(axis=0))):
        hint = " If it is a 0/1 code, write -1 for 0." if entries.min() == 0 else ""
        raise InputError(
            f"Column {column + 1} of the matrix (counting from 1) lacks a +1 or a -1, so it "
            f"cannot be trained. Give it both, or remove it.{hint}"
        )
    seen: dict[bytes, int] = {}
    for row, codeword in enumerate(entries):
        if not codeword.any():
            raise InputError(
                f"Row {row + 1} of the matrix (class {labels[row]!r}) is all zero, so no column "
                "learns that class. Give it a +1 or a -1."
            )
        twin = seen.setdefault(codeword.tobytes(), row)
        if twin != row:
            raise InputError(
                f"Rows {twin + 1} and {row + 1} of the matrix (classes {labels[twin]!r} and "
                f"{labels[row]!r}) are equal. Add a column that opposes them."
            )
