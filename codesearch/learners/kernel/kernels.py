"""Kernel functions, and blocks of their values."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows
from codesearch.core.checks import check_positive
from codesearch.core.errors import InputError
from codesearch.learners.kernel import manhattan
from codesearch.learners.kernel.loops import exponentiate, exponents_from_dots, raise_exponents

RADIAL_KERNELS = ("rbf", "laplacian")
KERNELS = (*RADIAL_KERNELS, "linear", "poly", "precomputed")
SINGLE_EPSILON = 2.0**-24
TIP = 1e-3  # Rounds a power's peak, or else rounding errors would decide a repeated row's value.
# Products of smaller kernel values go subnormal, and those are slow.
LARGEST_EXPONENT = 20.0
_TILE = 2**16  # dot products computed at a time, so that they stay in the cache


@dataclass(frozen=True)
class Points:
    """Rows in double precision, with their squared norms."""

    values: Rows
    norms: Array

    @classmethod
    def of(cls, X: Rows, origin: Array | None = None) -> "Points":
        """The rows of X, seen from the origin if there is one."""
        if origin is not None:
            X = dense(X) - origin
        X = X.astype(np.float64, copy=False)
        return cls(X, squared_norms(X))

    def __getitem__(self, rows: Array | slice) -> "Points":
        return Points(self.values[rows], self.norms[rows])

    def __len__(self) -> int:
        return len(self.norms)


@dataclass(frozen=True)
class Kernel:
    """exp(−γ‖x − x′‖²) as `powered`, exp(−γ‖x − x′‖₁), x·x′, or (γ x·x′ + coef0)^degree."""

    name: str
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0
    power: float = 2.0

    @property
    def is_radial(self) -> bool:
        """Whether it depends on the distance alone."""
        return self.name in RADIAL_KERNELS

    def origin(self, X: Rows) -> Array | None:
        """A point to measure from. Distances ignore a shift, and lose less near zero."""
        if not self.is_radial or sparse.issparse(X):
            return None
        return X.mean(axis=0, dtype=np.float64)

    def diagonal(self, points: Points) -> Array:
        """K(x, x) for each point."""
        return np.ones(len(points)) if self.is_radial else self._of_dots(points.norms)

    def matrix(self, left: Points, right: Points) -> Array:
        """All kernel values between two sets of points, in double precision."""
        if self.name == "laplacian":
            exponents = manhattan.distances(left.values, right.values)
            exponents *= -self.gamma
            return np.exp(np.maximum(exponents, -700, out=exponents), out=exponents)
        dots = dense(left.values @ right.values.T)
        if self.name != "rbf":
            return self._of_dots(dots)
        dots *= 2
        dots -= left.norms[:, None]
        dots -= right.norms
        dots *= self.gamma
        return np.exp(np.clip(powered(dots, self.power), -700, 0, out=dots), out=dots)

    def fill(self, left: Points, right: Points, out: Array) -> None:
        """Write the kernel values into `out`, which must be contiguous, in its precision."""
        if self.name != "rbf" or out.dtype == np.float64:
            out[:] = self.matrix(left, right)
            return
        width = len(right) if sparse.issparse(right.values) else max(256, _TILE // len(left))
        for start in range(0, len(right), width):
            part = right[start : start + width]
            dots = np.ascontiguousarray(dense(left.values @ part.values.T))
            exponents_from_dots(dots, left.norms, part.norms, self.gamma, out, start)
        exponentiate(powered(out, self.power).reshape(-1))

    def rounding_spread(self, points: Points) -> Array:
        """Near each point, how many roundings' worth single precision changes a radial value by."""
        if self.name == "laplacian":
            # Each feature's term rounds a sum again, which is at most γ‖x‖₁ and mostly far less.
            roots = points.values.shape[1] ** 0.5
            return 1 + (2 + roots / 4) * self.gamma * np.abs(points.values).sum(axis=1)
        return 1 + 2 * self.gamma * points.norms

    def _of_dots(self, dots: Array) -> Array:
        return dots if self.name == "linear" else (self.gamma * dots + self.coef0) ** self.degree


def checked_power(power: float, kernel: str) -> float:
    """Above 2 the kernel would not be positive definite."""
    check_positive("power", power)
    if power > 2:
        raise InputError(f"power is {power!r}. Use a number above 0, and 2 at most.")
    return float(power) if kernel == "rbf" else 2.0


def powered(exponents: Array, power: float) -> Array:
    """Turn each −t = −γ‖x − x′‖² into `TIP`^(power / 2) − (t + `TIP`)^(power / 2), in place."""
    if power == 2:
        return exponents
    if exponents.dtype == np.float32 and exponents.flags.c_contiguous:
        raise_exponents(exponents.reshape(-1), np.float32(power / 2), np.float32(TIP))
    else:
        np.log(TIP - np.minimum(exponents, 0), out=exponents)
        np.subtract(TIP ** (power / 2), np.exp(power / 2 * exponents), out=exponents)
    return exponents


def exponent_factors(points: Points, gamma: float) -> Array:
    """Dense points with two extra entries, in single precision.

    One point's factors times another's `swapped_extras` give the whole exponent −γ‖x − x′‖².
    """
    factors = np.empty((len(points), points.values.shape[1] + 2), np.float32)
    np.multiply(points.values, (2 * gamma) ** 0.5, out=factors[:, :-2])
    factors[:, -2], factors[:, -1] = -gamma * points.norms, 1
    return factors


def swapped_extras(factors: Array) -> Array:
    """The other side of the product that `exponent_factors` describes."""
    swapped = factors.copy()
    swapped[:, -2:] = factors[:, :-3:-1]
    return swapped


def stretched(points: Points, gamma: float) -> Array:
    """Dense points in single precision, whose L1 distances are the exponents γ‖x − x′‖₁."""
    return np.multiply(points.values, gamma, out=np.empty(points.values.shape, np.float32))


def dense(X: Rows) -> Array:
    """X as an array."""
    return X.toarray() if sparse.issparse(X) else X


def squared_norms(X: Rows) -> Array:
    """‖x‖² for each row, in double precision."""
    if sparse.issparse(X):
        return np.asarray(X.multiply(X).sum(axis=1), dtype=np.float64).ravel()
    return np.einsum("ij,ij->i", X, X, dtype=np.float64)


def scale_gamma(X: Rows, weights: Array, kernel: str = "rbf") -> float:
    """1 / (features × variance of all entries), which scikit-learn calls gamma="scale".

    For the Laplacian kernel, about 1 / (the mean L1 distance between two rows).
    """
    if kernel == "laplacian":
        # For normal features, two rows are √2 times as far apart as a row and the mean.
        distance = 2**0.5 * _mean_deviation(X, weights / weights.sum())
        return 1 / distance if distance > 0 else 1.0
    n_features = X.shape[1]
    mean = np.average(np.asarray(X.sum(axis=1, dtype=np.float64)).ravel(), weights=weights)
    mean /= n_features
    if sparse.issparse(X):
        spread = np.average(squared_norms(X), weights=weights) - n_features * mean**2
    else:
        spread = np.average(squared_norms(X - mean), weights=weights)
    return float(1 / spread) if spread > 0 else 1.0


def _mean_deviation(X: Rows, shares: Array) -> float:
    """The mean L1 distance from a row to the mean row."""
    if sparse.issparse(X):
        return float(shares @ manhattan.distances(X, (X.T @ shares)[None])[:, 0])
    deviations = X - X[np.argmax(shares)].astype(np.float64)  # exactly 0 for a constant feature
    deviations -= shares @ deviations
    return float(shares @ np.abs(deviations, out=deviations).sum(axis=1))
