"""Runs what was planned."""

from codesearch.distillation.device_run import run_for_device
from codesearch.distillation.student_finalists import run_with_students
from codesearch.selection.journal import Journal
from codesearch.selection.result import SearchResult
from codesearch.selection.routed_run import RoutedRun, run_routed
from codesearch.selection.run_data import RunData


def run_planned(
    run: RunData | RoutedRun, journal: Journal | None = None, seconds_spent: float = 0.0
) -> SearchResult:
    """Only a dense search needs the journal. Others take each step again, helped by `core.memo`."""
    if isinstance(run, RoutedRun):
        return run_routed(run, seconds_spent)
    if run.plan.settings.device:
        return run_for_device(run, seconds_spent)
    return run_with_students(run, journal, seconds_spent)
