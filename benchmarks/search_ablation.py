"""What the views, the pool, the search, δ and the distance each add, by the quick protocol.

Every variant is judged by the test error of its own searched code, with no comparison to fall
back on. Those with the same views share what those have learned.
"""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed
from protocol import (
    QUICK_SEED,
    RESULTS,
    SETS,
    TABLES,
    Split,
    Store,
    chosen_sets,
    error_ratio,
    geometric_mean,
    parser,
    print_table,
    raw_split_of,
)

from codesearch.core.threads import serial_blas
from codesearch.training.dense.columns import KnownParts, train_code
from codesearch.training.dense.contest import finalist_of
from codesearch.training.dense.learner_plans import Tuned
from codesearch.training.dense.pooling import pooled_finalist
from codesearch.training.dense.run_data import RunData
from codesearch.training.dense.searching import search_codes
from codesearch.training.dense.tuning import Tuning
from codesearch.training.method import Journal
from codesearch.training.preparation import prepare_run
from codesearch.training.settings import Settings

VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "no views": {"views": "none"},
    "no pool: the search's matrix alone": {"pooled": ()},
    "no generations: the best start, pooled": {"callbacks": [lambda generation: True]},
    "no δ and no distance": {"weights": {"delta": 0, "distance": 0}},
}


def figures(run: RunData, tuned: Tuned, changes: dict[str, Any], split: Split) -> list[float]:
    """Wrong test rows, columns and multiply-adds."""
    learner, changes = run.plan.learners[0].with_settings(tuned), dict(changes)
    learner = replace(learner, pooled=changes.pop("pooled", learner.pooled)[: len(learner.pooled)])
    plan, trainers = run.plan, run.sample_trainers(learner)
    run = replace(run, plan=replace(plan, settings=replace(plan.settings, **changes)))
    named = search_codes(run, learner, tuned, Journal()).codes[0]
    if learner.pooled:
        one = pooled_finalist(run, named, trainers, KnownParts())
    else:
        one = finalist_of(run, named, train_code(trainers, named.code), plan.settings.first_decoder)
    model = run.model_of(one.trained.column_sets, one.result.decoding)
    predicted = model.labels[model.table(split.X_test, lambda answers: answers.predicted)]
    return [int((predicted != split.y_test).sum()), one.named.code.n_columns, one.cost]


def measure(folder: Path, name: str, learner_name: str, results: Path) -> None:
    warnings.simplefilter("ignore")
    split, tunings, found = raw_split_of(folder, name, QUICK_SEED), {}, {}
    for variant, changes in VARIANTS.items():
        with serial_blas():
            if (views := changes.get("views")) not in tunings:
                run = prepare_run(Settings(learner_name, views=views), split.X, split.y)
                tunings[views] = run, Tuning.of(run, run.plan.learners[0]).run()
            found[variant] = figures(*tunings[views], changes, split)
    Store(results).put(f"{learner_name}/{name}", found)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--learner", default="kernel")
    arguments.add_argument("--jobs", type=int, default=1)
    arguments.add_argument("--results", type=Path, default=RESULTS / "ablation.jsonl")
    given = arguments.parse_args()
    keys = {name: f"{given.learner}/{name}" for name in chosen_sets(given, (*SETS, *TABLES))}
    done = Store(given.results).results
    Parallel(given.jobs)(
        delayed(measure)(given.data, name, given.learner, given.results)
        for name, key in keys.items()
        if key not in done
    )
    runs = [Store(given.results).results[key] for key in keys.values()]

    def line(variant: str) -> list[Any]:
        pairs = [(run[variant], run["default"]) for run in runs]
        errors = geometric_mean(error_ratio(own[0], usual[0]) for own, usual in pairs)
        sizes = (geometric_mean(own[at] / usual[at] for own, usual in pairs) for at in (1, 2))
        return [variant, *(f"{ratio:.2f}" for ratio in (errors, *sizes))]

    print_table(["ratio to the default", "test error", "columns", "cost"], map(line, VARIANTS))


if __name__ == "__main__":
    main()
