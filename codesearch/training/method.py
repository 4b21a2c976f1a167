"""What a training method gives a run, and what it gets from it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any, NamedTuple, cast

import numpy as np

from codesearch.codes.matrix import CodingMatrix
from codesearch.core.arrays import Array
from codesearch.learners.catalog import TrainerMaker, trainer_for
from codesearch.model.model import Model
from codesearch.objectives.metrics import Metric, cost_table
from codesearch.objectives.own_metric import OwnMetric
from codesearch.search.state import SearchState
from codesearch.training.held_out import HeldOutAnswers
from codesearch.training.judge import BaselineRows
from codesearch.training.plan import Plan
from codesearch.training.routed.blocks import JobRunner
from codesearch.training.samples import Samples
from codesearch.training.settings import Settings
from codesearch.training.shape import DataShape
from codesearch.training.updating import Updater

# The settings that only steer a search. Every method that searches follows them, so that none
# of them changes the learner.
STEERING = frozenset({"objective", "weights", "method", "moves", "population", "patience"}) | {
    "start_from",
    "max_evaluations",
    "callbacks",
}
# Those that every method follows.
COMMON = frozenset({"keep", "text", "category", "use", "metric", "class_weight", "max_time"}) | {
    "scheme",
    "random_state",
    "n_jobs",
    "memory",
}


@dataclass(frozen=True)
class Workers:
    """Where a run's columns and blocks are trained: by default, on this machine's threads."""

    new_trainer: TrainerMaker = trainer_for  # of a search's single columns
    runner: JobRunner | None = None  # of blocks


class Journal:
    """Where a run keeps what a resume needs. This one keeps nothing."""

    def recall(self, learner: str) -> tuple[Any, SearchState | None]:
        """A learner's tuned settings and search state, as far as they were kept."""
        return None, None

    def keep(self, learner: str, tuned: Any, state: SearchState | None) -> None:
        """Note a point to resume from. The state will change after this call."""

    def flush(self, best: CodingMatrix, labels: Array) -> None:
        """A search has ended, perhaps early: store the last point, and the best code so far."""


@dataclass(frozen=True)
class Run:
    """A plan with its rows. A method may add its own split of them."""

    plan: Plan
    samples: Samples
    metric: Metric
    _: KW_ONLY
    method: Any = None
    warnings: tuple[str, ...] = ()  # about the data
    workers: Workers = field(default_factory=Workers)

    def check_saving(self) -> None:
        """Refuse now what a run folder could not hold later."""


class Clock(NamedTuple):
    """A run's start, and the seconds that it has."""

    started: float
    seconds: float

    def at(self, share: float) -> float:
        """The moment when this share of the time is used."""
        return self.started + share * self.seconds


@dataclass(eq=False)
class Finalist:
    """A code that has competed. The run adds what its answers show to its `figures`."""

    figures: dict[str, Any]
    model: Model | None  # None for a code that was trained only to be compared
    estimator: Any = None  # the learner that a refit would take
    answers: HeldOutAnswers | None = None
    is_judged: Any = None  # for each of the answers, whether it had no say in the code


@dataclass
class Contest:
    """What a method has found. After an interruption its winner may have no answers."""

    winner: Finalist
    n_rows: tuple[int, int]  # that were validated on, and that were searched on
    rivals: list[Finalist] = field(default_factory=list)
    front: list[Finalist] = field(default_factory=list)
    baseline_rows: BaselineRows | None = None
    rises: Callable[[], Array | None] = lambda: None  # in the error, for each shuffled column
    optimism: float = 0.0  # what the winner's figure gains from being the best of several
    measure: str = "Brier score"  # what decided among codes that the metric could not tell apart
    column_errors: Array | None = None
    # Why the search ended: "converged", "evaluations", "exhausted", "time", "callback",
    # "skipped", "interrupted" or "objective failed".
    stopped: str = "skipped"
    failure: BaseException | None = None
    search_best: Any = None  # the search's best matrix, in case no finalist has it
    history: list[dict[str, Any]] = field(default_factory=list)
    work: dict[str, float] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)  # the method's own, for the record
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def comparison(self) -> list[Finalist]:
        """The winner and its rivals, if they were judged."""
        return [] if self.winner.answers is None else [self.winner, *self.rivals]

    @property
    def searched(self) -> Finalist | None:
        """The searched code, whether or not it won; that of the winner's learner, if any."""
        found = [one for one in (self.winner, *self.rivals) if one.figures["code"] == "searched"]
        learner = self.winner.figures["learner"]
        return min(found, key=lambda one: one.figures["learner"] != learner, default=None)

    @property
    def searched_matrix(self) -> Any:
        """The search's best matrix, or the winner's where nothing was searched."""
        if self.searched is None and self.search_best is not None:
            return self.search_best
        return cast(Model, (self.searched or self.winner).model).scorer.code.entries


class Method(ABC):
    """One way to find a model. Each lives in a folder of its own, and is named in `methods.py`."""

    kind: str  # of the scorers that it makes
    title: str  # names it in a sentence
    follows: frozenset[str]  # the settings that it can follow
    updater: type[Updater]
    keeps_journal = False  # Otherwise a resumed run takes each step again, helped by `core.memo`.

    def is_demanded(self, settings: Settings) -> bool:
        """Whether the settings leave no other method."""
        return False

    def suits(self, settings: Settings, shape: DataShape) -> bool:
        """Whether it is the better choice for such data, before the methods that follow it."""
        return self.is_demanded(settings)

    def obstacles(self, settings: Settings, shape: DataShape | None = None) -> list[str]:
        """The settings that were given, and that it cannot follow."""
        return settings.changed(
            one.name for one in fields(settings) if one.name not in self.follows
        )

    @abstractmethod
    def prepare(self, settings: Settings, samples: Samples, X: Any, notes: list[str]) -> Run:
        """The plan and the split of these samples, which were made from the user's X."""

    @abstractmethod
    def contest(self, run: Any, journal: Journal, clock: Clock) -> Contest:
        """Search, and fit the best code on all rows."""


def metric_of(settings: Settings, samples: Samples) -> Metric:
    """The metric that the user wants low."""
    costs = cost_table(settings.costs, samples.labels)
    if not settings.has_own_metric:
        return Metric.of(settings.metric, costs, samples.positions)
    own = OwnMetric(settings.metric, samples.labels)
    own.loss_of_constant(np.arange(len(samples.labels)), 0)  # A fault must show before the search.
    return Metric("error", costs, own=own)
