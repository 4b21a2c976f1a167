"""A run's details, and the results of other commands, as plain text."""

import textwrap
from collections.abc import Sequence
from typing import Any

from rich.cells import cell_len

from codesearch.core.names import STANDARD
from codesearch.model.model import Model
from codesearch.report import decision_words, sentences, words
from codesearch.report.wording.kinds import wording_of
from codesearch.storage.run_record import Evaluation, RunRecord, UpdateFacts

_WIDTH, _MOST_LISTED = 96, 10
_BY_COSTS = {"mean_cost": "mean cost", "mae": "absolute error", "kappa": "quadratic kappa"}


def printable(text: str) -> str:
    """Users' text without the control characters that a terminal or an SVG would obey."""
    return "".join(c if c.isprintable() else " " for c in text)


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Aligned text. A two-word title takes two lines, and cells are never cut."""
    titles = [title.rpartition(" ")[::2] for title in header]
    lines = [[printable(cell) for cell in row] for row in (*zip(*titles, strict=True), *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    is_text = [at in words.worded_columns(rows) for at in range(len(header))]

    def aligned(line: list[str]) -> str:
        pads = (" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        cells = (c + p if left else p + c for c, p, left in zip(line, pads, is_text, strict=True))
        return "  ".join(cells).rstrip()

    lines.insert(2, ["-" * width for width in widths])
    return "\n".join(filter(None, map(aligned, lines)))


def details(record: RunRecord) -> str:
    """The figures in sentences, the comparison of codes, any front, and the method."""
    if record.updates:
        return update_text(record.updates[-1])
    parts = [wrapped(" ".join([*sentences.answer(record), *wording_of(record).on_the_code()]))]
    parts += [wrapped(f"Warning: {text}") for text in sentences.warnings(record)]
    if record.columns:
        parts.append(table(*words.column_table(record)))
    if record.comparison:
        parts.append(table(*wording_of(record).comparison_table()))
        parts.append("\n".join(map(wrapped, wording_of(record).footnotes())))
    if record.front:
        parts.append(front_text(record))
    return "\n\n".join([*parts, *map(wrapped, wording_of(record).method())])


def front_text(record: RunRecord) -> str:
    """The table of a run's front."""
    title = "The front. Give a number as --pick to predict or evaluate."
    return f"{title}\n\n{table(*wording_of(record).comparison_table('front'))}"


def update_text(facts: UpdateFacts) -> str:
    """What was learned, with the first rows of each list."""
    parts = [wrapped(" ".join(decision_words.update_sentences(facts)))]
    for name, (header, rows) in decision_words.update_tables(facts).items():
        part = f" (the first {_MOST_LISTED} of {len(rows):,})" * (len(rows) > _MOST_LISTED)
        title = name.replace("_", " ").capitalize()
        parts.append(f"{title}{part}:\n{table(header, rows[:_MOST_LISTED])}")
    return "\n\n".join(parts)


def evaluation_text(found: Evaluation) -> str:
    """What `evaluate` prints."""
    figures = found.figures
    low, high = figures["error_interval"]
    lines = [
        f"error           {figures['error']:.2%} of {figures['n_samples']:,} rows "
        f"(95% interval {low:.2%} to {high:.2%})",
        f"balanced error  {figures['balanced_error']:.2%}",
        f"macro F1        {figures['macro_f1']:.4f}",
        f"log loss        {figures['log_loss']:.4f}",
        *(f"{title:16}{figures[key]:.4g}" for key, title in _BY_COSTS.items() if key in figures),
        f"columns         {figures['n_columns']:,}",
        f"multiply-adds   {figures['cost']:,} for one prediction",
    ]
    names, each_class = words.titled(figures["classes"].tolist(), found.titles), "Each class:"
    if words.is_abridged(names):
        each_class = "The classes with the most wrong rows; --json has all:"
    n_compared = found.baselines.n_rows if found.baselines else 0
    tables: dict[str, Any] = {
        "At each level of the scheme, from the top:": words.level_table(figures.get("levels", [])),
        f"Beside plain baselines, on {n_compared:,} of the rows:": found.baselines
        and decision_words.baseline_table(found.baselines),
        "Known and new rows:": found.acceptance and decision_words.kind_table(found.acceptance),
        "The rows that it can take alone:": found.acceptance
        and decision_words.acceptance_table(found.acceptance),
        "The most confused classes:": words.confused_pairs(figures["confusion"], names),
        "Rows that may be mislabelled:": decision_words.suspect_table(
            found.suspects, found.id_column, found.titles
        ),
        each_class: words.class_table(words.class_figures(figures["confusion"], names)),
    }
    shown = (f"{title}\n{table(*own)}" for title, own in tables.items() if own and own[1])
    return "\n\n".join(["\n".join(lines), *shown])


def matrix_text(
    entries: Sequence[Sequence[int]], names: Sequence[object], views: Sequence[str] = ()
) -> str:
    """One line for each codeword, with +, - and . for its entries, and one for the views."""
    lines = [
        (printable(str(name)), "".join(".+-"[entry] for entry in row))
        for name, row in zip(names, entries, strict=True)
    ]
    if set(views) - {STANDARD}:
        marks = "".join(map(words.view_mark, views))
        lines.append(("(view)", f"{marks}  {words.view_legend(views)}"))
    width = max(cell_len(label) for label, _ in lines)
    return "\n".join(f"{label}{' ' * (width - cell_len(label))}  {row}" for label, row in lines)


def shown_matrix(model: Model) -> tuple[dict[str, Any], str]:
    """A model's matrix as JSON values, and as text."""
    names, code, views = model.row_labels.tolist(), model.scorer.code, model.scorer.column_views
    corner, codewords = code.corner()
    is_whole = corner.shape == (len(names), code.n_columns)
    text = matrix_text(corner.tolist(), [names[at] for at in codewords], views[: corner.shape[1]])
    if not is_whole:
        text += (
            f"\n\nThat is a corner of {len(names):,} classes × {code.n_columns:,} columns. "
            "matrix.csv has all."
        )
    return code.as_json(names) | {"row_classes": names, "column_views": views}, text


def wrapped(text: str, label: str = "") -> str:
    """The text in lines that fit a terminal, to the right of any label."""
    indents: dict[str, Any] = {"initial_indent": label, "subsequent_indent": " " * len(label)}
    return textwrap.fill(text, _WIDTH, break_on_hyphens=False, **indents)


def sweep_text(lines: Sequence[dict[str, Any]], picks: dict[str, Any]) -> str:
    """The table of `codesearch tune`, and what each method picks."""
    titles = {
        "training_error": "training error",
        "delta_normalized": "normalised δ",
        "estimate": "their sum",
        "cv_error": "cross-validated error",
        "test_error": "test error",
    }
    keys = [key for key in titles if key in lines[0]]
    rows = [
        [
            *(f"{line[name]:.4g}" for name in ("sigma", "gamma", "C")),
            *(f"{line[k]:.4f}" for k in keys),
        ]
        for line in lines
    ]
    verdicts = [
        f"{method} picks σ = {line['sigma']:g}: --gamma {line['gamma']:.4g} --C {line['C']:g}"
        for method, key in (("Stability", "by_stability"), ("Cross-validation", "by_cv"))
        if (line := picks.get(key))
    ]
    return (
        table(["σ", "γ", "C", *map(titles.__getitem__, keys)], rows) + "\n\n" + "\n".join(verdicts)
    )
