"""The command line: one file for each command. Each imports its heavy modules when it runs."""

import atexit
import gc
from importlib import import_module

import click

from codesearch import __version__

_COMMANDS = (
    "batch compare design evaluate explain export optimize predict review score show tune update"
)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="codesearch")
def main() -> None:
    """Design the coding matrix of a multiclass classifier, and use the model.

    Start with: codesearch optimize --example jobs
    """
    # Imports make a million lasting objects. Walking them, also at exit, is a fifth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


for _name in _COMMANDS.split():
    main.add_command(import_module(f"codesearch.cli.{_name}").command)
