"""All that `predict` writes about some rows, in one pass."""

import csv
import io
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from codesearch.core.arrays import Array, Rows
from codesearch.core.checks import check_count
from codesearch.core.errors import InputError
from codesearch.data.preprocessing.inputs import take_rows
from codesearch.model.decisions.allowed import Allowed
from codesearch.model.decisions.deciding import (
    Acceptance,
    Examined,
    examine,
    lowest_candidates,
    record_of,
)
from codesearch.model.decisions.profile import VERY_UNFAMILIAR
from codesearch.model.decisions.track_record import deepest_levels
from codesearch.model.model import Model

Columns = list[list[Any]]

_CELLS = 2**20  # probabilities held at a time
_MOST_LISTED = 100  # A set of all of more classes is written as a star.


class Wishes(NamedTuple):
    """What is wanted beside the label."""

    top: int | None = None
    accept: float | None = None
    sets: float | None = None
    proba: bool = False
    unfamiliar: bool = False
    back_off: bool = False
    level: int | None = None
    allowed: tuple[Any, ...] | None = None


_LABELS_ALONE = Wishes()


class Answerer:
    """What cannot be had is refused before any row is read. It changes nothing once it is made."""

    def __init__(self, model: Model, wishes: Wishes) -> None:
        self.model = model
        self.wishes = wishes
        self._top = wishes.top or 0
        hierarchy = model.hierarchy
        _check(model, wishes)
        self._level = (
            hierarchy.level(wishes.level) if hierarchy and wishes.level is not None else None
        )
        # The last entry of each stands for no answer.
        self._labels = np.array([*model.labels.tolist(), None], object)
        self._titles = None
        self._levels = None
        if hierarchy:
            nodes, scheme = self._level.nodes if self._level else hierarchy.nodes, hierarchy.scheme
            if wishes.back_off or wishes.level:
                self._labels = np.array([*(scheme.codes[at] for at in nodes), None], object)
                self._levels = scheme.levels[nodes]
            if hierarchy.has_titles or wishes.back_off:
                self._titles = np.array([*hierarchy.titles(nodes), None], object)
        if self._top >= len(self._labels) and self._level is None:
            raise InputError(
                f"--top {self._top} is more than the {len(model.labels)} classes. Lower it."
            )
        self._top = min(self._top, len(self._labels) - 1)
        level = wishes.level if self._level else None
        self._accepts = (
            None if wishes.accept is None else Acceptance.of(model, wishes.accept, level)
        )
        self._lowest = None if wishes.sets is None else lowest_candidates(model, wishes.sets, level)
        self._backs_off = None
        if wishes.back_off and wishes.accept:
            self._backs_off = record_of(model).backs_off_from(wishes.accept)
        self._allowed, self._is_by_odds = Allowed(model, wishes.allowed), model.scorer.costs is None

    @cached_property
    def shortfall(self) -> str | None:
        """If no row can be accepted, this says what can be had."""
        has_groups = self._backs_off is not None and np.isfinite(self._backs_off).any()
        return self._accepts.shortfall if self._accepts and not has_groups else None

    @cached_property
    def header(self) -> list[str]:
        """The label, the decisions, the likeliest classes, and every class's probability."""
        wishes, has_titles = self.wishes, self._titles is not None
        wanted = {
            "title": has_titles,
            "level": self._levels is not None,
            "accepted": wishes.accept,
            "candidates": wishes.sets,
            "unfamiliar": wishes.unfamiliar,
        }
        suffixes = "", *["_title"] * has_titles, "_probability"
        return [
            "label",
            *(name for name, wish in wanted.items() if wish),
            *(f"top{rank + 1}{suffix}" for rank in range(self._top) for suffix in suffixes),
            *(f"p({label})" for label in (self._labels[:-1] if wishes.proba else ())),
        ]

    def chunks(
        self, X: Any, n_threads: int | None, cells: Sequence[Any] | None = None, n_before: int = 0
    ) -> Iterator[Columns]:
        """The columns for some rows at a time. `cells` has each row's allowed codes.

        Messages count the rows on from `n_before`.
        """
        model, wishes = self.model, self.wishes
        if not (wishes.proba or wishes.allowed is not None or cells is not None):
            yield from model.each_chunk(X, self.columns, n_threads)
            return
        X, size = model.matched(X), min(_CELLS // len(model.labels), model.scorer.chunk_rows)
        for start in range(0, X.shape[0], size):
            part = take_rows(X, slice(start, start + size))
            own = cells and cells[start : start + size]
            yield self.columns(part, model.preprocessor.prepared(part), own, n_before + start)

    def columns(
        self, X: Any, rows: Rows, cells: Sequence[Any] | None = None, n_before: int = 0
    ) -> Columns:
        """For a matched X, which is prepared as `rows`."""
        wishes, allowed = self.wishes, None
        if cells is None and wishes == _LABELS_ALONE:
            return [one.tolist() for one in self._named(self.model.predicted(X, rows))]
        if cells is not None or wishes.allowed is not None:
            allowed = self._allowed.table(rows.shape[0], cells, n_before)
        is_examined = wishes.unfamiliar or self._accepts is not None
        chunk = examine(
            self.model,
            X,
            rows,
            self._top * (self._level is None),
            is_examined,
            allowed,
            is_examined or self._lowest is not None,
        )
        if self._level is not None:
            chunk = chunk._replace(answers=self._level.answers(chunk.answers))
        answers = chunk.answers
        top = answers.top(self._top) if self._top else None
        predicted = top[0][:, 0] if top and self._is_by_odds else answers.predicted
        named = self._named(predicted)
        if self._accepts:
            named.append(
                self._accepts.takes(
                    answers.probability_of(predicted), chunk.kinds, chunk.unfamiliarity
                )
            )
        if self._backs_off is not None:
            self._back_off(chunk, *named)
        columns = [one.tolist() for one in named]
        if self._lowest is not None:
            sets = answers.at_least(self._lowest[chunk.kinds])
            columns.append([_set_text(self._labels[:-1], own) for own in sets])
        if wishes.unfamiliar:
            columns.append((np.floor(chunk.unfamiliarity * 1e4) / 1e4).tolist())
        if top:
            columns += self._likeliest(*top, allowed is not None)
        return columns + (answers.probabilities.T.tolist() if wishes.proba else [])

    def _named(self, classes: Array) -> list[Array]:
        return [
            one[classes] for one in (self._labels, self._titles, self._levels) if one is not None
        ]

    def _likeliest(self, classes: Array, odds: Array, is_limited: bool) -> Columns:
        """A place is left empty where too few classes are allowed."""
        classes = np.where(odds > 0, classes, -1).T if is_limited else classes.T
        tables = [one[classes].tolist() for one in (self._labels, self._titles) if one is not None]
        return [one for rank in zip(*tables, odds.T.tolist(), strict=True) for one in rank]

    def _back_off(
        self, chunk: Examined, labels: Array, titles: Array, levels: Array, is_accepted: Array
    ) -> None:
        """Give each row that is not accepted its deepest safe group, if it has one."""
        hierarchy = self.model.hierarchy
        assert hierarchy is not None and self._backs_off is not None
        if not len(rows := np.flatnonzero(~is_accepted & (chunk.unfamiliarity < VERY_UNFAMILIAR))):
            return
        answers = chunk.answers[rows]
        uppers = hierarchy.upper_levels[: record_of(self.model).levels.shape[1]]
        nodes = np.zeros((len(rows), len(uppers)), np.intp)
        confidences = np.zeros((len(rows), len(uppers)))
        for at, level in enumerate(uppers):
            table = level.answers(answers).probabilities
            nodes[:, at], confidences[:, at] = level.nodes[table.argmax(axis=1)], table.max(axis=1)
        depths = deepest_levels(confidences, self._backs_off[chunk.kinds[rows], None])
        rows, found = rows[depths > 0], nodes[depths > 0, depths[depths > 0] - 1]
        labels[rows] = [hierarchy.scheme.codes[at] for at in found]
        titles[rows], levels[rows], is_accepted[rows] = (
            hierarchy.titles(found),
            hierarchy.scheme.levels[found],
            True,
        )


def _check(model: Model, wishes: Wishes) -> None:
    if wishes.top is not None:
        check_count("top", wishes.top)
    if (wishes.back_off or wishes.level is not None) and model.hierarchy is None:
        raise InputError(
            "This model has no scheme, so its answers have no levels. Train it with --scheme, or "
            "give it one with `codesearch update --scheme`."
        )
    if wishes.back_off and (wishes.accept is None or wishes.level is not None):
        raise InputError(
            "--back-off needs --accept, such as 0.95, and chooses each row's level itself: give no "
            "--level."
        )


def _set_text(labels: Array, classes: Array) -> str:
    """With bars between the labels, which are quoted as in CSV if they hold one."""
    if len(classes) == len(labels) > _MOST_LISTED:
        return "*"
    csv.writer(text := io.StringIO(), delimiter="|").writerow(labels[classes].tolist())
    return text.getvalue().removesuffix("\r\n")
