"""The statistics of a comparison. Lower scores are better."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from scipy import stats

from codesearch.core.arrays import Array

LEVEL = 0.05
_DIGITS = 12  # Scores are rounded, so that the order of a sum cannot break a tie.

Line = dict[str, Any]


def corrected_t(values: Array, n_folds: int) -> Line:
    """The mean over folds and repeats, its 95% interval, and the p-value of a mean of zero.

    Folds share training rows, so the variance gets Nadeau and Bengio's correction.
    """
    values, n = np.round(values, _DIGITS), len(values)
    mean, error = float(values.mean()), values.std(ddof=1) * np.sqrt(1 / n + 1 / (n_folds - 1))
    half = float(stats.t.isf(LEVEL / 2, n - 1) * error)
    # Counts of errors can be equal in every fold by chance. That is only a sign test's evidence.
    p = 2.0 ** (1 - n) if mean else 1.0
    if np.ptp(values):
        p = 2 * stats.t.sf(abs(mean) / error, n - 1)
    return {"mean": mean, "low": mean - half, "high": mean + half, "p": float(p)}


def holm(p_values: Sequence[float]) -> Array:
    """Adjusted, so that the chance of any false finding among them stays at the level."""
    order, adjusted = np.argsort(p_values, kind="stable"), np.empty(len(p_values))
    steps = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    adjusted[order] = np.minimum(np.maximum.accumulate(steps), 1)
    return adjusted


def on_one_set(scores: Array, methods: Sequence[str], n_folds: int) -> Line:
    """From methods × trials: each method's interval, and each pair's difference."""
    means = {}
    for name, own in zip(methods, scores, strict=True):
        found = corrected_t(own, n_folds)
        means[name] = {"mean": found["mean"], "low": max(0.0, found["low"]), "high": found["high"]}
    order = sorted(range(len(methods)), key=lambda at: round(means[methods[at]]["mean"], _DIGITS))
    pairs = [
        {"better": methods[a], "worse": methods[b]} | corrected_t(scores[b] - scores[a], n_folds)
        for a, b in combinations(order, 2)
    ]
    return {"order": [methods[at] for at in order], "means": means, "pairs": _adjusted(pairs)}


def over_sets(means: Array, methods: Sequence[str]) -> Line:
    """From sets × methods: mean ranks, Friedman's test, and Wilcoxon's for each pair."""
    means, (n_sets, n_methods) = np.round(means, _DIGITS), means.shape
    ranks = stats.rankdata(means, axis=1).mean(axis=0)
    order, pairs, friedman = np.argsort(ranks, kind="stable").tolist(), [], None
    if n_methods > 2 and np.ptp(means, axis=1).any():
        result = stats.friedmanchisquare(*means.T)
        friedman = {"statistic": float(result.statistic), "p": float(result.pvalue)}
    for a, b in combinations(order, 2):
        gaps = np.round(means[:, b] - means[:, a], _DIGITS)
        p = float(stats.wilcoxon(gaps).pvalue) if gaps.any() else 1.0
        counts = {"wins": int((gaps > 0).sum()), "losses": int((gaps < 0).sum())}
        pairs.append({"better": methods[a], "worse": methods[b], **counts, "p": p})
    quantile = stats.studentized_range.ppf(1 - LEVEL, max(2, n_methods), np.inf) / np.sqrt(2)
    return {
        "order": [methods[at] for at in order],
        "ranks": dict(zip(methods, ranks.tolist(), strict=True)),
        "friedman": friedman,
        "pairs": _adjusted(pairs),
        "critical_difference": float(quantile * np.sqrt(n_methods * (n_methods + 1) / 6 / n_sets)),
        # Winning on every set has the chance 2 / 2ⁿ, which must pass Holm's first step.
        "sets_needed": int(np.log2(2 * max(1, len(pairs)) / LEVEL)) + 1,
    }


def alike_runs(order: Sequence[str], pairs: Sequence[Line]) -> list[tuple[int, int]]:
    """The longest stretches of the ranking, as first and last place, in which no two differ."""
    apart = {(pair["better"], pair["worse"]) for pair in pairs if pair["differs"]}
    runs: list[tuple[int, int]] = []
    for first in range(len(order)):
        last = first
        while last + 1 < len(order) and apart.isdisjoint(combinations(order[first : last + 2], 2)):
            last += 1
        if last > (runs[-1][1] if runs else first) and last > first:
            runs.append((first, last))
    return runs


def _adjusted(pairs: list[Line]) -> list[Line]:
    adjusted = holm([pair["p"] for pair in pairs]).tolist()
    return [
        pair | {"p_holm": p, "differs": p < LEVEL} for pair, p in zip(pairs, adjusted, strict=True)
    ]
