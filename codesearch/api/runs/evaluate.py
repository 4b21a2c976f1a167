"""A saved model on a file of labelled rows: its figures, and what a decision needs."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from codesearch.api.runs.learned_rows import learned_rows
from codesearch.api.runs.row_sketch import Sketch, shared_part, sketch_of
from codesearch.core import progress
from codesearch.core.errors import InputError
from codesearch.core.read_options import ReadOptions
from codesearch.core.threads import thread_count
from codesearch.data.dataset import Dataset
from codesearch.data.preprocessing import Preprocessor
from codesearch.data.preprocessing.inputs import take_rows
from codesearch.files.reading import read_labelled
from codesearch.learners.trainer import TrainingSet
from codesearch.model.decisions.deciding import drift_watch
from codesearch.model.decisions.verdicts import Verdicts
from codesearch.model.model import Model
from codesearch.report.decision_words import broken_promises, drift_sentence
from codesearch.report.evaluation import figures_of, numbered_suspects, row_texts, verdicts_of
from codesearch.report.record import acceptance_facts
from codesearch.report.words import class_figures
from codesearch.storage.documents import contents_of
from codesearch.storage.run_folder import read_record
from codesearch.storage.run_record import Baselines, Evaluation, RunRecord, Suspect
from codesearch.training.baselines import MODEL, affordable_rows, baseline_answers, errors_of
from codesearch.training.labelled_rows import LabelledRows


def evaluate_file(
    model: Model,
    folder: str,
    path: str,
    flags: ReadOptions,
    n_jobs: int,
    old_files: Sequence[str],
) -> Evaluation:
    """It says so if the run was trained on those rows. `old_files` are as for an update."""
    data, record, doubts = _read(model, path, flags), None, []
    n_threads = thread_count(n_jobs)
    for note in data.notes:
        progress.say(note)
    with suppress(InputError):  # A folder that `save` wrote has no record.
        record = read_record(folder)
        sketches = [record.row_sketch or _sketch_from_file(model, record, path, flags)]
        sketches += [one.row_sketch for one in record.updates]
        doubts += _on_training_rows(
            sum(shared_part(one, data.features, data.y) for one in sketches if one)
        )
    if data.is_work_list:
        doubts.append("a work list has only the hard rows, so this error is too high.")
    if (watch := drift_watch(model)) and (drifted := watch.add(data.X).positions()):
        doubts.append(drift_sentence(list(map(model.preprocessor.name_of, drifted)), False))
    for doubt in doubts:
        progress.say(f"Warning: {doubt}")
    with progress.step("Predicting"):
        found, unfamiliarity = verdicts_of(model, data.X, data.y, n_threads, True)
    figures = figures_of(model, found, record.settings.metric if record else None)
    by_class = class_figures(figures["confusion"], model.labels.tolist())
    for line in by_class if model.titles else ():
        line["title"] = model.titles.get(str(line["class"]), "")
    suspects = found.suspects(np.arange(len(data.y)), model.labels)
    texts: list[Any] = [None] * len(suspects)
    if suspects and model.preprocessor.has_terms:
        texts = row_texts(model, take_rows(data.X, [one["row"] for one in suspects]))
    acceptance = acceptance_facts(model, found.record(), unfamiliarity)
    for failure in broken_promises(acceptance) if acceptance else ():
        progress.say(f"Warning: {failure}")
        doubts.append(failure)
    baselines = None
    try:
        baselines = _baselines(
            model, learned_rows(model, folder, record, old_files), data, found, n_threads
        )
    except InputError as error:
        if old_files:
            raise
        progress.say(f"No baselines are shown. {error}")
    return Evaluation(
        figures | {"classes": model.labels, "by_class": by_class},
        doubts,
        baselines,
        acceptance,
        [
            Suspect(**one, text=text)
            for one, text in zip(numbered_suspects(suspects, data), texts, strict=True)
        ],
        data.id_column,
        model.titles,
    )


def _baselines(
    model: Model, old: LabelledRows, test: Dataset, found: Verdicts, n_threads: int
) -> Baselines:
    old = old[np.flatnonzero(old.keys.copies)]
    data = TrainingSet(old.X, np.searchsorted(model.labels, old.y), old.weights, len(model.labels))
    rows = affordable_rows(data, np.ones(len(test.y)), 0)[0]
    X = model.preprocessor.transform(take_rows(model.matched(test.X), rows))
    if model.scorer.takes_raw_numbers:  # Those would cripple the baselines.
        with warnings.catch_warnings(action="ignore"):
            scaler = Preprocessor(True).fit(old.X)
            data, X = replace(data, X=scaler.transform(old.X)), scaler.transform(X)
    apart = np.zeros(len(data), int), np.ones(len(rows), int)
    answers = {MODEL: found.predicted[rows]} | baseline_answers(data, X, apart, apart, n_threads)
    return Baselines(len(rows), errors_of(answers, found.classes[rows], np.ones(len(rows))))


def _read(model: Model, path: str, flags: ReadOptions) -> Dataset:
    return read_labelled(path, flags, model.preprocessor, model.labels, model.layout)


def _sketch_from_file(
    model: Model, record: RunRecord, path: str, flags: ReadOptions
) -> Sketch | None:
    """A record without a sketch knows only its file. If this is that file, the rows are in it."""
    settings = record.settings
    has_test_pair = record.test and not settings.test
    if record.identity["data"] != contents_of(path) or has_test_pair:
        return None
    with warnings.catch_warnings(action="ignore"):
        as_trained = replace(flags, sheet=settings.sheet, features=settings.features)
        rows = _read(model, path, as_trained)
    return sketch_of(rows.features, rows.y)


def _on_training_rows(share: float) -> list[str]:
    if share >= 1:
        return ["the model was trained on this file's rows, so this is no test error."]
    return [
        f"the model was trained on about {share:.0%} of this file's rows, so the error is too low. "
        "Test on rows that were kept out of training."
    ] * bool(share)
