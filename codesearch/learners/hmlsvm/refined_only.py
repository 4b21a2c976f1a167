"""A method that an HMLSVM has only with the refined algorithm."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from codesearch.core.errors import InputError

Method = TypeVar("Method", bound=Callable[..., Any])


class _NotOfferedError(InputError, AttributeError):
    """An AttributeError too, since scikit-learn asks `hasattr` what an estimator can do."""


class _RefinedOnly:
    """Unlike scikit-learn's `available_if`, it tells the user the remedy."""

    def __init__(self, method: Any) -> None:
        self.method = method

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        if model is not None and model.algorithm == "paper":
            raise _NotOfferedError(
                f"algorithm='paper' has no {self.method.__name__}. "
                "Use algorithm='refined', or call fit on all the rows."
            )
        return self.method.__get__(model, owner)


def refined_only(method: Method) -> Method:
    return cast(Method, _RefinedOnly(method))
