"""Which learners a run tries, and in which views."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from sklearn.base import clone

from codesearch.codes.matrix import PLAIN, ColumnConfig
from codesearch.core.errors import InputError
from codesearch.core.names import SPARSE, STANDARD
from codesearch.learners import catalog
from codesearch.learners.spec import LearnerSpec
from codesearch.learners.views.catalog import available_views, usual_views
from codesearch.learners.views.view import BaseView
from codesearch.training.settings import Settings
from codesearch.training.shape import DataShape

Tuned = dict[str, dict[str, float]]  # the settings of each view that is worth keeping, best first

# Past any of these, kernel columns would not finish in a coffee break.
_KERNEL_ROWS, _KERNEL_CLASSES = 200_000, 200


@dataclass(frozen=True, eq=False)
class LearnerPlan:
    """A learner's part in a run. Tuning fills in its `configs`, one for each view, best first."""

    spec: LearnerSpec
    estimator: Any
    views: Mapping[str, BaseView] = field(default_factory=partial(available_views, "none"))
    given: Mapping[str, float] = field(default_factory=dict)  # settings that the user fixed
    starts: tuple[str, ...] = ()  # the classical codes that its search starts from, in each view
    rivals: tuple[str, ...] = ()  # those that the searched code is compared with
    pooled: tuple[str, ...] = ()  # the parts that each view offers to the pooled code
    climbs: bool = True  # whether the settings that a view has learned are tuned further
    decoders: tuple[tuple[str, ...], ...] = ()  # fitted ones that compete with the plain one
    configs: tuple[ColumnConfig, ...] = (PLAIN,)

    @property
    def name(self) -> str:
        """As tables show it."""
        return self.spec.name

    @property
    def learns_views(self) -> bool:
        """Whether it has any view but the standard one."""
        return list(self.views) != [STANDARD]

    def to_tune(self, view: str) -> list[str]:
        """A given γ is the standard view's: the others measure distance in their own ways."""
        fixed = [name for name in self.given if view == STANDARD or name != "gamma"]
        return [name for name in self.spec.grid if name not in fixed]

    def config(self, view: str, tuned: Mapping[str, float]) -> ColumnConfig:
        """Of this view's columns, with these tuned settings."""
        settings: dict[str, Any] = {**self.given, **tuned}
        if self.spec.takes_view_kernel:
            settings["kernel"] = self.views[view].kernel
        name = self.name if self.name in catalog.SPECS else None
        return ColumnConfig(view, name, tuple(sorted(settings.items())))

    def with_settings(self, tuned: Tuned) -> "LearnerPlan":
        """The estimator gets the standard view's settings, or else the best view's."""
        main = STANDARD if STANDARD in tuned else next(iter(tuned))
        estimator = clone(self.estimator).set_params(
            **dict(self.config(main, tuned[main]).settings)
        )
        configs = tuple(self.config(view, own) for view, own in tuned.items())
        return replace(
            self, estimator=estimator, configs=configs if self.learns_views else (PLAIN,)
        )


def default_learner(has_gamma: bool, has_budget: bool) -> str:
    """Where the user names none, and the data is not too large for it."""
    if has_gamma:
        return catalog.WITH_GIVEN_GAMMA
    return "auto" if has_budget else catalog.DEFAULT


def learner_specs(settings: Settings) -> list[LearnerSpec]:
    """The learners that compete, the cheapest first, as far as the settings tell."""
    learner = settings.learner
    if learner in (None, SPARSE):  # A sparse code has its rows prepared as the default has.
        learner = default_learner(
            settings.gamma is not None, settings.has_budget and not settings.device
        )
    if not isinstance(learner, str):
        return [catalog.spec_of(learner).as_given(type(learner).__name__)]
    names = catalog.competing(has_views=list(available_views(settings.views)) != [STANDARD])
    return [catalog.SPECS[name] for name in (names if learner == "auto" else [learner])]


def is_small(settings: Settings) -> bool:
    """Whether the model is made to be exported."""
    return bool(settings.has_budget or settings.int8 or settings.pareto)


