"""Writes a model as a C header or an ONNX file."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from codesearch.core.checks import check_choice
from codesearch.core.errors import DataWarning, InputError
from codesearch.exporting.c_header import check_name
from codesearch.exporting.exporter import Exporter
from codesearch.exporting.kinds import exporter_type
from codesearch.files.atomic import atomic_write
from codesearch.model.model import Model
from codesearch.storage.model_file import read_model

_FORMATS = {".h": "c", ".hpp": "c", ".onnx": "onnx"}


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
    if not isinstance(fitted, Model):
        raise InputError(
            f"Cannot export this {type(model).__name__}. Pass a fitted ECOCClassifier or "
            "ECOCSearch, or a run folder."
        )
    exporter = exporter_of(exportable(fitted), format, int8, with_training_rows, name)
    content = exporter.content(format, name)
    with atomic_write(path, "wb") as stream:
        stream.write(content)
    return exporter.size


def exportable(model: Model) -> Model:
    """Without the labels of known IDs and rows, which must not leave with an exported file."""
    preprocessor, profile = model.preprocessor, model.profile
    if not (profile and profile.lookups) or profile.lookups.tables.keys() <= {"blanks"}:
        return model
    if "repeats" in profile.lookups.tables and not preprocessor.has_terms:  # Text is refused.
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
    tables = {name: one for name, one in profile.lookups.tables.items() if name == "blanks"}
    profile = replace(profile, lookups=replace(profile.lookups, tables=tables))
    if "columns" in (model.layout or {}):
        preprocessor = preprocessor.without_subject()
    return replace(model, preprocessor=preprocessor, profile=profile)


def exporter_of(
    model: Model, format: str, int8: bool, with_training_rows: bool, name: str
) -> Exporter:
    """The exporter of a model that may be written."""
    check_name(name)
    exporter = exporter_type(model).of(model, format, int8)
    if model.scorer.holds_rows and not with_training_rows:
        raise InputError(
            "This model holds training rows: its support vectors could be read back from the "
            "exported file. To export it all the same, add --with-training-rows (in Python, "
            "with_training_rows=True). For a model that holds none, run optimize again under "
            "--max-size (max_size=), such as --max-size 64KB."
        )
    return exporter


def format_of(path: str | Path, format: str | None) -> str:
    """The format that was asked for, or else the suffix's."""
    format = format or _FORMATS.get(Path(path).suffix.lower())
    if format is None:
        raise InputError(f"The format of {path} is unclear. End it in .h or .onnx, or name one.")
    check_choice("format", format, ("c", "onnx"))
    return format
