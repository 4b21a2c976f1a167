"""What a run that searched a dense code found, in sentences."""

from collections import Counter

from codesearch.core.names import STANDARD
from codesearch.objectives.metrics import CLEAR_GAP
from codesearch.report.wording.wording import Wording
from codesearch.report.words import (
    STOPS,
    can_choose,
    choice_measure,
    code_phrase,
    figure,
    metric_name,
    objective_decides,
    view_legend,
)
from codesearch.storage.run_record import CodeFigures, ObjectiveTerms, RunRecord

MOST_DRAWN = 400  # columns; more would be thinner than a pixel


class DenseWording(Wording):
    """Its rivals are the classical codes."""

    heading = "Beside the usual codes"
    hidden: tuple[str, ...] = ("weighted distance",)

    def on_the_code(self) -> list[str]:
        return [_code(self.record), *_against(self.record)]

    def method(self) -> list[str]:
        record = self.record
        work, rows, tuned = record.work, record.rows, record.tuned
        settings = "; ".join(
            f"{view} view " * (list(tuned) != [STANDARD]) + text
            for view, own in tuned.items()
            if (text := ", ".join(f"{name} = {value:g}" for name, value in own.items() if value))
        )
        search = (
            "The code was given, so nothing was searched."
            if record.stopped == "skipped"
            else f"The search scored {work.get('evaluations', 0):,} matrices on {rows.search:,} of "
            f"the {rows.given:,} rows, until {STOPS[record.stopped]}."
        )
        cost = ""
        if (record.peak_cost or 0) > (record.cost or 0):
            cost = (
                f" A prediction takes {record.cost:,} multiply-adds on average, and "
                f"{record.peak_cost:,} for the dearest training row."
            )
        return [
            f"Learner: {record.learner}{', ' * bool(settings)}{settings}. Decoder: "
            f"{record.decoder}.{cost} {search} The run took {work['seconds']:.0f} s.",
            *([_objective(record.objective)] if record.objective else []),
        ]

    def footnotes(self) -> list[str]:
        record, lines, rows = self.record, self.record.comparison, self.record.rows
        optimism = record.validation and record.validation.optimism
        has_trees = any(
            line.delta_kind == "stand-in" and not line.n_ridge_columns for line in lines
        )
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
        if record.size:
            notes.append(self.on_bytes())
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
            notes.append(
                "‡ Passed over: its model of all rows broke a limit or failed the last check."
            )
        if has_trees:
            notes.append(
                "~ A stand-in: HMLSVM has no support vectors, so it counts low-margin rows."
            )
        if any(line.n_ridge_columns for line in lines):
            notes.append("~ A stand-in: a ridge column counts every row as a support vector.")
        if rows.sample < rows.distinct:
            notes.append(
                f"The table's models were trained on a sample of {rows.sample:,} rows, and only "
                "the chosen one again on more."
            )
        return notes

    def on_bytes(self) -> str:
        """What the comparison's bytes count."""
        weights = ", with int8 weights, as are all figures" * self.record.int8
        return f"Bytes are those of the exported model's data{weights}."

    def on_the_matrix(self) -> str | None:
        text = (
            "Each column below decides whether a row belongs to the blue classes or to the orange "
            "ones. The class whose pattern best matches those answers wins. Support vectors are "
            "the training rows that shape a column. The minimum distance is the fewest columns "
            "that oppose any two classes. δ bounds how far the model's scores move when one "
            "training row is removed; lower is steadier."
        )
        if list(self.record.tuned) != [STANDARD]:
            text += (
                " The marks below show how each column sees the features: as they are (standard), "
                "with the useful ones stretched (weighted), with their correlations removed "
                "(whitened), through a curve of each one's rank (ranked), or through those curves "
                "and then blended (curved)."
            )
        if self.record.n_columns > MOST_DRAWN:
            text += f" Only the first {MOST_DRAWN} columns are drawn; matrix.csv has all."
        return text

    def check_rows(self) -> str:
        has_judges = (self.record.plan or {}).get("rows", {}).get("n_judges")
        return (
            "that the search never saw"
            if can_choose(self.record) and not has_judges
            else "of yours"
        )


