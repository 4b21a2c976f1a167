"""`codesearch export`."""

from contextlib import nullcontext
from typing import Any

import click

from codesearch.cli import flags
from codesearch.cli.guard import emit, guarded


@click.command("export")
@flags.model
@click.option("--out", required=True, metavar="FILE", help="Such as model.h or model.onnx.")
@click.option("--format", type=click.Choice(["c", "onnx"]), help="[default: by the suffix]")
@click.option("--name", default="model", show_default=True, help="The prefix of the C names.")
@click.option("--int8", is_flag=True, help="Store the weights as bytes.")
@click.option(
    "--with-training-rows", is_flag=True, help="Export even a model that holds training rows."
)
@click.option("--check", metavar="FILE", help="Run the export on these rows, against Python.")
@flags.pick
@flags.force
@flags.run_flags(*flags.READING_NEW_ROWS)
@flags.as_json
def command(model: str, out: str, name: str, check: str | None, **given: Any) -> None:
    """Write a model as a C header or an ONNX file."""
    with guarded():
        flags.check_new(out, given["force"])
        from codesearch.data.readers import read_chunks
        from codesearch.exporting.running import c_runner, onnx_runner
        from codesearch.runs.export_check import agreement
        from codesearch.storage.export_file import exported, format_of, program_of, write_export
        from codesearch.storage.model_file import read_model
        from codesearch.storage.run_folder import picked_folder

        format = format_of(out, given["format"])
        saved, _ = read_model(picked_folder(model, given["pick"]))
        program = program_of(saved, format, given["int8"], given["with_training_rows"])
        content, checked = exported(program, format, name), None
        if check is not None:  # First, so that a fault in its file leaves nothing to overwrite.
            chunks = read_chunks(check, flags.read_options(given), saved.preprocessor, saved.layout)
            is_c = format == "c"
            runner = c_runner(content, name) if is_c else nullcontext(onnx_runner(content, saved))
            with runner as run:
                checked = agreement(run, program.model, saved, chunks)
        write_export(content, out)
        figures = {
            "out": out,
            "format": format,
            "size": program.size,
            "cost": round(saved.cost),
            "int8": program.model.is_int8,
            "check": checked,
        }
        emit(figures, _summary(figures))


def _summary(figures: dict[str, Any]) -> str:
    lines = [
        f"Wrote {figures['out']}: {figures['size']:,} bytes of data"
        f"{' with int8 weights' * figures['int8']}, and {figures['cost']:,} multiply-adds for one "
        "prediction."
    ]
    if check := figures["check"]:
        same, n_rows = check["same_labels"], check["n_rows"]
        lines.append(
            f"It gives Python's label for {same:,} of {n_rows:,} rows ({same / n_rows:.2%}). "
            f"Probabilities differ by at most {check['largest_probability_difference']:.2g}."
        )
        if check["changed_by_int8"] is not None:
            lines.append(
                "That is against Python with the same int8 weights. Labels that differ from the "
                f"saved model's: {check['changed_by_int8']:,}."
            )
    return "\n".join(lines)
