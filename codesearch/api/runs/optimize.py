"""One run into one folder: check, search with checkpoints, save, report."""

import re
import shlex
import time
import warnings
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from codesearch.api.classifier import fitted_classifier
from codesearch.api.runs.from_flags import (
    ordered_labels,
    plain_settings,
    settings_for,
    training_data,
)
from codesearch.api.runs.row_sketch import sketch_of
from codesearch.api.saving import save
from codesearch.core import progress
from codesearch.core.errors import DataWarning, InputError
from codesearch.core.limits import DEFAULT_MEMORY
from codesearch.core.memory import bytes_in, memory_bytes
from codesearch.core.options import RunOptions
from codesearch.data.data_warnings import overlap_warning
from codesearch.data.dataset import Dataset
from codesearch.data.labels import encode_labels
from codesearch.data.survey import Survey
from codesearch.report.evaluation import joined_texts
from codesearch.report.record import fit_record, importances_of
from codesearch.storage import run_folder
from codesearch.storage.checkpoint import Checkpoint, read_checkpoint
from codesearch.storage.documents import contents_of, plain
from codesearch.storage.matrix_file import write_code
from codesearch.storage.migrations import with_defaults
from codesearch.storage.model_file import MATRIX, read_model
from codesearch.storage.part_file import file_and_name
from codesearch.storage.run_folder import read_record
from codesearch.storage.run_record import RunRecord
from codesearch.storage.work_file import discard_work, keeping_work
from codesearch.training.method import Run, Workers
from codesearch.training.preparation import prepare_run
from codesearch.training.run import SearchResult, run_planned
from codesearch.training.titles import as_codes

# A resumed run may change these. The budget may only grow, which the checkpoint sees to.
_FREE_TO_CHANGE = ("evaluations", "time", "jobs", "test")
_SAVING_SECONDS = 1.5  # most of it for the report


def identity_of(options: RunOptions) -> dict[str, Any]:
    """The settings that decide the result, with files known by their contents."""
    identity = asdict(options) | {"memory": memory_bytes(options.memory)}
    identity["max_size"] = options.max_size and bytes_in(options.max_size)
    for name, path in options.files().items():
        if name not in (*_FREE_TO_CHANGE, "encoder"):
            identity[name] = input_contents(path)
    identity["encoder"] = options.encoder and Path(options.encoder).name  # wherever it lies
    return plain({name: value for name, value in identity.items() if name not in _FREE_TO_CHANGE})


def budget_of(options: RunOptions) -> dict[str, Any]:
    """The settings that a finished run has beside its identity."""
    test = options.test and input_contents(options.test)
    return {"evaluations": options.evaluations, "time": options.time, "test": test}


def resumed_options(given: dict[str, Any], folder: Path) -> RunOptions:
    """The given flags, and for each that is left out the value that the folder's run has."""
    stored = (read_checkpoint(folder) or {}).get("settings", {})
    # The threads belong to a machine, and a given source of data stands for both kinds.
    dropped = {"jobs", "data", "example"} if given.keys() & {"data", "example"} else {"jobs"}
    kept = {name: stored[name] for name in stored.keys() - dropped}
    return replace(msgspec.convert(kept, RunOptions), **given)


def finished_record(folder: Path, options: RunOptions | None = None) -> RunRecord | None:
    """The folder's record, if its run went to its end and, given options, is that very run."""
    with suppress(InputError):
        record = read_record(folder)
        now = options and identity_of(options) | budget_of(options)
        if record.status == "finished" and (not now or with_defaults(record.identity, now) == now):
            read_model(folder)
            return record
    return None


def input_contents(path: str) -> str:
    """What an input is known by. A run counts by its matrix."""
    path, name = file_and_name(path)
    return contents_of(Path(path) / MATRIX if (Path(path) / MATRIX).is_file() else path) + name


@dataclass(frozen=True)
class Outcome:
    """`failure` is what ended the search early. The folder then has the best so far."""

    folder: Path
    record: RunRecord
    failure: BaseException | None = None


