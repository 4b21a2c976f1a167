"""Plots. Each draws on a matplotlib axis, or on the current one, and returns it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, PowerNorm
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import LogFormatter, MaxNLocator

from codesearch.core.names import CODE_NAMES, STANDARD
from codesearch.files.atomic import atomic_write
from codesearch.learners.kernel.kernels import dense
from codesearch.report.terminal import printable
from codesearch.report.words import ordered_views, reads_as_share
from codesearch.storage.run_record import AcceptanceFacts

Lines = Sequence[Mapping[str, Any]]

BLUE, ORANGE, GREY = "#1f5fa8", "#f0a04b", "#8a8f98"
_LONGEST_NAME = 24
MOST_NAMES = 250  # Past this, only every n-th class is named.


def plot_matrix(
    matrix: Any,
    classes: Sequence[Any] | None = None,
    ax: Axes | None = None,
    *,
    views: Sequence[str] | None = None,
) -> Axes:
    """A coding matrix as a heat map, with a class's name beside each codeword.

    `views`, such as a classifier's `column_views_`, are marked below their columns.
    """
    ax, matrix = _axis(ax), np.asarray(dense(matrix))
    extent = (0.5, matrix.shape[1] + 0.5, len(matrix) - 0.5, -0.5)
    colours = ListedColormap([ORANGE, "#f4f4f4", BLUE])
    ax.imshow(
        matrix, cmap=colours, vmin=-1, vmax=1, aspect="auto", interpolation="none", extent=extent
    )
    _name_ticks(ax.yaxis, range(1, len(matrix) + 1) if classes is None else classes)
    if views is not None and set(views) != {STANDARD}:
        _mark_views(ax, views, len(matrix))
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    ax.set_xlabel("column")
    keys = [
        Patch(facecolor=colours(i), edgecolor=GREY, label=label)
        for i, label in ((2, "+1"), (0, "−1"), (1, "ignored"))
    ]
    ax.legend(
        handles=keys,
        ncols=3,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        frameon=False,
        borderaxespad=0.1,
    )
    return ax


def plot_history(history: Lines, ax: Axes | None = None) -> Axes:
    """The best objective value against the matrices scored, from `ECOCSearch.history_`."""
    ax = _axis(ax)
    learners = list(dict.fromkeys(line["learner"] for line in history))
    for learner in learners:
        own = [line for line in history if line["learner"] == learner]
        scores = np.array([line["best_score"] for line in own], dtype=float)
        ax.plot(
            [line["evaluations"] for line in own],
            scores,
            ".-",
            drawstyle="steps-post",
            label=shown_name(learner),
        )
    ax.set(xlabel="matrices scored", ylabel="best objective")
    if len(learners) > 1:
        ax.legend(frameon=False)
    return _open_frame(ax)


def plot_comparison(comparison: Lines, ax: Axes | None = None, metric: str = "error") -> Axes:
    """Each code's check figure with one standard error, from `ECOCSearch.comparison_`."""
    ax, has_learners = _axis(ax), len({line["learner"] for line in comparison}) > 1
    scores, errors = (
        np.array([line[key] for line in comparison], dtype=float)
        for key in ("check_score", "check_score_se")
    )
    colours = [BLUE if line["chosen"] else "#c3c7ce" for line in comparison]
    ax.barh(range(len(comparison)), scores, xerr=errors, color=colours, capsize=3)
    names = [
        (CODE_NAMES.get(line["code"]) or line["code"]) + f" ({line['learner']})" * has_learners
        for line in comparison
    ]
    ax.set_yticks(range(len(names)), names)
    ax.set(ylim=(len(names) - 0.5, -0.5), xlim=(0, None))
    _metric_axis(ax.xaxis, metric)
    return _open_frame(ax)


def plot_acceptance(facts: AcceptanceFacts, ax: Axes | None = None) -> Axes:
    """The error among the surest rows against their share, with what each accuracy accepts."""
    ax = _axis(ax)
    ax.plot(*zip(*facts.curve, strict=True), color=BLUE, marker="." * (len(facts.curve) < 5))
    # Of the accuracies that accept the same rows, the highest is named.
    for one in {round(one.share, 1): one for one in facts.levels}.values():
        if one.right is not None:
            point = one.share, 1 - one.right
            ax.plot(*point, "o", color=ORANGE, clip_on=False)
            ax.annotate(
                f"{one.accuracy:g}",
                point,
                (0, 7),
                textcoords="offset points",
                ha="right" if one.share > 0.1 else "left",
                size=9,
            )
    ax.margins(y=0.15)
    ax.set(
        xlim=(0, 1),
        ylim=(0, max(ax.get_ylim()[1], 0.01)),
        xlabel="rows accepted",
        ylabel="error among them",
    )
    ax.xaxis.set_major_formatter(_percent)
    ax.yaxis.set_major_formatter(_percent)
    return _open_frame(ax)


def plot_confusion(confusion: Any, classes: Sequence[Any], ax: Axes | None = None) -> Axes:
    """True classes by answers, shaded by the share of each true class."""
    ax, counts = _axis(ax), np.asarray(confusion)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    # The root keeps a few mistakes visible beside a full diagonal.
    ax.imshow(shares, cmap="Blues", norm=PowerNorm(0.4, 0, 1), interpolation="none")
    for true, answer in np.argwhere(counts) if len(counts) <= 30 else ():
        colour = "white" if shares[true, answer] > 0.3 else "black"
        ax.text(
            answer,
            true,
            f"{counts[true, answer]:.0f}",
            ha="center",
            va="center",
            color=colour,
            size=7,
        )
    _name_ticks(ax.yaxis, classes)
    _name_ticks(ax.xaxis, classes, rotation=90 * any(len(str(name)) > 2 for name in classes))
    ax.set(xlabel="answer", ylabel="true class")
    return ax


