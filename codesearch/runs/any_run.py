"""Runs what was planned."""

from codesearch.distillation.student_finalists import run_with_students
from codesearch.selection.journal import Journal
from codesearch.selection.result import SearchResult
from codesearch.selection.routed_run import RoutedRun, run_routed
from codesearch.selection.run_data import RunData


def run_planned(
    run: RunData | RoutedRun, journal: Journal | None = None, seconds_spent: float = 0.0
) -> SearchResult:
    """A routed run needs no journal: it takes each step again, and `core.memo` has its blocks."""
    if isinstance(run, RoutedRun):
        return run_routed(run, seconds_spent)
    return run_with_students(run, journal, seconds_spent)
