"""Why a routed model gave one row its class."""

from collections import Counter
from typing import Any

import numpy as np

from codesearch.core.arrays import Array, Rows
from codesearch.model.answers import ShortlistAnswers
from codesearch.model.explanation import (
    NUDGE,
    Explanation,
    Line,
    dense_explanation,
    feature_lines,
    given_row,
    largest,
    word_lines,
)
from codesearch.model.routed_model import AnyModel, RoutedModel


def explanation_of(model: AnyModel, X: Any, row: int, top: int) -> Explanation:
    """For one row of X, counting from 0, with at most `top` lines of each kind."""
    given = given_row(model, X, row)
    if not isinstance(model, RoutedModel):
        return dense_explanation(model, given, top)
    prepared, labels = model.preprocessor.transform(given), model.labels.tolist()
    answers = model.answers_of(prepared)
    first = int(answers.predicted[0])
    second = next(int(one) for one in answers.top(2)[0][0] if one != first)
    duel, odds = _ShortlistDuel(model, first, second, prepared), answers.probabilities[0].tolist()
    columns, training_rows = duel.parts(top)

    def leads(rows: Rows) -> Array:
        return duel.leads(model.answers_of(rows))

    features = feature_lines(model.preprocessor, prepared, given, leads, top)
    own, other = (labels[first], odds[first]), (labels[second], odds[second])
    return Explanation(
        *own,
        *other,
        duel.lead,
        columns,
        features,
        training_rows,
        word_lines(model.preprocessor, given, leads, top),
        duel.linear_push(),
    )


class _ShortlistDuel:
    """The class against its runner-up, on one prepared row."""

    def __init__(self, model: RoutedModel, first: int, second: int, row: Rows) -> None:
        self._model, self._pair, self._row = model, (first, second), row
        self._shortlist, self._margins = model.routed.margins(row)
        self.lead = self._lead_with(0, 0, 0.0)

    def leads(self, answers: ShortlistAnswers) -> Array:
        first, second = (answers.probability_of(np.full(len(answers.odds), c)) for c in self._pair)
        return np.log(np.maximum(first, 1e-300) / np.maximum(second, 1e-300))

    def parts(self, top: int) -> tuple[list[Line], list[Line]]:
        """The columns that were asked, and the training rows behind their margins."""
        code, labels = self._model.routed, self._model.labels
        columns, pushes = list[Line](), Counter[int]()
        ranked = code.ranked(self._row)
        points = [similarity(ranked) for similarity in code.similarities]
        for number, _, places, shares in code.questions(self._shortlist):
            block = code.blocks[number]
            present = np.unique(code.vector_classes[block.rows])
            for view, similarity in enumerate(code.similarities):
                values = code.kernel(view, block, points[view])[0]
                for place, share in zip(places.tolist(), shares.tolist(), strict=True):
                    named = self._shortlist.classes[0, place]
                    column = int(np.searchsorted(block.classes, named))
                    terms = values * block.coefficients[view, :, column]
                    output = float(terms.sum())
                    sides = labels[[named]].tolist(), labels[present[present != named]].tolist()
                    push = self.lead - self._lead_with(view, place, -share * output)
                    columns.append(
                        {"column": int(code.matrix.members.indptr[number]) + column}
                        | {"view": similarity.view, "margin": 2 * output - 1, "push": push}
                        | {"for": sides[output < 0.5], "against": sides[output >= 0.5]}
                    )
                    up, down = (self._lead_with(view, place, step) for step in (NUDGE, -NUDGE))
                    terms *= share * (up - down) / (2 * NUDGE)
                    pushes.update(dict(zip(block.rows.tolist(), terms.tolist(), strict=True)))
        rows, known = list(pushes), labels.tolist()
        return [columns[at] for at in largest(np.array([one["push"] for one in columns]), top)], [
            {"row": int(self._model.origins[row]), "class": known[code.vector_classes[row]]}
            | {"push": pushes[row]}
            for row in (rows[at] for at in largest(np.array(list(pushes.values())), top))
        ]

    def linear_push(self) -> float | None:
        if self._shortlist.shortfalls is None:
            return None
        return self.lead - self._lead_with(-1, slice(None), self._shortlist.shortfalls[0])

    def _lead_with(self, view: int, place: int | slice, change: float | Array) -> float:
        margins = self._margins.copy()
        margins[view, 0, place] += change
        odds = self._model.routed.decoder.probabilities(self._shortlist, margins)
        answers = ShortlistAnswers(self._shortlist.classes, odds, len(self._model.labels))
        return float(self.leads(answers)[0])
