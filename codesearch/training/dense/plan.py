"""Every decision of a dense run. It follows from the settings and the data's shape alone."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from codesearch.codes.decoders import losses
from codesearch.codes.matrix import check_length, min_columns, ternary_columns
from codesearch.core.compiled import is_compiled
from codesearch.core.names import ORDERED_METRICS, STANDARD
from codesearch.learners.catalog import FOR_REFITS, SPECS
from codesearch.learners.views.catalog import available_views
from codesearch.search.params import THOROUGH_PARAMS, SearchParams
from codesearch.training.dense.learner_plans import (
    LearnerPlan,
    learner_specs,
    plan_learners,
    share_of_limit,
    too_much_for_kernels,
)
from codesearch.training.dense.plan_text import dense_steps
from codesearch.training.plan import Plan
from codesearch.training.searching import steered
from codesearch.training.settings import Settings
from codesearch.training.shape import DataShape

MOST_PAIRS = 20_000  # Past this, one-vs-one is not built.
_ONE_VS_ALL_UP_TO = 200  # classes
_LONGEST_ALLOWED = 4  # times the usual length
USUAL_EVALUATIONS, _FEWEST_EVALUATIONS, _BRIEF_EVALUATIONS = 15_000, 1500, 200
_TABLE_WORK = 1e10  # entries of the table of losses that a default search may score
_LARGEST_SAMPLE, _ROWS_PER_CLASS = 20_000, 6  # A sample keeps so many, whatever the memory.
_TABLES = 32  # tables of classes × rows that the memory must hold
_DECODING_BYTES = 16  # for each margin
_LONGEST_START = 500  # columns; a longer design is a rival only
_CLIMBS_ABOVE = 2500  # rows
_FEW_ROWS, _MOST_JUDGES = 500, 3000
_FIXED_SECONDS = 2  # of each learner
_FEWEST_ROWS_TO_TEACH = 120  # Fewer make a poor teacher, and cannot show a gain.

Chooser = Literal["check rows", "objective", "fallback"]


def usual_length(n_classes: int) -> int:
    """⌈10 log₂ k⌉, or enough for one-vs-all, but no more columns than exist."""
    length = max(math.ceil(10 * math.log2(n_classes)), min(n_classes, _ONE_VS_ALL_UP_TO))
    return min(length, ternary_columns(n_classes))


def longest_allowed(n_classes: int) -> int:
    """However high the user's limit."""
    return min(_LONGEST_ALLOWED * usual_length(n_classes), ternary_columns(n_classes))


def code_lengths(settings: Settings, n_classes: int) -> tuple[int, int]:
    """The fewest and the most columns of a design that is fitted to the user's limits."""
    longest = usual_length(n_classes)
    if settings.max_columns:
        longest = min(settings.max_columns, longest_allowed(n_classes))
    check_length(n_classes, settings.n_columns or longest)
    return settings.n_columns or min_columns(n_classes), settings.n_columns or longest


