"""A saved model's answers for a file: as a table, or as the explanation of one row."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.core.read_options import ReadOptions
from codesearch.data.dataset import Chunk
from codesearch.data.preprocessing.inputs import take_rows
from codesearch.files.reading import read_chunks
from codesearch.model.decisions.deciding import (
    Acceptance,
    Examined,
    drift_watch,
    examined,
    lowest_candidates,
)
from codesearch.model.explanation.explaining import explanation_of
from codesearch.model.explanation.explanation import Explanation
from codesearch.model.model import Model
from codesearch.report.decision_words import drift_sentence
from codesearch.storage.documents import contents_of
from codesearch.storage.model_file import read_model
from codesearch.storage.part_file import load_part
from codesearch.storage.run_folder import picked_folder, read_record

_CELLS = 2**19  # probabilities held at a time
_MOST_LISTED = 100  # A set of all of more classes is written as a star.


def saved_model(folder: str, pick: str | None, files: dict[str, str]) -> Model:
    """A run's model, with the user's own functions from these files."""
    model, _ = read_model(picked_folder(folder, pick))
    model = model.with_own_parts(**{kind: load_part(path, kind) for kind, path in files.items()})
    for kind, path in files.items():
        with suppress(InputError):  # A folder that `save` wrote has no record.
            if read_record(folder).identity.get(kind) != contents_of(path):
                progress.say(f"Warning: {path} is not the file that the model was trained with.")
    return model


def explain_row(
    model: Model, folder: str, path: str, flags: ReadOptions, row: int, top: int
) -> Explanation:
    """For the file's row that gives `predict` this row of its output, counting from 1."""
    n_before, skipped = 0, []
    with suppress(InputError):  # A folder that `save` wrote has no record.
        skipped = read_record(folder).skipped_rows
    for X in read_chunks(path, flags, model.preprocessor, model.layout):
        if row <= n_before + X.shape[0]:
            found = explanation_of(model, X, row - n_before - 1, top)
            # Training rows are numbered as in their file, where some may have had no label.
            before = np.array(skipped, np.int64) - np.arange(1, len(skipped) + 1)
            lines = [
                line | {"row": line["row"] + int(np.searchsorted(before, line["row"], "right"))}
                for line in found.training_rows
            ]
            return replace(found, training_rows=lines)
        n_before += X.shape[0]
    raise InputError(f"{path} has {n_before:,} rows, so no row {row:,}. Give a lower --row.")


@dataclass(frozen=True)
class Wishes:
    """The columns that are wanted beside the label."""

    proba: bool = False
    top: int | None = None
    accept: float | None = None
    sets: float | None = None
    unfamiliar: bool = False


class PredictionTable:
    """What cannot be had is refused before any row is read."""

    def __init__(self, model: Model, wishes: Wishes, n_threads: int) -> None:
        self._model, self._wishes, self._n_threads = model, wishes, n_threads
        self._top, self._tally = wishes.top or 0, Counter[str]()
        if self._top > len(model.labels):
            raise InputError(
                f"--top {self._top} is more than the {len(model.labels)} classes. Lower it."
            )
        self._accepts = None if wishes.accept is None else Acceptance.of(model, wishes.accept)
        self._lowest = None if wishes.sets is None else lowest_candidates(model, wishes.sets)

    def of(self, chunks: Iterator[Chunk]) -> tuple[list[str], Iterator[Iterable[Any]]]:
        """The header, and one row for each input row, in order. Copied columns come first."""
        header, first = self._header(), next(chunks)
        copied: list[str] = []
        for name in first.cells:
            while name in header or name in copied:
                name = f"input_{name}"
            copied.append(name)
        return copied + header, self._rows(chain([first], chunks))

    def _header(self) -> list[str]:
        """The label, the decisions, the likeliest classes, and every class's probability."""
        wishes, ranks = self._wishes, range(1, self._top + 1)
        decisions = {
            "accepted": wishes.accept,
            "candidates": wishes.sets,
            "unfamiliar": wishes.unfamiliar,
        }
        return [
            "label",
            *(name for name, wish in decisions.items() if wish),
            *(f"top{rank}{suffix}" for rank in ranks for suffix in ("", "_probability")),
            *(f"p({label})" for label in self._model.labels.tolist() if wishes.proba),
        ]

    def _rows(self, chunks: Iterable[Chunk]) -> Iterator[Iterable[Any]]:
        model, watch = self._model, drift_watch(self._model)
        is_examined = self._wishes.unfamiliar or self._accepts is not None
        with progress.step("Predicting") as step:
            for X, cells in chunks:
                size = _CELLS // len(model.labels) if self._wishes.proba else max(1, X.shape[0])
                for start in range(0, X.shape[0], size):
                    some = slice(start, start + size)
                    asked = take_rows(X, some), self._n_threads, self._top
                    for chunk in examined(model, *asked, with_unfamiliarity=is_examined):
                        columns, rows = self._columns(chunk), chunk.rows
                        yield from zip(
                            *(texts[some][rows] for texts in cells.values()), *columns, strict=True
                        )
                        step.advance(len(columns[0]))
                if watch:
                    watch.add(X)
        for note in self._notes(watch.positions() if watch else []):
            progress.say(note)

    def _columns(self, chunk: Examined) -> list[list[Any]]:
        labels, answers = self._model.labels, chunk.answers
        columns = [labels[answers.predicted].tolist()]
        self._tally["rows"] += len(columns[0])
        if self._accepts:
            columns.append(self._accepts(chunk).tolist())
            self._tally["accepted"] += sum(columns[-1])
        if self._lowest is not None:
            sets = answers.at_least(self._lowest[chunk.kinds])
            columns.append([_set_text(labels, own) for own in sets])
            self._tally.update(candidates=sum(map(len, sets)), empty=columns[-1].count(""))
        if self._wishes.unfamiliar:
            columns.append((np.floor(chunk.unfamiliarity * 1e4) / 1e4).tolist())
        if self._top:
            for classes, odds in zip(*(one.T for one in answers.top(self._top)), strict=True):
                columns += [labels[classes].tolist(), odds.tolist()]
        return columns + (answers.probabilities.T.tolist() if self._wishes.proba else [])

    def _notes(self, drifted: list[int]) -> Iterator[str]:
        tally, has_sets = self._tally, self._lowest is not None
        n_rows, n_accepted = tally["rows"], tally["accepted"]
        if self._accepts:
            taken = f"Accepted {n_accepted:,} of {n_rows:,} rows ({n_accepted / n_rows:.0%})."
            yield self._accepts.shortfall or taken
        if has_sets:
            yield f"A row has {tally['candidates'] / n_rows:.2f} candidates on average." + (
                f" In {tally['empty']:,} of the rows no class is likely enough to be one: a higher "
                "--sets gives them some."
            ) * bool(tally["empty"])
        if drifted:
            names = list(map(self._model.preprocessor.name_of, drifted))
            yield f"Warning: {drift_sentence(names, bool(self._accepts) or has_sets)}"


def _set_text(labels: Array, classes: Array) -> str:
    """With bars between the labels, which are quoted as in CSV if they hold one."""
    if len(classes) == len(labels) > _MOST_LISTED:
        return "*"
    csv.writer(text := io.StringIO(), delimiter="|").writerow(labels[classes].tolist())
    return text.getvalue().removesuffix("\r\n")
