"""Checks of settings, with one wording."""

import math
from collections.abc import Collection
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

from codesearch.core.errors import InputError


def check_positive(name: str, value: Any) -> None:
    """Refuse anything but a finite number above zero."""
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} is {value!r}. It must be a finite number above 0.")


def check_count(name: str, value: Any, minimum: int = 1) -> None:
    """Refuse anything but a whole number of at least `minimum`."""
    if not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} is {value!r}. It must be a whole number, {minimum} or more.")


def check_choice(name: str, value: Any, choices: Collection[str], more: str = "") -> None:
    """Refuse anything but one of the choices."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(
            f"{name} is {value!r}.{suggestion(str(value), choices)} "
            f"Choose from: {', '.join(choices)}.{more}"
        )


def suggestion(typed: str, choices: Collection[str]) -> str:
    """A sentence that names the closest choice, or nothing when none is close."""
    close = get_close_matches(typed, choices, n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
