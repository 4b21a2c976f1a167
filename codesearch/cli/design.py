"""`codesearch design`."""

import click

from codesearch.cli import flags
from codesearch.cli.guard import emit, guarded


@click.command("design")
@click.option("--classes", required=True, type=int, metavar="K", help="The number of classes.")
@click.option("--columns", type=int, metavar="L", help="The length.  [default: 10 log2 K]")
@click.option("--out", metavar="FILE", help="Also write the matrix as .csv, .npy or .mat.")
@flags.run_flags("seed")
@flags.force
@flags.as_json
def command(classes: int, columns: int | None, out: str | None, seed: int, force: bool) -> None:
    """Design a binary code of the largest minimum distance, without data."""
    with guarded():
        flags.check_new(out, force)
        from codesearch.codes.distances import min_distance
        from codesearch.codes.named import design
        from codesearch.codes.optimal import plotkin_bound
        from codesearch.report.terminal import matrix_text
        from codesearch.storage.matrix_file import save_matrix

        matrix = design("max-distance", classes, columns, random_state=seed)
        distance, bound = int(min_distance(matrix)), plotkin_bound(*matrix.shape)
        if out is not None:
            save_matrix(matrix, out, overwrite=True)
        figures = {
            "n_classes": classes,
            "n_columns": matrix.shape[1],
            "min_distance": distance,
            "plotkin_bound": bound,
            "matrix": matrix,
        }
        verdict = f"The minimum distance is {distance}. No code can pass {bound}, Plotkin's bound."
        emit(figures, f"{matrix_text(matrix.tolist(), range(1, classes + 1))}\n\n{verdict}")
