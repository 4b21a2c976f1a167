"""Probabilities beside calibrated SVC, and the learned decoder beside linear SVC."""

import warnings

import numpy as np
from protocol import Split, chosen_sets, geometric_mean, parser, print_table, seeds_of, split_of
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC
from tuned_peers import peer

from codesearch import ECOCClassifier, KernelSVM, LinearSVM


def log_losses(split: Split) -> list[float]:
    """Ours and the peer's, both with tuned SVC's C and γ."""
    tuned, sizes = peer(split, "rbf")["settings"], np.unique(split.y, return_counts=True)[1]
    # With a class smaller than the folds, scikit-learn refuses unless it is given the splits.
    folds = 5 if sizes.min() >= 5 else list(StratifiedKFold(5).split(split.X, split.y))
    rival = CalibratedClassifierCV(SVC(**tuned), cv=folds)
    models = [model.fit(split.X, split.y) for model in (ECOCClassifier(KernelSVM(**tuned)), rival)]
    return [
        log_loss(split.y_test, m.predict_proba(split.X_test), labels=m.classes_) for m in models
    ]


def linear_errors(split: Split) -> list[float]:
    """Ours and the peer's in %, both with tuned SVC's C."""
    tuned = peer(split, "linear")
    ours = ECOCClassifier(LinearSVM(**tuned["settings"]), "ovo", decoder="learned")
    return [
        100 * split.error(ours.fit(split.X, split.y)),
        100 * len(tuned["wrong"]) / tuned["n_test"],
    ]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=5)
    given = arguments.parse_args()
    warnings.simplefilter("ignore")
    parts = {
        log_losses: chosen_sets(given),
        linear_errors: chosen_sets(given, ("vowel", "pendigits", "letter")),
    }
    for measure, sets in parts.items():
        rows = []
        for name in sets:
            seeds = seeds_of(given.data, name, 1 if given.quick else given.seeds)
            ours, theirs = np.mean(
                [measure(split_of(given.data, name, seed)) for seed in seeds], axis=0
            )
            rows.append([name, ours, theirs, ours / theirs])
        means = [np.mean([row[i] for row in rows]) for i in (1, 2)]
        rows.append(["mean", *means, geometric_mean(row[3] for row in rows)])
        print_table([measure.__name__, "ours", "peer", "ratio"], rows)


if __name__ == "__main__":
    main()
