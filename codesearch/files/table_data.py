"""Make a data set from a table: delimited text, ARFF, Excel or Parquet."""

import re
from collections.abc import Collection, Iterator
from copy import copy
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.core.read_options import ReadOptions
from codesearch.data.dataset import Chunk, Copied, Dataset, Layout
from codesearch.data.id_names import has_id_name
from codesearch.data.preprocessing import Preprocessor
from codesearch.data.preprocessing.inputs import listed
from codesearch.files import alignment, labels
from codesearch.files.alignment import align
from codesearch.files.formats.cells import cell_kind, cell_text, name_key
from codesearch.files.formats.text import TextFile
from codesearch.files.formats.workbook import UNCALCULATED
from codesearch.files.header import Expectation
from codesearch.files.labels import read_label_file
from codesearch.files.table import Table, unnamed
from codesearch.files.table_features import (
    column_numbers,
    column_texts,
    model_features,
    training_features,
)
from codesearch.files.table_formats import open_table
from codesearch.files.work_list import coders_column, is_work_list

SUMMARY = re.compile(r"(grand )?totals?:?|sum|average|mean", re.IGNORECASE)
Values = Collection[tuple[int, str]]  # each with the position of its column


@dataclass
class TableFile:
    path: Path
    kind: str | TextFile
    options: ReadOptions
    notes: list[str]

    def for_training(self) -> Dataset:
        options = self.options
        table = open_table(self.path, self.kind, options, Expectation(options.header), self.notes)
        target = self._given(table, None if options.labels else options.target, "--target")
        group = self._given(table, options.groups, "--groups")
        weight = self._given(table, options.row_weights, "--row-weights")
        dropped = table.positions(options.drop, "--drop")
        as_text = table.positions(options.text, "--text") | table.positions(
            options.category, "--category"
        )
        free = [at for at in range(len(table.names)) if at not in dropped | {target, group, weight}]
        # Whatever may turn out to be labels or text must keep its spelling.
        ends = (at for at in (*free[:2], *free[-2:]) if not table.has_fractions(at))
        maybe_labels = {*ends, *alignment.label_named(table)}
        as_typed = ({target} if target is not None else maybe_labels) | {group} | as_text
        as_typed |= {*_id_named(table)}
        frame = self._whole(table, {at for at in as_typed if at is not None} | _wordy(table))
        free = [at for at in free if table.names[at] != unnamed(at) or not _is_empty(frame[at])]
        self._check_calculated(table, frame, {*free, target, group, weight})
        barred = table.left_out.keys() - alignment.label_named(table)
        if target is None and not options.labels and set(free) - barred:
            target = alignment.guess_target(table, frame, sorted(set(free) - barred), self.notes)
            labels.check_guessed_labels(frame[target], table.names[target], table.is_arff)
            free.remove(target)
        if not free:
            raise InputError(
                f"{self.path} has no column left for features among {listed(table.names)}. "
                "Separate columns with commas, semicolons, tabs or spaces, and --drop fewer."
            )
        frame, y = self._labelled(table, frame, target, typed=target not in as_text)
        name = None if target is None else table.names[target]
        layout: Layout = {"target": name, "columns": table.names, "header": table.has_header}
        roles = [table.names[at] for at in (group, weight) if at is not None]
        layout |= {"decimal": table.decimal, "roles": roles}
        groups = None if group is None else _groups(frame[group], table.names[group])
        X, kept = training_features(table, frame, free, options, self.notes)
        if not X.shape[1]:
            raise InputError(f"No feature is left. {' '.join(self.notes[-3:])}")
        left_out = (at for at in free if table.names[at] not in X)
        unused = [column_texts(frame[at]).rename(table.names[at]) for at in left_out]
        data = self._dataset(table, frame, X, y, target, weight)
        return replace(data, groups=groups, layout=layout, kept=kept, unused=unused)

    def for_evaluation(self, model: Preprocessor, layout: Layout) -> Dataset:
        table = self._open_for(model, layout, None)
        is_listed = is_work_list(table.names) and not is_work_list(layout.get("columns", ()))
        if is_listed:  # It names its columns, even if the training file did not.
            coders = coders_column(names := model.input_names, layout)
            layout = layout | {"header": True, "target": coders}
            model = copy(model)
            model.feature_names = names
        model, subject = _subject_apart(table, model, layout)
        found = align(table, model, layout, self.options, not self.options.labels, self.notes)
        target = None if self.options.labels else found.target
        as_typed = {found.features[place] for place in model.worded} | {
            *_id_named(table),
            *filter((-1).__ne__, subject.values()),
        }
        frame = self._whole(
            table,
            as_typed if target is None else as_typed | {target},
            _categories(model, found.features),
        )
        self._check_calculated(table, frame, {*found.features, target})
        if is_listed and target is not None:
            is_coded = column_texts(frame[target], (), True).notna()
            if not is_coded.any():
                raise InputError(f"No row of the work list has a code in {coders!r}. Fill some in.")
            self.notes.append(
                f"The work list has a code in {is_coded.sum():,} of {len(frame):,} rows."
            )
            frame = frame[is_coded]
        frame, y = self._labelled(table, frame, target, typed=False)
        X = model_features(table, frame, model, found.features, subject).reset_index(drop=True)
        weight = self._given(
            table, None if is_listed else self.options.row_weights, "--row-weights"
        )
        others = (
            table.lookup(one) if table.has_header else None for one in layout.get("unused", ())
        )
        unused = [None if at is None else column_texts(frame[at]) for at in others]
        data = self._dataset(table, frame, X, y, target, weight)
        place = model.n_features_in if subject else None
        return replace(data, layout=layout, unused=unused, subject=place, is_work_list=is_listed)

    def for_prediction(self, model: Preprocessor, layout: Layout, ids: Copied) -> Iterator[Chunk]:
        table = self._open_for(model, layout, "filled" if ids == () else "all")
        model, subject = _subject_apart(table, model, layout)
        features = align(table, model, layout, self.options, False, self.notes).features
        names = table.names if ids is None else ids
        places = [at for name in names for at in sorted(table.positions([name], "--id"))]
        as_typed = {
            *places,
            *(features[at] for at in model.worded),
            *filter((-1).__ne__, subject.values()),
        }
        for frame in self._chunks(table, as_typed, _categories(model, features)):
            self._check_calculated(table, frame, {*features, *places})
            cells = {table.names[at]: list(map(_original, frame[at].tolist())) for at in places}
            yield Chunk(model_features(table, frame, model, features, subject), cells)

    def _dataset(
        self, table: Table, frame: Any, X: Any, y: Array, target: int | None, weight: int | None
    ) -> Dataset:
        """The labelled rows with their numbers, weights and IDs."""
        return Dataset(
            X,
            y,
            target=None if target is None else table.names[target],
            notes=self.notes,
            weights=_weights(table, frame, weight),
            rows=frame.index.to_numpy() + 1,
            ids=_ids(table, frame, target),
        )

    def _open_for(self, model: Preprocessor, layout: Layout, answered: str | None) -> Table:
        names = frozenset(map(name_key, model.feature_names or ()))
        texts = frozenset(chain(*model.categories.values()))
        expected = Expectation(self.options.header, names, texts, layout.get("decimal"), answered)
        return open_table(self.path, self.kind, self.options, expected, self.notes)

    def _check_calculated(self, table: Table, frame: Any, used: set[int | None]) -> None:
        for at in sorted(at for at in used if at is not None and self.kind == "excel"):
            if (formulas := frame[at] == UNCALCULATED).any():
                raise InputError(
                    f"Data row {formulas.idxmax() + 1:,} of column {table.names[at]!r} is a "
                    f"formula with no saved value. Open {self.path} in a spreadsheet and save it."
                )

    @staticmethod
    def _given(table: Table, column: str | None, flag: str) -> int | None:
        return None if column is None else table.position(column, flag)

    def _chunks(self, table: Table, as_typed: Collection[int], values: Values) -> Iterator[Any]:
        """The rows in pieces, without a closing summary such as "Total".

        That word is no summary if an earlier row has it there, or if it is among the `values`.
        """
        n_rows, openings, waiting = 0, set[tuple[int, str]](), None
        for frame in table.chunks(as_typed):
            if frame.empty:
                continue
            if waiting is not None:
                openings.update(_summary_words(waiting))
                yield waiting
            frame.index = pd.RangeIndex(n_rows, n_rows + len(frame))
            n_rows, waiting = n_rows + len(frame), frame
        if waiting is None:
            raise InputError(f"{self.path} has a header but no rows. Check that it is complete.")
        last = map(cell_text, waiting.iloc[-1].tolist())
        at, opening = next(((at, text) for at, text in enumerate(last) if text), (0, ""))
        if SUMMARY.fullmatch(opening) and n_rows > 1 and (at, opening) not in values:
            openings.update(_summary_words(waiting.iloc[:-1]))
            if (at, opening) not in openings:
                self.notes.append(f"Left out the last row, {opening!r}, as a summary.")
                waiting = waiting.iloc[:-1]
        if len(waiting):
            yield waiting

    def _whole(self, table: Table, as_typed: Collection[int], values: Values = ()) -> Any:
        table.check_size()
        return pd.concat(self._chunks(table, as_typed, values))

    def _labelled(self, table: Table, frame: Any, target: int | None, typed: bool) -> Any:
        if target is None:
            values = read_label_file(self.options, len(frame), self.notes)
            convert = labels.array_labels
        else:
            values = frame[target].to_numpy()
            convert = labels.typed_labels if typed else labels.text_labels
        present = labels.has_label(values, self.notes, ("",) if table.is_arff else labels.NO_LABEL)
        return (frame if present.all() else frame[present]), convert(values[present])


