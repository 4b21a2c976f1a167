"""Which learners a run tries, and in which views."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from sklearn.base import clone

from codesearch.codes.configs import PLAIN, ColumnConfig
from codesearch.core.errors import InputError
from codesearch.core.names import STANDARD, VIEWS
from codesearch.learners import registry
from codesearch.learners.spec import LearnerSpec
from codesearch.model.samples import Samples
from codesearch.selection.settings import Settings
from codesearch.views.fitting import expected_size, suits

Tuned = dict[str, dict[str, float]]  # the settings of each view that is worth keeping, best first

# Past any of these, kernel columns would not finish in a coffee break.
_KERNEL_ROWS, _KERNEL_CLASSES, _KERNEL_SPARSE_FEATURES = 200_000, 200, 5000


@dataclass(frozen=True, eq=False)
class Learner:
    """A column learner. Tuning fills in its `configs`, one for each view, the best first."""

    spec: LearnerSpec
    estimator: Any
    views: tuple[str, ...] = (STANDARD,)
    given: Mapping[str, float] = field(default_factory=dict)  # settings that the user fixed
    configs: tuple[ColumnConfig, ...] = (PLAIN,)
    is_brief: bool = False  # Then only its cheap codes compete, after a short search.

    @property
    def name(self) -> str:
        """As tables show it."""
        return self.spec.name

    @property
    def has_views(self) -> bool:
        """Whether its columns are judged out of fold, as those of several views must be."""
        return self.views != (STANDARD,) or self.spec.out_of_fold

    def to_tune(self, view: str) -> list[str]:
        """A given γ is the standard view's: the others measure distance in their own ways."""
        fixed = [name for name in self.given if view == STANDARD or name != "gamma"]
        return [name for name in self.spec.grid if name not in fixed]

    def config(self, view: str, tuned: Mapping[str, float]) -> ColumnConfig:
        """Of this view's columns, with these tuned settings."""
        settings = {**self.spec.view_settings.get(view, {}), **self.given, **tuned}
        name = self.name if self.name in registry.SPECS else None
        return ColumnConfig(view, name, tuple(sorted(settings.items())))

    def with_settings(self, tuned: Tuned) -> "Learner":
        """The estimator gets the standard view's settings, or else the best view's."""
        main = self.config(
            view := STANDARD if STANDARD in tuned else next(iter(tuned)), tuned[view]
        )
        estimator = clone(self.estimator).set_params(**dict(main.settings))
        if self.views == (STANDARD,):
            return replace(self, estimator=estimator)
        configs = (self.config(view, own) for view, own in tuned.items())
        return replace(self, estimator=estimator, configs=tuple(configs))


def default_learner(has_gamma: bool, has_budget: bool) -> str:
    """Where the user names none, and the data is not too large for it."""
    if has_gamma:
        return registry.WITH_GIVEN_GAMMA
    return "auto" if has_budget else registry.DEFAULT


def specs_of(settings: Settings) -> list[LearnerSpec]:
    """The learners that compete, as far as the settings tell."""
    learner = settings.learner
    if learner is None:
        learner = default_learner(settings.gamma is not None, settings.has_budget)
    if not isinstance(learner, str):
        return [registry.spec_of(learner).as_given(type(learner).__name__)]
    names = registry.competing(has_views=settings.named_views() != (STANDARD,))
    return [registry.SPECS[name] for name in (names if learner == "auto" else [learner])]


def learners_for(
    settings: Settings, samples: Samples, note: Callable[[str], None]
) -> list[Learner]:
    """The learners that compete on this data."""
    specs, is_sparse = specs_of(settings), samples.preprocessor.is_sparse
    if (
        settings.learner is None
        and settings.gamma is None
        and (excess := too_much_for_kernels(samples))
    ):
        specs = [registry.SPECS[registry.FOR_LARGE_DATA]]
        note(f"With {excess}, the learner is {specs[0].name}. Name another to use it instead.")
    if len(specs) > 1:
        specs = [spec for spec in specs if spec.takes_sparse or not is_sparse]
    if (settings.has_budget or settings.pareto) and not specs[0].knows_cost:
        raise InputError(
            f"The prediction cost of {specs[0].name} is unknown, so it cannot be limited or traded "
            "off. Limit the number of columns instead."
        )
    if settings.has_budget and not specs[0].estimator_class:
        note(
            f"{specs[0].name} columns keep training rows, and cannot be exported. For a model "
            "that holds none, name a built-in learner."
        )
    if settings.int8 and not specs[0].knows_cost:
        raise InputError(f"The weights of {specs[0].name} cannot be rounded. Leave int8 out.")
    return [_learner(spec, settings, samples, note) for spec in specs]


def _learner(
    spec: LearnerSpec, settings: Settings, samples: Samples, note: Callable[[str], None]
) -> Learner:
    given = {n: getattr(settings, n) for n in spec.grid if getattr(settings, n, None) is not None}
    is_named = settings.learner is None or isinstance(settings.learner, str)
    wanted = settings.named_views()
    if wanted is None:  # Every learned view rescales the features, and has a γ of its own.
        wanted = VIEWS if spec.uses_views and settings.scale and "gamma" not in given else ()
    shape = samples.preprocessor.is_sparse, samples.data.X.shape[1]
    views = tuple(view for view in wanted if suits(view, *shape))
    if len(views) < len(wanted) and settings.views not in (None, "auto"):
        note(f"These views do not suit the data: {', '.join(v for v in wanted if v not in views)}.")
    if settings.max_bytes:  # The columns need room too.
        room = settings.max_bytes / 2
        views = tuple(view for view in views if expected_size(view, *samples.data.X.shape) <= room)
    estimator = spec.estimator(**given) if is_named else settings.learner
    if settings.has_budget:  # Such a model is made to be exported.
        estimator = spec.without_rows(estimator)
    return Learner(spec, estimator, views or (STANDARD,), given)


def too_much_for_kernels(samples: Samples) -> str | None:
    """What the data has too many of, if anything."""
    (n_rows, n_features), n_classes = samples.data.X.shape, len(samples.labels)
    if n_rows > _KERNEL_ROWS:
        return f"{n_rows:,} rows"
    if n_classes > _KERNEL_CLASSES:
        return f"{n_classes:,} classes"
    if samples.preprocessor.is_sparse and n_features > _KERNEL_SPARSE_FEATURES:
        return f"{n_features:,} sparse features"
    return None
