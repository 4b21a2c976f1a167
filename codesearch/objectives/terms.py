"""The terms that objectives are built from, and the guard round a user's own."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from codesearch.core.errors import InputError
from codesearch.core.own_parts import PartError, place_in, source_of
from codesearch.core.stopping import OutOfTime
from codesearch.objectives.candidate import Candidate

Objective = Callable[[Candidate], Any]

_NUMBERS = (float, Real, np.bool_)


class Term:
    """A function of a candidate that takes all ordinary arithmetic, with numbers or other terms."""

    def __init__(self, function: Objective) -> None:
        self._parts = [(1.0, function)]

    def __call__(self, candidate: Candidate) -> float:
        total = 0.0
        for weight, function in self._parts:
            total += weight and weight * function(candidate)
        return total

    def __add__(self, other: Objective | float) -> "Term":
        total = _term(other)
        total._parts = self._parts + total._parts
        return total

    def __mul__(self, factor: Objective | float) -> "Term":
        if callable(factor):
            return _Operation.of(operator.mul, self, factor)
        scaled = Term(self)
        scaled._parts = [(factor * weight, function) for weight, function in self._parts]
        return scaled

    def __neg__(self) -> "Term":
        return self * -1

    def __pos__(self) -> "Term":
        return self

    def __abs__(self) -> "Term":
        return _Operation.of(abs, self)

    def __sub__(self, other: Objective | float) -> "Term":
        return -(-self + other)

    def __rsub__(self, other: Objective | float) -> "Term":
        return -self + other

    def __truediv__(self, other: Objective | float) -> "Term":
        return _Operation.of(operator.truediv, self, other)

    def __rtruediv__(self, other: Objective | float) -> "Term":
        return _Operation.of(operator.truediv, other, self)

    def __pow__(self, other: Objective | float) -> "Term":
        return _Operation.of(operator.pow, self, other)

    def __rpow__(self, other: Objective | float) -> "Term":
        return _Operation.of(operator.pow, other, self)

    __radd__ = __add__
    __rmul__ = __mul__


@dataclass(frozen=True)
class _Operation:
    function: Callable[..., float]
    operands: tuple[Term, ...]

    @classmethod
    def of(cls, function: Callable[..., float], *operands: Objective | float) -> Term:
        return Term(cls(function, tuple(map(_term, operands))))

    def __call__(self, candidate: Candidate) -> float:
        return self.function(*(operand(candidate) for operand in self.operands))


def _term(value: Objective | float) -> Term:
    return Term(value if callable(value) else partial(_constant, value))


def _constant(value: float, candidate: Candidate) -> float:
    return value


def _closeness(candidate: Candidate) -> float:
    return 1 - candidate.min_distance / candidate.n_columns


closeness = Term(_closeness)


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
            except (OutOfTime, PartError):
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

    def formula(self, candidate: Candidate) -> str | None:
        """The first objective in words, if it is a built-in one."""
        formula = getattr(self.objectives[0], "formula", None)
        return formula(candidate) if callable(formula) else formula


def _place(objective: Any, error: Exception | None = None) -> str:
    return place_in(_sources(objective), error) or repr(objective)


def _sources(objective: Any) -> dict[str, int]:
    if isinstance(objective, Term):
        return {f: n for _, part in objective._parts for f, n in _sources(part).items()}
    if isinstance(objective, _Operation):
        return {f: n for part in objective.operands for f, n in _sources(part).items()}
    return {file: line for file, line in source_of(objective).items() if file != __file__}