def plot_columns(values: Any, label: str, ax: Axes | None = None) -> Axes:
    """One bar for each column, such as its error or its share of δ."""
    ax = _axis(ax)
    if len(values) > 100:
        ax.stairs(values, np.arange(len(values) + 1) + 0.5, fill=True, color=BLUE)
    else:
        ax.bar(np.arange(len(values)) + 1, values, color=BLUE)
    ax.set(xlabel="column", ylabel=label, xlim=(0.4, len(values) + 0.6), ylim=(0, None))
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    ax.yaxis.set_major_formatter(_percent)
    return _open_frame(ax)


def plot_importances(
    shares: Any, features: Sequence[Any], ax: Axes | None = None, *, label: str = "importance"
) -> Axes:
    """One bar for each feature, the most important first, from `feature_importances_`."""
    ax, order = _axis(ax), np.argsort(np.negative(shares), kind="stable")
    ax.barh(range(len(order)), np.asarray(shares)[order], color=BLUE)
    _name_ticks(ax.yaxis, [features[place] for place in order])
    ax.set(ylim=(len(order) - 0.5, -0.5), xlabel=label)
    ax.xaxis.set_major_formatter(_percent)
    return _open_frame(ax)


def plot_front(front: Lines, ax: Axes | None = None, metric: str = "error") -> Axes:
    """The check figure against the cost, from `ECOCSearch.front_`, numbered as for `--pick`."""
    ax = _axis(ax)
    points = np.array([(line["cost"], line["check_score"]) for line in front], dtype=float)
    for learner in dict.fromkeys(line["learner"] for line in front):
        ax.plot(
            *points[[line["learner"] == learner for line in front]].T,
            "o",
            label=shown_name(learner),
        )
    for number, point in enumerate(points, 1):
        ax.annotate(str(number), point, xytext=(4, 4), textcoords="offset points")
    ax.set(xscale="log", xlabel="multiply-adds for one prediction")
    ax.xaxis.set_minor_formatter(LogFormatter())
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.margins(0.1)
    ax.legend(frameon=False)
    _metric_axis(ax.yaxis, metric)
    return _open_frame(ax)


def plot_sweep(lines: Lines, key: str, ax: Axes | None = None) -> Axes:
    """One figure of `codesearch tune` against σ, with a curve for each C and its lowest point."""
    ax = _axis(ax)
    for C in dict.fromkeys(line["C"] for line in lines):
        points = sorted((line["sigma"], line[key]) for line in lines if line["C"] == C)
        ax.plot(*zip(*points, strict=True), ".-", label=f"C = {C:g}")
    lowest = min(lines, key=lambda line: line[key])
    ax.plot(lowest["sigma"], lowest[key], "o", color="black", fillstyle="none", markersize=10)
    ax.set_xlabel("σ")
    ax.legend(frameon=False)
    return _open_frame(ax)


def _axis(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.gca()


def _mark_views(ax: Axes, views: Sequence[str], n_codewords: int) -> None:
    """One more row for each view, under a gap."""
    names, height = ordered_views(views), max(1.0, n_codewords / 30)
    places = [n_codewords - 0.5 + (0.9 + row) * height for row in range(len(names))]
    for name, place in zip(names, places, strict=True):
        spans = [(at + 0.5, 1) for at, view in enumerate(views) if view == name]
        ax.broken_barh(spans, (place - 0.4 * height, 0.8 * height), color="#4a4f57", linewidth=0)
    ax.set_yticks(places, [f"{name} view" for name in names], minor=True, style="italic", size=9)
    ax.set_ylim(places[-1] + 0.6 * height, -0.5)


def shown_name(name: Any) -> str:
    text = printable(str(name))
    return text if len(text) <= _LONGEST_NAME else f"{text[:12]}…{text[-11:]}"


def _name_ticks(axis: Any, names: Sequence[Any], rotation: float = 0) -> None:
    places = range(0, len(names), -(-len(names) // MOST_NAMES))
    size = 9 if len(names) <= 30 else 7
    axis.set_ticks(
        places,
        [shown_name(names[p]) for p in places],
        parse_math=False,
        usetex=False,
        size=size,
        rotation=rotation,
    )


def _percent(share: float, _place: float) -> str:
    return f"{100 * share:.3g}%"


def _metric_axis(axis: Any, metric: str) -> None:
    axis.set_label_text(f"{metric} on the check rows")
    if reads_as_share(metric):
        axis.set_major_formatter(_percent)


def _open_frame(ax: Axes) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def write_sweep_figure(path: Path, lines: Lines) -> None:
    """The second panel has the test error or, without test rows, the cross-validated one."""
    unseen = (
        ("test_error", "test error")
        if "test_error" in lines[0]
        else ("cv_error", "cross-validated error")
    )
    panels = [
        ("delta_normalized", "stability (support-vector fraction)"),
        unseen,
        ("training_error", "training error"),
        ("estimate", "estimate: training error + stability"),
    ]
    figure = Figure(figsize=(9, 6.5), layout="constrained")
    for letter, ax, (key, title) in zip("abcd", figure.subplots(2, 2).flat, panels, strict=True):
        plot_sweep(lines, key, ax).set_title(f"({letter}) {title}")
    with atomic_write(path, "wb") as stream:
        figure.savefig(stream, format=path.suffix[1:].lower(), dpi=110)