def optimize(
    options: RunOptions,
    folder: Path | None,
    *,
    resume: bool = False,
    force: bool = False,
    located: Mapping[str, str] | None = None,
    workers: Workers | None = None,
    started: float | None = None,
) -> Outcome:
    """`located` gives the real path of a file option, where it is not the one to record.

    The time limit counts from `started`, or else from this call.
    """
    started = started or time.monotonic()
    local = replace(options, **located or {})
    plain_settings(local)
    if folder is not None and not force:
        run_folder.refuse_to_replace(folder, resume)
    if folder is not None and resume and (finished := finished_record(folder, local)):
        return Outcome(folder, finished)
    data = training_data(local)
    with ExitStack() as stack:
        if local.encoder:  # Its vectors are work that a resume must not repeat.
            stack.enter_context(run_folder.locked(folder := folder or run_folder.fresh_folder()))
            stack.enter_context(keeping_work(folder / run_folder.ENCODED, resume, is_dear=True))
        run = planned_run(local, data)
    stages = (read_checkpoint(folder) or {}).get("stages") if folder and resume else None
    if stages and not run.method.keeps_journal:  # A stored search goes on as what it was.
        run = planned_run(replace(local, learner=next(iter(stages))), data)
    run = replace(run, workers=workers or Workers())
    known_by = identity_of(local)
    if options.memory is None and known_by["memory"] < DEFAULT_MEMORY:
        progress.say(
            f"This machine has little memory, so --memory is {known_by['memory'] >> 20}MB."
        )
    run.check_saving()
    if overlap := data.test and overlap_warning(data.features, data.test.features):
        warnings.warn(overlap, DataWarning, stacklevel=2)
        run = replace(run, warnings=(*run.warnings, overlap))
    row_sketch = sketch_of(data.features, data.y)
    # The run has its own copy of the training rows, and these may be most of the memory.
    texts = (
        data.X.iloc[:, run.samples.preprocessor.text_positions]
        if run.samples.preprocessor.has_terms
        else None
    )
    data = replace(data, X=texts, unused=(), y=data.y[:0].copy())
    folder = folder or run_folder.fresh_folder()
    with run_folder.locked(folder):
        if not force:
            run_folder.refuse_to_replace(folder, resume)
        checkpoint = Checkpoint(folder, known_by, asdict(options))
        if resume:
            checkpoint.resume(options.evaluations)
        checkpoint.write()  # A folder that cannot be written must show before the search.
        try:
            with keeping_work(folder / run_folder.WORK, resume):
                spent = time.monotonic() - started + _SAVING_SECONDS
                result = run_planned(run, checkpoint, spent)
        except (InputError, KeyboardInterrupt):
            kept = [run_folder.ENCODED, *([] if run.method.keeps_journal else [run_folder.WORK])]
            if not any((folder / name).exists() for name in kept):
                checkpoint.discard_if_empty()
            raise
        if resume and result.contest.failure is not None and (earlier := finished_record(folder)):
            progress.say("The folder keeps its finished model, and --resume can go on from here.")
            return Outcome(folder, earlier, result.contest.failure)
        with progress.step("Saving"):
            record = replace(
                fit_record(options, data, result),
                command=shlex.join(["codesearch", "optimize", *options.arguments()]),
                identity=known_by | budget_of(local),
                importances=importances_of(result.model),
                test_overlaps=bool(overlap),
                row_sketch=row_sketch,
            )
            _write_run(folder, result, data, record)
        if result.contest.failure is None:
            discard_work(folder / run_folder.WORK)
            discard_work(folder / run_folder.ENCODED)
    return Outcome(folder, record, result.contest.failure)


def planned_run(options: RunOptions, data: Dataset) -> Run:
    """The plan and the rows of a run on what a reader gave."""
    y, scheme = data.y, data.scheme
    # A spreadsheet takes the zeros from the front of codes, and the scheme gives them back.
    if scheme and any(re.match(r"0\d", code) for code in compress(scheme.codes, scheme.is_leaf)):
        y = as_codes(scheme, y)
    return prepare_run(
        replace(settings_for(options, encode_labels(y, len(y))[0]), scheme=scheme),
        data.X,
        ordered_labels(y, options.order),
        groups=data.groups,
        sample_weight=data.weights,
        row_numbers=data.rows,
        unused=data.unused,
        survey=Survey(
            dict.fromkeys(data.ignored, ""),
            grouping=data.grouping,
            kept=data.kept,
            subject=data.subject,
        ),
    )


def _write_run(folder: Path, result: SearchResult, data: Dataset, record: RunRecord) -> None:
    # Imported late, so that matplotlib adds nothing to the training's peak memory.
    from codesearch.report.page import write_report

    contest, searched = result.contest, result.contest.searched
    rows = [
        one.row - 1 if data.rows is None else np.searchsorted(data.rows, one.row)
        for one in record.suspects
    ]
    texts = [None] * len(rows) if data.X is None else joined_texts(data.X.iloc[rows])
    suspects = [replace(one, text=text) for one, text in zip(record.suspects, texts, strict=True)]
    write_report(folder / run_folder.REPORT, replace(record, suspects=suspects), result.model)
    places = {folder / run_folder.FRONT / str(at): one for at, one in enumerate(contest.front, 1)}
    if searched is not None and searched is not contest.winner:
        places[folder / run_folder.SEARCHED] = searched
    for place, finalist in (places | {folder: contest.winner}).items():
        classifier = fitted_classifier(finalist, result.run.plan.settings)
        classifier.model_ = replace(classifier.model_, layout=data.layout)
        save(classifier, place, overwrite=True)
    if searched is None or searched.model is None:
        (folder / run_folder.SEARCHED_MATRIX).unlink(missing_ok=True)
    else:
        model = searched.model
        write_code(folder / run_folder.SEARCHED_MATRIX, model.scorer.code, model.row_labels)
    run_folder.write_record(folder, record)
    run_folder.remove_side_models(folder, places)
