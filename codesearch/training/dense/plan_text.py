"""A dense run's plan in plain words."""

import math
from typing import TYPE_CHECKING

from codesearch.core.names import CODE_NAMES
from codesearch.training.dense.learner_plans import LearnerPlan

if TYPE_CHECKING:
    from codesearch.training.dense.plan import DensePlan

_CHOOSERS = {
    "check rows": "The winner is chosen on the check rows.",
    "objective": "The objective has the last word, so the comparison only informs.",
    "fallback": "There are too few groups to choose between codes, so a safe one is kept.",
}


def dense_steps(plan: "DensePlan") -> list[str]:
    """One paragraph for each step."""
    rows, time = plan.rows, plan.time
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


def _search(plan: "DensePlan") -> str:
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
