"""The engine and the search in one table, on four sets of at most 6,000 rows, on one core."""

import warnings

import numpy as np
from engine import columns, search, whole_set
from protocol import Split, chosen_sets, parser, print_table, seeds_of, split_of
from threadpoolctl import threadpool_limits

from codesearch import ECOCClassifier, ECOCSearch, design

SETS = ("vowel", "segment", "optdigits", "letter")


def short_code_errors(split: Split) -> list[float]:
    """Ours, then dense and sparse random codes with our C and decoder, all with k columns."""
    X, y, k = split.X[:6000], split.y[:6000], split.n_classes
    ours = ECOCSearch("linear", n_columns=k).fit(X, y).best_estimator_
    rivals = (
        ECOCClassifier(ours.estimator, design(name, k, k), decoder=ours.decoder, scale=True)
        for name in ("dense", "sparse")
    )
    return [split.error(model) for model in (ours, *(rival.fit(X, y) for rival in rivals))]


def main() -> None:
    given, rows = parser(__doc__).parse_args(), []
    warnings.simplefilter("ignore")
    for name in chosen_sets(given, SETS):
        seeds = seeds_of(given.data, name, 1 if given.quick else 5)
        splits = [split_of(given.data, name, seed) for seed in seeds]
        errors = np.mean([short_code_errors(split) for split in splits], axis=0)
        whole = whole_set(given.data, name)
        speeds = columns(whole, splits[0]) | search(whole, splits[0])
        keys = ["RBF column, cold", "matrices scored", "matrices/s", "new columns/s"]
        rows.append([name, *(speeds[key] for key in keys), *(100 * error for error in errors)])
    print_table(["set", *keys, "error % at l = k: ours", "dense", "sparse"], rows)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
