"""A saved model's answers for a file."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, compress
from typing import Any

from codesearch.core import progress
from codesearch.core.errors import InputError
from codesearch.core.read_options import ReadOptions
from codesearch.data.dataset import Chunk, Copied
from codesearch.data.preprocessing.inputs import take_rows
from codesearch.files.formats.cells import name_key
from codesearch.files.reading import read_chunks_with_cells
from codesearch.model.answering import Answerer, Columns
from codesearch.model.decisions.deciding import drift_watch
from codesearch.model.model import Model
from codesearch.storage.documents import contents_of
from codesearch.storage.model_file import read_model
from codesearch.storage.part_file import load_part

_ALLOWED_PROMISE = (
    "The thresholds were set without a list of allowed codes. The promise holds only for rows "
    "whose true code is allowed: any other row is wrong, and may still be accepted."
)


def saved_model(folder: str, pick: str | None, files: dict[str, str]) -> Model:
    """A run's model, with the user's own functions from these files."""
    if pick is None and not files:  # The run's record is not needed.
        return read_model(folder)[0].with_own_parts()
    from codesearch.storage.run_folder import picked_folder, read_record

    model, _ = read_model(picked_folder(folder, pick))
    model = model.with_own_parts(**{kind: load_part(path, kind) for kind, path in files.items()})
    for kind, path in files.items():
        with suppress(InputError):  # A folder that `save` wrote has no record.
            if read_record(folder).identity.get(kind) != contents_of(path):
                progress.say(f"Warning: {path} is not the file that the model was trained with.")
    return model


def answered_file(
    answerer: Answerer,
    path: str,
    flags: ReadOptions,
    n_jobs: int,
    copied: Copied,
    allowed_column: str | None,
) -> Iterator[tuple[Chunk, Columns]]:
    """Each piece of a file with its answers. What is to be said of them all is said at the end."""
    model, wishes, header = answerer.model, answerer.wishes, answerer.header
    watch, tally, levels = drift_watch(model), Counter[str](), Counter[int]()
    read = None if copied is None else [*copied, *filter(None, [allowed_column])]
    chunks = read_chunks_with_cells(path, flags, model.preprocessor, model.layout, read)
    with progress.step("Predicting") as step:
        for chunk in chunks:
            start = 0
            cells = _allowed_cells(chunk, allowed_column, copied) if allowed_column else None
            for columns in answerer.chunks(chunk.X, n_jobs, cells, tally["rows"]):
                own = slice(start, start := start + len(columns[0]))
                named = dict(zip(header, columns, strict=True))
                tally.update(rows=len(columns[0]), accepted=sum(named.get("accepted", ())))
                if wishes.back_off:
                    levels.update(compress(named["level"], named["accepted"]))
                for own_set in csv.reader(named.get("candidates", ()), delimiter="|"):
                    size = len(model.labels) if own_set == ["*"] else len(own_set)
                    tally.update(candidates=size, empty=not size)
                yield (
                    Chunk(take_rows(chunk.X, own), {n: one[own] for n, one in chunk.cells.items()}),
                    columns,
                )
                step.advance(len(columns[0]))
            if watch:
                watch.add(chunk.X)
    has_promise = wishes.accept is not None or wishes.sets is not None
    for note in _notes(answerer, tally, levels):
        progress.say(note)
    if has_promise and (allowed_column or wishes.allowed is not None):
        progress.say(_ALLOWED_PROMISE)
    if watch and (drifted := watch.positions()):
        from codesearch.report.decision_words import drift_sentence

        names = list(map(model.preprocessor.name_of, drifted))
        progress.say(f"Warning: {drift_sentence(names, has_promise)}")


def prediction_table(
    answerer: Answerer, answered: Iterator[tuple[Chunk, Columns]]
) -> tuple[list[str], Iterator[Iterable[Any]]]:
    """The header, and one row for each input row. Copied columns come first."""
    header, first, copied = answerer.header, next(answered), dict[str, str]()
    for name in first[0].cells:
        shown = name
        while shown in header or shown in copied:
            shown = f"input_{shown}"
        copied[shown] = name
    parts = (
        zip(*map(chunk.cells.__getitem__, copied.values()), *columns, strict=True)
        for chunk, columns in chain([first], answered)
    )
    return [*copied, *header], chain.from_iterable(parts)


def _notes(answerer: Answerer, tally: Counter[str], levels: Counter[int]) -> Iterator[str]:
    n_rows, n_accepted = tally["rows"], tally["accepted"]
    if answerer.wishes.accept is not None:
        split = ", ".join(
            f"{count:,} at level {level}" for level, count in sorted(levels.items(), reverse=True)
        )
        taken = f"Accepted {n_accepted:,} of {n_rows:,} rows ({n_accepted / n_rows:.0%})"
        yield answerer.shortfall or f"{taken}{': ' * bool(split)}{split}."
    if answerer.wishes.sets is not None:
        yield f"A row has {tally['candidates'] / n_rows:.2f} candidates on average." + (
            f" In {tally['empty']:,} of the rows no class is likely enough to be one: a higher "
            "--sets gives them some."
        ) * bool(tally["empty"])


def _allowed_cells(chunk: Chunk, column: str, copied: Copied) -> list[str]:
    """They are taken from the chunk's cells, unless they are to be copied too."""
    names = {name_key(name): name for name in chunk.cells}
    if (name := names.get(name_key(column))) is None:
        raise InputError(f"There is no column named {column!r}. Give --allowed-column its name.")
    is_copied = copied is None or name_key(name) in map(name_key, copied)
    return chunk.cells[name] if is_copied else chunk.cells.pop(name)
