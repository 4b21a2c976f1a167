"""`codesearch export`."""

from collections.abc import Iterator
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
        from codesearch.api.export import exportable, exported, format_of, program_of, write_export
        from codesearch.exporting.running import agreement, c_runner, onnx_runner, takes_integers
        from codesearch.files.reading import read_chunks
        from codesearch.report.device_words import footprint_sentence
        from codesearch.report.record import device_facts
        from codesearch.storage.model_file import read_model
        from codesearch.storage.run_folder import picked_folder

        format = format_of(out, given["format"])
        saved = exportable(read_model(picked_folder(model, given["pick"]))[0])
        program = program_of(saved, format, given["int8"], given["with_training_rows"])
        content, checked = exported(program, format, name), None
        if check is not None:  # First, so that a fault in its file leaves nothing to overwrite.
            chunks = read_chunks(check, flags.read_options(given), saved.preprocessor, saved.layout)
            is_c = format == "c"
            runner = (
                c_runner(content, name, is_integer=takes_integers(saved))
                if is_c
                else nullcontext(onnx_runner(content, saved))
            )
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
        written = (
            f"Wrote {out}: {program.size:,} bytes of data"
            f"{' with int8 weights' * program.model.is_int8}, and {round(saved.cost):,} "
            "multiply-adds for one prediction."
        )
        if facts := device_facts(saved):
            figures["device"], written = vars(facts), f"Wrote {out}. {footprint_sentence(facts)}"
        emit(figures, "\n".join([written, *_on_the_check(checked)]))


def _on_the_check(check: dict[str, Any] | None) -> Iterator[str]:
    if check is None:
        return
    same, n_rows, gap = (
        check["same_labels"],
        check["n_rows"],
        check["largest_probability_difference"],
    )
    yield (
        f"It gives Python's label for {same:,} of {n_rows:,} rows ({same / n_rows:.2%}). "
        + (f"Probabilities differ by at most {gap:.2g}." if gap else "Every probability is equal.")
    )
    if check["changed_by_int8"] is not None:
        yield (
            "That is against Python with the same int8 weights. Labels that differ from the "
            f"saved model's: {check['changed_by_int8']:,}."
        )
