"""`codesearch score`."""

from typing import Any

import click

from codesearch.cli import flags
from codesearch.cli.guard import emit, guarded
from codesearch.core.names import LEARNERS
from codesearch.core.options import RunOptions


@click.command("score")
@flags.run_flags("data", "example", "test")
@click.option("--matrix", required=True, metavar="NAME|FILE", help="A design, a file or a run.")
@click.option("--learner", type=click.Choice(LEARNERS), help="[default: a run's own, or rbf]")
@click.option("--C", "C", type=float, metavar="X", help="[default: a run's own, or 1]")
@click.option("--gamma", type=float, metavar="X", help="[default: 1 / (features x variance)]")
@click.option("--decoder", metavar="NAME|FILE", help="[default: a run's own, or loss-weighted]")
@click.option("--loss", metavar="NAME|FILE", help="[default: a run's own, or squareplus]")
@click.option("--no-intercept", is_flag=True, help="Use the bias-free machine.")
@click.option("--retrain", is_flag=True, help="Measure delta by leaving each row out. Slow.")
@flags.run_flags("no_scale", "seed", "jobs", "memory", *flags.READING)
@flags.as_json
def command(**given: Any) -> None:
    """Print every term of a given matrix."""
    flags.require_data(given)
    with guarded():
        import numpy as np

        from codesearch.api.runs.from_flags import training_data
        from codesearch.api.runs.score import all_terms, classifier_to_score

        data = training_data(
            RunOptions(**{name: given[name] for name in flags.DATA})
        ).features_only()
        terms = all_terms(classifier_to_score(given, np.unique(data.y)), data, given["retrain"])
        lines = (
            f"{name:22}{value:.6g}" if isinstance(value, float) else f"{name:22}{value}"
            for name, value in terms.items()
            if name != "column_shares"
        )
        emit(terms, "\n".join(lines))
