"""A run's model learns further rows, into a new run folder."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from codesearch.api.runs.learned_rows import learned_rows, read_further_rows
from codesearch.api.runs.row_sketch import sketch_of
from codesearch.api.runs.update_record import check_limits, update_facts, updated_record
from codesearch.api.saving import load, save
from codesearch.core import progress
from codesearch.core.errors import InputError
from codesearch.core.read_options import ReadOptions
from codesearch.files.writing import write_table
from codesearch.report.decision_words import update_tables
from codesearch.report.filling import write_update_page
from codesearch.report.record import acceptance_facts
from codesearch.storage import run_folder
from codesearch.storage.part_file import load_part
from codesearch.storage.run_record import UpdateFacts
from codesearch.training.methods import updater_of


def update(
    folder: str,
    path: str,
    flags: ReadOptions,
    out: Path | None,
    *,
    old_files: Sequence[str],
    own_files: dict[str, str],
    n_jobs: int,
    force: bool,
    override: bool,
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
    is_lacking = updater_of(model).needs_old_rows(model)
    with progress.step("Reading"):
        data = read_further_rows(model, path, flags)
    for note in data.notes:
        progress.say(note)
    if data.y.dtype.kind == "U" and model.labels.dtype.kind in "iu":  # such as 111A beside 111
        model = classifier.model_ = replace(model, labels=model.labels.astype(str))
        if isinstance(weights := classifier.class_weight, dict):
            classifier.class_weight = {str(label): one for label, one in weights.items()}
    if record is not None:
        check_limits(record.settings.parameters(), model, data.y)
    old = learned_rows(model, folder, record, old_files) if is_lacking else None
    done = classifier._update(data, old, override)
    facts = replace(
        update_facts(model, done, data, started, n_jobs),
        override=override,
        data=path,
        flags=flags,
        row_sketch=sketch_of(data.features, data.y),
    )
    out = out or run_folder.fresh_folder()
    with progress.step("Saving"), run_folder.written_at_once(out, force) as draft:
        save(classifier, draft)
        write_update_page(draft / run_folder.REPORT, facts, acceptance_facts(done.model))
        for name, table in update_tables(facts).items():
            write_table(draft / f"{name}.csv", *table)
        if record is not None:
            run_folder.write_record(draft, updated_record(record, done.model, facts))
    return out, facts
