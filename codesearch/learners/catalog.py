"""The learners by name, and which one serves an estimator."""

from collections.abc import Callable
from typing import Any

from codesearch.codes.matrix import ColumnConfig
from codesearch.learners.hmlsvm.trainer import TREES
from codesearch.learners.kernel.spec import KERNEL, POLY, RBF
from codesearch.learners.linear.trainer import LINEAR
from codesearch.learners.ridge.spec import LEAST_SQUARES
from codesearch.learners.spec import LearnerSpec
from codesearch.learners.trainer import Resources, Trainer, TrainingSet

SPECS: dict[str, LearnerSpec] = {
    spec.name: spec for spec in (RBF, KERNEL, POLY, LINEAR, TREES, LEAST_SQUARES)
}
DEFAULT, WITH_GIVEN_GAMMA, FOR_LARGE_DATA = KERNEL.name, RBF.name, LINEAR.name
FOR_REFITS = LINEAR.name

TrainerMaker = Callable[[Any, TrainingSet, Resources, int], Trainer]


def competing(has_views: bool) -> tuple[str, ...]:
    """The learners of "auto", the cheapest first."""
    return LINEAR.name, TREES.name, KERNEL.name if has_views else RBF.name


def spec_of(estimator: Any) -> LearnerSpec:
    """The first learner that serves this estimator, or else the adapter."""
    from codesearch.learners.adapter import adapter_spec  # It imports scikit-learn.

    served = (spec for spec in SPECS.values() if spec.serves(estimator))
    return next(served, None) or adapter_spec(estimator)


def trainer_for(estimator: Any, data: TrainingSet, resources: Resources, seed: int) -> Trainer:
    """A trainer of columns like this estimator."""
    return spec_of(estimator).trainer(estimator, data, resources, seed)


def configured(estimator: Any, config: ColumnConfig, data: TrainingSet) -> Any:
    """The estimator of the columns of one config."""
    if config.learner is not None and type(estimator) is SPECS[config.learner].estimator_type():
        estimator = type(estimator)(**estimator.get_params() | dict(config.settings))
    if config.gamma_factor != 1:
        estimator = spec_of(estimator).narrowed(estimator, config.gamma_factor, data)
    return estimator
