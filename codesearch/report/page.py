"""The HTML pages: one file each, with the pictures inside and no script."""

import base64
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine

from codesearch.model.model import Model
from codesearch.report import pictures, sentences, words
from codesearch.report.filling import write_page, write_update_page
from codesearch.report.wording.dense import MOST_DRAWN
from codesearch.report.wording.kinds import wording_of
from codesearch.storage.run_record import AcceptanceFacts, Evaluation, RunRecord

_WIDTH = 5.4  # inches: text stays readable when a phone shrinks the picture
_MOST_FEATURES = 20
_ROW = 0.125  # inches for a class, when there are many


@dataclass(frozen=True)
class Picture:
    """A data URI. A wide picture scrolls sideways instead of shrinking."""

    source: str
    is_wide: bool


def write_report(path: Path, record: RunRecord, model: Model) -> None:
    """The page of one run."""
    settings = record.settings
    if record.updates:
        write_update_page(path, record.updates[-1], record.acceptance, record.titles)
        return
    write_page(
        path,
        "run.html",
        title=Path(settings.data or settings.example or "your data").name,
        record=record,
        sentences=sentences,
        wording=wording_of(record),
        pictures=_pictures(record, model),
    )


def write_evaluation(path: Path, title: str, found: Evaluation) -> None:
    """The page of one test file."""
    names = list(map(str, found.figures["classes"].tolist()))
    shown = _decision_pictures(found.acceptance, found.figures["confusion"], names)
    write_page(
        path,
        "evaluation.html",
        title=title,
        found=found,
        classes=words.titled(names, found.titles),
        pictures=shown,
    )


def _side(count: int) -> float:
    """The inches for so many classes."""
    return 0.22 * count if count <= 30 else _ROW * min(count, pictures.MOST_NAMES)


def _decision_pictures(
    acceptance: AcceptanceFacts | None, cells: list[list[int]], names: list[str]
) -> dict[str, Picture]:
    shown = {}
    if acceptance:
        shown["acceptance"] = picture_of(partial(pictures.plot_acceptance, acceptance), 2.8)
    if cells and not words.is_abridged(names):
        confusion = np.zeros((len(names), len(names)))
        for true, answer, count in cells:
            confusion[true, answer] = count
        size = max(4.0, 1.6 + _side(len(names)))
        shown["confusion"] = picture_of(
            partial(pictures.plot_confusion, confusion, names), size, size
        )
    return shown


def _pictures(record: RunRecord, model: Model) -> dict[str, Picture]:
    lines, metric = record.comparison, record.metric
    shown = _decision_pictures(
        record.acceptance, sentences.confusion_cells(record)[0], record.classes
    )
    corner, codewords = model.scorer.code.corner()
    entries, labels = corner[:, :MOST_DRAWN], model.row_labels[codewords].tolist()
    views = (record.column_views or [])[:MOST_DRAWN]
    matrix = partial(pictures.plot_matrix, entries, labels, views=views or None)
    shown["matrix"] = picture_of(matrix, 1.1 + _side(len(entries)) + 0.22 * len(set(views)))
    if shares := (record.error_rises or record.importances or [])[:_MOST_FEATURES]:
        features, lengths = zip(*shares, strict=True)
        bars = partial(
            pictures.plot_importances,
            lengths,
            features,
            label="rise in error" if record.error_rises else "importance",
        )
        shown["importances"] = picture_of(bars, 0.7 + 0.22 * len(shares))
    if record.history:
        shown["history"] = picture_of(partial(pictures.plot_history, record.history), 2.4)
    if lines and lines[0].check_score is not None:
        comparison = partial(pictures.plot_comparison, list(map(vars, lines)), metric=metric)
        shown["comparison"] = picture_of(comparison, 0.7 + 0.27 * len(lines))
        if record.front:
            shown["front"] = picture_of(
                partial(pictures.plot_front, list(map(vars, record.front)), metric=metric), 3
            )
    stand_in = " (stand-in)" * (record.delta_kind == "stand-in")
    for key, label in (("column_errors", "error"), ("delta_shares", f"share of δ{stand_in}")):
        if values := getattr(record, key):
            shown[key] = picture_of(partial(pictures.plot_columns, values, label), 1.9)
    return shown


def picture_of(plot: Callable[..., Any], height: float, width: float = _WIDTH) -> Picture:
    """A plot for a page."""
    source = "data:image/svg+xml;base64," + base64.b64encode(drawn(plot, height, width)).decode()
    return Picture(source, width > 1.2 * _WIDTH)


def drawn(
    plot: Callable[..., Any], height: float, width: float = _WIDTH, kind: str = "svg"
) -> bytes:
    """A plot as an SVG or PDF file, which is the same whenever it is made."""
    # Text stays text in the SVG, so the browser's fonts supply scripts that matplotlib's lack.
    style: Any = {"svg.fonttype": "none", "svg.hashsalt": "codesearch", "font.size": 10}
    stamps = ["Date", "Creator", "Type", "Format"] if kind == "svg" else ["CreationDate"]
    with matplotlib.rc_context(style | {"pdf.fonttype": 42}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure, file = Figure(figsize=(width, height), dpi=72), io.BytesIO()
        FigureCanvasSVG(figure)
        plot(ax=figure.add_subplot())
        TightLayoutEngine().execute(figure)  # A figure that owned the engine would be drawn twice.
        figure.savefig(file, format=kind, dpi=100, metadata=dict.fromkeys(stamps))
    return file.getvalue()
