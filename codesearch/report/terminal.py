"""A run's summary as plain text."""

import re
import textwrap
from collections.abc import Sequence
from typing import Any

from rich.cells import cell_len

from codesearch.core.names import STANDARD
from codesearch.report import sentences, words
from codesearch.storage.run_record import RunRecord

_WIDTH = 96


def printable(text: str) -> str:
    """Users' text without the control characters that a terminal or an SVG would obey."""
    return "".join(c if c.isprintable() else " " for c in text)


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Aligned text. A two-word title takes two lines, and cells are never cut."""
    titles = [title.rpartition(" ")[::2] for title in header]
    lines = [[printable(cell) for cell in row] for row in (*zip(*titles, strict=True), *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    is_text = [
        all(re.match(r"[^\W\d]|'|--\w", cell) for cell in column)
        for column in zip(*rows, strict=True)
    ]

    def aligned(line: list[str]) -> str:
        pads = (" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        cells = (c + p if left else p + c for c, p, left in zip(line, pads, is_text, strict=True))
        return "  ".join(cells).rstrip()

    lines.insert(2, ["-" * width for width in widths])
    return "\n".join(filter(None, map(aligned, lines)))


def summary(record: RunRecord) -> str:
    """The answer, the comparison and any front."""
    parts = [wrapped(" ".join(sentences.answer(record)))]
    parts += [wrapped(f"Warning: {text}") for text in sentences.warnings(record)]
    if record.columns:
        parts.append(table(*words.column_table(record)))
    if record.comparison:
        parts.append(table(*words.comparison_table(record)))
        parts.append("\n".join(map(wrapped, words.footnotes(record))))
    if record.front:
        parts.append("The front. Give a number as --pick to predict or evaluate.")
        parts.append(table(*words.comparison_table(record, "front")))
    return "\n\n".join([*parts, *map(wrapped, sentences.method(record))])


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


def wrapped(text: str) -> str:
    """In lines that fit a terminal."""
    return textwrap.fill(text, _WIDTH, break_on_hyphens=False)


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
