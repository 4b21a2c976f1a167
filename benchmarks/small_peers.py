"""The rivals of a small model: an MLP with a tuned penalty, and a forest from emlearn."""

import warnings
from typing import Any

import numpy as np
from protocol import Split
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

PENALTIES = (1e-4, 1e-2, 1e-1, 1.0)
FORESTS = [(n_trees, share) for n_trees in (1, 3, 10, 30, 100) for share in ("sqrt", 0.7)]
NODE_BYTES, ROOT_BYTES = 8, 4  # in emlearn's loadable trees


def hidden_for_cost(split: Split, cost: float) -> int:
    return max(1, int(cost // (split.X.shape[1] + split.n_classes)))


def hidden_for_size(split: Split, size: int) -> int:
    """In single precision, with the biases and the scaler."""
    d, k = split.X.shape[1], split.n_classes
    return max(1, (size // 4 - 2 * d - k) // (d + 1 + k))


def mlps(n_hidden: int) -> list[MLPClassifier]:
    """One for each penalty."""
    return [
        MLPClassifier(
            (n_hidden,), alpha=alpha, learning_rate_init=0.01, max_iter=400, random_state=0
        )
        for alpha in PENALTIES
    ]


def unfitted_forest(n_trees: int, share: str | float, n_leaves: int) -> RandomForestClassifier:
    return RandomForestClassifier(
        n_trees,
        max_features=share,
        bootstrap=n_trees > 1,
        random_state=0,
        max_leaf_nodes=max(2, n_leaves),
    )


def mlp(split: Split, n_hidden: int) -> int:
    """The wrong test rows."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return len(split.wrong_rows(best_of(mlps(n_hidden), split.X.astype("f4"), split.y)))


def forest(split: Split, size: int) -> int:
    """The wrong test rows of the C that emlearn writes, on the int16 features that it takes."""
    with np.errstate():  # Its import makes every underflow an error.
        import emlearn

    unit = np.abs(split.X).max(axis=0).clip(1e-9) / 30_000
    X, X_test = (np.rint(part / unit).clip(-32_767, 32_767) for part in (split.X, split.X_test))
    labels, y = np.unique(split.y, return_inverse=True)
    room = size - 4 * X.shape[1] - len(labels)  # less the scaler and the leaves
    models = [
        unfitted_forest(n_trees, share, (room // n_trees - ROOT_BYTES) // NODE_BYTES + 1)
        for n_trees, share in FORESTS
    ]
    converted = emlearn.convert(best_of(models, X, y), method="inline", dtype="int16_t")
    return int((labels[converted.predict(X_test)] != split.y_test).sum())


def best_of(models: list[Any], X: np.ndarray, y: np.ndarray) -> Any:
    """Chosen on a quarter of the training rows, then fitted on all."""
    X_fit, X_check, y_fit, y_check = train_test_split(X, y, test_size=0.25, random_state=0)
    return max(models, key=lambda model: model.fit(X_fit, y_fit).score(X_check, y_check)).fit(X, y)
