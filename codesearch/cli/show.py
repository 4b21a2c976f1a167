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
    """Print a run's matrix and details."""
    with guarded():
        flags.check_new(out, force)
        from codesearch.report.terminal import details, shown_matrix
        from codesearch.storage.matrix_file import save_matrix
        from codesearch.storage.model_file import read_model
        from codesearch.storage.run_folder import RESULT, picked_folder, read_record
        from codesearch.storage.run_record import record_to_json

        model, _ = read_model(picked_folder(run, pick))
        if out is not None:
            save_matrix(model.scorer.code.entries, out, model.row_labels.tolist(), overwrite=True)
        record = read_record(run) if (Path(run) / RESULT).exists() else None
        shown, text = shown_matrix(model)
        text += f"\n\n{details(record)}" if record else ""
        emit((record_to_json(record) if record else {}) | shown, text)
