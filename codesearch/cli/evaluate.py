"""`codesearch evaluate`."""

from typing import Any

import click

from codesearch.cli import flags
from codesearch.cli.guard import emit, guarded

_BY_COSTS = {"mean_cost": "mean cost", "mae": "absolute error", "kappa": "quadratic kappa"}


@click.command("evaluate")
@flags.model
@click.option("--data", required=True, metavar="FILE", help="Labelled rows.")
@flags.pick
@flags.own_parts
@flags.run_flags("jobs", "labels", *flags.READING_NEW_ROWS)
@flags.as_json
def command(model: str, data: str, jobs: int, **given: Any) -> None:
    """Measure a model's error on labelled rows."""
    with guarded():
        from codesearch.report.terminal import table
        from codesearch.report.words import class_table, is_abridged
        from codesearch.runs.evaluation import evaluate_file
        from codesearch.runs.prediction import saved_model

        fitted = saved_model(model, given["pick"], flags.own_files(given))
        figures = evaluate_file(fitted, model, data, flags.read_options(given), jobs)
        low, high = figures["error_interval"]
        lines = [
            f"error           {figures['error']:.2%} of {figures['n_samples']:,} rows "
            f"(95% interval {low:.2%} to {high:.2%})",
            f"balanced error  {figures['balanced_error']:.2%}",
            f"macro F1        {figures['macro_f1']:.4f}",
            f"log loss        {figures['log_loss']:.4f}",
            *(
                f"{title:16}{figures[key]:.4g}"
                for key, title in _BY_COSTS.items()
                if key in figures
            ),
            f"columns         {figures['n_columns']:,}",
            f"multiply-adds   {figures['cost']:,} for one prediction",
            "",
            *["The classes with the most wrong rows; --json has all:"]
            * is_abridged(figures["by_class"]),
            table(*class_table(figures["by_class"])),
        ]
        emit(figures, "\n".join(lines))
