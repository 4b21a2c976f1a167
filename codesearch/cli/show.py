"""`codesearch show`."""

from pathlib import Path

import click

from codesearch.cli import flags
from codesearch.cli.guard import emit, guarded


@click.command("show")
@click.argument("run")
@flags.pick
@click.option("--out", metavar="FILE", help="Also write the matrix as .csv, .npy or .mat.")
@flags.force
@flags.as_json
def command(run: str, pick: str | None, out: str | None, force: bool) -> None:
    """Print a run's matrix and summary."""
    with guarded():
        flags.check_new(out, force)
        from codesearch.report.terminal import matrix_text, summary
        from codesearch.storage.matrix_file import save_matrix
        from codesearch.storage.model_file import read_model
        from codesearch.storage.run_folder import RESULT, picked_folder, read_record
        from codesearch.storage.run_record import record_to_json

        model, _ = read_model(picked_folder(run, pick))
        entries, names = model.code.entries.tolist(), model.row_labels.tolist()
        if out is not None:
            save_matrix(entries, out, names, overwrite=True)
        record = read_record(run) if (Path(run) / RESULT).exists() else None
        text = matrix_text(entries, names, model.column_views)
        text += f"\n\n{summary(record)}" if record else ""
        shown = {"matrix": entries, "row_classes": names, "column_views": model.column_views}
        emit((record_to_json(record) if record else {}) | shown, text)
