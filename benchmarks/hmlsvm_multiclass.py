"""A default HMLSVM search beside tuned SVC, gradient boosting and our RBF model, on one core."""

import warnings
from functools import partial

import numpy as np
from protocol import chosen_sets, geometric_mean, parser, print_table, seconds, seeds_of, split_of
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits
from tuned_peers import peer

from codesearch import ECOCClassifier, ECOCSearch, KernelSVM

SETS = ("vowel", "segment", "pendigits", "optdigits", "satimage", "letter")


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=5)
    given = arguments.parse_args()
    warnings.simplefilter("ignore")
    sets, errors, speeds = chosen_sets(given, SETS), [], []
    for name in sets:
        own = []
        for seed in seeds_of(given.data, name, 1 if given.quick else given.seeds):
            split = split_of(given.data, name, seed)
            tuned = peer(split, "rbf")["settings"]
            models = {
                "HMLSVM search": ECOCSearch("hmlsvm"),
                "tuned SVC": SVC(**tuned),
                "boosting": HistGradientBoostingClassifier(random_state=0),
                "our RBF one-vs-one": ECOCClassifier(KernelSVM(**tuned)),
            }
            own.append([100 * split.error(m.fit(split.X, split.y)) for m in models.values()])
            if seed == 0:
                many = split.X_test[np.arange(10_000) % len(split.X_test)]
                took = [seconds(partial(model.predict, many), 5) for model in models.values()]
                speeds.append(took[1] / np.array(took))
        errors.append(np.mean(own, axis=0))
    print_table(
        ["test error %", *models],
        [
            [n, *row]
            for n, row in zip([*sets, "mean"], [*errors, np.mean(errors, axis=0)], strict=True)
        ],
    )
    speeds.append([geometric_mean(column) for column in np.transpose(speeds)])
    print_table(
        ["predict, times faster than SVC", *models],
        [[n, *row] for n, row in zip([*sets, "geometric mean"], speeds, strict=True)],
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
