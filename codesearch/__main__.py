"""`python -m codesearch`."""

from codesearch.cli import main

main(prog_name="codesearch")
