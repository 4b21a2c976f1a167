"""A fitted model: labels, preprocessing and a scorer. It needs no scikit-learn."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar, cast

import numpy as np

from codesearch.core.arrays import Array, Rows
from codesearch.core.errors import InputError
from codesearch.core.threads import serial_blas, thread_count, thread_map
from codesearch.data.preprocessing.inputs import is_frame
from codesearch.data.preprocessing.preprocessor import Preprocessor
from codesearch.model.answers import Answers
from codesearch.model.decisions.lookups import Findings
from codesearch.model.decisions.profile import Profile
from codesearch.model.hierarchy import Hierarchy
from codesearch.model.scorer import Scorer

Result = TypeVar("Result")

_FEW_ROWS = 64  # Limiting BLAS would take longer than predicting them.


@dataclass(frozen=True, eq=False)
class Model:
    """Rows pass the preprocessor and the scorer, and are then looked up in the profile."""

    labels: Array
    preprocessor: Preprocessor
    scorer: Scorer
    layout: dict[str, Any] | None = None  # of the file that it was trained from
    rises: Array | None = None  # in held-out error, when each input feature is shuffled
    profile: Profile | None = None  # Releases 0.1 and 0.2 kept none.

    @property
    def row_labels(self) -> Array:
        """The label of each codeword."""
        return self.labels[self.scorer.code.row_classes]

    @cached_property
    def hierarchy(self) -> Hierarchy | None:
        """None for a model without a scheme."""
        return Hierarchy.of(self.profile.scheme if self.profile else None, self.labels)

    @cached_property
    def answerers(self) -> dict[Any, Any]:
        """What has been made for each of the latest wishes."""
        return {}

    @cached_property
    def titles(self) -> dict[str, str]:
        """Of the classes that have one, by their labels as text."""
        pairs = zip(
            self.labels.tolist(), self.hierarchy.titles() if self.hierarchy else (), strict=False
        )
        return {str(label): title for label, title in pairs if title}

    @cached_property
    def importances(self) -> Array | None:
        """Each input feature's share of the `rises`, or else of the squared gradients."""
        if self.rises is not None and self.rises.max() > 0:
            return self.rises.clip(0) / self.rises.clip(0).sum()
        if (squares := self.scorer.squared_gradients()) is None:
            return None
        preprocessor = self.preprocessor
        shares = np.bincount(preprocessor.feature_of_output, squares, preprocessor.n_features_in)
        return shares / (shares.sum() or 1.0)

    def with_own_parts(self, **parts: Any) -> "Model":
        """A loaded model, with the user's decoder, loss or views that saving left out."""
        return replace(self, scorer=self.scorer.with_own_parts(**parts))

    def with_shortcuts(self, rows: Rows) -> "Model":
        """See `Scorer.with_shortcuts`."""
        return replace(self, scorer=self.scorer.with_shortcuts(rows))

    def predict(self, X: Any, n_threads: int | None = 1) -> Array:
        """The label of each row."""
        return self.labels[np.concatenate(list(self.each_chunk(X, self.predicted, n_threads)))]

    def predicted(self, X: Any, rows: Rows) -> Array:
        """The classes alone. `rows` is the matched X, prepared."""
        if (found := self.findings(X, rows)) is None or found.is_idle:
            return self.scorer.predicted(rows)
        return found.mixed_into(self.scorer.answers(rows)).predicted

    def table(self, X: Any, result: Callable[[Answers], Array], n_threads: int | None = 1) -> Array:
        """`result` of the answers, with the samples first."""
        parts = self.each_chunk(X, lambda *both: result(self.answered(*both)), n_threads)
        return np.concatenate(list(parts))

    def answers(
        self, X: Any, n_threads: int | None = 1, top: int = 0
    ) -> Iterator[tuple[slice, Answers]]:
        """Each chunk of rows, with its answers."""
        size = self.scorer.chunk_rows
        parts = self.each_chunk(X, partial(self.answered, top=top), n_threads)
        return ((slice(at * size, (at + 1) * size), part) for at, part in enumerate(parts))

    def answered(self, X: Any, rows: Rows, top: int = 0) -> Answers:
        """The columns' answers, with what is looked up. `rows` is the matched X, prepared."""
        answers, found = self.scorer.answers(rows, top), self.findings(X, rows)
        return found.mixed_into(answers) if found else answers

    def findings(self, X: Any, rows: Rows) -> Findings | None:
        """None for a model that looks nothing up."""
        lookups = self.profile and self.profile.lookups
        return Findings.of(lookups, self.preprocessor, X, rows) if lookups else None

    def each_chunk(
        self, X: Any, result: Callable[[Any, Rows], Result], n_threads: int | None = 1
    ) -> Iterator[Result]:
        """`result` of the matched rows and the prepared ones, a bounded number at a time."""
        X, size = self.matched(X), self.scorer.chunk_rows

        def chunk(start: int) -> Result:
            rows = X.iloc[start : start + size] if is_frame(X) else X[start : start + size]
            return result(rows, self.preprocessor.prepared(rows))

        if X.shape[0] < _FEW_ROWS:
            yield result(X, self.preprocessor.prepared(X))
            return
        starts = range(0, X.shape[0], size)
        with serial_blas():
            yield from thread_map(chunk, starts, thread_count(n_threads) if len(starts) > 1 else 1)

    def matched(self, X: Any, caller: str = "the model") -> Any:
        """X with the training data's features in their order, or an error that names the caller."""
        X = self.preprocessor.matched(X, caller)
        if X.shape[0] == 0:
            raise InputError("X has 0 samples. Give at least one row to predict.")
        return X


def with_scorer(model: Model, **changes: Any) -> Model:
    """The model, with these fields of its scorer changed."""
    return replace(model, scorer=replace(cast(Any, model.scorer), **changes))
