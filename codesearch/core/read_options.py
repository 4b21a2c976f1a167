"""What a data file can leave open. Nothing heavy is imported, since `--help` lists these."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from codesearch.core.errors import InputError


@dataclass(frozen=True)
class Flag:
    """A flag of the command line, which is also a key of a batch file."""

    kind: Any  # a type or a tuple of choices; the type `tuple` takes many values
    metavar: str | None
    help: str | None = None  # None takes the first sentence of the setting's documentation
    name: str | None = None  # None takes the setting's
    default: Any = None  # None takes the setting's


def _flag(kind: Any, metavar: str | None, text: str) -> Any:
    flag = Flag(kind, metavar, text)
    return field(default=() if kind is tuple else None, metadata={"flags": [flag]})


@dataclass(frozen=True)
class ReadOptions:
    """Columns are given by name, or by number counting from 1."""

    target: str | None = _flag(str, "NAME", "The label column (name or number) or array.")
    features: str | None = _flag(str, "NAME", "The feature array of an NPZ or MAT file.")
    labels: str | None = _flag(str, "FILE", "A separate file of labels.")
    groups: str | None = _flag(
        str, "NAME", "What names the rows that are never split, or none.  [default: found]"
    )
    row_weights: str | None = _flag(str, "NAME", "A column or array of weights for the rows.")
    drop: tuple[str, ...] = _flag(tuple, "NAME", "Columns to leave out.")
    keep: tuple[str, ...] = _flag(
        tuple, "NAME", "Columns to use though they look like IDs or clocks."
    )
    text: tuple[str, ...] = _flag(tuple, "NAME", "Columns to read as text.")
    category: tuple[str, ...] = _flag(tuple, "NAME", "Columns to read as categories only.")
    use: tuple[str, ...] = _flag(tuple, "NAME", "The columns that are features.  [default: all]")
    separator: str | None = _flag(str, "MARK", "What parts the cells of a line, or tab or space.")
    sheet: str | None = _flag(str, "NAME", "The sheet of a workbook (name or number).")
    header: str | None = _flag(("yes", "no"), None, "Whether the first row holds names.")
    decimal: str | None = _flag((".", ","), None, "The decimal mark.")
    encoding: str | None = _flag(str, "NAME", "The text encoding, such as cp1251.")

    def said(self, positions: Callable[[tuple[str, ...], str], Iterable[int]]) -> dict[int, str]:
        """What is said of each column, given a function that finds those that a flag names."""
        said: dict[int, str] = {}
        for how in ("keep", "text", "category"):
            for at in positions(getattr(self, how), f"--{how}"):
                if said.get(at) == "text":
                    raise InputError("A column is in both --text and --category. Choose one.")
                said[at] = how
        return dict.fromkeys(positions(self.use, "--use"), "use") | said
