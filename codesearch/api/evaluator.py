"""The search's engine as an object, for a search that someone else drives."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, cast

import numpy as np

from codesearch.codes.distances import hamming_distances
from codesearch.codes.matrix import ternary_entries, user_matrix
from codesearch.codes.repair import valid_keys
from codesearch.core.arrays import Array
from codesearch.core.checks import check_choice
from codesearch.core.errors import InputError
from codesearch.core.seeds import seed_of
from codesearch.core.threads import serial_blas
from codesearch.objectives.candidate import Candidate
from codesearch.search.genes import Genes, columns_in_views
from codesearch.search.state import SearchState
from codesearch.training.dense.candidate import DenseCandidate
from codesearch.training.dense.problem import tables_of
from codesearch.training.dense.run_data import RunData
from codesearch.training.dense.scored import ScoredMatrix
from codesearch.training.dense.searching import set_up_search
from codesearch.training.dense.tuning import Tuning
from codesearch.training.methods import DENSE
from codesearch.training.preparation import prepare_run
from codesearch.training.settings import Settings

_SETTINGS = (
    "views",
    "objective",
    "weights",
    "metric",
    "costs",
    "class_weight",
    "C",
    "gamma",
    "scale",
    "decoder",
    "loss",
    "memory",
    "n_jobs",
    "random_state",
)
_BASES = 8  # recent matrices whose tables are kept
_NEAR = 4  # columns; a matrix that differs in more from every base becomes one
_REMEDY = "codesearch.repair(matrix) mends that."


class Evaluator:
    """Scores coding matrices on one data set, training each distinct column only once.

    `evaluator(matrix)` gives a `Candidate`. Its columns are those given, each negated where
    that makes it start with +1. They are solved to the search's looser tolerance, on all rows,
    or on a stratified sample where `memory` needs one.

    Parameters
    ----------
    X, y, groups, sample_weight
        As in `ECOCSearch.fit`.
    learner : str, classifier or None, default=None
        As in `ECOCSearch`, but not "auto". It is tuned once, here.
    **settings
        As in `ECOCSearch`: views, objective, weights, metric, costs, class_weight, C, gamma,
        scale, decoder, loss, memory, n_jobs and random_state.

    Attributes
    ----------
    classes : ndarray
        The class of each row of a matrix.
    views : tuple of str
        The views that tuning kept, the best first.
    learner : classifier
        The tuned learner, with the standard view's settings if that was kept.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        learner: Any = None,
        *,
        groups: Any = None,
        sample_weight: Any = None,
        **settings: Any,
    ) -> None:
        for name in settings:
            check_choice("A setting of Evaluator", name, _SETTINGS)
        settings["random_state"] = seed_of(settings.get("random_state", 0))
        checked = Settings(learner, **settings)
        rows = {"groups": groups, "sample_weight": sample_weight}
        data = cast(RunData, prepare_run(checked, X, y, **rows, methods=[DENSE]))
        planned, *others = data.plan.learners
        if others:
            raise InputError('An Evaluator has one learner, so it takes no "auto". Name one.')
        data = replace(data, searched=np.arange(len(data.sample)))
        with serial_blas():
            tuned = planned.with_settings(Tuning.of(data, planned).run())
            search, _ = set_up_search(data, tuned, SearchState(np.random.default_rng(0)))
        self._tables, self._objective = tables_of(search), search.objective
        self._bases: deque[ScoredMatrix] = deque(maxlen=_BASES)
        self.classes: Array = data.samples.labels
        self.views = tuple(config.view for config in self._tables.cache.configs)
        self.learner = tuned.estimator

    def __call__(self, matrix: Any, views: Any = None) -> Candidate:
        """For classes × columns, in the best view, or in one named for all or for each column."""
        return self.many([matrix], views)[0]

    def many(self, matrices: Iterable[Any], views: Any = None) -> list[Candidate]:
        """The same for several, whose new columns are trained together on the threads."""
        wanted, cache = [self._columns(one, views) for one in matrices], self._tables.cache
        if new := [c for c in dict.fromkeys(c for own in wanted for c in own) if c not in cache]:
            with serial_blas():
                cache.get(new)
        return [DenseCandidate(self._scored(columns)) for columns in wanted]

    def objective(self, candidate: Candidate) -> tuple[float, ...]:
        """What `ECOCSearch` would minimise with these settings: a tuple, as DEAP takes it."""
        return self._objective(candidate)

    def _columns(self, matrix: Any, views: Any) -> Genes:
        has_names = hasattr(matrix, "columns")
        entries = user_matrix(matrix, self.classes).entries if has_names else matrix
        signs = ternary_entries(entries).T
        if signs.shape[1] != len(self.classes):
            raise InputError(
                f"The matrix has {signs.shape[1]} rows, and there are {len(self.classes)} "
                "classes. Give it one row for each."
            )
        if (keys := valid_keys(signs.T)) is None:
            raise InputError(f"{self._fault(signs)} {_REMEDY}")
        columns = columns_in_views(keys, views, self.views)
        if len(set(columns)) < len(columns):
            twin = next(place for place, one in enumerate(columns) if one in columns[:place])
            raise InputError(
                f"Columns {columns.index(columns[twin]) + 1} and {twin + 1} of the matrix "
                f"(counting from 1) are equal or opposite. {_REMEDY}"
            )
        return columns

    def _fault(self, signs: Array) -> str:
        for place in np.flatnonzero(signs.max(axis=1) * signs.min(axis=1) >= 0):
            return f"Column {place + 1} of the matrix (counting from 1) lacks a +1 or a -1."
        pair = np.argwhere(np.triu(hamming_distances(signs.T) == 0, 1))[0]
        return "No column opposes the classes {!r} and {!r}.".format(*self.classes[pair].tolist())

    def _scored(self, columns: Genes) -> ScoredMatrix:
        """By its difference from the nearest base, which changes the speed and never a score."""
        own = frozenset(columns)
        gaps = [len(own ^ base.column_set) for base in self._bases]
        gap = min(gaps, default=len(own))
        base = self._bases[gaps.index(gap)] if gap < len(own) else None
        if base is None or (gap == 0 and base.columns != columns):
            scored = self._tables.scored(columns)
        else:
            scored = base.varied(columns)
        if base is None or gap > _NEAR:
            self._bases.append(scored)
        return scored
