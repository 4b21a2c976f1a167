"""What a run found, in sentences, for the terminal and the page alike."""

import math

from codesearch.report.decision_words import acceptance_sentence, baseline_sentence, kind_sentences
from codesearch.report.wording.kinds import wording_of
from codesearch.report.words import (
    figure,
    metric_name,
    reads_as_share,
)
from codesearch.storage.run_record import RunRecord

_MOST_NAMED, NOTABLE_SHARE = 10, 0.002


def answer(record: RunRecord) -> list[str]:
    """How good the model is, against what, and on which rows."""
    sentences = [*_on_test_rows(record), *_on_check_rows(record)]
    if record.baselines and record.comparison[0].check_score is not None:
        sentences.append(baseline_sentence(record.baselines, record.rows.check))
    if record.acceptance:
        sentences += [*kind_sentences(record.acceptance), acceptance_sentence(record.acceptance)]
    return sentences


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
    line = record.comparison[0]
    error = line.check_score_se or 0.0
    score, worst = line.check_score or 0, 1 if reads_as_share(record.metric) else math.inf
    return error, max(0, score - 2 * error), min(score + 2 * error, worst)


def _on_check_rows(record: RunRecord) -> list[str]:
    lines, rows, facts = record.comparison, record.rows, record.validation
    if not lines or lines[0].check_score is None:
        unchecked = "The model was not checked on unseen rows: use `codesearch evaluate`."
        return [*[unchecked] * (not record.test), *filter(None, [record.grouping])]
    score, n_groups = lines[0].check_score, facts.n_groups if facts else None
    groups, unit = (f" in {n_groups:,} groups", "its group") if n_groups else ("", "it")
    unseen = wording_of(record).check_rows()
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


def confusion_cells(record: RunRecord) -> tuple[list[list[int]], str]:
    """The best confusion matrix that the run has, and which rows it counts."""
    if record.test:
        return record.test["confusion"], "test rows"
    return record.check_confusion or [], wording_of(record).confused_rows
