"""Works out why a model, dense or routed, gave one row its class."""

from typing import Any

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.data.preprocessing.inputs import is_frame, take_rows
from codesearch.model.decisions.lookups import Findings
from codesearch.model.decisions.track_record import RowKind
from codesearch.model.explanation.blends import Blends
from codesearch.model.explanation.explanation import Explanation
from codesearch.model.explanation.shapley import largest_effects
from codesearch.model.model import Model
from codesearch.model.scorer import Line

_MOST_RIVALS = 10
_NEGLIGIBLE = 0.0005  # of probability, which would print as zero
# The work is counted in multiply-adds and not by the clock, so that one input has one result.
_WORK, _WORK_OF_CELL, _WORK_OF_CHARACTER, _WORK_OF_ENCODING = 1.2e10, 200, 2e4, 1e6
_FEWEST_BLENDS, _MOST_BLENDS = 1000, 20_000


def explanation_of(model: Model, X: Any, row: int, top: int) -> Explanation:
    """For one row of X, counting from 0, with at most `top` lines of each kind."""
    X, labels = model.matched(X), model.labels.tolist()
    if not isinstance(row, int | np.integer) or not -X.shape[0] <= row < X.shape[0]:
        raise InputError(f"row is {row!r}. Give a number from 0 to {X.shape[0] - 1}.")
    given, n_named = take_rows(X, [row]), min(len(labels), _MOST_RIVALS + 1)
    prepared = model.preprocessor.transform(given)
    answers = model.answered(given, prepared, n_named)
    own, *rivals = dict.fromkeys([int(answers.predicted[0]), *answers.top(n_named)[0][0].tolist()])
    pair, typical = [own, rivals[0]], model.profile.typical if model.profile else None
    rivals = [c for c in rivals[:_MOST_RIVALS] if typical and not np.isnan(typical.values[c]).all()]
    blends = Blends(model.preprocessor, given, typical, rivals)

    def probability(is_in: Array, starts: Array) -> Array:
        found = model.scorer.answers(blends.rows(is_in, starts))
        return found.probability_of(np.full(len(starts), own)).astype(np.float64)

    def line(position: int, word: str | None, effect: float) -> Line:
        usual = [typical.cell(model.preprocessor, c, position) if typical else None for c in pair]
        named = {"feature": _name(model, position), "value": _cell(given, position), "word": word}
        return named | {"typical": usual[0], "runner_up_typical": usual[1], "effect": effect}

    n_parts, n_starts = len(blends.parts), blends.n_starts
    effects = largest_effects(probability, n_parts, n_starts, top, _budget(model, blends))
    lines = [line(*blends.parts[at], effect) for at, effect in effects.items()]
    if found := model.findings(given, prepared):
        of_columns = model.scorer.answers(prepared).probability_of(np.array([own]))[0]
        effect = float(answers.probabilities[0, own] - of_columns)
        lines.append(
            dict.fromkeys(line(0, None, 0)) | _looked_up(model, given, found) | {"effect": effect}
        )
    lines = sorted(
        (one for one in lines if abs(one["effect"]) >= _NEGLIGIBLE),
        key=lambda one: -abs(one["effect"]),
    )
    columns, nearest = model.scorer.sources(prepared, pair, model.labels)
    rows = ((model.profile.user_row(at) if model.profile else at, one) for at, one in nearest)
    similar = [{"row": at, "class": labels[one]} for at, one in rows if at is not None][:top]
    shown = map(str, (*(labels[one] for one in pair), *(one["class"] for one in similar)))
    return Explanation(
        label=labels[own],
        probability=float(answers.probabilities[0, own]),
        runner_up=labels[pair[1]],
        runner_up_probability=float(answers.probabilities[0, pair[1]]),
        compared_with=[labels[one] for one in rivals],
        baseline=float(
            probability(np.zeros((n_starts, n_parts), bool), np.arange(n_starts)).mean()
        ),
        features=lines[:top],
        training_rows=similar,
        columns=sorted(columns, key=lambda one: -abs(one["margin"]))[:top],
        titles={name: model.titles[name] for name in shown if name in model.titles},
    )


def _looked_up(model: Model, given: Any, found: Findings) -> Line:
    """What the model adds to its columns' answer."""
    kind, subject = found.kinds(np.zeros(1, bool))[0], model.preprocessor.subject
    if kind == RowKind.KNOWN_SUBJECT and subject is not None:
        return {"feature": _name(model, subject), "value": _cell(given, subject)}
    value = "repeats a training row" if kind == RowKind.REPEAT else "has little that is known"
    return {"feature": "the whole row", "value": value}


def _budget(model: Model, blends: Blends) -> int:
    """How many blends take about a second. A foreign learner's cost is unknown."""
    is_encoded = any(one.kind == "encoded" for one in model.preprocessor.derived)
    work = np.nan_to_num(model.scorer.cost, nan=1e6) + _WORK_OF_CELL * (len(blends.parts) + 1)
    work += blends.n_characters * (_WORK_OF_ENCODING if is_encoded else _WORK_OF_CHARACTER)
    return int(np.clip(_WORK / work, _FEWEST_BLENDS, _MOST_BLENDS))


def _name(model: Model, position: int) -> str:
    if model.scorer.kernel_columns is not None:
        return f"kernel with training row {position + 1}"
    names = model.preprocessor.feature_names
    return names[position] if names else f"feature {position + 1}"


def _cell(given: Any, position: int) -> Any:
    """As a value that JSON can hold. None if it is missing."""
    if is_frame(given) and given.iloc[:, position].isna().all():
        return None
    value = given.iloc[0, position] if is_frame(given) else given[0, position]
    if isinstance(value, float | np.floating):
        return None if np.isnan(value) else float(str(value))
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, int) else str(value)
