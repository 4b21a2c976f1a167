"""What the readers return."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from codesearch.core.arrays import Array
from codesearch.data.preprocessing.inputs import as_features, is_frame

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
    kept: tuple[int, ...] = ()  # the columns of X that are features whatever they hold
    ignored: tuple[int, ...] = ()  # those that are none, and that X still has
    grouping: str | None = None  # what the groups are, if they were found and not given
    ids: Any = None  # a Series that names the rows

    @property
    def id_column(self) -> str | None:
        """The name of the IDs."""
        return None if self.ids is None else str(self.ids.name)

    def features_only(self) -> "Dataset":
        """Without the ignored columns."""
        if not self.ignored:
            return self
        X = as_features(self.X)
        used = np.delete(np.arange(X.shape[1]), self.ignored)
        test = self.test and replace(self.test, ignored=self.ignored).features_only()
        X = X.iloc[:, used] if is_frame(X) else X[:, used]
        return replace(
            self,
            X=X,
            test=test,
            kept=tuple(np.flatnonzero(np.isin(used, self.kept)).tolist()),
            ignored=(),
        )
