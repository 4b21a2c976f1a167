"""A run's summary: a few labelled figures, and then the code in a sentence or two."""

from collections.abc import Iterator

from rich.filesize import decimal

from codesearch.data.preprocessing.inputs import listed
from codesearch.report import decision_words, sentences, terminal
from codesearch.report.wording.kinds import wording_of
from codesearch.report.words import figure, metric_name
from codesearch.storage.run_record import RunRecord

_MANY_CLASSES = 20

Line = tuple[str, str]  # a label and its text


def summary(record: RunRecord) -> str:
    """The text that `optimize` prints. `terminal.details` has the rest."""
    if record.updates:
        return terminal.update_text(record.updates[-1])
    lines = [*_errors(record), *_uses(record)]
    lines += [("warning", text) for text in sentences.warnings(record)]
    width = max(len(label) for label, _ in lines) + 2
    parts = [
        "\n".join(terminal.wrapped(text, label.ljust(width)) for label, text in lines),
        terminal.wrapped(" ".join(wording_of(record).on_the_code())),
    ]
    if record.front:
        parts.append(terminal.front_text(record))
    return "\n\n".join(parts)


def _errors(record: RunRecord) -> Iterator[Line]:
    """The model's error on held-out and test rows, and that of the baselines."""
    facts, score = record.validation, next(iter(record.comparison), None)
    if score is None or score.check_score is None:
        yield "error", "not checked on held-out rows: use `codesearch evaluate`"
    else:
        _, low, high = sentences.check_interval(record)
        groups = f" in {facts.n_groups:,} groups" if facts and facts.n_groups else ""
        yield (
            metric_name(record),
            f"{figure(score.check_score, record)} (95% interval {figure(low, record)} to "
            f"{figure(high, record)}) on {record.rows.check:,} held-out rows{groups}",
        )
    if test := record.test:
        low, high = test["error_interval"]
        yield (
            "test error",
            f"{test['error']:.2%} (95% interval {low:.2%} to {high:.2%}) on "
            f"{test['n_samples']:,} test rows",
        )
    if facts and facts.is_weighted:
        yield "plain error", f"{facts.plain_error:.2%}, with every row counted alike"
    if facts and facts.top_five_error is not None and len(record.classes) >= _MANY_CLASSES:
        yield (
            "top five",
            f"the right class is among them for {1 - facts.top_five_error:.1%} of the rows",
        )
    if len(record.levels) > 1:
        yield (
            "by level",
            ", ".join(f"{one['error']:.1%}" for one in record.levels) + " wrong, from the top",
        )
    if facts and facts.unknown_share >= sentences.NOTABLE_SHARE:
        yield "new classes", f"about {facts.unknown_share:.1%} of new rows, which count as errors"
    if record.acceptance and (errors := decision_words.kind_errors(record.acceptance)):
        yield "by kind", "; ".join(errors)
    if record.baselines:
        _, *rows = decision_words.baseline_table(record.baselines)[1]
        yield "baselines", ", ".join(" ".join(row) for row in rows)
    if facts and (facts.is_weighted or record.metric != "error"):  # Those are plain errors.
        yield (
            "guessing",
            f"one class for all has a {metric_name(record)} of {figure(facts.baseline, record)}",
        )
    if record.grouping:
        yield "groups", record.grouping
    if record.rows.sample < record.rows.distinct:
        yield "sample", f"the figures are those of a model of {record.rows.sample:,} rows"


def _uses(record: RunRecord) -> Iterator[Line]:
    """What can be accepted, what the model costs, and what it needs."""
    if record.acceptance:
        yield "accepted", decision_words.accepted_rows(record.acceptance)
    sizes = []
    if record.size is not None:
        sizes.append(f"{record.size:,} bytes of exported data")
    if record.array_bytes is not None:
        sizes.append(decimal(record.array_bytes))
    if sizes and record.holds_rows is not None:
        sizes[-1] += ", with the training rows" if record.holds_rows else ", and no training rows"
    if record.cost is not None:
        sizes.append(f"{record.cost:,} multiply-adds for a row")
    if sizes and wording_of(record).has_size_line:
        yield "size", "; ".join(sizes)
    if record.columns:
        kinds = record.columns.items()
        yield (
            "columns",
            "; ".join(f"{kind}: {listed([n[:24] for n in names], 3)}" for kind, names in kinds),
        )
