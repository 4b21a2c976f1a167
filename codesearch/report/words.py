"""A run's record in sentences and tables, for the terminal and the page alike."""

import math
from typing import Any

from codesearch.core.names import STANDARD, VIEW_MARKS, VIEWS
from codesearch.data.preprocessing.inputs import listed
from codesearch.report.column_roles import CHANGED_BY
from codesearch.storage.run_record import CodeFigures, RunRecord

Table = tuple[list[str], list[list[str]]]

CODE_NAMES = {
    "ridge": "one-vs-all by ridge",
    "refined": "searched, refined",
    "refitted": "searched, refitted",
    "prototypes": "refitted on prototypes",
    "blind": "blind blocks",
    "ovo": "one-vs-one",
    "ova": "one-vs-all",
    "ovo+ova": "one-vs-one + one-vs-all",
    "ova-views": "one-vs-all, every view",
    "given": "your code",
    "dense": "dense random",
    "sparse": "sparse random",
    "decoc": "discriminant tree",
}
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


def comparison_table(record: RunRecord, part: str = "comparison") -> Table:
    """The winner beside the other codes, or the points of the front."""
    lines, is_front = getattr(record, part), part == "front"
    has_terms = is_front and objective_decides(record)
    has_views = any(set(line.views) != {STANDARD} for line in lines)
    columns = {
        "pick": (is_front, lambda line: str(lines.index(line) + 1)),
        "code": (True, lambda line: code_name(line, record) + _mark(line)),
        f"check {record.metric}": (True, lambda line: figure(line.check_score, record)),
        "vs chosen": (not is_front, lambda line: _difference(line, record)),
        "test error": (bool(record.test), lambda line: _number(line.test_error, ".2%")),
        "objectives": (has_terms, lambda line: ", ".join(_number(t, ".4g") for t in line.terms)),
        "columns": (True, lambda line: f"{line.n_columns:,}"),
        "views": (has_views, _views),
        "support vectors": (
            not (is_front or record.blocks),
            lambda line: _number(line.n_support_vectors, ","),
        ),
        "min distance": (not (is_front or record.blocks), lambda line: str(line.min_distance)),
        "weighted distance": (bool(record.blocks), lambda line: f"{line.confusion_distance:.2f}"),
        "δ": (not is_front, _delta),
        "cost": (True, lambda line: _number(line.cost, ",")),
        "bytes": (bool(record.size), lambda line: _number(line.size, ",")),
        "decoder": (True, lambda line: line.decoder),
    }
    if record.device:
        kept = "code", f"check {record.metric}", "vs chosen", "test error", "cost", "bytes"
        renamed = {"code": "shape", "bytes": "flash"}
        columns = {renamed.get(title, title): columns[title] for title in kept}
    shown = {title: cell for title, (is_shown, cell) in columns.items() if is_shown}
    return list(shown), [[cell(line) for cell in shown.values()] for line in lines]


def footnotes(record: RunRecord) -> list[str]:
    """How to read the comparison."""
    lines, rows = record.comparison, record.rows
    if record.blocks:
        return [
            f"* The model. Check figures are held-out {metric_name(record)}, ± one standard error. "
            "Only --test rows are a test.",
            *["Blind blocks have the same views and router, and random classes and rivals."]
            * (len(lines) > 1),
            "The distance counts the entries that oppose a row's class and those that it is taken "
            "for. δ is how far a row's loss moves when it is left out. Cost is multiply-adds for a "
            "typical prediction.",
            f"Views: {view_legend(lines[0].views)}.",
        ]
    optimism = record.validation and record.validation.optimism
    has_trees = any(line.delta_kind == "stand-in" and not line.n_ridge_columns for line in lines)
    lift = (
        f", and raised by {figure(optimism, record)} for the luck of the best"
        if optimism and optimism >= 5e-5
        else ""
    )
    notes = [
        f"* {_why_chosen(record)}",
        f"Check figures are cross-validated {metric_name(record)}, ± one standard error{lift}. "
        "Only --test rows are a test.",
        "Cost is multiply-adds for one prediction"
        + ("; for hmlsvm, their mean over rows." if has_trees else "."),
    ]
    if not can_choose(record) and any(line.terms is not None for line in lines):
        notes.append(
            "Codes made from the search's rows are judged on fewer rows than the others. Each "
            '"vs chosen" is taken on the rows that both share, so it need not match the check '
            "figures."
        )
    if record.device:
        notes.append("Each shape stands at its best size. Flash is in bytes, with the code.")
    elif record.size:
        weights = ", with int8 weights, as are all figures" * record.int8
        notes.append(f"Bytes are those of the exported model's data{weights}.")
    if any(line.code in ("refitted", "prototypes") for line in lines):
        notes.append(
            "Refitted columns are no longer plain SVMs: they were trained on with the decoder, "
            "taught by a kernel model. Their δ and support vectors are from before that."
        )
    if (views := {view for line in lines for view in line.views}) != {STANDARD}:
        notes.append(f"Views: {view_legend(views)}.")
    if not all(line.fits_limits for line in lines):
        notes.append("† Outside your limits.")
    if any(line.passed_over for line in lines):
        notes.append("‡ Passed over: its model of all rows broke a limit or failed the last check.")
    if has_trees:
        notes.append("~ A stand-in: HMLSVM has no support vectors, so it counts low-margin rows.")
    if any(line.n_ridge_columns for line in lines):
        notes.append("~ A stand-in: a ridge column counts every row as a support vector.")
    if rows.sample < rows.distinct:
        notes.append(
            f"The table's models were trained on a sample of {rows.sample:,} rows, and only "
            "the chosen one again on more."
        )
    return notes


def confusion_cells(record: RunRecord) -> tuple[list[list[int]], str]:
    """The best confusion matrix that the run has, and which rows it counts."""
    if record.test:
        return record.test["confusion"], "test rows"
    return record.check_confusion or [], "held-out training rows" if record.blocks else "check rows"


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
            *(_number(own[key], ".1%") for key in ("recall", "precision")),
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


def _why_chosen(record: RunRecord) -> str:
    if objective_decides(record):
        return "Chosen by your objective; the other codes are only shown."
    if not can_choose(record):
        return "Kept as the safe choice; the other codes are only shown."
    if record.comparison[0].is_pooled:
        return f"Chosen, since no rival clearly beats it on {metric_name(record)}."
    rule = f"the prediction cost and the {choice_measure(record)}. Its figure need not be lowest."
    if not (record.validation and record.validation.measure):  # an earlier release's record
        return f"Chosen by {rule}"
    return f"Chosen, of the codes that no rival clearly beats on {metric_name(record)}, by {rule}"


def _views(line: CodeFigures) -> str:
    return "".join(map(view_mark, line.views))


def _mark(line: CodeFigures) -> str:
    return " *" * line.chosen + " †" * (not line.fits_limits) + " ‡" * line.passed_over


def _difference(line: CodeFigures, record: RunRecord) -> str:
    if line.chosen or line.difference is None:
        return ""
    return f"{figure(line.difference, record, '+')} ± {figure(line.difference_se, record)}"


def _delta(line: CodeFigures) -> str:
    text = _number(line.delta, ",.0f" if (line.delta or 0) >= 100 else ".3g")
    return "~" * (line.delta_kind == "stand-in") + text


def _number(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)
