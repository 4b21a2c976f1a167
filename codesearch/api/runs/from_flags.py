"""Turns flags into the data and the settings that they describe."""

import csv
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from codesearch.api.classifier import ECOCClassifier
from codesearch.codes.matrix import label_key, rows_by_name
from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.core.checks import suggestion
from codesearch.core.errors import InputError
from codesearch.core.names import DESIGNS
from codesearch.core.options import RunOptions, flag_of
from codesearch.core.seeds import seed_of
from codesearch.data.dataset import Dataset
from codesearch.data.preprocessing import Preprocessor
from codesearch.files.code_tables import read_scheme
from codesearch.files.examples import example_dataset
from codesearch.files.reading import read_dataset, read_labelled
from codesearch.storage.matrix_file import read_costs, read_matrix
from codesearch.storage.model_file import MATRIX
from codesearch.storage.part_file import load_part
from codesearch.training.methods import check_demands, reading_for
from codesearch.training.settings import Settings


def training_data(options: RunOptions) -> Dataset:
    """The rows to train on, with any test rows. The reader's guesses are told to the user."""
    if (options.data is None) == (options.example is None):
        raise InputError("Give either --data FILE or --example jobs.")
    reading = reading_for(plain_settings(options))
    with progress.step("Reading"):
        path, example = options.data, options.example or ""
        data = example_dataset(example) if path is None else read_dataset(path, options, reading)
        if scheme := read_scheme(options.scheme):
            data = replace(data, scheme=scheme)
        if options.test is not None:
            layout = Preprocessor(scale=False).fit(
                data.X,
                None,
                np.unique(data.y, return_inverse=True)[1],
                data.ignored,
                replace(reading, kept=data.kept, subject=data.subject),
            )
            flags = replace(options, labels=None, groups=None, row_weights=None)
            rows = read_labelled(options.test, flags, layout, np.unique(data.y), data.layout)
            layout.transform(rows.X)  # A fault in it must show now, not after the search.
            data = replace(data, test=rows, notes=data.notes + rows.notes)
    for note in dict.fromkeys(filter(None, [*data.notes, data.grouping])):
        progress.say(note)
    return data


def matrix_input(path: str | Path) -> Any:
    """The matrix of a file or a run folder, as a DataFrame if its rows have names."""
    entries, names = read_matrix(Path(path) / MATRIX if Path(path).is_dir() else path)
    return entries if names is None else pd.DataFrame(entries, index=names)


def code_input(name: str) -> Any:
    """A design's name, or the matrix at that path."""
    if name in DESIGNS:
        return name
    if not Path(name).exists():
        raise InputError(
            f"There is no design or file {name!r}.{suggestion(name, DESIGNS)} "
            f"The designs are {', '.join(DESIGNS)}."
        )
    return matrix_input(name)


def given_classifier(learner: Any, flags: dict[str, Any]) -> ECOCClassifier:
    """The classifier of a command that takes --matrix."""
    shared = {"memory": flags["memory"], "n_jobs": flags["jobs"], "random_state": flags["seed"]}
    return ECOCClassifier(
        learner, code_input(flags["matrix"]), scale=not flags["no_scale"], **shared
    )


def plain_settings(options: RunOptions) -> Settings:
    """The settings, without those that come from files or depend on the labels."""
    if options.class_weight not in (None, "balanced"):
        named_numbers("class_weight", options.class_weight or "")
    given = options.parameters() | dict.fromkeys(
        ("code", "costs", "start_from", "class_weight", "scheme")
    )
    given["moves"] = options.moves and [name.strip() for name in options.moves.split(",")]
    given["weights"] = named_numbers("weights", options.weights) if options.weights else None
    given["random_state"] = seed_of(options.seed)
    for name in options.own_parts():
        given[name] = {"moves": [_stand_in], "views": None}.get(name, _stand_in)
    check_demands(settings := Settings(**given))
    return settings


def settings_for(options: RunOptions, labels: Array) -> Settings:
    """The settings that the flags describe."""
    own = options.own_parts().items()
    read = {name: load_part(getattr(options, name), part) for name, part in own}
    if options.code is not None and "code" not in read:
        read["code"] = code_input(options.code)
    if options.costs is not None:
        table, rows, columns = read_costs(options.costs)
        names = rows or columns
        read["costs"] = table if names is None else pd.DataFrame(table, names, columns or names)
    if options.start_from is not None:
        read["start_from"] = matrix_input(options.start_from)
    if options.class_weight is not None:
        read["class_weight"] = _class_weight(options.class_weight, labels)
    return replace(plain_settings(options), **read)


def ordered_labels(y: Array, order: str | None) -> Any:
    """The labels, as an ordered Categorical if --order was given."""
    if order is None:
        return y
    labels = np.unique(y)
    names = [name.strip() for name in next(csv.reader([order], skipinitialspace=True), [])]
    places = rows_by_name(names, labels, "list in --order")
    return pd.Categorical(y, labels[np.argsort(places)], ordered=True)


def named_numbers(option: str, text: str) -> dict[str, float]:
    """Parse "a=1,b=2"."""
    try:
        pairs = [item.rpartition("=") for item in text.split(",")]
        if all(name for name, _, _ in pairs):
            return {name.strip(): float(number) for name, _, number in pairs}
    except ValueError:
        pass
    raise InputError(f"{flag_of(option)} is {text!r}. Write it as name=number,name=number.")


def _stand_in(*arguments: Any) -> float:
    """Holds the place of a Python file while the other settings are checked."""
    raise NotImplementedError


def _class_weight(text: str, labels: Array) -> Any:
    if text == "balanced":
        return text
    known = {label_key(label, labels): label for label in labels.tolist()}
    weights = named_numbers("class_weight", text)
    for name in weights:
        if label_key(name, labels) not in known:
            raise InputError(
                f"--class-weight names {name!r}, which is no class.{suggestion(name, known)} "
                f"The classes are {list(known)[:20]}."
            )
    return {known[label_key(name, labels)]: weight for name, weight in weights.items()}
