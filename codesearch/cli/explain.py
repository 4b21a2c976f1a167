"""`codesearch explain`."""

from typing import Any

import click

from codesearch.cli import flags
from codesearch.cli.guard import emit, guarded
from codesearch.core.read_options import ReadOptions


@click.command("explain")
@flags.model
@click.option("--data", required=True, metavar="FILE", help="Rows, as for predict.")
@click.option("--row", required=True, type=click.IntRange(1), metavar="N", help="Counting from 1.")
@click.option(
    "--top",
    default=5,
    type=click.IntRange(1),
    metavar="N",
    show_default=True,
    help="Lines of each kind.",
)
@flags.pick
@flags.own_parts
@flags.run_flags("target", "features", "sheet", "header", "decimal", "encoding")
@flags.as_json
def command(
    model: str, data: str, row: int, top: int, pick: str | None, decoder: str | None,
    loss: str | None, as_json: bool, **reading: Any,
) -> None:  # fmt: skip
    """Say why one row of a file gets its class."""
    with guarded():
        from codesearch.runs.prediction import explain_row, saved_model

        fitted = saved_model(model, pick, decoder, loss)
        found = explain_row(fitted, model, data, ReadOptions(**reading), row, top)
        counted = {
            "columns": [line | {"column": line["column"] + 1} for line in found.columns],
            "training_rows": [line | {"row": line["row"] + 1} for line in found.training_rows],
        }
        emit({"row": row} | vars(found) | counted, str(found), as_json)
