"""Reads the rows that a run's model has learned from their files, which it knows by their rows."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import cast

from codesearch.api.runs.from_flags import plain_settings
from codesearch.api.runs.row_sketch import Sketch, sketch_of
from codesearch.core import progress
from codesearch.core.errors import InputError
from codesearch.core.read_options import ReadOptions
from codesearch.data.dataset import Dataset
from codesearch.files.examples import example_dataset
from codesearch.files.reading import read_dataset, read_labelled
from codesearch.model.model import Model
from codesearch.storage.run_record import RunRecord
from codesearch.training.labelled_rows import LabelledRows
from codesearch.training.methods import reading_for
from codesearch.training.recoding import with_successors
from codesearch.training.titles import as_codes


def learned_rows(
    model: Model, folder: str, record: RunRecord | None, given: Sequence[str]
) -> LabelledRows:
    """`given` are files to try first. Without a record, they are taken on trust."""
    parts = learned_files(model, folder, record, given)
    updates = record.updates if record and record.row_sketch else []
    scheme = model.profile and model.profile.scheme
    is_recoded = any(one.recoding for one in updates)

    def prepared(data: Dataset) -> LabelledRows:
        # An update may have brought a code that is no number.
        y = (
            as_codes(scheme or None, data.y)
            if is_recoded or model.labels.dtype.kind == "U"
            else data.y
        )
        return LabelledRows.of(model, data.X, y, data.weights, data.groups, data.unused)

    rows = prepared(cast(Dataset, parts[0]))
    for data, facts in zip_longest(parts[1:], updates):
        if data is None:
            assert facts and facts.recoding
            rows = with_successors(rows, facts.recoding.successors)
        else:
            new, correctors = prepared(data).replacing(rows.keys, bool(facts and facts.override))
            rows = rows.followed_by(new, correctors >= 0)
    return (
        replace(rows, y=rows.y.astype(model.labels.dtype))
        if is_recoded and model.labels.dtype.kind in "iu"
        else rows
    )


def learned_files(
    model: Model, folder: str, record: RunRecord | None, given: Sequence[str]
) -> list[Dataset | None]:
    """The training file and that of each update; None for a move to a new edition."""

    def read_as(flags: ReadOptions) -> Callable[[str], Dataset]:
        return lambda path: read_further_rows(model, path, flags)

    with progress.step("Reading the old rows"), warnings.catch_warnings(action="ignore"):
        if record is None or record.row_sketch is None:
            if not given:
                raise InputError(
                    f"{folder} does not say what its model has learned. Give those files to --with."
                )
            return list(map(read_as(ReadOptions()), given))
        options = record.settings
        reading = reading_for(plain_settings(options))

        def as_trained(path: str) -> Dataset:
            data = read_dataset(path, options, reading)
            return replace(data, X=model.matched(data.X), subject=model.preprocessor.subject)

        parts: list[Dataset | None] = [
            example_dataset(options.example or "")
            if options.data is None
            else _found(options.data, record.row_sketch, as_trained, folder, given)
        ]
        parts += [
            None
            if one.recoding
            else _found(one.data, one.row_sketch, read_as(one.flags), folder, given)
            for one in record.updates
        ]
        return parts


def read_further_rows(model: Model, path: str, flags: ReadOptions) -> Dataset:
    """Labelled rows for a model to learn."""
    return read_labelled(path, flags, model.preprocessor, model.labels, model.layout, to_learn=True)


def _found(
    name: str, sketch: Sketch, read: Callable[[str], Dataset], folder: str, given: Sequence[str]
) -> Dataset:
    """A run's file is looked for from here, and from beside the run."""
    places = [*given, name, str(Path(folder).resolve().parent / name)]
    unread = ""
    for path in dict.fromkeys(places):
        try:
            data = read(path)
        except InputError as error:
            unread += f" In {path}: {error}" * (path in given)
            continue
        if sketch_of(data.features, data.y)["digest"] == sketch["digest"]:
            return data
    fault = (
        "has other rows now" if any(Path(one).exists() for one in places[-2:]) else "is not there"
    )
    raise InputError(
        f"The model needs the {sketch['n_samples']:,} rows that it learned from {name}, which "
        f"{fault}{', and no file of --with has just those rows' * bool(given)}. Give --with a "
        f"file of those rows, or run optimize on the rows that you have.{unread}"
    )
