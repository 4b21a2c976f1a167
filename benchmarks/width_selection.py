"""The test error at the σ that stability picks, that cross-validation picks, and at the best σ.

One-vs-all with C = 10, over the twelve default widths of `codesearch tune`, on the split of
seed 0 with at most 3,000 training rows.
"""

from protocol import SETS, chosen_sets, parser, print_table, split_of

from codesearch import ECOCClassifier, KernelSVM
from codesearch.api.runs.sweep import picks, sweep, usual_sigmas


def main() -> None:
    given, rows = parser(__doc__).parse_args(), []
    for name in chosen_sets(given, (*SETS, "shuttle")):
        split = split_of(given.data, name, 0)
        X, y, test = split.X[:3000], split.y[:3000], (split.X_test, split.y_test)
        model = ECOCClassifier(KernelSVM(), "ova").fit(X, y)
        lines = sweep(model, X, y, usual_sigmas(X, False), [10], n_folds=5, test=test)
        chosen = (
            picks(lines)["by_stability"],
            picks(lines)["by_cv"],
            min(lines, key=lambda line: line["test_error"]),
        )
        cells = [f"{line['test_error']:.2%} (σ = {line['sigma']:g})" for line in chosen]
        rows.append(
            [name, *cells, *(sum(line[key] for line in lines) for key in ("seconds", "cv_seconds"))]
        )
    print_table(["set", "stability", "5-fold CV", "best", "stability s", "CV s"], rows)


if __name__ == "__main__":
    main()
