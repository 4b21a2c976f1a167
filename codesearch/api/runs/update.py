"""A run's model learns further rows, into a new run folder."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from codesearch.api.runs.learned_rows import learned_rows, read_further_rows
from codesearch.api.runs.row_sketch import sketch_of
from codesearch.api.runs.update_record import (
    check_limits,
    recoding_facts,
    update_facts,
    updated_record,
)
from codesearch.api.saving import load, save
from codesearch.core import progress
from codesearch.core.errors import InputError
from codesearch.core.read_options import ReadOptions
from codesearch.files.code_tables import read_recoding, read_scheme
from codesearch.files.writing import write_table
from codesearch.model.decisions.deciding import profile_of
from codesearch.report.decision_words import update_tables
from codesearch.report.filling import write_update_page
from codesearch.report.record import acceptance_facts
from codesearch.storage import run_folder
from codesearch.storage.part_file import load_part
from codesearch.storage.run_record import UpdateFacts
from codesearch.training.methods import updater_of
from codesearch.training.titles import as_codes


def update(
    folder: str,
    path: str | None,
    flags: ReadOptions,
    out: Path | None,
    *,
    old_files: Sequence[str],
    own_files: dict[str, str],
    n_jobs: int,
    force: bool,
    override: bool,
    recoding: str | None = None,
    scheme: str | None = None,
) -> tuple[Path, UpdateFacts]:
    """The new folder, and what was done. The old one stays as it is."""
    started, record = time.monotonic(), None
    if out is not None and out.resolve() == Path(folder).resolve():
        raise InputError("An update keeps the old run as it is. Give --out another folder.")
    if out is not None and not force:
        run_folder.refuse_to_replace(out, resume=False)
    classifier = load(folder, **{kind: load_part(file, kind) for kind, file in own_files.items()})
    model, classifier.n_jobs = classifier.model_, n_jobs
    if (Path(folder) / run_folder.RESULT).exists():
        record = run_folder.read_record(folder)
        flags = replace(flags, row_weights=flags.row_weights or record.settings.row_weights)
    updater_of(model).needs_old_rows(model)  # It refuses a model that cannot learn more.
    old, steps = None, list[UpdateFacts]()
    if recoding or scheme:
        successors, edition = read_recoding(recoding) if recoding else {}, read_scheme(scheme)
        if record is not None:
            check_limits(record.settings.parameters(), model, [None])
        try:
            old = learned_rows(model, folder, record, old_files)
        except InputError:
            if old_files or (old := classifier._updater().kept_rows(model)) is None:
                raise
        old = classifier._recode(successors, edition, old)
        steps.append(
            recoding_facts(model, classifier.model_, successors, started, recoding or scheme or "")
        )
    if path is not None:
        with progress.step("Reading"):
            data = read_further_rows(model := classifier.model_, path, flags)
        for note in data.notes:
            progress.say(note)
        if data.y.dtype.kind == "U" and model.labels.dtype.kind in "iu":  # such as 111A beside 111
            model = classifier.model_ = replace(
                model, labels=as_codes(profile_of(model).scheme, model.labels)
            )
            old = old and replace(old, y=as_codes(profile_of(model).scheme, old.y))
            if isinstance(weights := classifier.class_weight, dict):
                classifier.class_weight = {str(label): one for label, one in weights.items()}
        if record is not None:
            check_limits(record.settings.parameters(), model, data.y)
        if not updater_of(model).needs_old_rows(model):
            old = None
        elif old is None:
            old = learned_rows(model, folder, record, old_files)
        done = classifier._update(data, old, override)
        own = {
            "override": override,
            "data": path,
            "flags": flags,
            "row_sketch": sketch_of(data.features, data.y),
        }
        steps.append(replace(update_facts(model, done, data, started, n_jobs), **cast(Any, own)))
    facts, model = steps[-1], classifier.model_
    out = out or run_folder.fresh_folder()
    with progress.step("Saving"), run_folder.written_at_once(out, force) as draft:
        save(classifier, draft)
        write_update_page(draft / run_folder.REPORT, facts, acceptance_facts(model), model.titles)
        for name, table in update_tables(facts).items():
            write_table(draft / f"{name}.csv", *table)
        if record is not None:
            run_folder.write_record(draft, updated_record(record, model, *steps))
    return out, facts
