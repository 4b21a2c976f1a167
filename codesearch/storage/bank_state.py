"""Trained columns as JSON values and plain arrays, and back."""

from dataclasses import asdict
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.learners.hmlsvm import Forest
from codesearch.learners.hmlsvm.trainer import ForestBank
from codesearch.learners.kernel.bank import KernelBank
from codesearch.learners.kernel.kernels import Kernel
from codesearch.learners.linear.trainer import LinearBank
from codesearch.learners.trainer import Bank

Arrays = dict[str, Array]


def bank_to_state(bank: Bank) -> tuple[dict[str, Any], Arrays]:
    """Only our own learners are plain arrays."""
    if isinstance(bank, LinearBank):
        return {"kind": "linear"}, {"weights": bank.weights, "biases": bank.biases}
    if isinstance(bank, ForestBank):
        return {"kind": "trees", "cost": bank.cost}, bank.forest.to_arrays()
    if isinstance(bank, KernelBank):
        arrays = _packed("vectors", bank.vectors) | _packed("coefficients", bank.coefficients)
        arrays |= {} if bank.gamma_factors is None else {"gamma_factors": bank.gamma_factors}
        return {"kind": "kernel", "kernel": asdict(bank.kernel)}, arrays | {"biases": bank.biases}
    raise InputError(
        "Only a model of KernelSVM, LinearSVM or HMLSVM columns, trained on features, can be "
        "saved as plain arrays. Use pickle for others."
    )


def bank_from_state(settings: dict[str, Any], arrays: Arrays, n_features: int) -> Bank:
    """Checks every index that compiled code would follow."""
    if settings["kind"] == "linear":
        return LinearBank(arrays["weights"], arrays["biases"])
    if settings["kind"] == "trees":
        return ForestBank(Forest.from_arrays(arrays, n_features), float(settings["cost"]))
    vectors, coefficients = _unpacked("vectors", arrays), _unpacked("coefficients", arrays)
    if coefficients.shape != (len(arrays["biases"]), vectors.shape[0]):
        raise ValueError("the coefficients do not fit the support vectors")
    return KernelBank(
        Kernel(**settings["kernel"]),
        vectors,
        coefficients,
        arrays["biases"],
        arrays.get("gamma_factors"),
    )


def _packed(name: str, matrix: Any) -> Arrays:
    if not sparse.issparse(matrix):
        return {name: matrix}
    return {
        f"{name}.{part}": np.asarray(getattr(matrix, part))
        for part in ("data", "indices", "indptr", "shape")
    }


def _unpacked(name: str, arrays: Arrays) -> Any:
    if name in arrays:
        return arrays[name]
    parts = tuple(arrays[f"{name}.{part}"] for part in ("data", "indices", "indptr"))
    matrix = sparse.csr_array(parts, shape=tuple(arrays[f"{name}.shape"]))
    matrix.check_format(full_check=True)
    return matrix