def needs_plain_features(settings: Settings) -> bool:
    """Whether the model is for a device, or its learner takes no sparse rows."""
    is_plain = is_small(settings) or not any(spec.takes_sparse for spec in learner_specs(settings))
    if is_plain and settings.encoder:
        raise InputError(
            "A small model, or one of this learner, has no use for an encoder. Leave out the "
            "encoder, or the limit and the learner."
        )
    return is_plain


def too_much_for_kernels(shape: DataShape) -> str | None:
    """What the data has too many of, if anything."""
    if shape.n_rows > _KERNEL_ROWS:
        return f"{shape.n_rows:,} rows"
    if shape.n_classes > _KERNEL_CLASSES:
        return f"{shape.n_classes:,} classes"
    if shape.is_wide_and_sparse:
        return f"{shape.n_features:,} sparse features"
    return None


def share_of_limit(n_weights: float, settings: Settings) -> float:
    """The part of the tighter limit, of cost or size, that so many weights take."""
    n_bytes = n_weights * (1 if settings.int8 else 4)
    return max(
        n_weights / (settings.max_cost or math.inf), n_bytes / (settings.max_bytes or math.inf)
    )


def plan_learners(settings: Settings, shape: DataShape, notes: list[str]) -> list[LearnerPlan]:
    """The learners that compete on this data, with their views."""
    first, *others = learner_specs(settings)
    is_free = settings.learner is None and settings.gamma is None
    if is_free and (excess := too_much_for_kernels(shape)):
        first, others = catalog.SPECS[catalog.FOR_LARGE_DATA], []
        notes.append(f"With {excess}, the learner is {first.name}. Name another to use it instead.")
    if is_small(settings) and not first.knows_cost:
        raise InputError(
            f"The prediction cost of {first.name} is unknown, so it cannot be limited or traded "
            "off, and its weights cannot be rounded. Limit the number of columns instead."
        )
    if settings.has_budget and not first.estimator_class:
        notes.append(
            f"{first.name} columns keep training rows, and cannot be exported. For a model "
            "that holds none, name a built-in learner."
        )
    specs = [first]
    for spec in others:
        n_vectors = max(
            spec.vectors_per_class * shape.n_classes, spec.vectors_per_row * shape.n_rows
        )
        if share_of_limit(n_vectors * shape.n_features, settings) > 1:
            notes.append(f"Plain {spec.name} columns are left out: far over the limit.")
        elif spec.takes_sparse or not shape.is_sparse:
            specs.append(spec)
    return [_in_views(spec, settings, shape, notes) for spec in specs]


def _in_views(
    spec: LearnerSpec, settings: Settings, shape: DataShape, notes: list[str]
) -> LearnerPlan:
    given = {n: getattr(settings, n) for n in spec.grid if getattr(settings, n, None) is not None}
    wanted, features = available_views(settings.views), shape.blank_features()
    if settings.views in (None, "auto"):
        wanted = usual_views(is_pooled=spec.pools and not (settings.has_budget or settings.pareto))
    # Every learned view rescales the features, and has a γ of its own.
    if settings.views is None and not (spec.uses_views and settings.scale and "gamma" not in given):
        wanted = {}
    views = {name: view for name, view in wanted.items() if view.suits(features)}
    if len(views) < len(wanted) and settings.views not in (None, "auto"):
        unsuited = ", ".join(name for name in wanted if name not in views)
        notes.append(f"These views do not suit the data: {unsuited}.")
    room = (settings.max_bytes or math.inf) / 2  # The columns need the other half.
    views = {name: view for name, view in views.items() if view.expected_size(features) <= room}
    is_named = isinstance(settings.learner, str | None)
    estimator = spec.estimator(**given) if is_named else settings.learner
    if settings.has_budget:  # Such a model is made to be exported.
        estimator = spec.without_rows(estimator)
    return LearnerPlan(spec, estimator, views or available_views("none"), given)
