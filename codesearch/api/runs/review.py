"""The coders' work list: each different row that was not accepted, with its suggestions."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from codesearch.core.errors import InputError
from codesearch.data.dataset import Chunk
from codesearch.data.preprocessing.inputs import as_frame, is_frame
from codesearch.files.work_list import N_SUGGESTIONS, write_work_list
from codesearch.model.answering import Answerer, Columns, Wishes
from codesearch.model.model import Model


def reviewer(
    model: Model, accept: float, back_off: bool, allowed: tuple[str, ...] | None
) -> Answerer:
    """What answers the rows for a work list."""
    if model.preprocessor.is_sparse:
        raise InputError(
            "A person cannot read sparse rows. Use `predict --accept --top 5` for them."
        )
    return Answerer(
        model,
        Wishes(min(N_SUGGESTIONS, len(model.labels)), accept, back_off=back_off, allowed=allowed),
    )


def review(answerer: Answerer, answered: Iterable[tuple[Chunk, Columns]], out: str) -> str:
    """Write the list, and say what is in it."""
    model, header = answerer.model, answerer.header
    counts = Counter[tuple[Any, ...]]()
    suggestions = dict[tuple[Any, ...], list[tuple[Any, str, float]]]()
    for chunk, columns in answered:
        named, X = dict(zip(header, columns, strict=True)), model.matched(chunk.X)
        X = (X if is_frame(X) else as_frame(X)).astype(object)
        cells = X.where(X.notna(), None).to_numpy().tolist()
        for at in (at for at, is_accepted in enumerate(named["accepted"]) if not is_accepted):
            counts[row := tuple(cells[at])] += 1
            if row not in suggestions:
                ranks = (f"top{rank + 1}" for rank in range(answerer.wishes.top or 0))
                suggestions[row] = [
                    (
                        named[one][at],
                        model.titles.get(str(named[one][at]), ""),
                        named[f"{one}_probability"][at],
                    )
                    for one in ranks
                ]
    lines = ((row, count, suggestions[row]) for row, count in counts.most_common())
    column = write_work_list(
        out,
        model.preprocessor.input_names,
        model.layout or {},
        lines,
        answerer.wishes.top or 0,
        bool(model.titles),
    )
    return (
        f"Wrote {len(counts):,} different rows to {out}, which stand for {counts.total():,}. Fill "
        f"in the column {column!r}, and give the file to `codesearch update`."
    )
