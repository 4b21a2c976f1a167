"""Objectives: weighted sums of terms, the built-in ones, and the guard round a user's own."""

import inspect
import math
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from codesearch.core.checks import check_choice
from codesearch.core.errors import InputError
from codesearch.core.names import OBJECTIVES
from codesearch.core.stopping import OutOfTime
from codesearch.scoring.candidate import Candidate

Objective = Callable[[Candidate], Any]

DEFAULT_WEIGHTS = {"error": 1.0, "distance": 0.01, "delta": 0.01}
_NUMBERS = (float, Real, np.bool_)


class Term:
    """A function of a candidate that can be added, subtracted and multiplied by a number."""

    def __init__(self, function: Objective) -> None:
        self._parts = [(1.0, function)]

    def __call__(self, candidate: Candidate) -> float:
        total = 0.0
        for weight, function in self._parts:
            total += weight and weight * function(candidate)
        return total

    def __add__(self, other: Objective | float) -> "Term":
        total = Term(other if callable(other) else lambda _: other)
        total._parts = self._parts + total._parts
        return total

    def __mul__(self, factor: float) -> "Term":
        scaled = Term(self)
        scaled._parts = [(factor * weight, function) for weight, function in self._parts]
        return scaled

    def __neg__(self) -> "Term":
        return self * -1

    def __sub__(self, other: Objective | float) -> "Term":
        return -(-self + other)

    __radd__ = __add__
    __rmul__ = __mul__


def _closeness(candidate: Candidate) -> float:
    return 1 - candidate.min_distance / candidate.n_columns


closeness = Term(_closeness)


def built_in(name: str, weights: Mapping[str, float] | None, has_delta: bool) -> Term:
    """error + distance + δ, each from 0 to 1 and weighted. The names differ in their error."""
    check_choice("objective", name, OBJECTIVES)
    for term, weight in (weights or {}).items():
        check_choice("A weight's name", term, DEFAULT_WEIGHTS)
        if not isinstance(weight, Real) or not 0 <= float(weight) < math.inf:
            raise InputError(f"The weight of {term} is {weight!r}. Use a number, 0 or more.")
    chosen = DEFAULT_WEIGHTS | dict(weights or {})
    return (
        chosen["error"] * Term(partial(_error, name))
        + chosen["distance"] * closeness
        + chosen["delta"] * has_delta * Term(_delta)
    )


def _delta(candidate: Candidate) -> float:
    return candidate.delta_normalized


def _error(objective: str, candidate: Candidate) -> float:
    problem, is_literal = candidate._problem, objective == "literal"
    metric, rows = (
        problem.metric,
        candidate.holdout if objective == "holdout" else candidate.training,
    )
    if metric.is_plain_error:
        return rows.error if is_literal else rows.smoothed_error
    if metric.name == "log-loss":
        return float(problem.shares @ -np.log(np.maximum(1 - rows._doubts, 1e-7)))
    value = metric.of_confusion(rows.confusion if is_literal else rows.smoothed_confusion)
    return value / metric.scale


class ObjectiveError(InputError):
    """An objective failed. Its own error, if it raised one, is the cause of this."""


@dataclass(frozen=True)
class Guarded:
    """Calls one objective or several, and gives finite-or-infinite numbers or a clear error."""

    objectives: tuple[Objective, ...]

    def __call__(self, candidate: Candidate) -> tuple[float, ...]:
        values: list[float] = []
        for objective in self.objectives:
            try:
                result = objective(candidate)
            except OutOfTime:
                raise
            except Exception as error:
                place = _place(objective, error)
                raise ObjectiveError(
                    f"The objective raised {type(error).__name__} at {place}: {error}"
                ) from error
            for value in result if isinstance(result, tuple) and result else (result,):
                if not isinstance(value, _NUMBERS) or math.isnan(value):
                    shown = value.item() if isinstance(value, np.generic) else value
                    raise ObjectiveError(
                        f"The objective at {_place(objective)} returned {shown!r}. "
                        "It must return a number that is not NaN, lower being better."
                    )
                values.append(float(value))
        return tuple(values)


def _place(objective: Any, error: Exception | None = None) -> str:
    """The user's file and line: where the error arose, or else where the function starts."""
    sources = _sources(objective)
    frames = traceback.extract_tb(error.__traceback__) if error else []
    for frame in reversed(frames):
        if frame.filename in sources:
            return f"{frame.filename}, line {frame.lineno}"
    return " or ".join(f"{file}, line {line}" for file, line in sources.items()) or repr(objective)


def _sources(objective: Any) -> dict[str, int]:
    if isinstance(objective, Term):
        return {f: n for _, part in objective._parts for f, n in _sources(part).items()}
    function = objective.func if isinstance(objective, partial) else objective
    code = getattr(
        function if inspect.isroutine(function) else type(function).__call__, "__code__", None
    )
    return (
        {}
        if code is None or code.co_filename == __file__
        else {code.co_filename: code.co_firstlineno}
    )
