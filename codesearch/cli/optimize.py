"""`codesearch optimize`."""

import sys
import time
from contextlib import redirect_stdout
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from codesearch.cli import flags
from codesearch.cli.guard import emit, guarded
from codesearch.runs.options import RunOptions


@click.command("optimize")
@click.option("--out", metavar="RUN", help="The run folder.  [default: a fresh name]")
@flags.run_flags(*(option.name for option in fields(RunOptions)))
@click.option("--resume", is_flag=True, help="Go on from the folder's checkpoint, if it has one.")
@flags.force
@click.option("--scheduler", metavar="ADDRESS", help="Train new columns on this Dask cluster.")
@flags.as_json
def command(
    out: str | None, resume: bool, force: bool, scheduler: str | None, as_json: bool, **given: Any
) -> None:
    """Search for a coding matrix, and save the best model."""
    options, started = RunOptions(**given), time.monotonic()
    flags.require_data(options.data, options.example)
    if resume and (force or out is None):
        raise click.UsageError("--resume needs --out, and does not go with --force.")
    with guarded():
        from codesearch.batch.remote_columns import trainers_on
        from codesearch.report.terminal import summary
        from codesearch.runs.optimize import optimize

        # What an objective prints must not end up in the result.
        with trainers_on(scheduler) as new_trainer, redirect_stdout(sys.stderr):
            folder = None if out is None else Path(out)
            outcome = optimize(
                options,
                folder,
                resume=resume,
                force=force,
                new_trainer=new_trainer,
                started=started,
            )
        saved = f"Saved in {outcome.folder}. Open {outcome.folder / 'report.html'} for the report."
        emit(
            {"run": str(outcome.folder), **outcome.record},
            f"{summary(outcome.record)}\n{saved}",
            as_json,
        )
        if outcome.failure is not None:
            raise outcome.failure
