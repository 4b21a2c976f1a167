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
    model: str, data: str, out: str | None, proba: bool, top: int | None, pick: int | None,
    force: bool, jobs: int, **reading: Any,
) -> None:  # fmt: skip
    """Write one label for each row of a file."""
    with guarded():
        flags.check_new(out, force)
        from codesearch.data.readers import read_chunks
        from codesearch.runs.inputs import read_options
        from codesearch.runs.prediction import prediction_header, prediction_rows
        from codesearch.storage.run_folder import load_picked
        from codesearch.storage.tables import stream_csv, write_csv

        classifier = load_picked(model, pick).set_params(n_jobs=jobs)
        options = read_options(ReadFlags(**reading))
        chunks = read_chunks(data, options, classifier._preprocessor, classifier._layout)
        header = prediction_header(classifier, proba, top or 0)
        rows = prediction_rows(classifier, chunks, proba, top or 0)
        if out is None:
            stream_csv(sys.stdout, header, rows)
        else:
            write_csv(out, header, rows)
