"""Model selection by stability: one fit for each σ and C, with no rows held out."""

import itertools
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from codesearch.api.classifier import ECOCClassifier
from codesearch.api.stability import stability
from codesearch.core import progress
from codesearch.core.checks import check_positive
from codesearch.core.errors import InputError
from codesearch.data.folds import assign_folds
from codesearch.data.preprocessing import Preprocessor
from codesearch.learners.kernel.kernels import scale_gamma
from codesearch.learners.svm import KernelSVM


def usual_sigmas(X: Any, scale: bool) -> list[float]:
    """Widths in steps of √2 round the one that gamma="scale" gives."""
    rows = Preprocessor(scale).fit(X).transform(X)
    usual = scale_gamma(rows, np.ones(rows.shape[0])) ** -0.5
    return [float(f"{usual * 2 ** (power / 2):.3g}") for power in range(-5, 7)]


def sweep(
    template: ECOCClassifier,
    X: Any,
    y: Any,
    sigmas: Sequence[float],
    Cs: Sequence[float],
    *,
    n_folds: int | None = None,
    groups: Any = None,
    test: tuple[Any, Any] | None = None,
) -> list[dict[str, Any]]:
    """One line for each setting of the kernel exp(−‖x − x′‖²/σ²).

    "estimate" is the training error plus the normalised δ. Cross-validation and test rows are
    set beside it when asked for, and take no part in it.
    """
    for name, value in [*(("sigma", s) for s in sigmas), *(("C", C) for C in Cs)]:
        check_positive(name, value)
    folds, y = None, np.asarray(y)
    if n_folds is not None:
        classes = np.unique(y, return_inverse=True)[1]
        folds = assign_folds(classes, n_folds, np.random.default_rng(template.random_state), groups)
        if (folds < 0).all():
            raise InputError("Every class has one row, so none can be held out. Give more rows.")
    lines = []
    with progress.step("Trying σ and C", len(sigmas) * len(Cs)) as step:
        for C, sigma in itertools.product(Cs, sigmas):
            learner = clone(template.estimator or KernelSVM()).set_params(C=C, gamma=sigma**-2)
            with progress.listening():
                line = _line(clone(template).set_params(estimator=learner), X, y, folds, test)
            lines.append({"sigma": sigma, "gamma": sigma**-2, "C": C, **line})
            step.advance(1)
    return lines


def picks(lines: list[dict[str, Any]]) -> dict[str, Any]:
    """The setting that stability picks and, if it was run, the one that cross-validation does."""
    chosen = min(lines, key=lambda line: line["estimate"])
    result = {name: chosen[name] for name in ("sigma", "gamma", "C")} | {"by_stability": chosen}
    if "cv_error" in chosen:
        result["by_cv"] = min(lines, key=lambda line: line["cv_error"])
    return result


def _line(model: ECOCClassifier, X: Any, y: Any, folds: Any, test: Any) -> dict[str, float]:
    started = time.perf_counter()
    measured = stability(model.fit(X, y), X, y)
    line = {
        "training_error": measured.training_error,
        "delta": measured.delta,
        "delta_normalized": measured.delta_normalized,
        "estimate": measured.training_error + measured.delta_normalized,
        "seconds": time.perf_counter() - started,
    }
    if test is not None:
        line["test_error"] = float(np.mean(model.predict(test[0]) != test[1]))
    if folds is not None:
        started, wrong = time.perf_counter(), 0
        for fold in range(folds.max() + 1):
            kept, out = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
            if len(out):
                model.fit(_safe_indexing(X, kept), y[kept])
                wrong += int((model.predict(_safe_indexing(X, out)) != y[out]).sum())
        line["cv_error"] = wrong / np.count_nonzero(folds >= 0)
        line["cv_seconds"] = time.perf_counter() - started
    return line
