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
        import msgspec

        from codesearch.api.export import exportable, exporter_of, format_of
        from codesearch.exporting.running import agreement, c_runner, onnx_runner
        from codesearch.files.atomic import atomic_write
        from codesearch.files.reading import read_chunks
        from codesearch.report.wording.device import footprint_sentence
        from codesearch.storage.model_file import read_model
        from codesearch.storage.run_folder import picked_folder
        from codesearch.storage.run_record import DeviceFacts

        format = format_of(out, given["format"])
        saved = exportable(read_model(picked_folder(model, given["pick"]))[0])
        exporter = exporter_of(saved, format, given["int8"], given["with_training_rows"], name)
        content, checked = exporter.content(format, name), None
        if check is not None:  # First, so that a fault in its file leaves nothing to overwrite.
            chunks = read_chunks(check, flags.read_options(given), saved.preprocessor, saved.layout)
            is_c = format == "c"
            runner = (
                c_runner(
                    content, name, is_integer=exporter.takes_integers, texts=exporter.text_positions
                )
                if is_c
                else nullcontext(onnx_runner(content, saved))
            )
            with runner as run:
                checked = agreement(run, exporter, saved, chunks)
        with atomic_write(out, "wb") as stream:
            stream.write(content)
        figures = {
            "out": out,
            "format": format,
            "size": exporter.size,
            "cost": round(saved.scorer.cost),
            "int8": exporter.model.scorer.is_int8,
            "check": checked,
        }
        written = (
            f"Wrote {out}: {exporter.size:,} bytes of data"
            f"{' with int8 weights' * exporter.model.scorer.is_int8}, and "
            f"{round(saved.scorer.cost):,} multiply-adds for one prediction."
        )
        if facts := saved.scorer.facts(saved.labels).get("device"):
            sentence = footprint_sentence(msgspec.convert(facts, DeviceFacts))
            figures["device"], written = facts, f"Wrote {out}. {sentence}"
        emit(figures, "\n".join([written, *_on_the_check(checked)]))


def _on_the_check(check: dict[str, Any] | None) -> Iterator[str]:
    if check is None:
        return
    same = check["same_labels"]
    n_rows = check["n_rows"]
    gap = check["largest_probability_difference"]
    yield (
        f"It gives Python's label for {same:,} of {n_rows:,} rows ({same / n_rows:.2%}). "
        + (f"Probabilities differ by at most {gap:.2g}." if gap else "Every probability is equal.")
    )
    if check["changed_by_int8"] is not None:
        yield (
            "That is against Python with the same int8 weights. Labels that differ from the "
            f"saved model's: {check['changed_by_int8']:,}."
        )
