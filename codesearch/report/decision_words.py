"""What a decision needs, in sentences and tables: baselines, accepted rows, and an update."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, cast

from codesearch.data.preprocessing.inputs import listed
from codesearch.report.words import Table, titled
from codesearch.storage.run_record import (
    AcceptanceFacts,
    Baselines,
    KindFacts,
    Recoding,
    Suspect,
    UpdateFacts,
)

_USUAL_ACCURACY, _FEWEST_OF_A_KIND = 0.95, 7


def baseline_table(baselines: Baselines) -> Table:
    """The model first."""
    return ["answers by", "error"], [
        [f"the {name}" if name != "logistic regression" else name, f"{error:.2%}"]
        for name, error in baselines.errors.items()
    ]


def baseline_sentence(baselines: Baselines, n_check_rows: int) -> str:
    """The table in one line."""
    (_, own), *lines = baseline_table(baselines)[1]
    *others, last = (f"{name} {error}" for name, error in lines)
    rows = "those rows" if baselines.n_rows == n_check_rows else f"{baselines.n_rows:,} of them"
    return f"On {rows}, the model gets {own} wrong, {', '.join(others)} and {last}."


def acceptance_table(facts: AcceptanceFacts) -> Table:
    """What each accuracy gives."""
    return ["asked for", "rows accepted", "of those right"], [
        [
            f"--accept {one.accuracy:g}",
            f"{one.share:.1%}",
            "-" if one.right is None else f"{one.right:.1%}",
        ]
        for one in facts.levels
    ]


def accepted_rows(facts: AcceptanceFacts) -> str:
    """The share of the rows that can be accepted at the usual accuracy, in words."""
    share = next(level.share for level in facts.levels if level.accuracy == _USUAL_ACCURACY)
    rows = f"about {share:.0%} of the rows" if share else "no row"
    return f"{rows}, at {_USUAL_ACCURACY:.0%} accuracy (--accept {_USUAL_ACCURACY})"


def acceptance_sentence(facts: AcceptanceFacts) -> str:
    """That share as a sentence."""
    return f"The model can accept {accepted_rows(facts)}."


def broken_promises(facts: AcceptanceFacts) -> list[str]:
    """What a test file contradicts."""
    failures = [
        f"--accept {one.accuracy:g} takes rows of which {one.right:.1%} are right"
        for one in facts.levels
        if one.has_failed
    ]
    failures += [
        f"the sets of --sets {one.coverage:g} hold the true class in {one.covered:.1%} of the rows"
        for one in facts.sets
        if one.has_failed
    ]
    return [
        f"a promise has failed on this file, by more than chance explains: {'; '.join(failures)}. "
        "Such rows differ from the training rows, so train on some of them."
    ] * bool(failures)


def kind_table(facts: AcceptanceFacts) -> Table:
    """The error on known rows and on new ones."""
    return ["kind of row", "rows", "error"], [
        [_kind_phrase(one, facts), f"{one.n_rows:,}", f"{one.error:.2%}"] for one in facts.kinds
    ]


def kind_errors(facts: AcceptanceFacts) -> list[str]:
    """The error on each kind of row, if two kinds have rows enough for a figure."""
    parts = [
        f"{kind.error:.1%} on {_kind_phrase(kind, facts)}"
        for kind in sorted(facts.kinds, key=lambda kind: kind.kind == "usual")
        if kind.n_rows >= _FEWEST_OF_A_KIND
    ]
    return parts if len(parts) > 1 else []


def kind_sentences(facts: AcceptanceFacts) -> list[str]:
    """Those errors in one sentence."""
    parts = kind_errors(facts)
    return [f"The error is {', '.join(parts[:-1])}, and {parts[-1]}."] if parts else []


def _kind_phrase(one: KindFacts, facts: AcceptanceFacts) -> str:
    columns = {other.kind: listed(other.columns, 3) for other in facts.kinds}
    if one.kind == "repeat":
        return "rows that repeat a training row"
    if one.kind == "known_subject":
        return f"rows with a known {columns[one.kind]}"
    if one.kind == "new_value":
        new = (
            f"a new or empty value of {columns[one.kind]}"
            if one.columns
            else "little that is known"
        )
        return f"rows with {new}"
    if "known_subject" in columns:
        return f"rows with a new {columns['known_subject']}"
    return "rows with known values" if columns.get("new_value") else "other rows"


def suspect_table(
    suspects: list[Suspect], id_column: str | None, titles: Mapping[str, str]
) -> Table:
    """The rows that are most likely to be mislabelled."""
    has_ids, has_texts = id_column is not None, any(one.text for one in suspects)
    return [
        "row",
        *[str(id_column)] * has_ids,
        *["text"] * has_texts,
        "label",
        "looks like",
        "label's probability",
    ], [
        [
            f"{one.row:,}",
            *[str(one.id)] * has_ids,
            *[one.text or ""] * has_texts,
            *titled([one.label, one.predicted], titles),
            f"{one.label_probability:.1%}",
        ]
        for one in suspects
    ]


def drift_sentence(names: list[Any], has_thresholds: bool) -> str:
    """One line."""
    promise = ", and accepted rows and sets may be right less often than you asked" * has_thresholds
    return (
        f"These rows have clearly drifted from the training rows in {listed(names, 5)}, so expect "
        f"more errors{promise}. Check the units and the source."
    )


def update_tables(facts: UpdateFacts) -> dict[str, Table]:
    """By the names of their files. A table without rows is left out."""
    tables = {"corrected": facts.corrected, "still_wrong": facts.still_wrong}
    return {
        name: (
            [key.replace("_", " ") for key in vars(lines[0])],
            [list(map(str, vars(one).values())) for one in lines],
        )
        for name, lines in cast(dict[str, list[Any]], tables).items()
        if lines
    }


def update_sentences(facts: UpdateFacts) -> list[str]:
    """The earlier model's test, and what was learned."""
    if facts.recoding:
        return _recoding_sentences(facts.recoding, facts.seconds)
    sentences = ["The earlier model could be tested on none of the new rows."]
    if facts.is_work_list:
        sentences = [
            "A work list has only the hard rows, so they are no test, and the held-out figures "
            "stay."
        ]
    if test := facts.test:
        low, high = test["error_interval"]
        sentences = [
            f"The earlier model gets {test['error']:.2%} of {test['n_samples']:,} new rows wrong "
            f"(95% interval {low:.2%} to {high:.2%}): those of its own classes that it had "
            "not seen."
        ]
    sentences.append(
        f"The new model has learned {facts.n_rows:,} more row{'s' * (facts.n_rows != 1)}."
    )
    if count := len(facts.corrected):
        sentences.append(
            f"It has corrected the label of {count:,} training row{'s' * (count != 1)}."
        )
    if new := facts.new_classes:
        what = "One class is" if len(new) == 1 else f"{len(new):,} classes are"
        sentences.append(
            f"{what} new, with {sum(new.values()):,} of the rows: {listed(list(new), 5)}."
        )
    if count := len(facts.still_wrong):
        advice = " Where earlier copies of a row outvote it, --override replaces their label."
        sentences.append(
            f"It still gets {count:,} of the new rows wrong." + advice * (not facts.override)
        )
    parts = "columns" if facts.n_blocks is None else f"of its {facts.n_blocks:,} blocks"
    return [*sentences, f"It trained {facts.n_trained:,} {parts}, in {facts.seconds:.1f} s."]


def _recoding_sentences(facts: Recoding, seconds: float) -> list[str]:
    counts = Counter(min(len(new), 2) for old, new in facts.successors.items() if new != [old])
    return [
        f"The new edition has {facts.n_classes:,} classes. Of the old codes, {counts[1]:,} got one "
        f"successor, {counts[2]:,} got several, and {counts[0]:,} were retired.",
        *["The rows of a code with several count for all of them, and give no figure."]
        * bool(counts[2]),
        *(
            []
            if facts.error is None
            else [f"The new model gets {facts.error:.2%} of its held-out rows wrong."]
        ),
        f"It was trained in {seconds:.1f} s.",
    ]
