"""What every fitted model does alike: match new rows, prepare them, and answer in chunks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np

from codesearch.core.arrays import Array, Rows
from codesearch.core.errors import InputError
from codesearch.core.threads import serial_blas, thread_map
from codesearch.data.preprocessing import Preprocessor
from codesearch.data.preprocessing.inputs import is_frame
from codesearch.decisions.experience import Experience
from codesearch.model.answers import Answers
from codesearch.model.looking_up import Findings
from codesearch.model.shuffling import shares_of

Result = TypeVar("Result")

_FEW_ROWS = 64  # Limiting BLAS would take longer than predicting them.


class BaseModel(ABC):
    """A subclass is a frozen dataclass with these fields."""

    labels: Array
    preprocessor: Preprocessor
    rises: Array | None
    experience: Experience | None

    @property
    @abstractmethod
    def gradient_shares(self) -> Array | None:
        """Each input feature's share of the squared gradients; None if unknown."""

    @property
    def importances(self) -> Array | None:
        """Each input feature's share of the `rises`, or else of the gradients."""
        shares = shares_of(self.rises)
        return self.gradient_shares if shares is None else shares

    @property
    @abstractmethod
    def chunk_rows(self) -> int:
        """How many rows it answers at once."""

    @abstractmethod
    def answers_of(self, rows: Rows, top: int = 0) -> Answers:
        """The columns' own, for prepared rows. They name at least the `top` likeliest."""

    @abstractmethod
    def answers_and_oddities(self, rows: Rows, top: int = 0) -> tuple[Answers, Array]:
        """The same, and the oddities × samples that `decisions.familiarity` takes."""

    def predict(self, X: Any, n_threads: int = 1) -> Array:
        """The label of each row."""
        return self.labels[self.table(X, lambda answers: answers.predicted, n_threads)]

    def table(self, X: Any, result: Callable[[Answers], Array], n_threads: int = 1) -> Array:
        """`result` of the answers, with the samples first."""
        parts = self.each_chunk(X, lambda *both: result(self.answered(*both)), n_threads)
        return np.concatenate(list(parts))

    def answers(self, X: Any, n_threads: int = 1, top: int = 0) -> Iterator[tuple[slice, Answers]]:
        """Each chunk of rows, with its answers."""
        size = self.chunk_rows
        parts = self.each_chunk(X, partial(self.answered, top=top), n_threads)
        return ((slice(at * size, (at + 1) * size), part) for at, part in enumerate(parts))

    def answered(self, X: Any, rows: Rows, top: int = 0) -> Answers:
        """The columns' answers, with what is looked up. `rows` is the matched X, prepared."""
        answers, found = self.answers_of(rows, top), self.findings(X, rows)
        return found.mixed_into(answers) if found else answers

    def findings(self, X: Any, rows: Rows) -> Findings | None:
        """None for a model that looks nothing up."""
        lookups = self.experience and self.experience.lookups
        return Findings.of(lookups, self.preprocessor, X, rows) if lookups else None

    def each_chunk(
        self, X: Any, result: Callable[[Any, Rows], Result], n_threads: int = 1
    ) -> Iterator[Result]:
        """`result` of the matched rows and the prepared ones, a bounded number at a time."""
        X, size = self.matched(X), self.chunk_rows

        def chunk(start: int) -> Result:
            rows = X.iloc[start : start + size] if is_frame(X) else X[start : start + size]
            return result(rows, self.preprocessor.transform(rows))

        if X.shape[0] < _FEW_ROWS:
            yield chunk(0)
            return
        with serial_blas():
            yield from thread_map(chunk, range(0, X.shape[0], size), n_threads)

    def matched(self, X: Any, asker: str = "the model") -> Any:
        """X with the training data's features in their order, or an error that names the asker."""
        X = self.preprocessor.matched(X, asker)
        if X.shape[0] == 0:
            raise InputError("X has 0 samples. Give at least one row to predict.")
        return X
