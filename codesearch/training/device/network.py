"""A device's model in floating point, as it is trained: curves, hidden layers and a softmax."""

import numpy as np
from scipy.spatial.distance import cdist

from codesearch.core.arrays import Array
from codesearch.training.device.inputs import REACH
from codesearch.training.device.shapes import HINGES, L1, L2
from codesearch.training.distillation import loops
from codesearch.training.distillation.network import Network
from codesearch.training.distillation.prototypes import telling_prototypes

_NEAREST, _PROBES = 2.5, 300  # the exponent of a typical row's second prototype at the start; rows
_OUTPUT_RATE, _AXES_RATE, _WIDTH_RATE = 20.0, 0.25, 0.5
_WIDEST_AXIS = 1.5  # in standard deviations, at the start


class DeviceNetwork(Network):
    """Its parts are the levels, two for each hidden layer, and the output layer's.

    Hyperplanes are units × inputs, with biases. Prototypes are inputs × units, with the log of each
    one's γ. Its inputs are `IntegerCurves.places`, in steps.
    """

    def __init__(
        self,
        levels: Array,
        sizes: Array,
        layers: list[tuple[str, int]],
        n_classes: int,
        places: Array,
        rng: np.random.Generator,
    ) -> None:
        """`places` are those of some made-up rows, at which the prototypes start."""
        self.kinds, self._firsts = [kind for kind, _ in layers], np.cumsum(sizes) - sizes
        self.steps: Array | None = None  # Once set, each weight counts as rounded to its step.
        self.bounds: Array | float = np.inf  # of each weight's size, while it does
        starts, rates = [np.r_[levels, 0].astype(np.float32)], [1.0]
        values = self._curves(starts[0], np.ascontiguousarray(places.T))
        for kind, n_units in layers:
            if kind in (L1, L2):
                points = values[:, np.resize(rng.permutation(values.shape[1]), n_units)]
                metric = "cityblock" if kind == L1 else "sqeuclidean"
                reach = np.sort(cdist(values.T[:_PROBES], points.T, metric))[:, 1].mean() or 1.0
                starts += [points, np.full((n_units, 1), np.log(_NEAREST / reach))]
                rates += [1.0, _WIDTH_RATE]
                continue
            if kind == HINGES:
                weights = rng.normal(0, (2 / len(values)) ** 0.5, (n_units, len(values)))
            else:
                weights = np.linalg.eigh(np.atleast_2d(np.cov(values))).eigenvectors.T[::-1][
                    :n_units
                ]
                weights = weights / max(1, (weights @ values).std(axis=1).max() / _WIDEST_AXIS)
            biases = -(weights @ values).mean(axis=1, keepdims=True)
            values = weights @ values + biases
            values = np.maximum(values, 0) if kind == HINGES else values
            starts += [weights, biases]
            rates += [1.0 if kind == HINGES else _AXES_RATE] * 2
        super().__init__(starts, layers[-1][1], n_classes)
        for own, rate in zip(
            self._rates, [*rates, 1.0 if self.kinds[-1] == HINGES else _OUTPUT_RATE], strict=True
        ):
            own[:] = rate

    def activations(self, X: Array) -> list[Array]:
        """Of the curves and of each hidden layer. All are units × rows, as X is."""
        np.clip(self.parts[0], -REACH, REACH, out=self.parts[0])
        found = [self._curves(self.parts[0], X)]
        for kind, weights, terms in zip(
            self.kinds, self.parts[1::2], self.parts[2::2], strict=False
        ):
            inputs = found[-1]
            if kind in (L1, L2):
                values = np.empty((len(terms), X.shape[1]), np.float32)
                if kind == L1:
                    loops.manhattan_exponents(inputs, weights, values)
                else:
                    np.dot(2 * weights.T, inputs, out=values)
                    values -= np.square(inputs).sum(axis=0)
                    values -= np.square(weights).sum(axis=0)[:, None]
                values *= np.exp(terms)
                self._exponents, values = values, np.minimum(values, 0)
                loops.exponentiate(values.ravel())
            else:
                values = weights @ inputs
                values += terms
                if kind == HINGES:
                    np.maximum(values, 0, out=values)
            found.append(values)
        return found

    def scores(self, places: Array) -> Array:
        """Classes × rows: the log-odds."""
        hidden = self.activations(np.ascontiguousarray(places.T))[-1]
        return self.parts[-1][:, :-1] @ hidden + self.parts[-1][:, -1:]

    def leave_rows(self, places: Array) -> None:
        """As `PrototypeNetwork` does, for these training rows."""
        if (kind := self.kinds[-1]) in (L1, L2):
            points = self.activations(np.ascontiguousarray(places.T))[-2].T
            prototypes = self.parts[-3]
            is_telling, nearest = telling_prototypes(points, prototypes.T, kind == L1)
            prototypes[:, is_telling] = points[nearest[is_telling]].mean(axis=1).T

    def held(self) -> Array:
        """Brings the values within their bounds."""
        return np.clip(self.values, -self.bounds, self.bounds, out=self.values)

    def find_slopes(self, X: Array, targets: Array) -> None:
        if self.steps is None:
            return super().find_slopes(X, targets)
        exact = self.held().copy()  # The slopes of the rounded weights move the exact ones.
        np.multiply(np.rint(exact / self.steps), self.steps, out=self.values)
        super().find_slopes(X, targets)
        self.values[:] = exact
        return None

    def _curves(self, levels: Array, X: Array) -> Array:
        values = np.empty((len(self._firsts), X.shape[1]), np.float32)
        loops.along_curves(X, levels, self._firsts, values)
        return values

    def _forward(self, X: Array, hidden: Array) -> None:
        self._found = self.activations(X)
        hidden[:] = self._found[-1]

    def _backward(self, X: Array, hidden: Array, back: Array) -> None:
        for at, kind in reversed(list(enumerate(self.kinds))):
            weights, terms = self.parts[1 + 2 * at : 3 + 2 * at]
            inputs, values = self._found[at : at + 2]
            of_weights, of_terms = self._slopes[1 + 2 * at : 3 + 2 * at]
            if kind in (L1, L2):
                back *= values
                of_terms[:, 0] = np.vecdot(back, self._exponents)
                back *= np.exp(terms)
                if kind == L1:
                    loops.manhattan_slopes(
                        inputs, weights, back, of_inputs := np.empty_like(inputs), of_weights
                    )
                    back = of_inputs
                else:
                    of_weights[:] = 2 * (inputs @ back.T - weights * back.sum(axis=1))
                    back = 2 * (weights @ back - inputs * back.sum(axis=0))
            else:
                if kind == HINGES:
                    back *= values > 0
                np.dot(back, inputs.T, out=of_weights)
                of_terms[:, 0], back = back.sum(axis=1), weights.T @ back
        loops.curve_slopes(X, back, self._firsts, self._slopes[0])
