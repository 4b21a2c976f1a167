"""Runs what was planned."""

from codesearch.training.dense.run_data import RunData
from codesearch.training.device.method import run_for_device
from codesearch.training.distillation.pipeline import run_with_students
from codesearch.training.method import Journal
from codesearch.training.result import SearchResult
from codesearch.training.routed.method import RoutedRun, run_routed


def run_planned(
    run: RunData | RoutedRun, journal: Journal | None = None, seconds_spent: float = 0.0
) -> SearchResult:
    """Only a dense search needs the journal. Others take each step again, helped by `core.memo`."""
    if isinstance(run, RoutedRun):
        return run_routed(run, seconds_spent)
    if run.plan.settings.device:
        return run_for_device(run, seconds_spent)
    return run_with_students(run, journal, seconds_spent)
