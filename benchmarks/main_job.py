"""The engine and the search in one table, on four sets of at most 6,000 rows, on one core."""

import warnings
from dataclasses import replace

from protocol import chosen_sets, parser, print_table, split_of
from speed import columns, search, whole_set
from threadpoolctl import threadpool_limits

from codesearch import ECOCClassifier, ECOCSearch, design

SETS = ("vowel", "segment", "optdigits", "letter")


def main() -> None:
    given, rows = parser(__doc__).parse_args(), []
    warnings.simplefilter("ignore")
    for name in chosen_sets(given, SETS):
        whole, split = whole_set(given.data, name), split_of(given.data, name, 0)
        split, k = replace(split, X=split.X[:6000], y=split.y[:6000]), split.n_classes
        ours = ECOCSearch("linear", n_columns=k).fit(split.X, split.y).best_estimator_
        errors = [split.error(ours)]
        for code in ("dense", "sparse"):
            rival = ECOCClassifier(
                ours.estimator, design(code, k, k), decoder=ours.decoder, scale=True
            )
            errors.append(split.error(rival.fit(split.X, split.y)))
        speeds = columns(whole, split) | search(whole, split)
        keys = ["RBF column, cold", "matrices scored", "matrices/s", "new columns/s"]
        rows.append([name, *(speeds[key] for key in keys), *(100 * error for error in errors)])
    print_table(["set", *keys, "error % at l = k: ours", "dense", "sparse"], rows)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
