"""`codesearch compare`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from codesearch.cli import flags
from codesearch.cli.guard import emit, guarded
from codesearch.core.names import BASELINES, EXAMPLES
from codesearch.core.options import FLAGS, RunOptions

_METHODS = f"searched, blind, designs, matrix files, {', '.join(BASELINES)}"
_OWN = ("data", "example", "test", "code", "memory", "jobs")


@click.command("compare")
@click.option("--data", multiple=True, metavar="FILE", help="Labelled rows; repeat for several.")
@click.option("--example", multiple=True, type=click.Choice(EXAMPLES), help="Built-in data.")
@flags.option("--methods", "LIST", f"Of {_METHODS}, and names in --settings.")
@click.option("--settings", metavar="FILE", help="TOML: a [name] of optimize's flags per method.")
@click.option("--folds", default=5, show_default=True, metavar="N", help="Outer folds.")
@click.option("--repeats", default=2, show_default=True, metavar="N", help="With new folds each.")
@click.option("--out", required=True, metavar="DIR", help="The folder for trials and tables.")
@flags.shared_machines("trial")
@flags.run_flags(*(name for name in FLAGS if name not in _OWN))
@flags.as_json
def command(out: str, methods: str | None, settings: str | None, **given: Any) -> None:
    """Cross-validate whole methods on the same folds, and write a paper's tables.

    The flags of optimize hold for every method. Run it again to finish what is left.
    """
    sources = [{kind: one} for kind in ("data", "example") for one in given.pop(kind)]
    if not sources or not (methods or settings):
        raise click.UsageError("Give --data FILE or --example NAME, and --methods or --settings.")
    with guarded():
        from codesearch.api.batch.compare_files import compare_files

        names = [name.strip() for name in methods.split(",")] if methods else []
        own = {name: given.pop(name) for name in ("folds", "repeats", "scheduler", "shard")}
        with redirect_stdout(sys.stderr):
            found = compare_files(sources, names, RunOptions(**given), Path(out), settings, **own)
        text = f"{found}\n\nSaved in {out}. Open {Path(out) / 'index.html'} for the page."
        emit({"verdict": found.verdict} | vars(found), text)
    sys.exit(int(any(line["reason"] for line in found.unfinished)))
