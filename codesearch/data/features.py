"""Prepared rows, with their columns told apart by kind."""

from dataclasses import dataclass

import numpy as np

from codesearch.core.arrays import Array, Rows
from codesearch.data.preprocessing import Preprocessor


@dataclass(frozen=True, eq=False)
class Features:
    """Some rows, as a view gets them. Each array has one row for each sample.

    Attributes
    ----------
    numbers : array, or CSR matrix for sparse data
        The numeric columns, with gaps filled by the mean, and scaled if the model scales.
    number_names : list of str
        Their names: x0, x1 and so on if X had none.
    missing : array of bool, in the shape of `numbers`
        Where a number was filled in. Only columns that had gaps in training are marked.
    categories : dict of str to list of str
        The name of each text column, with its values.
    codes : array of int
        For each of those columns, an index into its values; -1 for a missing or unknown one.
    matrix : array, or CSR matrix for sparse data
        All of it as the standard view has it: numbers, one-hot categories, the features of
        dates and text, then missing flags. With text or a large category it is CSR.
    """

    matrix: Rows
    preprocessor: Preprocessor | None = None  # that made the rows; without it, all are numbers

    @property
    def numbers(self) -> Rows:
        source = self.preprocessor
        numbers = self.matrix[:, : len(source.numeric)] if source else self.matrix
        return _dense(numbers) if source and not source.is_sparse else numbers

    @property
    def number_names(self) -> list[str]:
        if source := self.preprocessor:
            return list(map(source.name_of, source.numeric))
        return [f"x{place}" for place in range(self.matrix.shape[1])]

    @property
    def missing(self) -> Array:
        missing = np.zeros(self.numbers.shape, bool)
        if (source := self.preprocessor) and len(source.flagged):
            missing[:, source.flagged] = _dense(self.matrix[:, -len(source.flagged) :]) > 0.5
        return missing

    @property
    def categories(self) -> dict[str, list[str]]:
        if source := self.preprocessor:
            return {source.name_of(at): list(own) for at, own in source.categories.items() if own}
        return {}

    @property
    def codes(self) -> Array:
        source, codes = self.preprocessor, np.empty((self.matrix.shape[0], 0), np.int64)
        for at in filter(source.categories.get, source.categories) if source else ():
            assert source is not None
            marks = self.matrix[:, source.marks_of(at)] > 0.5
            codes = np.c_[codes, marks @ np.arange(1, marks.shape[1] + 1) - 1]
        return codes


def _dense(rows: Rows) -> Array:
    return rows if isinstance(rows, np.ndarray) else rows.toarray()
