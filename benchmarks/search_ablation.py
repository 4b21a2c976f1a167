"""What the views, the search, δ and the distance each add, by the quick protocol.

Every variant is judged by the test error of its own searched code, with no comparison to fall
back on. Those that share their views share their tuning too.
"""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from protocol import (
    QUICK_SEED,
    RESULTS,
    Split,
    Store,
    chosen_sets,
    error_ratio,
    geometric_mean,
    parser,
    print_table,
    split_of,
)

from codesearch.codes.matrix import CodingMatrix
from codesearch.config.checked import Settings
from codesearch.core.threads import serial_blas
from codesearch.decoders.fixed import FixedDecoder
from codesearch.model.blocks import margins_of
from codesearch.model.trainers import Trainers
from codesearch.model.training import train_code
from codesearch.selection.journal import Journal
from codesearch.selection.learner_plans import LearnerPlan
from codesearch.selection.preparation import prepare_run
from codesearch.selection.run_data import RunData
from codesearch.selection.searching import search_codes
from codesearch.selection.tuning import Tuning

VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "no views": {"views": "none"},
    "no search: the best classical block or mixture": {"callbacks": [lambda generation: True]},
    "no δ": {"weights": {"delta": 0}},
    "no distance": {"weights": {"distance": 0}},
    "neither": {"weights": {"delta": 0, "distance": 0}},
}


def figures(run: RunData, learner: LearnerPlan, code: CodingMatrix, split: Split) -> list[float]:
    """Wrong test rows, columns and multiply-adds."""
    settings, samples = run.plan.settings, run.samples
    trainers = Trainers.on(samples.data, None, learner.estimator, settings.resources(), 0)
    blocks = train_code(trainers, code).blocks
    losses = FixedDecoder(code).losses(
        margins_of(blocks, samples.preprocessor.transform(split.X_test))
    )
    wrong = np.count_nonzero(samples.labels[np.argmin(losses, axis=0)] != split.y_test)
    return [int(wrong), code.n_columns, sum(block.cost for block in blocks)]


def measure(folder: Path, name: str, learner_name: str, results: Path) -> None:
    warnings.simplefilter("ignore")
    split, tunings, found = split_of(folder, name, QUICK_SEED), {}, {}
    for variant, changes in VARIANTS.items():
        with serial_blas():
            if (views := changes.get("views")) not in tunings:
                run = prepare_run(Settings(learner_name, views=views), split.X, split.y)
                tunings[views] = run, Tuning.of(run, run.plan.learners[0]).run()
            run, tuned = tunings[views]
            run, learner = (
                replace(
                    run, plan=replace(run.plan, settings=replace(run.plan.settings, **changes))
                ),
                run.plan.learners[0].with_settings(tuned),
            )
            code = search_codes(run, learner, tuned, Journal()).codes[0].code
            found[variant] = figures(run, learner, code, split)
    Store(results).put(f"{learner_name}/{name}", found)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--learner", default="kernel")
    arguments.add_argument("--jobs", type=int, default=1)
    arguments.add_argument("--results", type=Path, default=RESULTS / "ablation.jsonl")
    given = arguments.parse_args()
    keys = {name: f"{given.learner}/{name}" for name in chosen_sets(given)}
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
