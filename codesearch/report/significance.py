"""The statistics of a comparison. Lower scores are better."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from scipy import stats

from codesearch.core.arrays import Array
from codesearch.objectives.metrics import Resolution

LEVEL = 0.05
_DIGITS = 12  # Scores are rounded, so that the order of a sum cannot break a tie.
_SHUFFLES_AT_ONCE = 500

Line = dict[str, Any]


def corrected_t(values: Array, n_folds: int, step: float = 0.0) -> Line:
    """The mean over folds and repeats, its 95% interval, and the p-value of a mean of zero.

    Folds share training rows, so the variance gets Nadeau and Bengio's correction. `step` is
    what one more wrong observation would add to the mean.
    """
    values, n = np.round(values, _DIGITS), len(values)
    mean, error = float(values.mean()), values.std(ddof=1) * np.sqrt(1 / n + 1 / (n_folds - 1))
    if np.ptp(values):
        half, p = stats.t.isf(LEVEL / 2, n - 1) * error, 2 * stats.t.sf(abs(mean) / error, n - 1)
    else:  # Counts can be equal in every fold by chance. That is only a sign test's evidence.
        n_wins = abs(mean) / step if step else n_folds * bool(mean)
        half, p = 2 * step * np.sqrt(n_wins + 2), min(1.0, 2.0 ** (1 - n_wins))
    return {"mean": mean, "low": mean - float(half), "high": mean + float(half), "p": float(p)}


def signed_rank(gaps: Array) -> tuple[float, float]:
    """Wilcoxon's test: the sum of the signed ranks, and its exact p-value. Zeros are left out.

    SciPy's exact method does not hold where gaps are equally large, so the sums are counted here.
    """
    gaps = gaps[gaps != 0]
    ranks = np.rint(2 * stats.rankdata(np.abs(gaps))).astype(int)  # Mid-ranks can be halves.
    chances = np.ones(1)
    for rank in ranks:
        chances = (np.pad(chances, (0, rank)) + np.pad(chances, (rank, 0))) / 2
    above, below = ranks[gaps > 0].sum(), ranks[gaps < 0].sum()
    return float(above - below) / 2, min(1.0, 2 * float(chances[: min(above, below) + 1].sum()))


def friedman(means: Array) -> Line | None:
    """Friedman's test on sets × methods, by permutation: χ² is far off with few untied sets."""
    ranks = stats.rankdata(means[np.ptp(means, axis=1) > 0], axis=1)
    if means.shape[1] < 3 or not len(ranks):
        return None

    def spread(*columns: Array, axis: int) -> Array:
        return np.square(np.sum(columns, axis=axis)).sum(axis=0)

    p = 1.0
    if len(ranks) > 1:
        p = stats.permutation_test(
            ranks.T,
            spread,
            permutation_type="samples",
            alternative="greater",
            batch=_SHUFFLES_AT_ONCE,
            rng=0,
        ).pvalue
    return {"statistic": float(stats.friedmanchisquare(*means.T).statistic), "p": float(p)}


def holm(p_values: Sequence[float]) -> Array:
    """Adjusted, so that the chance of any false finding among them stays at the level."""
    order, adjusted = np.argsort(p_values, kind="stable"), np.empty(len(p_values))
    steps = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    adjusted[order] = np.minimum(np.maximum.accumulate(steps), 1)
    return adjusted


def on_one_set(
    scores: Array, methods: Sequence[str], n_folds: int, resolution: Resolution | None = None
) -> Line:
    """From methods × trials: each method's interval, and each pair's difference."""
    resolution, means = resolution or Resolution(), {}
    for name, own in zip(methods, scores, strict=True):
        found = corrected_t(own, n_folds)
        mean, half = found["mean"], found["high"] - found["mean"]
        # Folds with few mistakes, or equally many, understate the spread.
        error = np.sqrt(max(0.0, mean * (1 - mean / resolution.worst)) * resolution.step)
        half = max(half, 2 * resolution.widened(mean, float(error)))
        means[name] = {"mean": mean, "low": max(0.0, mean - half), "high": mean + half}
    order = sorted(range(len(methods)), key=lambda at: round(means[methods[at]]["mean"], _DIGITS))
    pairs = [
        {"better": methods[a], "worse": methods[b]}
        | corrected_t(scores[b] - scores[a], n_folds, resolution.step)
        for a, b in combinations(order, 2)
    ]
    return {"order": [methods[at] for at in order], "means": means, "pairs": _adjusted(pairs)}


def over_sets(means: Array, methods: Sequence[str]) -> Line:
    """From sets × methods: mean ranks, Friedman's test, and Wilcoxon's for each pair.

    A pair's "better" is the one that its own test favours.
    """
    means, (n_sets, n_methods) = np.round(means, _DIGITS), means.shape
    ranks = stats.rankdata(means, axis=1).mean(axis=0)
    order, pairs = np.argsort(ranks, kind="stable").tolist(), []
    for a, b in combinations(order, 2):
        gaps = np.round(means[:, b] - means[:, a], _DIGITS)
        lead, p = signed_rank(gaps)
        if lead < 0:  # Mean ranks depend on the other methods too, and can point the other way.
            a, b, gaps = b, a, -gaps
        counts = {"wins": int((gaps > 0).sum()), "losses": int((gaps < 0).sum())}
        pairs.append({"better": methods[a], "worse": methods[b], **counts, "p": p})
    quantile = stats.studentized_range.ppf(1 - LEVEL, max(2, n_methods), np.inf) / np.sqrt(2)
    return {
        "order": [methods[at] for at in order],
        "ranks": dict(zip(methods, ranks.tolist(), strict=True)),
        "friedman": friedman(means),
        "pairs": _adjusted(pairs),
        "critical_difference": float(quantile * np.sqrt(n_methods * (n_methods + 1) / 6 / n_sets)),
        # Winning on every set has the chance 2 / 2ⁿ, which must pass Holm's first step.
        "sets_needed": int(np.log2(2 * max(1, len(pairs)) / LEVEL)) + 1,
    }


def alike_runs(order: Sequence[str], pairs: Sequence[Line]) -> list[tuple[int, int]]:
    """The longest stretches of the ranking, as first and last place, in which no two differ."""
    apart = {(pair["better"], pair["worse"]) for pair in pairs if pair["differs"]}
    apart |= {(second, first) for first, second in apart}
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
