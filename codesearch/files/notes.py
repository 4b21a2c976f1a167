"""What the readers tell the user about a file's features."""

from collections import Counter
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.limits import MAX_TEXT_CHARACTERS
from codesearch.data.preprocessing.categories import MAX_CATEGORIES, is_free_text
from codesearch.data.preprocessing.column_kinds import Reading, times_and_texts
from codesearch.data.preprocessing.inputs import is_frame, listed
from codesearch.files.labels import look_alike


def left_out_note(what_and_why: str) -> str:
    """Of a column that is no feature."""
    return f"Left out {what_and_why}. --keep uses it as a feature."


def text_notes(X: Any, reading: Reading) -> list[str]:
    """What of the features that are no numbers is lost or doubtful."""
    columns = {name: one for name, one in X.items() if one.dtype.kind == "O"} if is_frame(X) else {}
    times, texts = times_and_texts(dict(enumerate(columns.values())), None, reading, False)
    derived, notes = {*texts, *(one.position for one in times)}, []
    for at, (name, column) in enumerate(columns.items()):
        values = column.dropna().unique().tolist()
        if at in derived:
            if max(map(len, values)) > MAX_TEXT_CHARACTERS:
                notes.append(
                    f"Only the first {MAX_TEXT_CHARACTERS:,} characters of {name!r} are used."
                )
        elif is_free_text(len(values), column.count()):
            notes.append(f"{name!r} is different in most rows, so only its common values are used.")
        elif reading.is_plain and len(values) > MAX_CATEGORIES:
            notes.append(f"Only the {MAX_CATEGORIES} commonest values of {name!r} are used.")
        elif alike := look_alike(values):
            notes.append(f"In {name!r}, these look alike but are separate: {listed(alike)}.")
    return notes


def count_missing(X: Any) -> Counter[Any]:
    """Count the missing numbers of each feature."""
    if is_frame(X):
        return +Counter(X.select_dtypes("number").isna().sum().to_dict())
    values = X.data if sparse.issparse(X) else X
    if not np.isnan(values.min(initial=0)):
        return Counter()
    gaps = np.isnan(values)
    counts = np.bincount(X.indices[gaps]) if sparse.issparse(X) else gaps.sum(axis=0)
    return Counter({f"feature {at + 1}": int(counts[at]) for at in np.flatnonzero(counts)})


def missing_notes(counts: Counter[Any]) -> list[str]:
    """One, if any number is missing."""
    places = listed([name for name, _ in counts.most_common()], 6)
    return (
        [f"{counts.total():,} missing number(s) are filled with the training mean, in {places}."]
        if counts
        else []
    )
