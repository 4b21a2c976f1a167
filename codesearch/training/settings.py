"""The settings of one run, checked before any work starts."""

from collections.abc import Iterable
from dataclasses import FrozenInstanceError, fields
from typing import Any

from sklearn.metrics import get_scorer_names
from sklearn.utils import get_tags

from codesearch.codes.decoders.catalog import check_decoder, check_loss_applies
from codesearch.codes.decoders.fixed import PLAIN_DECODER, PLAIN_LOSS
from codesearch.core.checks import check_choice
from codesearch.core.declarations import SearchParameters
from codesearch.core.errors import InputError
from codesearch.core.memory import bytes_in, memory_bytes
from codesearch.core.names import DEVICES, METRICS, SPARSE, VIEWS
from codesearch.core.threads import thread_count
from codesearch.data.weights import ClassWeight
from codesearch.learners.catalog import SPECS
from codesearch.learners.trainer import Resources
from codesearch.learners.views.catalog import available_views
from codesearch.objectives.built_in import built_in
from codesearch.search.methods import METHODS
from codesearch.search.moves import MOVES

_USUAL_FLASH = 2**14
_OF_COLUMNS = "keep", "text", "category", "use"


class Settings(SearchParameters):
    """The declared settings, checked. They cannot be changed, but `replace` makes others."""

    def __init__(self, learner: Any = None, **given: Any) -> None:
        super().__init__(learner, **given)
        for one in fields(self):
            if one.metadata["check"] and getattr(self, one.name) is not None:
                one.metadata["check"](one.name, getattr(self, one.name))
        if self.max_bytes == 0:
            raise InputError(f"The size limit is {self.max_size!r}. Give bytes, as in 900 or 16KB.")
        if not callable(self.metric) and self.metric not in get_scorer_names():
            check_choice(
                "metric",
                self.metric,
                METRICS,
                " A scorer of scikit-learn's, or your own, will do too.",
            )
        check_decoder(self.first_decoder, self.usual_loss)
        check_loss_applies(self.decoder, self.loss)
        if self.n_columns and self.max_columns and self.n_columns > self.max_columns:
            raise InputError(
                f"{self.n_columns} columns are asked for, and at most {self.max_columns} are "
                "allowed. Give one of the two limits."
            )
        has_own_view = bool(available_views(self.views).keys() - VIEWS)
        if self.max_size and (callable(self.decoder) or callable(self.loss) or has_own_view):
            raise InputError(
                "A model with your own decoder, loss or view cannot be exported, so it has no "
                "size. Limit its cost instead."
            )
        check_choice("device", self.device or DEVICES[0], DEVICES)
        self._check_search()
        self._check_objective()
        self._check_learner()
        self.resources()

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self):
            raise FrozenInstanceError(f"cannot assign to field {name!r}")
        super().__setattr__(name, value)

    @property
    def objective_decides(self) -> bool:
        """Whether the objective has the last word, so that the comparison only informs."""
        return not isinstance(self.objective, str) or self.objective == "literal"

    @property
    def has_own_metric(self) -> bool:
        """Whether the metric is a scorer or a function."""
        return self.metric not in METRICS

    @property
    def first_decoder(self) -> Any:
        """The one given, or else the plain one, which others may still beat."""
        return self.decoder or PLAIN_DECODER

    @property
    def usual_loss(self) -> Any:
        """The one given, or else the plain one."""
        return self.loss or PLAIN_LOSS

    @property
    def max_bytes(self) -> int | None:
        """The size limit as a number."""
        if self.max_size is None:
            return _USUAL_FLASH if self.device else None
        return bytes_in(self.max_size)

    @property
    def has_budget(self) -> bool:
        """Whether the model's cost or size is limited."""
        return bool(self.max_cost or self.max_size or self.device)

    @property
    def wants_short_code(self) -> bool:
        """Whether a limit or a front may rule out whole classical blocks."""
        return bool(self.n_columns or self.max_columns or self.has_budget or self.pareto)

    @property
    def class_weights(self) -> ClassWeight:
        """Those given, or those that the metric implies."""
        return self.class_weight or ("balanced" if self.metric == "balanced" else None)

    def resources(self, screening: bool = False) -> Resources:
        """What a trainer may use. A search leaves half the memory to its cache of columns."""
        memory = memory_bytes(self.memory)
        return Resources(thread_count(self.n_jobs), memory // 2 if screening else memory, screening)

    @property
    def columns_said(self) -> dict[str, Any]:
        """The columns that each of the settings about them names."""
        return {name: getattr(self, name) for name in _OF_COLUMNS}

    def changed(self, names: Iterable[str]) -> list[str]:
        """Those of these settings that are not at their defaults."""
        defaults = {one.name: one.default for one in fields(self)}
        values = {name: getattr(self, name) for name in names}
        return [
            name
            for name, value in values.items()
            if not (isinstance(value, str | bool | tuple | None) and value == defaults[name])
            and not (isinstance(value, list) and not value and defaults[name] == ())
        ]

    def _check_search(self) -> None:
        if not callable(self.method):
            check_choice("method", self.method, METHODS)
        if self.moves is not None and not (isinstance(self.moves, list | tuple) and self.moves):
            raise InputError(f"moves is {self.moves!r}. Give a list of names and functions.")
        for move in self.moves or ():
            if not callable(move):
                check_choice("A move", move, MOVES)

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
        if self.learner in (None, "auto", SPARSE):
            return
        if isinstance(self.learner, str):
            check_choice("learner", self.learner, [*SPECS, SPARSE, "auto"])
            tuned = SPECS[self.learner].grid
        elif not hasattr(self.learner, "__sklearn_tags__") or isinstance(self.learner, type):
            raise InputError(f"The learner is {self.learner!r}. Give a name or a classifier.")
        elif get_tags(self.learner).input_tags.pairwise:
            raise InputError("The search needs features, not a precomputed kernel. Pass them.")
        else:
            tuned = {}
        for name in ("C", "gamma"):
            if getattr(self, name) is not None and name not in tuned:
                raise InputError(f"{name} does not apply to the learner {self.learner!r}. Omit it.")