@dataclass(frozen=True)
class RowPlan:
    """How many rows each step gets. The final fit gets all."""

    sample: int  # for tuning and validation
    search: int  # of those, at most; the others are check rows
    is_capped: bool  # whether the search has fewer rows than the check could spare
    held_out: int | None  # No more folds are trained than hold out so many,
    held_out_in_tuning: int | None  # since in a learned view each fold costs a whole model.
    n_folds: int = 5
    n_search_folds: int = 3
    check_one_in: int = 3
    n_judges: int = 0  # If any, no searched code competes, and all held-out rows are check rows.

    @property
    def n_searched(self) -> int:
        """About how many rows the search gets."""
        return min(self.search, self.sample - self.sample // self.check_one_in)

    def without_search(self) -> "RowPlan":
        """The plan for a run in which no searched code competes."""
        return replace(self, n_judges=int(np.clip(self.sample // 6, _FEW_ROWS, _MOST_JUDGES)))


@dataclass(frozen=True)
class TimePlan:
    """Shares of the time limit."""

    searched_by: float
    validated_by: float
    tuning: float = 0.35  # of one learner's time


@dataclass(frozen=True)
class DensePlan(Plan):
    """The plan of a run that searches a dense code."""

    learners: tuple[LearnerPlan, ...]
    rows: RowPlan
    lengths: tuple[int, int]  # of the designs that are fitted to the limits
    starts_from_designs: bool  # whether those are starts too, beside each learner's own
    max_evaluations: float
    most_views: int | None  # that the search uses, of those that tuning keeps
    search: SearchParams
    chooser: Chooser
    brier_share: float  # in the loss that choices go by
    student_views: tuple[str, ...]  # of refitted linear columns; none where they do not compete
    prototype_views: tuple[str, ...]
    time: TimePlan

    @property
    def learns_ahead(self) -> bool:
        """Whether all views are learned at once. Some go unused, but no core waits for one."""
        settings = self.settings
        return settings.resources().n_threads > 1 and settings.max_time is None

    def values(self) -> dict[str, Any]:
        shown = "given", "starts", "rivals", "decoders", "pooled", "climbs"
        learners = [
            {"name": one.name, "views": list(one.views)}
            | {name: getattr(one, name) for name in shown}
            for one in self.learners
        ]
        return super().values() | {"learners": learners}

    def steps(self) -> list[str]:
        return dense_steps(self)

    def expected_seconds(self) -> float:
        shape, rows, total = self.shape, self.rows, 0.0
        effort = max(1, (self.settings.max_evaluations or 0) / USUAL_EVALUATIONS)
        for spec in (learner.spec for learner in self.learners):
            if (timing := spec.timing) is None:
                return math.inf
            each = timing.base + timing.per_feature * (shape.n_nonzeros or shape.n_features)
            total += effort * (each + timing.per_class * shape.n_classes) * rows.n_searched / 1000
            sample, whole = ((n / 1000) ** spec.time_growth for n in (rows.sample, shape.n_rows))
            total += timing.validation * sample + timing.final_fit * whole * (
                rows.sample < shape.n_rows
            )
        return (total + _FIXED_SECONDS * len(self.learners)) / self.speed

    def compiling_seconds(self) -> float:
        return 0 if is_compiled(losses) else 12


def make_plan(settings: Settings, shape: DataShape, earlier_notes: Iterable[str] = ()) -> DensePlan:
    """Raises InputError where the settings cannot work on such data."""
    notes = list(earlier_notes)
    learners = plan_learners(settings, shape, notes)
    rows, n_classes = _plan_rows(settings, shape, learners), shape.n_classes
    if rows.sample < shape.n_observations:
        notes.append(
            f"The search and the comparison use a stratified sample of {rows.sample:,} rows. "
            "The final model is trained on all."
        )
    student_views, prototype_views = _plan_students(settings, shape, rows, learners)
    # Students nearly always win where they have room, unless the user asks for more of a search.
    is_brief = (
        bool(student_views or prototype_views)
        and shape.has_groups_to_choose
        and 0 < share_of_limit(_small_student(shape), settings) <= 1
        and not (settings.max_evaluations or settings.max_time or settings.patience)
        and not (settings.pareto or settings.n_columns or settings.decoder)
    )
    # On few rows, what a brief search finds is worth less than the rows that it would use up.
    if is_brief and shape.n_observations <= _FEW_ROWS:
        rows = rows.without_search()
    learners = [_with_codes(one, settings, shape, rows, is_brief, notes) for one in learners]
    affordable = _TABLE_WORK // (n_classes * (rows.n_searched + n_classes))
    usual = max(_FEWEST_EVALUATIONS, min(USUAL_EVALUATIONS, affordable))
    usual = _BRIEF_EVALUATIONS if is_brief else math.inf if settings.max_time else usual
    params = THOROUGH_PARAMS if settings.objective_decides else SearchParams()
    chooser: Chooser = "check rows" if shape.has_groups_to_choose else "fallback"
    # The Brier score alone can choose among models that are all well calibrated.
    is_calibrated = not any(one.spec.decoders for one in learners)
    is_plain_error = settings.metric == "error" and settings.costs is None
    return DensePlan(
        settings=settings,
        shape=shape,
        learners=tuple(learners),
        rows=rows,
        # How many subclasses there are is not known yet, so any length may turn out to suit them.
        lengths=(1, 1) if settings.subclasses else code_lengths(settings, n_classes),
        starts_from_designs=settings.wants_short_code and not is_brief,
        max_evaluations=settings.max_evaluations or usual,
        most_views=_most_views(settings, learners[-1]),
        search=steered(replace(params, patience=1) if learners[-1].pooled else params, settings),
        chooser="objective" if settings.objective_decides and settings.code is None else chooser,
        brier_share=1.0 if is_calibrated and is_plain_error else 0.5,
        student_views=student_views,
        prototype_views=prototype_views,
        time=TimePlan(0.4, 0.75) if rows.is_capped else TimePlan(0.65, 0.9),
        notes=tuple(dict.fromkeys(notes)),
    )


def _most_views(settings: Settings, learner: LearnerPlan) -> int | None:
    if settings.views is not None:
        return None
    # A user's objective may read training margins, which favour the view that overfits most.
    return 1 if settings.objective_decides else 2 if learner.pooled else None


def _plan_rows(settings: Settings, shape: DataShape, learners: list[LearnerPlan]) -> RowPlan:
    memory, floor = settings.resources().memory, _ROWS_PER_CLASS * shape.n_classes
    sample = min(_LARGEST_SAMPLE, memory // (4 * _TABLES * shape.n_classes))
    search = min(one.spec.search_rows for one in learners)
    for one in (one for one in learners if one.spec.has_gram):
        sample = min(sample, math.isqrt(memory * 7 // 8 // 4))
        if len(one.views) > 1:  # The Gram matrices of all views and folds share half the memory.
            n_grams = len(one.views) * (RowPlan.n_search_folds + 1)
            search = min(search, math.isqrt(memory // 2 // (5 * n_grams)))
    sample, search = min(max(sample, floor), shape.n_observations), max(search, floor)
    spare = sample - sample // RowPlan.check_one_in
    is_dear = shape.n_groups is None and all(one.learns_views for one in learners)
    return RowPlan(
        sample=sample,
        search=min(search, sample),
        is_capped=spare > search,
        held_out=max(2500, floor) if is_dear and not settings.objective_decides else None,
        held_out_in_tuning=800 if is_dear else None,
    )


def _with_codes(
    learner: LearnerPlan,
    settings: Settings,
    shape: DataShape,
    rows: RowPlan,
    is_brief: bool,
    notes: list[str],
) -> LearnerPlan:
    """The learner with its starts, rivals and decoders."""
    spec, n_classes, n_pairs = learner.spec, shape.n_classes, math.comb(shape.n_classes, 2)
    # A view's own γ and C suit its batches, which are small and know nothing of groups.
    learner = replace(learner, climbs=shape.n_groups is not None or rows.sample > _CLIMBS_ABOVE)
    decoders = spec.decoders if settings.decoder is None and not is_brief else ()
    if settings.code is not None:
        return replace(learner, decoders=decoders)
    if not spec.has_support and isinstance(settings.objective, str):
        notes.append(f"δ is left out: {spec.name} has no support vectors.")
    lengths = {"ova": n_classes, "ovo": n_pairs}
    starts = [name for name in spec.starts if lengths.get(name, 0) <= _LONGEST_START]
    rivals = ["ordinal"] * (shape.has_order or settings.metric in ORDERED_METRICS)
    rivals += ["ovo", "ova", "decoc", "dense", "sparse"]
    if is_brief:
        starts = [*(name for name in starts if name in lengths), "decoc"]
        rivals = ["ova"] if spec.uses_views else ["ovo", "ova"]
    elif rows.is_capped and spec.has_gram and not settings.wants_short_code:
        rivals = rivals[:-2]
        notes.append("On so many rows, the random codes are left out: they take the longest.")
    each = _DECODING_BYTES * rows.sample + spec.bytes_per_feature * shape.n_features
    if "ovo" in rivals and (n_pairs > MOST_PAIRS or n_pairs * each > settings.resources().memory):
        rivals.remove("ovo")
        notes.append(f"One-vs-one is left out: its {n_pairs:,} columns would not fit the memory.")
    longest = settings.n_columns or settings.max_columns or math.inf
    has_room = n_classes > 2 and n_pairs + n_classes <= longest and not is_brief
    if "ovo" in rivals and has_room and spec.gamma_factors and "gamma" not in learner.given:
        rivals.append("ovo+ova")
    rivals += ["ova-views"] * (not shape.has_groups_to_choose and len(learner.views) > 1)
    # A user's objective may not care for held-out error, which is all that these starts offer.
    starts = [] if settings.objective_decides else starts
    pooled = _pooled_parts(learner, settings, shape, rows, "ovo" in rivals)
    # The random codes are dear, and no match for a pooled one.
    rivals = [name for name in rivals if not pooled or name not in ("dense", "sparse")]
    return replace(
        learner, starts=tuple(starts), rivals=tuple(rivals), pooled=pooled, decoders=decoders
    )


def _pooled_parts(
    learner: LearnerPlan, settings: Settings, shape: DataShape, rows: RowPlan, has_pairs: bool
) -> tuple[str, ...]:
    """None where the user has a say in the code's length, its cost or its decoding."""
    is_limited = settings.wants_short_code or settings.has_budget or settings.int8
    is_set = settings.objective_decides or settings.decoder or settings.loss or settings.pareto
    if is_limited or is_set or not (learner.spec.pools and shape.has_groups_to_choose):
        return ()
    has_pairs &= shape.n_classes > 2 and math.comb(shape.n_classes, 2) <= _LONGEST_START
    return ("ova", "ovo") if has_pairs else ("ova",)


def _plan_students(
    settings: Settings, shape: DataShape, rows: RowPlan, learners: list[LearnerPlan]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The views of refitted linear columns, and those of prototypes."""
    is_given = settings.code is not None or settings.loss is not None or settings.subclasses
    is_free = settings.refit and settings.decoder in (None, "learned") and not is_given
    has_teacher = not (shape.is_sparse or too_much_for_kernels(shape))
    if settings.objective_decides or not (is_free and has_teacher):
        return (), ()
    if rows.sample < _FEWEST_ROWS_TO_TEACH:
        return (), ()
    is_small = settings.has_budget or settings.pareto
    has_views = settings.views is not None or (is_small and settings.scale)
    views = available_views(settings.views) if has_views else {}
    linear = (STANDARD, "ranked") if "ranked" in views else (STANDARD,)
    # The learner that the user names is the learner that they get.
    is_linear = learners[0].spec is SPECS[FOR_REFITS] or (settings.learner is None and is_small)
    suited = learner_specs(settings)[-1].prototype_views
    has_prototypes = settings.has_budget and settings.gamma is None
    return linear * bool(is_linear), tuple(v for v in views if has_prototypes and v in suited)


def _small_student(shape: DataShape) -> int:
    """The weights of twice the fewest linear columns, their decoder, and the preprocessing."""
    n_columns = 2 * min_columns(shape.n_classes)
    return n_columns * (shape.n_features + 2 * shape.n_classes) + 2 * shape.n_features
