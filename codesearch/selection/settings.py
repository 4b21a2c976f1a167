"""The settings of one search, checked before any work starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sklearn.base import clone
from sklearn.utils import get_tags

from codesearch.core.checks import check_choice, check_count, check_positive
from codesearch.core.errors import InputError
from codesearch.core.memory import memory_bytes
from codesearch.core.names import LEARNERS, METHODS, METRICS
from codesearch.core.threads import thread_count
from codesearch.data.weights import ClassWeight
from codesearch.learners.hmlsvm import HMLSVM
from codesearch.learners.svm import KernelSVM, LinearSVM
from codesearch.learners.trainer import Resources
from codesearch.scoring.objectives import built_in
from codesearch.search.loop import Callback

_ESTIMATORS = {
    "rbf": KernelSVM(),
    "linear": LinearSVM(center=True, tol=0.1),
    "poly": KernelSVM(kernel="poly", coef0=1.0),
    "hmlsvm": HMLSVM(n_trees=1),
}
_AUTO = ("linear", "hmlsvm", "rbf")


@dataclass(frozen=True)
class Learner:
    """A column learner, with the names of the settings that are left to tune."""

    name: str
    estimator: Any
    to_tune: tuple[str, ...] = ()

    @property
    def is_linear(self) -> bool:
        """Whether the columns are our linear SVMs."""
        return isinstance(self.estimator, LinearSVM)


@dataclass(frozen=True)
class Settings:
    """The parameters of `ECOCSearch`, which documents them."""

    learner: Any
    n_columns: int | None
    max_columns: int | None
    max_cost: float | None
    objective: Any
    weights: Mapping[str, float] | None
    metric: str
    costs: Any
    class_weight: ClassWeight
    C: float | None
    gamma: float | None
    scale: bool
    method: str
    max_evaluations: int | None
    max_time: float | None
    pareto: bool
    subclasses: bool
    start_from: Any
    callbacks: Sequence[Callback]
    memory: int | str | None
    n_jobs: int | None
    random_state: int

    def __post_init__(self) -> None:
        for name in ("n_columns", "max_columns", "max_evaluations"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        for name in ("max_cost", "C", "gamma", "max_time"):
            if getattr(self, name) is not None:
                check_positive(name, getattr(self, name))
        check_choice("metric", self.metric, METRICS)
        check_choice("method", self.method, METHODS)
        if self.n_columns and self.max_columns and self.n_columns > self.max_columns:
            raise InputError(
                f"{self.n_columns} columns are asked for, and at most {self.max_columns} are "
                "allowed. Give one of the two limits."
            )
        self._check_objective()
        self._check_learner()
        self.resources()

    @property
    def objective_decides(self) -> bool:
        """Whether the objective has the last word, so that the comparison only informs."""
        return not isinstance(self.objective, str) or self.objective == "literal"

    def resources(self, screening: bool = False) -> Resources:
        """What a trainer may use. A search leaves half the memory to its cache of columns."""
        memory = memory_bytes(self.memory)
        return Resources(thread_count(self.n_jobs), memory // 2 if screening else memory, screening)

    def learners(self, is_sparse: bool = False) -> list[Learner]:
        """The learners that compete."""
        if not isinstance(self.learner, str):
            return [Learner(type(self.learner).__name__, self.learner)]
        names = _AUTO if self.learner == "auto" else (self.learner,)
        return [self._named(n) for n in names if not (is_sparse and n == "hmlsvm" != self.learner)]

    def _named(self, name: str) -> Learner:
        wanted = {"linear": ("C",), "hmlsvm": ()}.get(name, ("C", "gamma"))
        given = {key: getattr(self, key) for key in wanted if getattr(self, key) is not None}
        estimator = clone(_ESTIMATORS[name]).set_params(**given)
        return Learner(name, estimator, tuple(key for key in wanted if key not in given))

    def _check_objective(self) -> None:
        if isinstance(self.objective, str):
            built_in(self.objective, self.weights, has_delta=True)
            return
        parts = self.objective if isinstance(self.objective, tuple) else (self.objective,)
        if not parts or not all(map(callable, parts)):
            raise InputError(
                f"The objective is {self.objective!r}. Give a name, a function of a candidate, "
                "or a tuple of such functions."
            )
        if self.weights:
            raise InputError("Weights belong to the built-in objectives. Put them in your own.")

    def _check_learner(self) -> None:
        if isinstance(self.learner, str):
            check_choice("learner", self.learner, [*LEARNERS, "auto"])
            unused = {"linear": ["gamma"], "hmlsvm": ["C", "gamma"]}.get(self.learner, [])
        elif not hasattr(self.learner, "__sklearn_tags__") or isinstance(self.learner, type):
            raise InputError(f"The learner is {self.learner!r}. Give a name or a classifier.")
        elif get_tags(self.learner).input_tags.pairwise:
            raise InputError("The search needs features, not a precomputed kernel. Pass them.")
        else:
            unused = ["C", "gamma"]
        for name in unused:
            if getattr(self, name) is not None:
                raise InputError(f"{name} does not apply to the learner {self.learner!r}. Omit it.")