def _objective(terms: ObjectiveTerms) -> str:
    values = ", ".join("inf" if value is None else f"{value:.4g}" for value in terms.values)
    parts = [f"training error {terms.training_error:.2%} (smoothed {terms.smoothed_error:.2%})"]
    if terms.brier_score is not None:
        parts.append(f"out-of-fold Brier score {terms.brier_score:.4g}")
    parts.append(f"distance {terms.min_distance} (normalised {terms.min_distance_normalized:.3g})")
    if terms.delta is not None:
        parts.append(f"δ {terms.delta:.4g} (normalised {terms.delta_normalized:.3g})")
    return (
        f"Objective: {terms.formula or 'your own'} = {values}. On the search's rows, the "
        f"search's best matrix has {', '.join(parts)}."
    )


def _code(record: RunRecord) -> str:
    lines, views = record.comparison, Counter(record.column_views or [STANDARD])
    length = f"{record.n_columns:,} column{'s' * (record.n_columns != 1)}"
    if len(views) > 1:
        length += " in several views: " + ", ".join(f"{n:,} {v}" for v, n in views.most_common())
    elif STANDARD not in views:
        length += f" in the {next(iter(views))} view"
    if record.code == "refitted":
        return f"It uses a searched code of {length}, refitted together with the decoder."
    if record.code == "prototypes":
        return f"It uses a tree code of {length}, refitted on shared prototypes."
    if record.code in ("searched", "refined"):
        return f"It uses a searched code of {length}."
    if record.stopped == "skipped":
        return f"It uses the given code, of {length}."
    if not lines:
        return f"No matrix was scored in time, so it uses a classical code of {length}."
    reason = "No searched code proved better than a classical one, so it uses"
    searched = [line for line in lines if line.terms is not None]
    if not any(map(_is_allowed, searched)):
        reason = "No searched code kept to your limits and held up, so it uses"
    if not searched:
        reason = "There was no time to check a searched code, so it uses"
    if not _was_chosen(record):
        reason = "There are too few groups to choose between codes, so it keeps the safe choice,"
    return f"{reason} {code_phrase(lines[0], record)}, of {length}."


def _was_chosen(record: RunRecord) -> bool:
    return can_choose(record) and record.comparison[0].check_score is not None


def _against(record: RunRecord) -> list[str]:
    """A verdict is given only on rivals that could have been chosen, by the choice's own test."""
    rivals = [line for line in record.comparison[1:] if line.difference is not None]
    if not rivals or not _was_chosen(record):
        return []
    rivals.sort(key=lambda line: line.difference or 0)
    lowest, allowed, name = rivals[0], list(filter(_is_allowed, rivals)), metric_name(record)
    if objective_decides(record):
        return [
            f"Your objective chose it, whatever its {name}. On the same rows, the lowest {name} "
            f"of the other codes is {figure(lowest.check_score, record)}, for "
            f"{code_phrase(lowest, record)}."
        ]
    sentences = [_verdict(allowed[0], record)] if allowed else []
    if not _is_allowed(lowest) and (lowest.difference or 0) < 0:
        why = "it is outside your limits"
        if lowest.fits_limits:
            why = "its model of all rows broke a limit or failed the last check"
        sentences.append(
            f"The {name} of {code_phrase(lowest, record)} is "
            f"{figure(lowest.check_score, record)}, but {why}."
        )
    return sentences


def _verdict(rival: CodeFigures, record: RunRecord) -> str:
    verdict, gap = "clearly worse", rival.difference or 0
    chance = CLEAR_GAP * (rival.difference_se or 0)
    if gap <= chance and record.comparison[0].is_pooled:
        verdict = "a difference within chance"
    elif gap <= chance:
        # Only an earlier release's choice can have left a rival that is so far ahead.
        verdict = "lower, but" if gap < -chance else "a difference within chance, so"
        verdict += f" the choice went by the prediction cost and the {choice_measure(record)}"
    return (
        f"By {metric_name(record)} on the same rows, the best rival is "
        f"{code_phrase(rival, record)}, with {figure(rival.check_score, record)}: {verdict}."
    )


def _is_allowed(line: CodeFigures) -> bool:
    return line.fits_limits and not line.passed_over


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
