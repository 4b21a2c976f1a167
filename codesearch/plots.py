"""Plots of a search. Each draws on the matplotlib axis `ax`, or the current one, and returns it."""

from codesearch.report.pictures import (
    plot_columns,
    plot_comparison,
    plot_confusion,
    plot_front,
    plot_history,
    plot_importances,
    plot_matrix,
    plot_sweep,
)

__all__ = [
    "plot_columns",
    "plot_comparison",
    "plot_confusion",
    "plot_front",
    "plot_history",
    "plot_importances",
    "plot_matrix",
    "plot_sweep",
]