def _subject_apart(
    table: Table, model: Preprocessor, layout: Layout
) -> tuple[Preprocessor, dict[str, int]]:
    """The model's other columns; and the name of its subject's, with its place here or −1."""
    if model.subject is None or "columns" not in layout:
        return model, {}
    name = model.name_of(model.subject)
    found = table.lookup(name) if table.has_header or table.names == layout["columns"] else None
    return model.without_subject(), {name: -1 if found is None else found}


def _weights(table: Table, frame: Any, at: int | None) -> Array | None:
    rows = frame.index.to_numpy() + 1
    if at is not None:
        weights = column_numbers(frame[at], table.names[at], table.decimal)
        return labels.checked_weights(weights, rows, table.names[at])
    if table.is_arff and (given := frame[len(table.names)]).notna().any():
        weights = column_numbers(given.fillna("1"), "{weight}", ".")
        return labels.checked_weights(weights, rows, "{weight}")
    return None


def _id_named(table: Table) -> list[int]:
    return [at for at, name in enumerate(table.names) if has_id_name(name)]


def _ids(table: Table, frame: Any, target: int | None) -> Any:
    """The ID column with the most values; or else a first column of codes that never repeat."""
    named = [at for at in _id_named(table) if at != target]
    if not named and target != 0 and not table.has_fractions(0) and frame[0].is_unique:
        named = [0] * all(len(cell_text(row[0]).split()) == 1 for row in table.sample if row)
    if not named:
        return None
    at = max(named, key=lambda at: frame[at].nunique())
    return frame[at].rename(table.names[at])


def _categories(model: Preprocessor, features: list[int]) -> Values:
    return {(features[at], name) for at, names in model.categories.items() for name in names}


def _summary_words(frame: Any) -> Values:
    texts = {at: one.unique() for at, one in frame.items() if one.dtype.kind == "O"}
    cells = ((at, cell) for at, own in texts.items() for cell in own if isinstance(cell, str))
    return {(at, cell.strip()) for at, cell in cells if SUMMARY.fullmatch(cell.strip())}


def _original(cell: Any) -> str:
    return cell if isinstance(cell, str) else cell_text(cell)


def _wordy(table: Table) -> set[int]:
    """Return the columns whose sample holds a word."""
    columns = enumerate(zip(*(r for r in table.sample if len(r) == len(table.names)), strict=True))
    return {at for at, cells in columns if "word" in map(cell_kind, set(cells))}


def _is_empty(column: Any) -> bool:
    return not any(map(cell_text, column.unique()))


def _groups(column: Any, name: str) -> Array:
    empty = column_texts(column, ["NA"]).isna()
    if empty.any():
        raise InputError(
            f"Data row {empty.idxmax() + 1:,} has no group in {name!r}. Give every row its group."
        )
    return labels.typed_labels(column.to_numpy())
