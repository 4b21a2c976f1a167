"""Calls a user's own move, method, decoder, loss or design, and says where one failed."""

import inspect
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from codesearch.core.errors import InputError
from codesearch.core.stopping import OutOfTime

OWN = "own"  # stands for a user's function wherever only a name can be kept


class PartError(InputError):
    """A user's function failed. Its own error, if it raised one, is the cause of this."""


@dataclass(frozen=True)
class OwnPart:
    """`passing` are the exceptions by which our own code ends a call early."""

    kind: str
    function: Callable[..., Any]
    passing: tuple[type[Exception], ...] = ()

    def __call__(self, *arguments: Any) -> Any:
        try:
            return self.function(*arguments)
        except Exception as error:
            if isinstance(error, (OutOfTime, PartError, MemoryError, *self.passing)):
                raise
            place = place_in(source_of(self.function), error) or repr(self.function)
            raise PartError(
                f"The {self.kind} raised {type(error).__name__} at {place}: {error}"
            ) from error

    def fault(self, text: str) -> PartError:
        """The error for a result that cannot be used."""
        place = place_in(source_of(self.function)) or repr(self.function)
        return PartError(f"The {self.kind} at {place} {text}")


@dataclass(frozen=True)
class MissingPart:
    """Holds the place of a user's function in a loaded model."""

    kind: str

    def __call__(self, *arguments: Any) -> Any:
        raise PartError(
            f"This model was trained with your own {self.kind}, and a saved model never holds "
            f"code. Give it again, as --{self.kind} FILE.py or load(folder, {self.kind}=...)."
        )


def source_of(function: Any) -> dict[str, int]:
    """The file of a function or a callable object, with its first line; empty if it has none."""
    function = function.func if isinstance(function, partial) else function
    routine = function if inspect.isroutine(function) else type(function).__call__
    code = getattr(routine, "__code__", None)
    return {} if code is None else {code.co_filename: code.co_firstlineno}


def place_in(sources: dict[str, int], error: Exception | None = None) -> str:
    """The user's file and line: where the error arose, or else where the function starts."""
    for frame in reversed(traceback.extract_tb(error.__traceback__) if error else []):
        if frame.filename in sources:
            return f"{frame.filename}, line {frame.lineno}"
    return " or ".join(f"{file}, line {line}" for file, line in sources.items())


def check_own_part(kind: str, known: Any, given: Any) -> None:
    """Refuse a part for a loaded model, unless it takes the place of a user's function."""
    if not callable(known):
        raise InputError(
            f"The model's {kind} is {known!r}, and no function of yours. Give no {kind}."
        )
    if not callable(given):
        raise InputError(f"The {kind} is {given!r}. Give the function that it was trained with.")
