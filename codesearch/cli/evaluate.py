"""`codesearch evaluate`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from codesearch.cli import flags
from codesearch.cli.guard import emit, guarded
from codesearch.core.errors import InputError


@click.command("evaluate")
@flags.model
@click.option("--data", required=True, metavar="FILE", help="Labelled rows.")
@flags.option("--out", "FILE", "Also write a report, as .html.")
@flags.old_files
@flags.pick
@flags.own_parts
@flags.force
@flags.run_flags("jobs", "labels", *flags.READING_NEW_ROWS)
@flags.as_json
def command(model: str, data: str, out: str | None, jobs: int, **given: Any) -> None:
    """Measure a model's error on labelled rows, beside plain baselines."""
    with guarded():
        flags.check_new(out, given["force"])
        if out is not None and not out.lower().endswith((".html", ".htm")):
            raise InputError(f"The report is a web page. End the name {out} in .html.")
        import msgspec

        from codesearch.api.runs.evaluate import evaluate_file
        from codesearch.api.runs.prediction import saved_model
        from codesearch.report.terminal import evaluation_text

        fitted = saved_model(model, given["pick"], flags.own_files(given))
        found = evaluate_file(
            fitted, model, data, flags.read_options(given), jobs, given["old_files"]
        )
        if out is not None:
            from codesearch.report.page import write_evaluation

            write_evaluation(Path(out), Path(data).name, found)
        rest = msgspec.to_builtins(replace(found, figures={}))
        del rest["figures"]
        emit(found.figures | rest, evaluation_text(found))
