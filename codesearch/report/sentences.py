"""What a run found, in sentences, for the terminal and the page alike."""

import math
from collections import Counter

from codesearch.core.names import STANDARD
from codesearch.objectives.metrics import CLEAR_GAP, wilson_widened
from codesearch.report.block_words import block_answer, block_method
from codesearch.report.decision_words import acceptance_sentence, baseline_sentence, kind_sentences
from codesearch.report.device_words import device_method, footprint_sentence
from codesearch.report.words import (
    STOPS,
    can_choose,
    choice_measure,
    code_phrase,
    figure,
    metric_name,
    objective_decides,
    reads_as_share,
)
from codesearch.storage.run_record import CodeFigures, ObjectiveTerms, RunRecord

_MOST_NAMED, NOTABLE_SHARE = 10, 0.002


def answer(record: RunRecord) -> list[str]:
    """How good the model is, against what, and on which rows."""
    sentences = [*_on_test_rows(record), *_on_check_rows(record)]
    if record.baselines and record.comparison[0].check_score is not None:
        sentences.append(baseline_sentence(record.baselines, record.rows.check))
    if record.acceptance:
        sentences += [*kind_sentences(record.acceptance), acceptance_sentence(record.acceptance)]
    return sentences


def on_the_code(record: RunRecord) -> list[str]:
    """What it is, and how its rivals did."""
    if record.device:
        return [footprint_sentence(record.device)]
    if record.blocks:
        return block_answer(record, record.blocks)
    return [_code(record), *_against(record)]


def warnings(record: RunRecord) -> list[str]:
    """What the run warned of, and the classes that the model neglects."""
    found = list(record.warnings)
    if record.validation and (unseen := record.validation.never_predicted):
        names = ", ".join(map(repr, unseen[:_MOST_NAMED])) + ", ..." * (len(unseen) > _MOST_NAMED)
        found.append(
            f"In cross-validation, these classes were never predicted: {names}. If they matter, "
            "use --metric balanced or --costs, or get more rows of them."
        )
    return found


def method(record: RunRecord) -> list[str]:
    """What was done, and what the search minimised."""
    if record.device:
        return device_method(record, record.device)
    if record.blocks:
        return block_method(record, record.blocks)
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


def _on_test_rows(record: RunRecord) -> list[str]:
    if not (test := record.test):
        return []
    low, high = test["error_interval"]
    standing = "No choice was made on those rows."
    if record.test_overlaps:
        standing = "Many of them are training rows too, so that figure is too low."
    return [
        f"The model gets {test['error']:.2%} of the {test['n_samples']:,} test rows wrong "
        f"(95% interval {low:.2%} to {high:.2%}). {standing}"
    ]


def check_interval(record: RunRecord) -> tuple[float, float, float]:
    """The standard error of the model's check figure, and the ends of its 95% interval."""
    line, n_groups = record.comparison[0], record.validation and record.validation.n_groups
    # Where no row was wrong, earlier releases stored a standard error of 0.
    error = line.check_score_se or wilson_widened(0, 0, n_groups or record.rows.check)
    score, worst = line.check_score or 0, 1 if reads_as_share(record.metric) else math.inf
    return error, max(0, score - 2 * error), min(score + 2 * error, worst)


def _on_check_rows(record: RunRecord) -> list[str]:
    lines, rows, facts = record.comparison, record.rows, record.validation
    if not lines or lines[0].check_score is None:
        unchecked = "The model was not checked on unseen rows: use `codesearch evaluate`."
        return [*[unchecked] * (not record.test), *filter(None, [record.grouping])]
    score, n_groups = lines[0].check_score, facts.n_groups if facts else None
    groups, unit = (f" in {n_groups:,} groups", "its group") if n_groups else ("", "it")
    is_apart = can_choose(record) and not (record.plan or {}).get("rows", {}).get("n_judges")
    unseen = "that the search never saw" if is_apart else "of yours"
    if record.blocks and can_choose(record):
        unseen = "on which no choice was made"
    error, low, high = check_interval(record)
    sentences = [
        f"The model's {metric_name(record)} is {figure(score, record)} ± {figure(error, record)} "
        f"(95% interval {figure(low, record)} to {figure(high, record)}) on {rows.check:,} "
        f"check rows{groups}: training rows {unseen}, each predicted by columns trained without "
        f"{unit}."
    ]
    if grouping := record.grouping:
        sentences.append(grouping)
    if facts and facts.unknown_share >= NOTABLE_SHARE:
        sentences.append(
            f"The figure counts {facts.unknown_share:.1%} of the rows as errors because their "
            f"class has no other {'group' if n_groups else 'row'}: about so many new rows will "
            "be of classes that the model lacks."
        )
    if facts and facts.is_weighted:
        sentences.append(f"With every row counted alike, the error is {facts.plain_error:.2%}.")
    # The baselines have the plain error of guessing.
    if facts and (facts.is_weighted or record.metric != "error" or not record.baselines):
        guess = "the commonest class" if record.metric == "error" else "alike"
        sentences.append(f"Always guessing {guess} would give {figure(facts.baseline, record)}.")
    if rows.sample < rows.distinct:
        sentences.append(
            f"The figure holds for a sample of {rows.sample:,} rows; a model that learned "
            "from more may do much better."
        )
    return sentences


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
    if lines and (count := lines[0].n_ridge_columns):
        length += f"; {count:,} by ridge, and {record.n_columns - count:,} by SVMs"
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
