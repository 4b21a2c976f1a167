"""`codesearch show`."""

from pathlib import Path

import click

from codesearch.cli import flags
from codesearch.cli.guard import emit, guarded


@click.command("show")
@click.argument("run")
@flags.pick
@flags.as_json
def command(run: str, pick: int | None, as_json: bool) -> None:
    """Print a run's matrix and summary."""
    with guarded():
        from codesearch.report.terminal import matrix_text, summary
        from codesearch.storage.run_folder import RESULT, load_picked, read_record

        model = load_picked(run, pick)
        entries, names = model.code_matrix_.tolist(), model.row_classes_.tolist()
        record = read_record(run) if (Path(run) / RESULT).exists() else {}
        text = matrix_text(entries, names) + (f"\n\n{summary(record)}" if record else "")
        emit(record | {"matrix": entries, "row_classes": names}, text, as_json)
