"""Writes a model as a C header or an ONNX file."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from codesearch.core.checks import check_choice
from codesearch.core.errors import DataWarning, InputError
from codesearch.exporting.c_header import c_header, check_name
from codesearch.exporting.integer_header import IntegerProgram
from codesearch.exporting.onnx_model import onnx_bytes
from codesearch.exporting.onnx_routed import RoutedProgram
from codesearch.exporting.program import Program
from codesearch.exporting.steps import NotExportable, input_step
from codesearch.files.atomic import atomic_write
from codesearch.model.dense.rounding import rounded
from codesearch.model.model import Model
from codesearch.model.routed.scorer import AnyModel, RoutedModel
from codesearch.storage.model_file import read_model

_FORMATS = {".h": "c", ".hpp": "c", ".onnx": "onnx"}

AnyProgram = Program | RoutedProgram | IntegerProgram


def export(
    model: Any,
    path: str | Path,
    *,
    format: str | None = None,
    name: str = "model",
    int8: bool = False,
    overwrite: bool = False,
    with_training_rows: bool = False,
) -> int:
    """Write a fitted `ECOCClassifier`, the winner of an `ECOCSearch`, or a run folder's model.

    `format` is "c" or "onnx"; None goes by the suffix. `name` is the prefix of the C identifiers.
    `int8` stores the weights as bytes, as a model searched with `int8=True` always does.
    A model that holds training rows is refused, unless `with_training_rows` is set.
    Returns the bytes of the model's data, as `max_size` counts them.
    """
    format = format_of(path, format)
    if not overwrite and Path(path).is_file():
        raise InputError(f"{path} exists. Pass overwrite=True to replace it.")
    fitted = (
        read_model(model)[0] if isinstance(model, str | Path) else getattr(model, "model_", None)
    )
    if not isinstance(fitted, AnyModel):
        raise InputError(
            f"Cannot export this {type(model).__name__}. Pass a fitted ECOCClassifier or "
            "ECOCSearch, or a run folder."
        )
    program = program_of(exportable(fitted), format, int8, with_training_rows)
    write_export(exported(program, format, name), path)
    return program.size


def exportable(model: AnyModel) -> AnyModel:
    """Without the labels of known IDs and rows, which must not leave with an exported file."""
    preprocessor, experience = model.preprocessor, model.experience
    if not (experience and experience.lookups) or experience.lookups.tables.keys() <= {"blanks"}:
        return model
    if "repeats" in experience.lookups.tables and not preprocessor.has_terms:  # Text is refused.
        message = "The export does not look up the labels of rows that repeat a training row."
        warnings.warn(f"{message} It may answer those otherwise.", DataWarning, stacklevel=3)
    if preprocessor.subject is not None:
        warnings.warn(
            f"The export does not look up {preprocessor.name_of(preprocessor.subject)!r}, so it "
            "answers every row as the model answers one with a new ID. To export that column as a "
            "feature, train with it in --keep.",
            DataWarning,
            stacklevel=3,
        )
    tables = {name: one for name, one in experience.lookups.tables.items() if name == "blanks"}
    experience = replace(experience, lookups=replace(experience.lookups, tables=tables))
    if "columns" in (model.layout or {}):
        preprocessor = preprocessor.without_subject()
    return replace(model, preprocessor=preprocessor, experience=experience)


def program_of(model: AnyModel, format: str, int8: bool, with_training_rows: bool) -> AnyProgram:
    """What to write, if it may be written."""
    program: AnyProgram
    if isinstance(model, Model) and model.integers:
        if format != "c":
            raise NotExportable("A model for a device is written as C. Name the file model.h.")
        return IntegerProgram(model, model.integers)
    input_step(model.preprocessor)  # Text is refused first, since no other flag would help.
    if format == "c" and (derived := model.preprocessor.derived):
        raise NotExportable(
            f"{model.preprocessor.name_of(derived[0].position)!r} is a {derived[0].kind}, which "
            "the C header cannot read. Export to ONNX, or train with that column in --drop, or "
            "under --max-size."
        )
    if isinstance(model, RoutedModel):
        program = RoutedProgram(model)
        if format == "c" or int8:
            raise NotExportable(
                "A code of blocks keeps all its training rows, in single precision, so it has no "
                "form in C or in int8. Export it as ONNX, or run optimize again under --max-size "
                "(max_size=) for a model that fits a device."
            )
    else:
        program = Program.of(model)  # What cannot be exported is refused before it is rounded.
        program = Program.of(rounded(model)) if int8 else program
    if model.exports_rows and not with_training_rows:
        raise InputError(
            "This model holds training rows: its support vectors could be read back from the "
            "exported file. To export it all the same, add --with-training-rows (in Python, "
            "with_training_rows=True). For a model that holds none, run optimize again under "
            "--max-size (max_size=), such as --max-size 64KB."
        )
    return program


def format_of(path: str | Path, format: str | None) -> str:
    """The format that was asked for, or else the suffix's."""
    format = format or _FORMATS.get(Path(path).suffix.lower())
    if format is None:
        raise InputError(f"The format of {path} is unclear. End it in .h or .onnx, or name one.")
    check_choice("format", format, ("c", "onnx"))
    return format


def exported(program: AnyProgram, format: str, name: str) -> bytes:
    """The content of the file."""
    check_name(name)
    if isinstance(program, IntegerProgram):
        return program.header(name).encode()
    if isinstance(program, RoutedProgram):
        return program.onnx_bytes(name)
    return c_header(program, name).encode() if format == "c" else onnx_bytes(program, name)


def write_export(content: bytes, path: str | Path) -> None:
    """All of it, or nothing."""
    with atomic_write(path, "wb") as stream:
        stream.write(content)
