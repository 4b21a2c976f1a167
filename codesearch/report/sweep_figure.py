"""The four curves that show model selection by stability."""

from pathlib import Path

from matplotlib.figure import Figure

from codesearch.report.pictures import Lines, plot_sweep
from codesearch.storage.atomic import atomic_write


def write_sweep_figure(path: Path, lines: Lines) -> None:
    """The second panel has the test error or, without test rows, the cross-validated one."""
    unseen = (
        ("test_error", "test error")
        if "test_error" in lines[0]
        else ("cv_error", "cross-validated error")
    )
    panels = [
        ("delta_normalized", "stability (support-vector fraction)"),
        unseen,
        ("training_error", "training error"),
        ("estimate", "estimate: training error + stability"),
    ]
    figure = Figure(figsize=(9, 6.5), layout="constrained")
    for letter, ax, (key, title) in zip("abcd", figure.subplots(2, 2).flat, panels, strict=True):
        plot_sweep(lines, key, ax).set_title(f"({letter}) {title}")
    with atomic_write(path, "wb") as stream:
        figure.savefig(stream, format=path.suffix[1:].lower(), dpi=110)
