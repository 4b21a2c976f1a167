"""A dense code as a search problem: its genes are its columns."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from codesearch.codes.matrix import column_keys, oriented, usable_columns
from codesearch.codes.repair import random_signs
from codesearch.core.arrays import Array
from codesearch.objectives.candidate import Candidate
from codesearch.search.genes import Change, Gene, Genes, columns_in_views, columns_of, signs_of
from codesearch.search.search import Climb, Mutation, Problem, Search
from codesearch.training.dense.candidate import DenseCandidate
from codesearch.training.dense.scored import ScoredMatrix, Tables


class DenseProblem(Problem):
    """A column is cheap to try once it is trained, so known ones are tried again and again."""

    def __init__(self, tables: Tables, distances: Array) -> None:
        self.tables, self.rows, self._distances = tables, tables.rows, distances
        self.views = tuple(config.view for config in tables.cache.configs)
        self._focus: Any = None

    @property
    def distances(self) -> Array:
        return self._distances

    def candidate(self, genes: Genes) -> Candidate | None:
        scored = self._scored(genes)
        return DenseCandidate(scored) if scored.min_distance else None

    def focus(self, genes: Genes) -> Candidate:
        self._focus = self._scored(genes)
        return DenseCandidate(self._focus)

    def train(self, genes: Sequence[Gene]) -> None:
        self.tables.cache.get(genes)

    def matrix(self, genes: Genes) -> Array:
        return signs_of(genes).T

    def genes_of(self, signs: Array, views: Any) -> Genes:
        return columns_in_views(column_keys(signs), views, self.views)

    def change_for(self, signs: Array, view: str, place: int | None) -> Change:
        leaving = () if place is None else (self._focus.columns[place],)
        return Change(leaving, (Gene(bytes(oriented(signs)), self.views.index(view)),))

    def column_for(self, first: int, rng: np.random.Generator) -> int:
        return int(rng.integers(len(self._focus.columns)))

    def climb(self, search: Search, climb: Climb) -> None:
        """Drop weak columns, and then swap new columns and known ones into the matrix."""
        rng, params = search.rng, search.params
        proposals, pool = self._new_columns(search, climb.current.columns), list(search.state.pool)
        drawn = rng.integers(len(pool), size=params.pool_swaps)
        self.train([pool[place] for place in drawn])
        known = [Change((), (pool[place],)) for place in drawn]
        weakest = self._weakest_first(search)
        for column in weakest:  # A search starts from whole classical codes, most of which can go.
            climb.attempt([_without(climb.current.columns, column)])
        weakest = [column for column in weakest if column in climb.current.columns]
        ranks = (
            rng.random((len(proposals) + len(known), params.places)) ** 3
        ).tolist()  # mostly low
        for number, (parents, (arriving,)) in enumerate(proposals + known):
            if arriving in (columns := climb.current.columns):
                continue
            own_ranks = ranks[number][: params.places if number < len(proposals) else 1]
            weak = [weakest[int(len(weakest) * rank)] for rank in own_ranks]
            trials = [
                _swapped(columns, one, arriving) for one in (*parents, *weak) if one in columns
            ]
            if len(columns) < search.limits.max_columns:
                trials.append((*columns, arriving))
            if number % params.drop_every == 0:
                trials.append(_without(columns, weak[0]))
            if climb.attempt(trials):
                members = set(climb.current.columns)
                weakest = [column for column in (*weakest, arriving) if column in members]

    def mutations(self, search: Search) -> list[Mutation]:
        rng, limits, chance = search.rng, search.limits, search.params.resize_chance

        def mutated(change: Change, child: Genes) -> Genes:
            is_in = change.leaving and change.leaving[0] in child
            leaving = change.leaving[0] if is_in else child[rng.integers(len(child))]
            child, draw = _swapped(child, leaving, change.arriving[0]), rng.random()
            if draw < chance and limits.min_columns < limits.max_columns:
                child = (*child, leaving) if draw < chance / 2 else child[1:]
            return child

        return [partial(mutated, one) for one in self._new_columns(search, search.leader().columns)]

    def random_codes(self, search: Search) -> Iterator[Genes]:
        """Random matrices of a pool of random columns."""
        rng, params = search.rng, search.params
        shape = params.new_columns, len(self.distances)
        drawn = usable_columns(random_signs(shape, rng.uniform(0, params.most_zeros), rng))
        search.add_to_pool(columns_of(drawn, len(search.state.history) % len(self.views)))
        pool = list(search.state.pool)
        for _ in range(params.brood):
            places = rng.choice(len(pool), min(search.limits.max_columns, len(pool)), replace=False)
            yield tuple(pool[place] for place in places)

    def _scored(self, genes: Genes) -> ScoredMatrix:
        return self.tables.scored(genes) if self._focus is None else self._focus.varied(genes)

    def _new_columns(self, search: Search, genes: Genes) -> list[Change]:
        proposals = search.proposals(self.focus(genes))
        search.add_to_pool([change.arriving[0] for change in proposals])
        return proposals

    def _weakest_first(self, search: Search) -> list[Gene]:
        """The columns in focus, by how little the error rises without each."""
        columns = tuple(self._focus.columns)
        if not 1 < len(columns) <= search.params.pool_swaps:
            return [columns[place] for place in search.rng.permutation(len(columns))]
        rest = (DenseCandidate(self._scored(_without(columns, column))) for column in columns)
        errors = [one.holdout.brier_score for one in rest]
        return [columns[place] for place in np.argsort(errors, kind="stable")]


def _without(columns: Genes, leaving: Gene) -> Genes:
    return tuple(column for column in columns if column != leaving)


def _swapped(columns: Genes, leaving: Gene, arriving: Gene) -> Genes:
    place = columns.index(leaving)
    return (*columns[:place], arriving, *columns[place + 1 :])


def tables_of(search: Search) -> Tables:
    """What a dense code's search scores its matrices from."""
    return cast(DenseProblem, search.problem).tables
