"""What each part of the search adds: the method, the objective's terms, and the decoder.

Every variant gets the same C and γ and the same number of matrices to score, and is judged by
the test error of its own best matrix, with no comparison to fall back on.
"""

import math
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from protocol import Split, chosen_sets, geometric_mean, parser, print_table, split_of
from sklearn.base import clone

from codesearch import ECOCClassifier, ECOCSearch, design
from codesearch.core.threads import serial_blas
from codesearch.selection.searching import Stage

SETS = ("glass", "vowel", "yeast", "segment", "optdigits", "satimage")
EVALUATIONS = 4000
VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "method hybrid": {"method": "hybrid"},
    "method local": {"method": "local"},
    "method genetic": {"method": "genetic"},
    "method random": {"method": "random"},
    "objective holdout": {"objective": "holdout"},
    "objective literal": {"objective": "literal"},
    "δ weight 0": {"weights": {"delta": 0}},
    "δ weight 0.1": {"weights": {"delta": 0.1}},
    "distance weight 0": {"weights": {"distance": 0}},
    "distance weight 0.1": {"weights": {"distance": 0.1}},
}


def searched(split: Split, learner: str, **settings: Any) -> Stage:
    """The search alone, on the rows that a whole run would give it."""
    run = ECOCSearch(learner, **settings)._prepared(split.X, split.y)
    stage = Stage(run._job, run._learners[0])
    with serial_blas():
        stage.search(math.inf, refine=False)
    return stage


def results(
    folder: Path, name: str, seed: int, learner: str, variants: list[str]
) -> dict[str, Any]:
    warnings.simplefilter("ignore")
    split = split_of(folder, name, seed)
    length = design("dense", split.n_classes).shape[1]
    estimator = searched(split, learner, max_evaluations=1).learner.estimator
    tuned = {key: value for key, value in estimator.get_params().items() if key in ("C", "gamma")}

    def error(code: Any, decoder: str = "loss-weighted") -> float:
        model = ECOCClassifier(clone(estimator), code, decoder=decoder, scale=True)
        return split.error(model.fit(split.X, split.y))

    found = {}
    for variant in variants:
        started, settings = time.process_time(), tuned | VARIANTS[variant]
        stage = searched(split, learner, n_columns=length, max_evaluations=EVALUATIONS, **settings)
        spent, code = time.process_time() - started, stage.entries()[0].code
        found[variant] = error(code), stage.state.population[0].values[1], spent
        if variant == "default":
            found["default, learned decoder"] = error(code, "learned"), math.nan, math.nan
    for name in ("dense", "sparse"):
        code = design(name, split.n_classes, length)
        found[f"no search: {name} random"] = error(code), math.nan, math.nan
        found[f"no search: {name} random, learned decoder"] = (
            error(code, "learned"),
            math.nan,
            math.nan,
        )
    return found


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, nargs="+", default=[100, 101], help="not 0 to 4")
    arguments.add_argument("--learners", nargs="+", default=["linear", "rbf"])
    arguments.add_argument("--variants", nargs="+", default=list(VARIANTS))
    arguments.add_argument("--jobs", type=int, default=1)
    given = arguments.parse_args()
    sets, seeds = chosen_sets(given, SETS), given.seeds[: 1 if given.quick else None]
    default = ECOCSearch().method
    variants = [name for name in given.variants if name != f"method {default}"]
    for learner in given.learners:
        runs = Parallel(given.jobs)(
            delayed(results)(given.data, name, seed, learner, variants)
            for name in sets
            for seed in seeds
        )
        means = {
            variant: np.reshape([run[variant] for run in runs], (len(sets), len(seeds), 3)).mean(
                axis=1
            )
            for variant in runs[0]
        }
        print(
            f"{learner}: ratios to the default (method {default}), geometric means over the sets\n"
        )
        rows = []
        for variant, figures in means.items():
            ratios: list[Any] = [
                geometric_mean(column) for column in (figures / means["default"]).T
            ]
            ratios[1] = ratios[1] if variant.startswith("method") else math.nan
            rows.append([variant, *("" if math.isnan(r) else f"{r:.2f}" for r in ratios)])
        print_table(["variant", "test error", "objective", "time"], rows)
        print(
            "default's test errors:",
            dict(zip(sets, means["default"][:, 0].round(4).tolist(), strict=True)),
        )


if __name__ == "__main__":
    main()
