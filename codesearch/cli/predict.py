"""`codesearch predict`."""

import sys
from typing import Any

import click

from codesearch.cli import flags
from codesearch.cli.guard import guarded
from codesearch.core.read_options import ReadOptions


@click.command("predict")
@flags.model
@click.option("--data", required=True, metavar="FILE", help="Rows to label.")
@click.option(
    "--out",
    metavar="FILE",
    help="As .csv, .tsv, .xlsx or .parquet.  [default: CSV on standard output]",
)
@click.option("--proba", is_flag=True, help="Add each class's probability.")
@click.option("--top", type=click.IntRange(1), metavar="N", help="Add the N likeliest classes.")
@click.option(
    "--id", "ids", multiple=True, metavar="COLUMN", help="Copy this column to the output."
)
@click.option("--all-columns", is_flag=True, help="Copy every column to the output.")
@flags.pick
@flags.own_parts
@flags.force
@flags.run_flags("jobs", "target", "features", "sheet", "header", "decimal", "encoding")
def command(
    model: str, data: str, out: str | None, proba: bool, top: int | None, ids: tuple[str, ...],
    all_columns: bool, pick: str | None, decoder: str | None, loss: str | None, force: bool,
    jobs: int, **reading: Any,
) -> None:  # fmt: skip
    """Write one label for each row of a file."""
    with guarded():
        flags.check_new(out, force)
        from codesearch.core.threads import thread_count
        from codesearch.data.readers import read_chunks_with_cells
        from codesearch.runs.prediction import prediction_table, saved_model
        from codesearch.storage.table_files import write_table
        from codesearch.storage.tables import stream_csv

        fitted, copied = saved_model(model, pick, decoder, loss), None if all_columns else ids
        options = ReadOptions(**reading)
        chunks = read_chunks_with_cells(data, options, fitted.preprocessor, fitted.layout, copied)
        header, rows = prediction_table(fitted, chunks, proba, top or 0, thread_count(jobs))
        if out is None:
            stream_csv(sys.stdout, header, rows)
        else:
            write_table(out, header, rows)
