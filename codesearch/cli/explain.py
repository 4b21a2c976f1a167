"""`codesearch explain`."""

from typing import Any

import click

from codesearch.cli import flags
from codesearch.cli.guard import emit, guarded


@click.command("explain")
@flags.model
@click.option("--data", required=True, metavar="FILE", help="Rows, as for predict.")
@click.option("--row", required=True, type=click.IntRange(1), metavar="N", help="Counting from 1.")
@flags.option(
    "--top", "N", "How many features and similar rows.", default=5, type=click.IntRange(1)
)
@flags.pick
@flags.own_parts
@flags.run_flags(*flags.READING_NEW_ROWS)
@flags.as_json
def command(model: str, data: str, row: int, top: int, **given: Any) -> None:
    """Say why one row of a file gets its class."""
    with guarded():
        from codesearch.api.runs.explain import explain_row
        from codesearch.api.runs.prediction import saved_model

        fitted = saved_model(model, given["pick"], flags.own_files(given))
        found = explain_row(fitted, model, data, flags.read_options(given), row, top)
        counted = {
            "columns": [line | {"column": line["column"] + 1} for line in found.columns],
            "training_rows": [line | {"row": line["row"] + 1} for line in found.training_rows],
        }
        emit({"row": row} | vars(found) | counted, str(found))
