"""Flags that several commands share."""

from collections.abc import Callable
from dataclasses import fields
from functools import reduce
from pathlib import Path
from typing import Any

import click

from codesearch.core.errors import InputError
from codesearch.core.options import FLAGS, flag_of
from codesearch.core.read_options import ReadOptions

Decorator = Callable[[Any], Any]
READING = tuple(option.name for option in fields(ReadOptions))
DATA = ("data", "example", "test", *READING)
READING_NEW_ROWS = ("target", "features", "sheet", "header", "decimal", "encoding")
OWN_PARTS = ("decoder", "loss", "views")

as_json = click.option(
    "--json",
    is_flag=True,
    expose_value=False,
    callback=lambda context, _, value: context.meta.update(as_json=value),  # for `emit`
    help="Print one JSON object, and nothing else.",
)
force = click.option("--force", is_flag=True, help="Replace an earlier result.")
model = click.option("--model", required=True, metavar="RUN", help="A run folder.")
old_files = click.option(
    "--with",
    "old_files",
    metavar="FILE",
    multiple=True,
    help="A file of the rows that the model has learned, if it has moved.",
)
pick = click.option(
    "--pick", metavar="N|searched", help="Use this model of the front, or the searched code's."
)


def own_parts(command: Any) -> Any:
    """The flags that give a saved model the user's functions back."""
    for kind in reversed(OWN_PARTS):
        text = f"The .py file of your own {kind}, if the model was trained so."
        command = click.option(f"--{kind}", metavar="FILE", help=text)(command)
    return command


def run_flags(*names: str) -> Decorator:
    """Add these flags of `optimize`."""

    def decorate(command: Any) -> Any:
        for name in reversed(names):
            kind, default = FLAGS[name].kind, FLAGS[name].default
            extra: dict[str, Any] = {"is_flag": True} if kind is bool else {"multiple": True}
            if kind not in (bool, tuple):
                extra = {"type": click.Choice(kind) if isinstance(kind, tuple) else kind}
                extra |= {"default": default, "show_default": default is not None}
            extra |= {"help": FLAGS[name].help, "metavar": FLAGS[name].metavar}
            command = click.option(flag_of(name), name, **extra)(command)
        return command

    return decorate


def option(name: str, metavar: str, text: str | None = None, **details: Any) -> Decorator:
    """A flag of one command. The help shows its default, if it has one."""
    return click.option(name, metavar=metavar, help=text, show_default=True, **details)


def answer_flags(command: Any) -> Any:
    """The flags that say which codes a row may get."""
    decorators = (
        click.option(
            "--back-off",
            is_flag=True,
            help="Accept a group of the scheme where the full code is doubtful.",
        ),
        option("--allowed", "FILE", "Answer only with these codes, or with those in these groups."),
        option("--allowed-column", "COLUMN", "The same for each row: its codes, parted by |."),
    )
    return reduce(lambda done, one: one(done), reversed(decorators), command)


def shared_machines(noun: str) -> Decorator:
    """The flags that say where the jobs of a batch, or the trials of a comparison, run."""
    decorators = (
        option("--jobs", "N", "Cores to use.", default=-1),
        option("--memory", "SIZE", f"For all {noun}s together.  [default: half the machine's]"),
        option("--scheduler", "ADDRESS", f"Run the {noun}s on this Dask cluster."),
        option("--shard", "I/N", f"Run every N-th {noun}, from the I-th (1 to N)."),
    )
    return lambda command: reduce(lambda done, one: one(done), reversed(decorators), command)


def read_options(given: dict[str, Any]) -> ReadOptions:
    """From whichever flags for reading a command has."""
    return ReadOptions(**{name: given[name] for name in READING if name in given})


def own_files(given: dict[str, Any]) -> dict[str, str]:
    """The files that the flags of `own_parts` name."""
    return {kind: given[kind] for kind in OWN_PARTS if given[kind]}


def require_data(given: dict[str, Any]) -> None:
    """A usage error, raised before anything heavy is imported."""
    if (given["data"] is None) == (given["example"] is None):
        raise click.UsageError("Give either --data FILE or --example jobs.")


def check_new(path: str | None, replace: bool) -> None:
    """Refuse an output file that exists, or whose folder does not, before any work is done."""
    if path is not None and Path(path).is_file() and not replace:
        raise InputError(f"{path} exists. Use --force to replace it, or choose another name.")
    if path is not None and not Path(path).parent.is_dir():
        raise InputError(f"Cannot write {path}: its folder does not exist. Create it first.")
