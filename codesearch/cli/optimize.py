"""`codesearch optimize`."""

import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from codesearch.cli import flags
from codesearch.cli.guard import emit, guarded
from codesearch.core.options import FLAGS, RunOptions


@click.command("optimize")
@click.option("--out", metavar="RUN", help="The run folder.  [default: a fresh name]")
@flags.run_flags(*FLAGS)
@click.option(
    "--resume", is_flag=True, help="Go on with the folder's run. Flags left out are that run's."
)
@flags.force
@click.option(
    "--scheduler", metavar="ADDRESS", help="Train columns and blocks on this Dask cluster."
)
@click.option("--dry-run", is_flag=True, help="Print the plan, and train and write nothing.")
@flags.as_json
def command(
    out: str | None, resume: bool, force: bool, scheduler: str | None, dry_run: bool, **given: Any
) -> None:
    """Search for a coding matrix, and save the best model."""
    started, source = time.monotonic(), click.get_current_context().get_parameter_source
    typed = {name: given[name] for name in given if source(name) != ParameterSource.DEFAULT}
    if not resume:
        flags.require_data(given)
    if resume and (force or out is None):
        raise click.UsageError("--resume needs --out, and does not go with --force.")
    with guarded():
        from codesearch.api.batch.remote_columns import workers_on
        from codesearch.api.runs.optimize import optimize, resumed_options
        from codesearch.report.run_summary import summary
        from codesearch.storage.run_record import record_to_json

        folder = None if out is None else Path(out)
        options = resumed_options(typed, folder) if resume and folder else RunOptions(**typed)
        if dry_run:
            _show_plan(options)
            return
        # What an objective prints must not end up in the result.
        with workers_on(scheduler) as workers, redirect_stdout(sys.stderr):
            outcome = optimize(
                options,
                folder,
                resume=resume,
                force=force,
                workers=workers,
                started=started,
            )
        saved = f"Saved in {outcome.folder}. Open {outcome.folder / 'report.html'} for the report."
        emit(
            {"run": str(outcome.folder), **record_to_json(outcome.record)},
            f"{summary(outcome.record)}\n{saved}",
        )
        if outcome.failure is not None:
            raise outcome.failure


def _show_plan(options: RunOptions) -> None:
    from codesearch.api.runs.from_flags import training_data
    from codesearch.api.runs.optimize import planned_run
    from codesearch.report.terminal import wrapped

    with redirect_stdout(sys.stderr):
        plan = planned_run(options, training_data(options)).plan
    emit({"plan": plan.values()}, "\n".join(map(wrapped, plan.sentences())))
