"""`codesearch evaluate`."""

from typing import Any

import click

from codesearch.cli import flags
from codesearch.cli.guard import emit, guarded
from codesearch.runs.options import ReadFlags


@click.command("evaluate")
@flags.model
@click.option("--data", required=True, metavar="FILE", help="Labelled rows.")
@flags.pick
@flags.run_flags("jobs", "target", "features", "labels", "sheet", "header", "decimal", "encoding")
@flags.as_json
def command(
    model: str, data: str, pick: str | None, jobs: int, as_json: bool, **reading: Any
) -> None:
    """Measure a model's error on labelled rows."""
    with guarded():
        from codesearch.runs.evaluation import evaluate_file

        figures = evaluate_file(model, pick, data, ReadFlags(**reading), jobs)
        low, high = figures["error_interval"]
        lines = [
            f"error           {figures['error']:.2%} of {figures['n_samples']:,} rows "
            f"(95% interval {low:.2%} to {high:.2%})",
            f"balanced error  {figures['balanced_error']:.2%}",
            f"macro F1        {figures['macro_f1']:.4f}",
            f"log loss        {figures['log_loss']:.4f}",
            *([f"mean cost       {figures['mean_cost']:.4g}"] if "mean_cost" in figures else []),
            f"columns         {figures['n_columns']:,}",
            f"multiply-adds   {figures['cost']:,} for one prediction",
        ]
        emit(figures, "\n".join(lines), as_json)
