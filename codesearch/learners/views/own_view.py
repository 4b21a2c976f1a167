"""A user's own view: called with care, and saved without its code."""

import json
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.core.own_parts import OWN, MissingPart, OwnPart
from codesearch.data.features import Features
from codesearch.learners.views.view import BaseView, single


@dataclass(frozen=True, eq=False)
class OwnView(BaseView):
    """`given` is the user's object, which is only ever copied; `fitted` is such a copy.

    A loaded one has neither until `with_code`, and only the `stored` attributes.
    """

    given: Any = None
    fitted: Any = None
    n_outputs: int = 0
    multiply_adds: float = 0.0
    stored: dict[str, Array] = field(default_factory=dict)

    @property
    def kernel(self) -> str:  # type: ignore[override]
        return getattr(self.given, "kernel", BaseView.kernel)

    def suits(self, features: Features) -> bool:
        return True

    def fit(self, features: Features, y: Array, weights: Array, rng: np.random.Generator) -> Self:
        copy = deepcopy(self.given)
        result = OwnPart("view", copy.fit)(_copied(features), y.copy(), weights.copy(), rng)
        view = replace(self, fitted=result if isinstance(result, type(copy)) else copy)
        n_outputs = view.transform(features).shape[1]
        cost = getattr(view.fitted, "cost", features.matrix.shape[1] * n_outputs)
        if not (isinstance(cost, int | float | np.number) and 0 <= cost < np.inf):
            raise OwnPart("view", copy.fit).fault(f"has the cost {cost!r}. Give a number from 0.")
        return replace(view, n_outputs=n_outputs, multiply_adds=float(cost))

    def transform(self, features: Features) -> Array:
        if self.fitted is None:
            return MissingPart("views")()
        part = OwnPart("view", self.fitted.transform)
        return _checked(part, part(_copied(features)), features.matrix.shape[0], self.n_outputs)

    def width(self, n_inputs: int) -> int:
        return self.n_outputs

    @property
    def cost(self) -> float:
        return self.multiply_adds

    def state(self) -> dict[str, Array]:
        """Its arrays, and its other attributes as JSON."""
        if self.fitted is None:
            return self.stored
        arrays, others = {}, {}
        for name, value in getattr(self.fitted, "__dict__", {"__slots__": ()}).items():
            if type(value) is np.ndarray or isinstance(value, np.generic):
                arrays[f"array.{name}"] = np.asarray(value)
                is_plain = not value.dtype.hasobject
            else:
                others[name], is_plain = value, _is_json(value)
            if not is_plain:
                raise InputError(
                    f"The view {self.given.name!r} cannot be saved: its attribute {name!r} is no "
                    "plain data, and a saved model never holds code. Keep only arrays of numbers, "
                    "numbers, strings, and lists or dicts of the last two; or use pickle."
                )
        return arrays | {OWN: np.array(json.dumps([self.n_outputs, self.multiply_adds, others]))}

    def restored(self, state: dict[str, Array], n_inputs: int) -> Self:
        n_outputs, cost, _ = json.loads(str(state[OWN]))
        return replace(self, n_outputs=int(n_outputs), multiply_adds=float(cost), stored=state)

    def with_code(self, given: Any) -> Self:
        """A loaded view, with its stored attributes on a copy of the user's object."""
        fitted, arrays = deepcopy(given), dict(self.stored)
        vars(fitted).update(json.loads(str(arrays.pop(OWN)))[2])
        vars(fitted).update({name.removeprefix("array."): a[()] for name, a in arrays.items()})
        return replace(self, given=given, fitted=fitted)


def _copied(features: Features) -> Features:
    """The view may work in place, and always gets rows in the form that it was fitted on."""
    is_sparse = features.preprocessor and features.preprocessor.gives_sparse
    rows = sparse.csr_matrix(features.matrix) if is_sparse else features.matrix
    return replace(features, matrix=rows.copy())


def _checked(part: OwnPart, result: Any, n_rows: int, width: int) -> Array:
    """`width` is 0 while it is not yet known."""
    try:
        with np.errstate(over="ignore"):
            rows = single(result)
    except (TypeError, ValueError):
        kind = type(result).__name__
        raise part.fault(f"returned a {kind}. Return a dense array of numbers.") from None
    if rows.ndim != 2 or not rows.size or rows.shape != (n_rows, width or rows.shape[1]):
        raise part.fault(
            f"returned the shape {np.shape(result)}. Return {n_rows} rows, one for each sample, "
            f"of {width or 'one or more'} features."
        )
    if not np.isfinite(rows).all():
        raise part.fault("returned NaN or infinity. Return numbers that single precision holds.")
    return rows


def _is_json(value: Any) -> bool:
    """Whether JSON gives the same back, which it does not for a tuple or a key that is a number."""
    try:
        text = json.dumps(value)
    except (TypeError, ValueError):
        return False
    return isinstance(value, float) or json.loads(text) == value
