"""Fits views out of fold."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.core.names import STANDARD, VIEWS
from codesearch.core.threads import thread_map
from codesearch.data.folds import stratified_sample
from codesearch.learners.trainer import TrainingSet
from codesearch.learners.views.catalog import built_in_view
from codesearch.learners.views.view import BaseView, Effort

FULL = -1  # stands for the fit on all rows, beside the numbers of the folds
_MOST_ROWS, _MOST_CELLS = 20_000, 2**23
# The least and the most effort. A fold's view only has to tell how good the model's will be.
_FOR_FOLD, _FOR_MODEL = (Effort(160, 20), Effort(400, 40)), (Effort(400, 26), Effort(600, 60))
_ROWS_FOR_EACH = Effort(12, 100)  # training rows, for each row of a batch and for each step


@dataclass
class FoldViews:
    """A learned view has seen labels, so each fold has its own, learned without its rows."""

    data: TrainingSet
    folds: Array
    seed: int
    available: Mapping[str, BaseView] = field(default_factory=dict)  # beside the built-in ones
    is_for_model: bool = True  # If not, a fold's view will do for the fit on all rows.
    fitted: Mapping[str, BaseView] = field(default_factory=dict)  # a model's, for all rows
    _known: dict[tuple[str, int], BaseView] = field(default_factory=dict)

    def get(self, name: str, fold: int) -> BaseView:
        """The view that the fit without this fold uses."""
        if fold == FULL and name in self.fitted:
            return self.fitted[name]
        if (name, fold := self._stand_in(fold)) not in self._known:
            self._known[name, fold] = self._fitted(name, fold)
        return self._known[name, fold]

    def learn(self, names: Iterable[str], folds: Iterable[int], n_threads: int) -> None:
        """Learn several at once, on the threads."""
        views = {name: self._named(name) for name in sorted(set(names) - {STANDARD})}
        firsts = dict.fromkeys(view.builds_on or name for name, view in views.items())

        def learn_with_heirs(task: tuple[int, str]) -> None:
            for name, view in views.items():
                if task[1] in (name, view.builds_on):
                    self.get(name, task[0])

        folds = dict.fromkeys(map(self._stand_in, folds))
        lacking = [fold for fold in folds if any((name, fold) not in self._known for name in views)]
        list(thread_map(learn_with_heirs, list(product(lacking, firsts)), n_threads))

    def _stand_in(self, fold: int) -> int:
        return int(self.folds.max()) if fold == FULL and not self.is_for_model else fold

    def _named(self, name: str) -> BaseView:
        if name not in (*VIEWS, *self.available):
            raise InputError(
                f"The code needs your view {name!r}. Give it to ECOCClassifier's `views`."
            )
        return self.available.get(name) or built_in_view(name)

    def _effort(self, fold: int) -> Effort:
        least, most = _FOR_MODEL if fold == FULL and self.is_for_model else _FOR_FOLD
        return Effort(*np.clip(len(self.data) // np.array(_ROWS_FOR_EACH), least, most).tolist())

    def _fitted(self, name: str, fold: int) -> BaseView:
        """On a bounded sample of the rows that have weight."""
        view, data = self._named(name), self.data
        if name == STANDARD:
            return view
        if sparse.issparse(data.X) and not view.suits(data.features):
            raise InputError(f"The {name} view needs dense features. Use the standard one.")
        if view.builds_on:
            tables: dict[str, Any] = self.get(view.builds_on, fold).state()
            view = replace(view, **tables)
        data = data if fold == FULL else data.without(self.folds == fold)
        rng, data = np.random.default_rng([self.seed, 6]), data.subset(np.flatnonzero(data.weights))
        size = min(_MOST_ROWS, _MOST_CELLS * len(data) // max(data.X.size, 1))
        data = data.subset(stratified_sample(data.codewords, max(size, 3 * data.n_codewords), rng))
        view = replace(view, preprocessor=data.preprocessor, effort=self._effort(fold))
        return view.fit(data.features, data.codewords, data.weights, rng)
