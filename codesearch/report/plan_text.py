"""A run's plan, as JSON values and in plain words."""

import math
from dataclasses import asdict
from typing import Any

from codesearch.report.words import CODE_NAMES
from codesearch.training.dense.learner_plans import LearnerPlan
from codesearch.training.dense.plan import Plan
from codesearch.training.forecast import forecast
from codesearch.training.routed.plan import RoutedPlan

_CHOOSERS = {
    "check rows": "The winner is chosen on the check rows.",
    "objective": "The objective has the last word, so the comparison only informs.",
    "fallback": "There are too few groups to choose between codes, so a safe one is kept.",
}


def plan_values(plan: Plan | RoutedPlan) -> dict[str, Any]:
    """Every decision. The settings that they follow from are stored beside them."""
    values = {name: value for name, value in vars(plan).items() if name != "settings"}
    if isinstance(plan, RoutedPlan):
        return values | {"shape": asdict(plan.shape), "blocks": asdict(plan.blocks)}
    values |= {name: asdict(values[name]) for name in ("shape", "rows", "search", "time")}
    values["learners"] = [
        {"name": one.name, "views": list(one.views), "given": dict(one.given)}
        | {"starts": one.starts, "rivals": one.rivals, "decoders": one.decoders}
        | {"pooled": one.pooled, "climbs": one.climbs}
        for one in plan.learners
    ]
    return values


def plan_sentences(plan: Plan | RoutedPlan) -> list[str]:
    """One paragraph for each step."""
    shape = plan.shape
    groups = "" if shape.n_groups is None else f", and {shape.n_groups:,} groups to hold out"
    data = (
        f"Data: {shape.n_rows:,} different rows, {shape.n_features:,} "
        f"{'sparse ' * shape.is_sparse}features, {shape.n_classes:,} classes{groups}."
    )
    steps = _routed_steps(plan) if isinstance(plan, RoutedPlan) else _dense_steps(plan)
    return [data, *steps, *plan.notes, *filter(None, [forecast(plan)])]


def _routed_steps(plan: RoutedPlan) -> list[str]:
    blocks = plan.blocks
    return [
        f"Rows: one in {blocks.n_folds} is a check row, and one in {blocks.n_folds} tunes the "
        "kernels and the decoder. The others shape the views. The blocks learn from all.",
        f"Learner: ridge, in blocks of up to {blocks.block_rows:,} rows and {blocks.rival_rows:,} "
        f"rival rows. A router names {blocks.n_named} classes for each row.",
        "The router gets a linear SVM for each class."
        if blocks.has_svms
        else "The router tries a linear score for each class, from its mean.",
        f"Search: on exact held-out margins. It stops after {blocks.max_moves:,} moves, or when "
        f"{blocks.patience} generations gain under {blocks.notable_gain:.1%}.",
        "Blind blocks of the same cost are trained for the comparison, unless that is slow.",
    ]


def _dense_steps(plan: Plan) -> list[str]:
    rows, time, settings = plan.rows, plan.time, plan.settings
    if settings.device:
        return [
            f"Device: {settings.device}, in integers, within {settings.max_bytes:,} bytes.",
            "A kernel model in learned views teaches hyperplanes and prototypes of several shapes. "
            f"About {min(rows.n_judges, rows.sample):,} held-out rows choose among them.",
        ]
    held_out = f" Folds stop once {rows.held_out:,} rows are held out." if rows.held_out else ""
    steps = [
        f"Rows: tuning and the comparison use {rows.sample:,}, in {rows.n_folds} folds."
        f"{held_out if (rows.held_out or math.inf) < rows.sample else ''} The search gets about "
        f"{rows.n_searched:,} of them, in {rows.n_search_folds} folds; the others are check rows.",
        *map(_learner, plan.learners),
        _search(plan),
    ]
    if rows.n_judges:
        steps[0] = (
            f"Rows: all {rows.sample:,} are check rows, in {rows.n_folds} folds. "
            "The search only gives refitted columns their start."
        )
    for kind, views in (
        ("Linear columns", plan.student_views),
        ("Prototypes", plan.prototype_views),
    ):
        steps += [
            f"{kind} that a kernel model teaches compete too; views: {', '.join(views)}."
        ] * bool(views)
    if plan.settings.subclasses:
        steps.append("Classes are cut into subclasses first, which the steps take for classes.")
    if limit := plan.settings.max_time:
        steps.append(
            f"Time: the search ends after {time.searched_by * limit:.3g} s and the comparison "
            f"after {time.validated_by * limit:.3g} s. The rest is for the final fit."
        )
    return [*steps, _CHOOSERS[plan.chooser]]


def _learner(learner: LearnerPlan) -> str:
    def codes(names: tuple[str, ...]) -> str:
        return "; ".join(CODE_NAMES.get(name, name) for name in names)

    parts = {
        "Views": ", ".join(learner.views),
        "Tuned": ", ".join(learner.to_tune(next(iter(learner.views)))),
        "Starts": codes(learner.starts),
        "Pooled with the search's matrix, from each view": codes(learner.pooled),
        "Rivals": codes(learner.rivals),
        "Fitted decoders": ", ".join(" or else ".join(names) for names in learner.decoders),
    }
    return " ".join([f"Learner: {learner.name}.", *(f"{k}: {v}." for k, v in parts.items() if v)])


def _search(plan: Plan) -> str:
    settings, params = plan.settings, plan.search
    if settings.code is not None:
        return "Search: none, since the code is given."
    stops = [f"after {plan.max_evaluations:,.0f} matrices"] * (plan.max_evaluations < math.inf)
    if settings.max_evaluations is None or settings.patience:
        run = (
            "a generation gains" if params.patience == 1 else f"{params.patience} generations gain"
        )
        stops.append(f"when {run} under {params.notable_gain:.1%}")
    return f"Search: on held-out margins. It stops {' or '.join(stops)}."
