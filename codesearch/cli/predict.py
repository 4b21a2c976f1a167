"""`codesearch predict`."""

import sys
from typing import Any

import click

from codesearch.cli import flags
from codesearch.cli.guard import guarded
from codesearch.runs.options import ReadFlags


@click.command("predict")
@flags.model
@click.option("--data", required=True, metavar="FILE", help="Rows to label.")
@click.option("--out", metavar="FILE", help="A CSV file.  [default: standard output]")
@click.option("--proba", is_flag=True, help="Add each class's probability.")
@click.option("--top", type=click.IntRange(1), metavar="N", help="Add the N likeliest classes.")
@flags.pick
@flags.force
@flags.run_flags("jobs", "target", "features", "sheet", "header", "decimal", "encoding")
def command(
    model: str, data: str, out: str | None, proba: bool, top: int | None, pick: str | None,
    force: bool, jobs: int, **reading: Any,
) -> None:  # fmt: skip
    """Write one label for each row of a file."""
    with guarded():
        flags.check_new(out, force)
        from codesearch.core.threads import thread_count
        from codesearch.data.readers import read_chunks
        from codesearch.runs.prediction import prediction_header, prediction_rows
        from codesearch.storage.model_file import read_model
        from codesearch.storage.run_folder import picked_folder
        from codesearch.storage.tables import stream_csv, write_csv

        fitted, _ = read_model(picked_folder(model, pick))
        options = ReadFlags(**reading).read_options()
        chunks = read_chunks(data, options, fitted.preprocessor, fitted.layout)
        header = prediction_header(fitted, proba, top or 0)
        rows = prediction_rows(fitted, chunks, proba, top or 0, thread_count(jobs))
        if out is None:
            stream_csv(sys.stdout, header, rows)
        else:
            write_csv(out, header, rows)
