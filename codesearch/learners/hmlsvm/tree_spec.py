"""The HMLSVM learner."""

from dataclasses import dataclass
from typing import Any

from codesearch.core.arrays import Array, Rows
from codesearch.core.seeds import seed_of
from codesearch.learners.hmlsvm.forest import Forest
from codesearch.learners.hmlsvm.tree_trainer import ForestBank, TreeTrainer
from codesearch.learners.spec import Arrays, LearnerSpec, Pace
from codesearch.learners.trainer import Bank, Resources, Trainer, TrainingSet


@dataclass(frozen=True)
class TreeSpec(LearnerSpec):
    """Columns of `HMLSVM`. Their cost is a mean over rows."""

    def trainer(
        self, estimator: Any, data: TrainingSet, resources: Resources, seed: int
    ) -> Trainer:
        own_seed = 0 if estimator.random_state is None else seed_of(estimator.random_state)
        return TreeTrainer(data, resources, estimator.settings(), (seed + own_seed) % 2**32)

    def peak_cost(self, bank: Any, X: Rows) -> float:
        return float(bank.forest.planes_met(X).sum(axis=1).max() * X.shape[1])

    def gradients(self, bank: Any) -> Array:
        return bank.forest.planes[:, :-1]

    def bank_state(self, bank: Any) -> tuple[dict[str, Any], Arrays]:
        return {"cost": bank.cost}, bank.forest.to_arrays()

    def load_bank(self, settings: dict[str, Any], arrays: Arrays, n_features: int) -> Bank:
        return ForestBank(Forest.from_arrays(arrays, n_features), float(settings["cost"]))


TREES = TreeSpec(
    "hmlsvm",
    "codesearch.learners.hmlsvm.hmlsvm.HMLSVM",
    defaults={"n_trees": 1},
    tuning_design="ova",
    tuning_rows=2000,
    uses_views=True,
    starts=("ova", "dense"),
    vectors_per_class=4,
    takes_sparse=False,
    needs_scaling=True,
    pace=Pace(15.0, 0.15, 1.0, 2.5, 0.3),
)
