"""The shipped objectives beside the default one, each on its own measure, on test rows."""

import runpy
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from protocol import Split, parser, print_table, seeds_of, split_of
from sklearn.metrics import confusion_matrix

from codesearch import ECOCSearch

FOLDER = Path(__file__).parents[1] / "objectives"
CASES = {
    "cost_sensitive": ("yeast", "glass"),
    "worst_class": ("satimage",),
    "prediction_budget": ("segment",),
}


def measure(
    name: str, module: dict[str, Any], search: ECOCSearch, split: Split
) -> tuple[float, float]:
    """The objective's own measure, and the plain error beside it."""
    confusion = confusion_matrix(split.y_test, search.predict(split.X_test), labels=search.classes_)
    if name == "prediction_budget":
        value = search.best_estimator_.cost_
    elif name == "worst_class":
        value = 1 - (np.diagonal(confusion) / confusion.sum(axis=1)).min()
    else:
        costs = module["cost_table"](np.unique(split.y, return_counts=True)[1])
        value = (confusion * costs).sum() / confusion.sum()
    return value, 100 * split.error(search)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=5)
    given, rows = arguments.parse_args(), []
    warnings.simplefilter("ignore")
    for name, sets in CASES.items():
        module = runpy.run_path(str(FOLDER / f"{name}.py"))
        for data in given.sets or sets:
            results = []
            for seed in seeds_of(given.data, data, 1 if given.quick else given.seeds):
                split = split_of(given.data, data, seed)
                searches = [
                    ECOCSearch("linear", objective=o) for o in (module["objective"], "stability")
                ]
                results.append(
                    [measure(name, module, s.fit(split.X, split.y), split) for s in searches]
                )
            (own, own_error), (default, default_error) = np.mean(results, axis=0)
            rows.append([name, data, own, default, own / default, own_error, default_error])
    print_table(
        ["objective", "set", "its measure", "default's", "ratio", "its error %", "default's"], rows
    )


if __name__ == "__main__":
    main()
