"""Which trainer serves which estimator."""

from typing import Any

from codesearch.learners.adapter import EstimatorTrainer
from codesearch.learners.hmlsvm import HMLSVM
from codesearch.learners.hmlsvm.trainer import TreeTrainer
from codesearch.learners.svm import KernelSVM, LinearSVM
from codesearch.learners.trainer import Resources, Trainer, TrainingSet

NATIVE = {learner.__name__: learner for learner in (KernelSVM, LinearSVM, HMLSVM)}


def is_native(estimator: Any) -> bool:
    """Whether a compiled trainer serves it. Class weights of its own differ for each column."""
    return type(estimator) in NATIVE.values() and estimator.class_weight is None


def trainer_for(estimator: Any, data: TrainingSet, resources: Resources, seed: int) -> Trainer:
    """A trainer of columns like this estimator."""
    if not is_native(estimator):
        return EstimatorTrainer(data, resources, estimator, seed)
    if isinstance(estimator, HMLSVM):
        return TreeTrainer(data, resources, estimator.settings(), seed)
    return estimator._trainer(data, resources)
