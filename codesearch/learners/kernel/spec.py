"""The kernel learners: RBF, polynomial, and a kernel for each view."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows
from codesearch.learners.kernel.bank import KernelBank
from codesearch.learners.kernel.kernels import TIP, Kernel, Points, dense
from codesearch.learners.kernel.manhattan import distance_slopes
from codesearch.learners.spec import Arrays, Axis, LearnerSpec, Timing
from codesearch.learners.trainer import Bank, Resources, Trainer, TrainingSet

_PROBES, _PROBE_WORK = (50, 1000), 2e8  # support vectors at which a gradient is taken
_TIMING = Timing(3.5, 0.035, 0.08, 0.1, 0.02)


def margin_gradients(
    kernel: Kernel, points: Rows, vectors: Rows, betas: Array, values: Array
) -> Array:
    """Points × features. `values` are the kernel's, as points × support vectors."""
    if kernel.name == "linear":
        values = np.ones_like(values)
    elif kernel.name == "poly":
        values = (kernel.gamma * dense(points @ vectors.T) + kernel.coef0) ** (kernel.degree - 1)
    elif kernel.power != 2:
        raised = TIP ** (kernel.power / 2) - np.log(np.maximum(values, 1e-300))
        values = values * raised ** (1 - 2 / kernel.power)
    terms = np.ascontiguousarray(values * betas, np.float32)
    if kernel.name == "laplacian":
        return -distance_slopes(terms, dense(points), dense(vectors))
    sums = dense(terms @ vectors)
    return sums - terms.sum(axis=1)[:, None] * dense(points) if kernel.name == "rbf" else sums


@dataclass(frozen=True)
class KernelSpec(LearnerSpec):
    """Columns of `KernelSVM`."""

    estimator_class: str = "codesearch.learners.svm.KernelSVM"
    has_gram: bool = True
    vectors_per_row: float = 0.05
    time_growth: float = 2.0
    timing: Timing | None = _TIMING

    def trainer(
        self, estimator: Any, data: TrainingSet, resources: Resources, seed: int
    ) -> Trainer:
        return estimator._trainer(data, resources)

    def without_rows(self, estimator: Any) -> Any:
        return self.estimator(**estimator.get_params() | {"merge_vectors": True})

    def usual(self, setting: str, estimator: Any, data: TrainingSet) -> float:
        return _gamma(estimator, data) if setting == "gamma" else 1.0

    def narrowed(self, estimator: Any, factor: float, data: TrainingSet) -> Any:
        if estimator.kernel != "rbf":
            return super().narrowed(estimator, factor, data)
        settings = estimator.get_params() | {"gamma": factor * _gamma(estimator, data)}
        return self.estimator(**settings)

    def gradients(self, bank: Any) -> Array | None:
        if not isinstance(bank, KernelBank) or not bank.coefficients.nnz:
            return None
        terms, parts = bank.coefficients.tocoo(), []
        count = int(np.clip(_PROBE_WORK / bank.vectors.size, *_PROBES))
        probes = np.random.default_rng(0).permutation(terms.nnz)[:count]
        for column in np.unique(terms.row[probes]):
            own = bank.coefficients[[column]]
            points = bank.vectors[terms.col[probes[terms.row[probes] == column]]]
            vectors = bank.vectors[own.indices]
            values = bank.kernel.matrix(Points.of(points), Points.of(vectors))
            part = margin_gradients(bank.kernel, points, vectors, own.data, values)
            parts.append(part / (np.sqrt(np.square(part).sum(axis=1).mean()) or 1.0))
        return np.vstack(parts)

    def bank_state(self, bank: Any) -> tuple[dict[str, Any], Arrays]:
        if not isinstance(bank, KernelBank):
            return super().bank_state(bank)
        arrays = packed("vectors", bank.vectors) | packed("coefficients", bank.coefficients)
        settings = {"kernel": asdict(bank.kernel), "holds_rows": bank.holds_rows}
        return settings, arrays | {"biases": bank.biases}

    def load_bank(self, settings: dict[str, Any], arrays: Arrays, n_features: int) -> Bank:
        vectors, coefficients = unpacked("vectors", arrays), unpacked("coefficients", arrays)
        if coefficients.shape != (len(arrays["biases"]), vectors.shape[0]):
            raise ValueError("the coefficients do not fit the support vectors")
        if vectors.shape[1:] != (n_features,):
            raise ValueError("the support vectors do not fit the features")
        kernel, holds_rows = Kernel(**settings["kernel"]), bool(settings.get("holds_rows", True))
        return KernelBank(kernel, vectors, coefficients, arrays["biases"], holds_rows=holds_rows)


_ROOT_TEN = 10**0.5
RBF = KernelSpec(
    "rbf",
    grid={"C": Axis(_ROOT_TEN, (2, 0, 4), -3, 7), "gamma": Axis(2, (0, -2, 2, -4, 4), -9, 7)},
    # The two codes err on different rows, the more so when one-vs-all has the narrower kernel.
    gamma_factors=(4.0, 2.0, 8.0),
    prototype_views=("weighted", "whitened"),
)
POLY = KernelSpec(
    "poly",
    defaults={"kernel": "poly", "coef0": 1.0},
    grid={"C": Axis(_ROOT_TEN, (0, 2, -2), -6, 6), "gamma": Axis(2, (0, -2, -4, 2), -9, 3)},
)
KERNEL = replace(
    RBF,
    name="kernel",
    takes_view_kernel=True,
    grid={"C": Axis(4, (2,), -1, 5), "gamma": Axis(2, (0, 2), -7, 6)},
    tuning_design="ova",
    tuning_gain=0.01,
    tuning_rows=4000,
    uses_views=True,
    pools=True,
    timing=Timing(2.4, 0.018, 0.06, 0.08, 0.02),
    decoders=(),  # Columns that were chosen by held-out margins leave nothing to correct.
    gamma_factors=(1.0,),
    prototype_views=("weighted", "whitened", "ranked"),
)


def _gamma(estimator: Any, data: TrainingSet) -> float:
    return estimator._trainer(data, Resources()).settings.kernel.gamma


def packed(name: str, matrix: Any) -> Arrays:
    """A dense or CSR matrix as plain arrays."""
    if not sparse.issparse(matrix):
        return {name: matrix}
    return {
        f"{name}.{part}": np.asarray(getattr(matrix, part))
        for part in ("data", "indices", "indptr", "shape")
    }


def unpacked(name: str, arrays: Arrays) -> Any:
    """The inverse of `packed`, with every index checked."""
    if name in arrays:
        return arrays[name]
    parts = tuple(arrays[f"{name}.{part}"] for part in ("data", "indices", "indptr"))
    matrix = sparse.csr_array(parts, shape=tuple(arrays[f"{name}.shape"]))
    matrix.check_format(full_check=True)
    return matrix
