"""What a comparison leaves for a paper: scores, tables, diagrams and a page."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from codesearch.files.atomic import atomic_write
from codesearch.files.writing import write_table
from codesearch.report.comparison import Comparison
from codesearch.report.filling import write_page
from codesearch.report.page import drawn, picture_of
from codesearch.report.pictures import BLUE, GREY, shown_name
from codesearch.report.significance import Line, alike_runs
from codesearch.report.terminal import printable
from codesearch.report.words import Table, reads_as_share

SCORES, PAGE = "scores.csv", "index.html"
MARKDOWN, LATEX, DIAGRAM = "table.md", "table.tex", "diagram.pdf"
FILES = SCORES, PAGE, MARKDOWN, LATEX, DIAGRAM
_COLUMNS = ("data", "method", "repeat", "fold", "score", "columns", "cost", "seconds", "learner")
_LATEX_WORDS = {
    "\\": "textbackslash",
    "~": "textasciitilde",
    "^": "textasciicircum",
    "<": "textless",
    ">": "textgreater",
    "|": "textbar",
}


def write_comparison(out: Path, found: Comparison) -> None:
    """The tables and the diagram appear once a data set is finished."""
    write_table(out / SCORES, _COLUMNS, ([line[key] for key in _COLUMNS] for line in found.scores))
    plots: dict[str, tuple[Callable[..., Any], float]] = {}
    if found.overall is not None:
        n_runs = len(alike_runs(found.overall["order"], found.overall["pairs"]))
        height = 1.1 + 0.24 * ((len(found.methods) + 1) // 2 + 0.45 * n_runs)
        plots["ranks"] = partial(plot_ranks, found.overall), height
    for number, own in enumerate(found.by_set.values()):
        plots[f"set{number}"] = (
            partial(plot_means, own, found.metric),
            0.8 + 0.27 * len(own["means"]),
        )
    contents: dict[str, bytes] = {}
    if plots:
        table, best = found.main_table()
        contents[MARKDOWN] = markdown_table(table, best, found.caption).encode(errors="replace")
        contents[LATEX] = latex_table(table, best, found.caption).encode(errors="replace")
        contents[DIAGRAM] = drawn(*next(iter(plots.values())), kind="pdf")
    for name in (MARKDOWN, LATEX, DIAGRAM):
        if name not in contents:
            (out / name).unlink(missing_ok=True)
            continue
        with atomic_write(out / name, "wb") as stream:
            stream.write(contents[name])
    pictures = {name: picture_of(*plot) for name, plot in plots.items()}
    title = out.resolve().name
    write_page(out / PAGE, "comparison.html", title=title, found=found, pictures=pictures)


def markdown_table(table: Table, best: set[tuple[int, int]], caption: str) -> str:
    """With the best cells in bold."""

    def text(cell: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", printable(cell))

    header, *rows = _cells(table, best, text, "**{}**")
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{caption}\n"


def latex_table(table: Table, best: set[tuple[int, int]], caption: str) -> str:
    """A tabular that needs no package."""

    def escaped(match: re.Match[str]) -> str:
        if match[0] in _LATEX_WORDS:
            return f"\\{_LATEX_WORDS[match[0]]}{{}}"
        # After the end of a row, [ and * would be read as its arguments; and -- is a dash.
        return f"{{{match[0]}}}" if match[0] in "[*-" else f"\\{match[0]}"

    def text(cell: str) -> str:
        return re.sub(r"[\\~^<>|&%$#_{}\[*]|-(?=-)", escaped, printable(cell))

    header, *rows = (
        " & ".join(line) + r" \\" for line in _cells(table, best, text, r"\textbf{{{}}}")
    )
    opening = rf"\begin{{tabular}}{{l{'r' * (len(table[0]) - 1)}}}"
    lines = [f"% {caption}", opening, r"\hline", header, r"\hline", *rows, r"\hline"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def _cells(
    table: Table, best: set[tuple[int, int]], text: Callable[[str], str], bold: str
) -> list[list[str]]:
    return [
        [(bold if (row, at) in best else "{}").format(text(cell)) for at, cell in enumerate(line)]
        for row, line in enumerate([table[0], *table[1]], -1)
    ]


def plot_means(own: Line, metric: str, ax: Axes) -> None:
    """Each method's mean on one set, with its interval."""
    for place, method in enumerate(own["order"]):
        line, colour = own["means"][method], GREY if place else BLUE
        ax.plot([line["low"], line["high"]], [place, place], color=colour)
        ax.plot(line["mean"], place, "o", color=colour)
    ax.set_yticks(range(len(own["order"])), list(map(shown_name, own["order"])))
    ax.set(ylim=(len(own["order"]) - 0.4, -0.6), xlabel=f"{metric}, with its 95% interval")
    ax.spines[["top", "right"]].set_visible(False)
    if reads_as_share(metric):
        ax.xaxis.set_major_formatter(PercentFormatter(1))


def plot_ranks(overall: Line, ax: Axes) -> None:
    """The critical-difference diagram. A bar joins methods that Wilcoxon's test cannot part."""
    order, n = overall["order"], max(2, len(overall["order"]))
    ranks, runs = [overall["ranks"][name] for name in order], alike_runs(order, overall["pairs"])
    pad, n_left, top = 0.04 * (n - 1), (len(order) + 1) // 2, 0.8 + 0.45 * len(runs)
    for place, (name, rank) in enumerate(zip(order, ranks, strict=True)):
        is_left = place < n_left
        end, depth = (1 - pad, place) if is_left else (n + pad, len(order) - 1 - place)
        ax.plot([rank, rank, end], [0, top + depth, top + depth], color=GREY, linewidth=1)
        ax.annotate(
            f"{shown_name(name)} ({rank:.2f})",
            (end, top + depth),
            (-3 if is_left else 3, 0),
            textcoords="offset points",
            ha="right" if is_left else "left",
            va="center",
            annotation_clip=False,
        )
    for number, (first, last) in enumerate(runs):
        ends = [ranks[first] - pad / 4, ranks[last] + pad / 4]
        ax.plot(ends, [0.5 + 0.45 * number] * 2, color=BLUE, linewidth=3.5, solid_capstyle="butt")
    ax.set(xlim=(1 - pad, n + pad), ylim=(top + n_left - 0.5, 0), yticks=[])
    ax.set_xticks(range(1, n + 1, -(-n // 12)))
    ax.xaxis.tick_top()
    ax.spines[["left", "right", "bottom"]].set_visible(False)
    ax.spines["top"].set_bounds(1, n)
    ax.set_title(f"mean rank (Nemenyi's CD = {overall['critical_difference']:.2f})", size=10)
