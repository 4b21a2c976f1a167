"""A scheme's titles as hints: rows that teach their classes, and are never held out."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.errors import DataWarning
from codesearch.core.limits import MAX_CLASSES
from codesearch.data.preprocessing.categories import category_name
from codesearch.data.preprocessing.new_values import with_new_values
from codesearch.data.preprocessing.preprocessor import Preprocessor
from codesearch.data.scheme import Scheme


@dataclass(frozen=True, eq=False)
class Titles:
    """Of the scheme's leaves. A title stands in each column of text."""

    scheme: Scheme
    texts: list[str]
    labels: Array
    positions: list[int]
    n_columns: int

    @classmethod
    def of(
        cls, scheme: Scheme | None, preprocessor: Preprocessor, labels: Array, may_add: bool = True
    ) -> "Titles | None":
        """None without a title or a text. With `may_add`, a leaf needs no row to be a class."""
        positions = preprocessor.text_positions
        if scheme is None or not positions:
            return None
        known, is_titled = scheme.nodes_of(labels), scheme.is_leaf & list(map(bool, scheme.titles))
        added = np.setdiff1d(np.flatnonzero(is_titled & may_add), known)
        if len(labels) + len(added) > MAX_CLASSES:
            message = (
                f"The scheme's {len(added):,} codes without rows cannot be answers, since a model "
                f"has at most {MAX_CLASSES:,} classes. Leave out the codes that you never use."
            )
            warnings.warn(message, DataWarning, stacklevel=2)
            added = added[:0]
        every = joined_codes(scheme, labels, [scheme.codes[at] for at in added])
        nodes = np.r_[known, added]
        texts = [scheme.titles[at] for at in nodes[is_titled[nodes]].tolist()]
        own = scheme, texts, every[is_titled[nodes]], positions, preprocessor.n_features_in
        return cls(*own) if texts else None

    def spelled(self, labels: Array) -> Array:
        """Known labels in the type of these: as text, if any of the further codes is no number."""
        return (
            labels
            if labels.dtype.kind in "OU" or self.labels.dtype.kind != "U"
            else as_codes(self.scheme, labels)
        )

    @property
    def table(self) -> Any:
        """As the rows of a matched X."""
        import pandas as pd

        cells = {at: self.texts if at in self.positions else np.nan for at in range(self.n_columns)}
        return pd.DataFrame(cells).astype(dict.fromkeys(self.positions, object))

    def after(self, X: Any) -> Any:
        """The rows of a matched X, and then these."""
        longer = X.reset_index(drop=True).reindex(range(len(X) + len(self.texts)))
        for at in self.positions:
            longer.isetitem(at, np.r_[X.iloc[:, at].to_numpy(object), np.array(self.texts, object)])
        return longer

    def known_to(self, preprocessor: Preprocessor) -> Preprocessor:
        """A new preprocessor, with the titles' terms."""
        wider = with_new_values(preprocessor, self.table)[0]
        wider.categories, wider.feature_ids = preprocessor.categories, None
        return wider


def joined_codes(scheme: Scheme | None, labels: Array, codes: list[str]) -> Array:
    """The labels, and then these codes as labels. Numbers stay so if each code can be one."""
    if labels.dtype.kind in "OU" and isinstance(labels[0], str):
        return np.r_[labels, np.array(codes, labels.dtype if labels.dtype == object else str)]
    if all(code.isdecimal() and len(code) < 16 for code in codes):
        numbers = np.array(list(map(int, codes)), np.int64)
        if (as_codes(scheme, numbers) == np.array(codes, str)).all():
            return np.r_[labels, numbers]
    return np.r_[as_codes(scheme, labels), np.array(codes, str)]


def as_codes(scheme: Scheme | None, labels: Array) -> Array:
    """Labels as text, in the spelling of any scheme that has them."""
    nodes = np.full(len(labels), -1) if scheme is None else scheme.nodes_of(labels)
    names = zip(nodes.tolist(), map(category_name, labels.tolist()), strict=True)
    return np.array([scheme.codes[at] if scheme and at >= 0 else name for at, name in names], str)


def usual_weight(weights: Array) -> float:
    """That of a title, among rows with these."""
    return float(np.quantile(weights[weights > 0], 0.5, method="lower"))
