"""All that the rest of the toolkit knows of a learner."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any, Self

from codesearch.core.arrays import Array, Rows
from codesearch.core.errors import InputError
from codesearch.learners.trainer import Bank, Resources, Trainer, TrainingSet

Arrays = dict[str, Array]


@dataclass(frozen=True)
class Axis:
    """A tuned setting takes the values usual × base^step, for steps from `low` to `high`."""

    base: float
    coarse: tuple[int, ...]  # the steps that are tried first, led by the fallback
    low: int
    high: int
    price: float = 0.0  # the share of the score that each step above 0 must earn


@dataclass(frozen=True)
class Timing:
    """A run's seconds on one core of the benchmarks' machine, fitted to runs there."""

    # Tuning and searching, for each thousand of the search's rows:
    base: float
    per_feature: float
    per_class: float
    # For thousands of rows to the power `time_growth`:
    validation: float
    final_fit: float


@dataclass(frozen=True)
class LearnerSpec:
    """A subclass gives `trainer` and, if its models can be saved, `bank_state` and `load_bank`."""

    name: str
    # As "module.Class", so that predicting with a saved model never imports it.
    estimator_class: str = ""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    takes_view_kernel: bool = False  # whether a column has the kernel that its view names

    grid: Mapping[str, Axis] = field(default_factory=dict)
    tuning_design: str = "ovo"
    tuning_gain: float = 0.002  # the share of the score that a step must gain
    tuning_rows: int = 20_000
    search_rows: int = 3000

    uses_views: bool = False  # unless the user says otherwise
    pools: bool = False  # whether its columns are pooled over the views
    starts: tuple[str, ...] = ("ova", "ovo")  # the classical codes that a search starts from
    # The fitted decoders that compete. Where one is too dear for a code, the next stands in.
    decoders: tuple[tuple[str, ...], ...] = (("learned", "lda"),)
    # One-vs-one + one-vs-all competes once for each: one-vs-all's γ over one-vs-one's.
    gamma_factors: tuple[float, ...] = ()
    prototype_views: tuple[str, ...] = ()  # those in which prototypes would have its kernel
    # Whether its training margins are like new ones, so that a decoder can learn from them.
    trusts_own_margins: bool = False

    takes_sparse: bool = True
    merges_rows: bool = True  # whether a weight acts exactly as so many copies
    needs_scaling: bool = False
    has_gram: bool = False
    has_support: bool = True  # support vectors, or rows that stand in for them
    knows_cost: bool = True
    # The fewest hyperplanes or support vectors of a useful model:
    vectors_per_class: float = 1.0
    vectors_per_row: float = 0.0
    cost_growth: float = 0.9  # A column's cost grows with the rows to this power.
    time_growth: float = 1.2  # The same for the time that it takes to train.
    timing: Timing | None = None
    bytes_per_feature: int = 0  # that a column's fits hold

    def estimator(self, **settings: Any) -> Any:
        """A new estimator with the learner's defaults and these settings."""
        return self.estimator_type()(**{**self.defaults, **settings})

    def estimator_type(self) -> Any:
        """The class of its estimators."""
        module, _, name = self.estimator_class.rpartition(".")
        return getattr(import_module(module), name)

    def serves(self, estimator: Any) -> bool:
        """Class weights of an estimator's own would differ for each column."""
        is_own = type(estimator) is self.estimator_type()
        return is_own and getattr(estimator, "class_weight", None) is None

    def as_given(self, name: str) -> Self:
        """For a user's own estimator, whose settings are all left alone."""
        return replace(
            self,
            name=name,
            grid={},
            takes_view_kernel=False,
            uses_views=False,
            pools=False,
            gamma_factors=(),
            prototype_views=(),
        )

    def trainer(
        self, estimator: Any, data: TrainingSet, resources: Resources, seed: int
    ) -> Trainer:
        """A trainer of columns like this estimator."""
        raise NotImplementedError

    def without_rows(self, estimator: Any) -> Any:
        """The estimator, set so that its columns hold no training row."""
        return estimator

    def usual(self, setting: str, estimator: Any, data: TrainingSet) -> float:
        """The value at step 0 of a tuned setting."""
        return 1.0

    def narrowed(self, estimator: Any, factor: float, data: TrainingSet) -> Any:
        """The estimator with a multiple of its γ."""
        raise InputError("This code has a γ for each column, so it needs an RBF KernelSVM.")

    def peak_cost(self, bank: Any, X: Rows) -> float:
        """The multiply-adds of the dearest of these rows."""
        return bank.cost

    def gradients(self, bank: Any) -> Array | None:
        """Typical gradients of the columns' margins, one in each row; None if unknown."""
        return None

    def bank_state(self, bank: Any) -> tuple[dict[str, Any], Arrays]:
        """Trained columns as JSON values and plain arrays."""
        raise InputError(
            "Only a model of KernelSVM, LinearSVM or HMLSVM columns, trained on features, can be "
            "saved as plain arrays. Use pickle for others."
        )

    def load_bank(self, settings: dict[str, Any], arrays: Arrays, n_features: int) -> Bank:
        """The inverse of `bank_state`. It checks every index that compiled code would follow."""
        raise NotImplementedError
