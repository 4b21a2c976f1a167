"""`codesearch tune`."""

from pathlib import Path
from typing import Any

import click

from codesearch.cli import flags
from codesearch.cli.guard import emit, guarded
from codesearch.core.options import RunOptions


def _numbers(context: Any, option: Any, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(word) for word in text.split(",")]
    except ValueError:
        raise click.BadParameter("Give numbers with commas between, as in 0.5,1,2.") from None


@click.command("tune")
@flags.run_flags("data", "example", "test")
@click.option("--matrix", default="ova", show_default=True, metavar="NAME|FILE", help="The code.")
@flags.option("--sigma", "LIST", "[default: 12 widths, by the data]", callback=_numbers)
@click.option("--C", "C", callback=_numbers, default="1,10,100", show_default=True, metavar="LIST")
@click.option(
    "--cv",
    type=click.IntRange(2),
    is_flag=False,
    flag_value=5,
    metavar="[FOLDS]",
    help="Set cross-validation beside it.",
)
@click.option("--plot", metavar="FILE", help="Draw the curves, as .png, .svg or .pdf.")
@click.option("--no-intercept", is_flag=True, help="Use the bias-free machine.")
@flags.force
@flags.run_flags("no_scale", "seed", "jobs", "memory", *flags.READING)
@flags.as_json
def command(cv: int | None, plot: str | None, force: bool, **given: Any) -> None:
    """Select the RBF width and C by training error plus stability."""
    flags.require_data(given)
    if plot is not None and Path(plot).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise click.UsageError("--plot must end in .png, .svg or .pdf.")
    with guarded():
        flags.check_new(plot, force)
        from codesearch.api.runs.from_flags import given_classifier, training_data
        from codesearch.api.runs.sweep import picks, sweep, usual_sigmas
        from codesearch.learners.svm import KernelSVM
        from codesearch.report.terminal import sweep_text

        model = given_classifier(KernelSVM(fit_intercept=not given["no_intercept"]), given)
        data = training_data(
            RunOptions(**{name: given[name] for name in flags.DATA})
        ).features_only()
        sigmas = given["sigma"] or usual_sigmas(data.X, model.scale)
        n_folds = cv or (5 if plot and data.test is None else None)
        test = None if data.test is None else (data.test.X, data.test.y)
        lines = sweep(
            model,
            data.X,
            data.y,
            sigmas,
            given["C"],
            n_folds=n_folds,
            groups=data.groups,
            test=test,
        )
        if plot is not None:
            from codesearch.report.pictures import write_sweep_figure

            write_sweep_figure(Path(plot), lines)
        emit(picks(lines) | {"settings": lines}, sweep_text(lines, picks(lines)))
