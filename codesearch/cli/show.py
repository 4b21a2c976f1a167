"""`codesearch show`."""

from pathlib import Path

import click

from codesearch.cli import flags
from codesearch.cli.guard import emit, guarded


@click.command("show")
@click.argument("run")
@flags.pick
@flags.as_json
def command(run: str, pick: str | None, as_json: bool) -> None:
    """Print a run's matrix and summary."""
    with guarded():
        from codesearch.report.terminal import matrix_text, summary
        from codesearch.storage.model_file import read_model
        from codesearch.storage.run_folder import RESULT, picked_folder, read_record, reporting_gaps

        model, _ = read_model(picked_folder(run, pick))
        entries, names = model.code.entries.tolist(), model.row_labels.tolist()
        record = read_record(run) if (Path(run) / RESULT).exists() else {}
        with reporting_gaps(run):
            text = matrix_text(entries, names, model.column_views)
            text += f"\n\n{summary(record)}" if record else ""
        shown = {"matrix": entries, "row_classes": names, "column_views": model.column_views}
        emit(record | shown, text, as_json)
