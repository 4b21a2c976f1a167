"""`codesearch predict`."""

import sys
from typing import Any

import click

from codesearch.cli import flags
from codesearch.cli.guard import guarded


@click.command("predict")
@flags.model
@click.option("--data", required=True, metavar="FILE", help="Rows to label.")
@flags.option("--out", "FILE", "As .csv, .tsv, .xlsx or .parquet.  [default: CSV, printed]")
@click.option("--proba", is_flag=True, help="Add each class's probability.")
@click.option("--top", type=click.IntRange(1), metavar="N", help="Add the N likeliest classes.")
@flags.option("--id", "COLUMN", "Copy this column to the output.", multiple=True)
@click.option("--all-columns", is_flag=True, help="Copy every column to the output.")
@flags.pick
@flags.own_parts
@flags.force
@flags.run_flags("jobs", *flags.READING_NEW_ROWS)
def command(model: str, data: str, out: str | None, top: int | None, **given: Any) -> None:
    """Write one label for each row of a file."""
    with guarded():
        flags.check_new(out, given["force"])
        from codesearch.core.threads import thread_count
        from codesearch.data.readers import read_chunks_with_cells
        from codesearch.runs.prediction import prediction_table, saved_model
        from codesearch.storage.table_files import stream_csv, write_table

        fitted = saved_model(model, given["pick"], flags.own_files(given))
        copied = None if given["all_columns"] else given["id"]
        options = flags.read_options(given)
        chunks = read_chunks_with_cells(data, options, fitted.preprocessor, fitted.layout, copied)
        n_threads = thread_count(given["jobs"])
        header, rows = prediction_table(fitted, chunks, given["proba"], top or 0, n_threads)
        if out is None:
            stream_csv(sys.stdout, header, rows)
        else:
            write_table(out, header, rows)
