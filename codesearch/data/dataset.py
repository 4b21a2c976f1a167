"""What the readers return."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from codesearch.core.arrays import Array
from codesearch.data.preprocessing.inputs import as_features, is_frame
from codesearch.data.scheme import Scheme

# How the training file was arranged, as JSON. Tables record "target", "columns", "header",
# "decimal" and "roles"; files of arrays "target" and "features"; LIBSVM files "zero_based".
Layout: TypeAlias = dict[str, Any]
# The columns to copy beside the predictions. None is all of them.
Copied: TypeAlias = Sequence[str] | None


class Chunk(NamedTuple):
    """Rows to predict, and the text of the copied columns in those rows."""

    X: Any
    cells: dict[str, list[str]]


@dataclass(frozen=True)
class Dataset:
    """Labelled rows. X is an array, a CSR matrix, or a DataFrame for tables.

    `rows` numbers each row as messages do: from 1, among the data rows of its file.
    """

    X: Any
    y: Array
    groups: Array | None = None
    target: str | None = None
    notes: list[str] = field(default_factory=list)
    test: "Dataset | None" = None
    layout: Layout = field(default_factory=dict)
    weights: Array | None = None
    rows: Array | None = None
    kept: dict[int, str] = field(default_factory=dict)  # as in `Reading`
    ignored: tuple[int, ...] = ()  # those that are none, and that X still has
    grouping: str | None = None  # what the groups are, if they were found and not given
    ids: Any = None  # a Series that names the rows
    unused: Sequence[Any] = ()  # the table's columns that X lacks; None where it lacks them too
    subject: int | None = None  # the ignored column of X by which a model looks labels up
    scheme: Scheme | None = None
    is_work_list: bool = False  # Then its rows are the hard ones, and no fair sample.

    @property
    def id_column(self) -> str | None:
        """The name of the IDs."""
        return None if self.ids is None else str(self.ids.name)

    @property
    def columns_said(self) -> dict[str, Any]:
        """`kept`, as the settings of a search."""
        return {how: [at for at in self.kept if self.kept[at] == how] for how in self.kept.values()}

    @property
    def features(self) -> Any:
        """X without a table's subject, which a later file need not have."""
        is_appended = self.subject is not None and "columns" in self.layout
        return self.X.iloc[:, : self.subject] if is_appended else self.X

    def features_only(self, with_subject: bool = False) -> "Dataset":
        """Without the ignored columns. The subject's can stay, after all others."""
        if not self.ignored:
            return self
        X = as_features(self.X)
        last = [self.subject] if with_subject and self.subject is not None else []
        used = np.delete(np.arange(X.shape[1]), self.ignored)
        test = self.test and replace(self.test, ignored=self.ignored, subject=self.subject)
        return replace(
            self,
            X=X.iloc[:, [*used, *last]] if is_frame(X) else X[:, used],
            unused=[
                *self.unused,
                *(X.iloc[:, at] for at in self.ignored if is_frame(X) and at not in last),
            ],
            test=test and test.features_only(with_subject),
            kept={int(np.searchsorted(used, at)): how for at, how in self.kept.items()},
            ignored=(len(used),) * len(last),
            subject=len(used) if last else None,
        )
