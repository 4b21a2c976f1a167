"""`codesearch compare`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from codesearch.cli import flags
from codesearch.cli.guard import emit, guarded
from codesearch.config.options import FLAGS, RunOptions
from codesearch.core.names import BASELINES, EXAMPLES

_OWN = ("data", "example", "test", "code", "memory", "jobs")


@click.command("compare")
@click.option("--data", multiple=True, metavar="FILE", help="Labelled rows; repeat for several.")
@click.option("--example", multiple=True, type=click.Choice(EXAMPLES), help="Built-in data.")
@click.option(
    "--methods", default="", metavar="LIST",
    help=f"Of searched, designs, matrix files, {', '.join(BASELINES)}, and names in --settings.",
)  # fmt: skip
@click.option("--settings", metavar="FILE", help="TOML: a [name] of optimize's flags per method.")
@click.option("--folds", default=5, show_default=True, metavar="N", help="Outer folds.")
@click.option("--repeats", default=2, show_default=True, metavar="N", help="With new folds each.")
@click.option("--out", required=True, metavar="DIR", help="The folder for trials and tables.")
@click.option("--jobs", default=-1, show_default=True, metavar="N", help="Cores to use.")
@click.option(
    "--memory", metavar="SIZE", help="For all trials together.  [default: half the machine's]"
)
@click.option("--scheduler", metavar="ADDRESS", help="Run the trials on this Dask cluster.")
@click.option("--shard", metavar="I/N", help="Run every N-th trial, from the I-th (1 to N).")
@flags.run_flags(*(name for name in FLAGS if name not in _OWN))
@flags.as_json
def command(
    data: tuple[str, ...], example: tuple[str, ...], methods: str, settings: str | None,
    folds: int, repeats: int, out: str, scheduler: str | None, shard: str | None, as_json: bool,
    **common: Any,
) -> None:  # fmt: skip
    """Cross-validate whole methods on the same folds, and write a paper's tables.

    The flags of optimize hold for every method. Run it again to finish what is left.
    """
    if not (data or example) or not (methods or settings):
        raise click.UsageError("Give --data FILE or --example NAME, and --methods or --settings.")
    with guarded():
        from codesearch.batch.compare_files import compare_files

        with redirect_stdout(sys.stderr):
            found = compare_files(
                [{"data": path} for path in data] + [{"example": name} for name in example],
                [name.strip() for name in methods.split(",") if methods], RunOptions(**common),
                Path(out), settings_file=settings, n_folds=folds, n_repeats=repeats,
                scheduler=scheduler, shard=shard,
            )  # fmt: skip
        text = f"{found}\n\nSaved in {out}. Open {Path(out) / 'index.html'} for the page."
        emit({"verdict": found.verdict} | vars(found), text, as_json)
    sys.exit(int(any(line["reason"] for line in found.unfinished)))
