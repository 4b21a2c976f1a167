"""A run's record in sentences and tables, for the terminal and the page alike."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from codesearch.core.names import CODE_NAMES, VIEW_MARKS, VIEWS
from codesearch.data.preprocessing.inputs import listed
from codesearch.report.column_roles import CHANGED_BY
from codesearch.storage.run_record import CodeFigures, RunRecord

Table = tuple[list[str], list[list[str]]]

STOPS = {
    "converged": "it stopped gaining",
    "evaluations": "its budget was spent",
    "exhausted": "no new matrix was left",
    "time": "its time was up",
    "callback": "a callback stopped it",
    "interrupted": "it was interrupted",
    "objective failed": "the objective failed",
}
_MOST_CLASSES = 100  # that a table lists in full
_TITLE = 40  # characters
_WORST_CLASSES = 25
_CODE_PHRASES = {
    "searched": "the code that the search found",
    "refined": "a refinement of the code that the search found",
    "refitted": "a code refitted together with its decoder",
    "prototypes": "a tree code refitted on prototypes",
    "ova-views": "one-vs-all in every view",
    "dense": "a dense random code",
    "sparse": "a sparse random code",
    "decoc": "a discriminant tree",
}


def code_name(line: CodeFigures, record: RunRecord) -> str:
    """A code's name in a table."""
    return _with_learner(CODE_NAMES.get(line.code) or line.code, line, record)


def code_phrase(line: CodeFigures, record: RunRecord) -> str:
    """A code's name in a sentence."""
    phrase = _CODE_PHRASES.get(line.code) or CODE_NAMES.get(line.code)
    return _with_learner(phrase or f"the {line.code} code", line, record)


def _with_learner(name: str, line: CodeFigures, record: RunRecord) -> str:
    """The learner is named where several compete."""
    is_mixed = record.settings.learner not in (None, line.learner)
    return f"{name} ({line.learner})" if is_mixed else name


def reads_as_share(metric: str) -> bool:
    """Whether the metric of this title reads as a percentage."""
    return not any(word in metric for word in ("cost", "log", "absolute", "kappa", "'"))


def metric_value(value: float, metric: str, sign: str = "") -> str:
    """A value of the metric of this title. A small one gets the digits to tell it from zero."""
    scale, digits, kind = (100, 2, "%") if reads_as_share(metric) else (1, 3, "f")
    if size := round(abs(value) * scale, 9):
        digits = max(digits, -math.floor(math.log10(size)))
    return f"{value:{sign}z.{digits}{kind}}"  # z: what rounds to zero has no minus sign


def figure(value: float | None, record: RunRecord, sign: str = "") -> str:
    """A value of the run's metric."""
    if value is None:
        return "-"
    return metric_value(value, record.metric, sign)


def objective_decides(record: RunRecord) -> bool:
    """Whether the comparison only informs."""
    is_own = record.settings.objective not in ("stability", "holdout")
    return is_own and record.stopped != "skipped"


def can_choose(record: RunRecord) -> bool:
    """False where there were too few groups to choose between codes."""
    return record.validation is None or record.validation.can_choose


def choice_measure(record: RunRecord) -> str:
    """What decides among codes that the metric cannot tell apart."""
    return (record.validation and record.validation.measure) or "Brier score"


def metric_name(record: RunRecord) -> str:
    """The run's metric, which says so if rows count unequally."""
    is_weighted = (
        record.validation and record.validation.is_weighted and "balanced" not in record.metric
    )
    return "weighted " * bool(is_weighted) + record.metric


def class_figures(cells: list[list[int]], classes: list[Any]) -> list[dict[str, Any]]:
    """Each class's rows, recall and precision; None where there is nothing to divide by."""
    sizes, answers, hits = ([0] * len(classes) for _ in range(3))
    for true, answer, rows in cells:
        sizes[true] += rows
        answers[answer] += rows
        hits[true] += rows * (true == answer)
    return [
        {
            "class": name,
            "n_samples": size,
            "recall": right / size if size else None,
            "precision": right / given if given else None,
        }
        for name, size, given, right in zip(classes, sizes, answers, hits, strict=True)
    ]


def is_abridged(classes: list[Any]) -> bool:
    """Whether there are too many classes to show each."""
    return len(classes) > _MOST_CLASSES


def titled(names: Iterable[Any], titles: Mapping[str, str]) -> list[str]:
    """Each code, with the start of any title beside it."""
    pairs = ((name, titles.get(name, "")) for name in map(str, names))
    return [
        f"{name} {title[:_TITLE].rstrip()}{'…' * (len(title) > _TITLE)}" if title else name
        for name, title in pairs
    ]


def worded_columns(rows: Sequence[Sequence[Any]]) -> set[int]:
    """The columns that have words in every row, and so are aligned to the left."""
    starts = r"[^\W\d]|'|--\w|\S+ [^\W\d]"
    return {
        at
        for at, own in enumerate(zip(*rows, strict=True))
        if all(re.match(starts, str(cell)) for cell in own)
    }


def level_table(levels: list[dict[str, Any]]) -> Table:
    """The errors at each level of a scheme."""
    return ["level", "error", "not in the top five"], [
        [str(one["level"]), f"{one['error']:.2%}", f"{one['top_five_error']:.2%}"] for one in levels
    ]


def class_table(figures: list[dict[str, Any]]) -> Table:
    """The same as text. Of many classes, only those with the most wrong rows."""
    if is_abridged(figures):
        figures = sorted(
            figures,
            key=lambda own: (own["n_samples"] * ((own["recall"] or 0) - 1), own["recall"] or 0),
        )
        figures = figures[:_WORST_CLASSES]
    return ["class", "rows", "recall", "precision"], [
        [
            str(own["class"]),
            f"{own['n_samples']:,}",
            *(number_or_dash(own[key], ".1%") for key in ("recall", "precision")),
        ]
        for own in figures
    ]


def confused_pairs(cells: list[list[int]], names: list[str]) -> Table:
    """The commonest mistakes."""
    count = 20 if is_abridged(names) else 10
    sizes = [line["n_samples"] for line in class_figures(cells, names)]
    wrong = sorted((cell for cell in cells if cell[0] != cell[1]), key=lambda cell: -cell[2])
    lines = [[names[t], names[a], f"{n:,}", f"{n / sizes[t]:.0%}"] for t, a, n in wrong[:count]]
    return ["true class", "taken for", "rows", "of that class"], lines


def column_table(record: RunRecord) -> Table:
    """What the user's columns were taken for."""
    return ["kind", "columns", "change"], [
        [kind, listed([name[:24] for name in names], 4), CHANGED_BY[kind]]
        for kind, names in record.columns.items()
    ]


def view_mark(view: str) -> str:
    """A user's own view has its initial, as a capital."""
    return VIEW_MARKS.get(view, view.upper()[0])


def ordered_views(views: Any) -> list[str]:
    """Each once: the built-in ones, then the user's."""
    return [view for view in VIEWS if view in views] + sorted(set(views) - set(VIEWS))


def view_legend(views: Any) -> str:
    """What the letters of these views stand for."""
    return ", ".join(f"{view_mark(view)} {view}" for view in ordered_views(views))


def number_or_dash(value: float | None, form: str) -> str:
    """A figure in this format, or a dash."""
    return "-" if value is None else format(value, form)
