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
@flags.option(
    "--accept", "SHARE", "Mark as many rows as can be taken with this share right.", type=float
)
@flags.option("--sets", "SHARE", "Add candidates that hold the true class this often.", type=float)
@click.option(
    "--unfamiliar", is_flag=True, help="Add how unlike the training rows each is: 0 to 1."
)
@flags.option(
    "--level", "N", "Answer at this level of the scheme; 1 is the top.", type=click.IntRange(1)
)
@flags.answer_flags
@flags.option("--id", "COLUMN", "Copy this column to the output.", multiple=True)
@click.option("--all-columns", is_flag=True, help="Copy every column to the output.")
@flags.pick
@flags.own_parts
@flags.force
@flags.run_flags("jobs", *flags.READING_NEW_ROWS)
def command(model: str, data: str, out: str | None, **given: Any) -> None:
    """Write one label for each row of a file."""
    with guarded():
        flags.check_new(out, given["force"])
        from codesearch.api.runs.prediction import answered_file, prediction_table, saved_model
        from codesearch.files.code_tables import read_allowed
        from codesearch.files.writing import stream_csv, write_table
        from codesearch.model.answering import Answerer, Wishes

        fitted = saved_model(model, given["pick"], flags.own_files(given))
        given["allowed"] = given["allowed"] and read_allowed(given["allowed"])
        answerer = Answerer(fitted, Wishes(*(given[name] for name in Wishes._fields)))
        copied = None if given["all_columns"] else given["id"]
        asked = flags.read_options(given), given["jobs"], copied, given["allowed_column"]
        header, rows = prediction_table(answerer, answered_file(answerer, data, *asked))
        if out is None:
            stream_csv(sys.stdout, header, rows)
        else:
            write_table(out, header, rows)
