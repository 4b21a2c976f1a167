"""`codesearch update`."""

from pathlib import Path
from typing import Any

import click

from codesearch.cli import flags
from codesearch.cli.guard import emit, guarded


@click.command("update")
@flags.model
@click.option("--data", metavar="FILE", help="New or corrected rows, or a work list of review.")
@click.option("--recode", metavar="FILE", help="A new edition: the columns old and new.")
@click.option("--scheme", metavar="FILE", help="The classification of the new edition.")
@click.option("--out", metavar="RUN", help="The new run folder.  [default: a fresh name]")
@click.option("--override", is_flag=True, help="Give all earlier copies of a row its new label.")
@flags.old_files
@flags.own_parts
@flags.force
@flags.run_flags("jobs", "labels", "row_weights", *flags.READING_NEW_ROWS)
@flags.as_json
def command(model: str, data: str | None, out: str | None, **given: Any) -> None:
    """Learn new rows and new classes, or a new edition, without searching again."""
    if not (data or given["recode"] or given["scheme"]):
        raise click.UsageError("Give --data, --recode or --scheme.")
    with guarded():
        import msgspec

        from codesearch.api.runs.update import update
        from codesearch.report.terminal import update_text

        folder, facts = update(
            model,
            data,
            flags.read_options(given),
            None if out is None else Path(out),
            old_files=given["old_files"],
            own_files=flags.own_files(given),
            n_jobs=given["jobs"],
            force=given["force"],
            override=given["override"],
            recoding=given["recode"],
            scheme=given["scheme"],
        )
        text = update_text(facts)
        emit({"run": str(folder), **msgspec.to_builtins(facts)}, f"{text}\nSaved in {folder}.")
