"""`codesearch review`."""

from typing import Any

import click

from codesearch.cli import flags
from codesearch.cli.guard import guarded


@click.command("review")
@flags.model
@click.option("--data", required=True, metavar="FILE", help="Rows to label.")
@click.option("--out", required=True, metavar="FILE", help="As .xlsx, .csv, .tsv or .parquet.")
@flags.option(
    "--accept", "SHARE", "List the rows that are not accepted at this share.", default=0.95
)
@flags.answer_flags
@flags.pick
@flags.own_parts
@flags.force
@flags.run_flags("jobs", *flags.READING_NEW_ROWS)
def command(model: str, data: str, out: str, accept: float, **given: Any) -> None:
    """Write a work list of the rows that need a person."""
    with guarded():
        flags.check_new(out, given["force"])
        from codesearch.api.runs.prediction import answered_file, saved_model
        from codesearch.api.runs.review import review, reviewer
        from codesearch.files.code_tables import read_allowed

        fitted = saved_model(model, given["pick"], flags.own_files(given))
        allowed = given["allowed"] and read_allowed(given["allowed"])
        answerer = reviewer(fitted, accept, given["back_off"], allowed)
        asked = flags.read_options(given), given["jobs"], (), given["allowed_column"]
        click.echo(review(answerer, answered_file(answerer, data, *asked), out))
