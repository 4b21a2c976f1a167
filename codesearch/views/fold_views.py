"""Fits views out of fold."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.core.names import STANDARD, VIEWS
from codesearch.core.threads import thread_map
from codesearch.data.folds import stratified_sample
from codesearch.learners.trainer import TrainingSet
from codesearch.views.catalog import built_in_view
from codesearch.views.view import BaseView

FULL = -1  # stands for the fit on all rows, beside the numbers of the folds
_MOST_ROWS, _MOST_CELLS = 20_000, 2**23


@dataclass
class FoldViews:
    """A learned view has seen labels, so each fold has its own, learned without its rows."""

    data: TrainingSet
    folds: Array
    seed: int
    available: Mapping[str, BaseView] = field(default_factory=dict)  # beside the built-in ones
    _known: dict[tuple[str, int], BaseView] = field(default_factory=dict)

    def get(self, name: str, fold: int) -> BaseView:
        """The view that the fit without this fold uses."""
        if (name, fold) not in self._known:
            rows = self.data if fold == FULL else self.data.without(self.folds == fold)
            self._known[name, fold] = self._fitted(name, rows)
        return self._known[name, fold]

    def learn(self, names: Iterable[str], folds: Iterable[int], n_threads: int) -> None:
        """Learn several at once, on the threads."""
        wanted = [key for key in product(set(names) - {STANDARD}, folds) if key not in self._known]
        list(thread_map(lambda key: self.get(*key), wanted, n_threads))

    def _fitted(self, name: str, data: TrainingSet) -> BaseView:
        """On a bounded sample of the rows that have weight."""
        if name not in (*VIEWS, *self.available):
            raise InputError(
                f"The code needs your view {name!r}. Give it to ECOCClassifier's `views`."
            )
        view = self.available.get(name) or built_in_view(name)
        if name == STANDARD:
            return view
        if sparse.issparse(data.X) and not view.suits(data.features):
            raise InputError(f"The {name} view needs dense features. Use the standard one.")
        rng, data = np.random.default_rng([self.seed, 6]), data.subset(np.flatnonzero(data.weights))
        size = min(_MOST_ROWS, _MOST_CELLS * len(data) // max(data.X.size, 1))
        data = data.subset(stratified_sample(data.codewords, max(size, 3 * data.n_codewords), rng))
        view = replace(view, preprocessor=data.preprocessor)
        return view.fit(data.features, data.codewords, data.weights, rng)
