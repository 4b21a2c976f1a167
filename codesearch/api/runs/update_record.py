"""What is recorded of an update."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from codesearch.core.errors import InputError
from codesearch.core.threads import thread_count
from codesearch.data.dataset import Dataset
from codesearch.data.preprocessing.inputs import take_rows
from codesearch.data.scheme import Successors
from codesearch.model.decisions.deciding import profile_of
from codesearch.model.model import Model
from codesearch.report.evaluation import evaluate
from codesearch.report.record import model_facts
from codesearch.storage.documents import plain
from codesearch.storage.run_record import (
    CorrectedRow,
    Miss,
    Recoding,
    RunRecord,
    UpdateFacts,
    record_from_json,
    record_to_json,
)
from codesearch.training.updating import Update

_OF_THE_EARLIER_MODEL = (
    *("test", "test_error", "check_confusion", "column_errors", "validation", "baselines"),
    *("objective", "blocks", "peak_cost", "error_rises", "importances", "command"),
)


def check_limits(settings: Mapping[str, Any], model: Model, y: Any) -> None:
    """An update adds support vectors, and a new class adds columns."""
    limits = ["max_size", "max_cost"]
    limits += ["n_columns", "max_columns"] * (not np.isin(y, model.labels).all())
    if broken := [name.replace("_", " ") for name in limits if settings[name]]:
        raise InputError(
            f"The run had a limit ({', '.join(broken)}) that an update could break. Search again "
            "on all the rows, starting from this run."
        )


def update_facts(
    before: Model, done: Update, data: Dataset, started: float, n_jobs: int | None
) -> UpdateFacts:
    """The earlier model is tested on the new rows of its classes, unless it had learned them."""
    y, after, test = np.ravel(data.y), done.model, None
    is_known = np.isin(y, before.labels)
    if len(rows := np.flatnonzero(is_known & ~done.is_seen & (not data.is_work_list))):
        test = evaluate(
            before, take_rows(before.matched(data.X), rows), y[rows], thread_count(n_jobs)
        )
    labels, counts = np.unique(y[np.isin(y, after.labels) & ~is_known], return_counts=True)
    numbers, names = np.arange(1, len(y) + 1) if data.rows is None else data.rows, after.labels
    predicted = after.predict(data.X, thread_count(n_jobs))
    return UpdateFacts(
        n_rows=len(y),
        is_work_list=data.is_work_list,
        n_repeated=len(np.unique(done.corrections[:, 1])),
        corrected=[
            CorrectedRow(
                int(numbers[new]),
                (profile_of(after).user_row(old) or 0) + 1,
                str(names[own]),
                str(y[new]),
            )
            for old, new, own in done.corrections.tolist()
            if names[own] != y[new]
        ],
        still_wrong=[
            Miss(int(numbers[at]), str(y[at]), str(predicted[at]))
            for at in np.flatnonzero((predicted != y) & np.isin(y, names))
        ],
        new_classes=dict(zip(map(str, labels.tolist()), counts.tolist(), strict=True)),
        classes_before=[str(label) for label in before.labels.tolist()],
        test=plain(test),
        n_trained=done.n_trained,
        n_blocks=done.n_blocks,
        seconds=time.monotonic() - started,
    )


def recoding_facts(
    before: Model, after: Model, successors: Successors, started: float, name: str
) -> UpdateFacts:
    """The new model has held out rows of its own."""
    record, known = profile_of(after).record, set(map(str, before.labels.tolist()))
    error = float(np.average(~record.is_right, weights=record.weights)) if record else None
    return UpdateFacts(
        n_rows=0,
        n_repeated=0,
        new_classes={label: 0 for label in map(str, after.labels.tolist()) if label not in known},
        classes_before=[str(label) for label in before.labels.tolist()],
        test=None,
        n_trained=after.scorer.code.n_columns,
        n_blocks=None,
        seconds=time.monotonic() - started,
        data=name,
        recoding=Recoding(
            {old: list(new) for old, new in successors.items()}, len(after.labels), error
        ),
    )


def updated_record(record: RunRecord, model: Model, *facts: UpdateFacts) -> RunRecord:
    """What described the earlier model alone is gone. Its own folder has that."""
    gone: dict[str, Any] = dict.fromkeys(_OF_THE_EARLIER_MODEL)
    gone |= {
        "comparison": [],
        "front": [],
        "suspects": [],
        "history": [],
        "levels": [],
        "identity": {},
    }
    values = record_to_json(replace(record, updates=[*record.updates, *facts]))
    return record_from_json(values | gone | model_facts(model))
