"""The linear learner."""

from dataclasses import dataclass
from typing import Any

from codesearch.core.arrays import Array
from codesearch.learners.linear.linear_trainer import LinearBank
from codesearch.learners.spec import Arrays, Axis, LearnerSpec, Pace
from codesearch.learners.trainer import Bank, Resources, Trainer, TrainingSet


@dataclass(frozen=True)
class LinearSpec(LearnerSpec):
    """Columns of `LinearSVM`."""

    def trainer(
        self, estimator: Any, data: TrainingSet, resources: Resources, seed: int
    ) -> Trainer:
        return estimator._trainer(data, resources)

    def gradients(self, bank: Any) -> Array:
        return bank.weights

    def bank_state(self, bank: Any) -> tuple[dict[str, Any], Arrays]:
        return {}, {"weights": bank.weights, "biases": bank.biases}

    def load_bank(self, settings: dict[str, Any], arrays: Arrays, n_features: int) -> Bank:
        return LinearBank(arrays["weights"], arrays["biases"])


LINEAR = LinearSpec(
    "linear",
    "codesearch.learners.svm.LinearSVM",
    defaults={"center": True, "tol": 0.1},
    grid={"C": Axis(10**0.5, (0, -2, 2, -4), -7, 2, price=0.06)},  # A fit's time grows with C.
    search_rows=4000,
    decoders=(("learned",), ("lda",)),
    trusts_own_margins=True,
    cost_growth=0.0,
    bytes_per_feature=64,
    pace=Pace(9.0, 0.02, 0.03, 0.3, 0.02),
)
