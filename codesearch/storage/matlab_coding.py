"""A coding matrix as the `Coding` and `ClassNames` that MATLAB's `fitcecoc` takes."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from codesearch.codes.matrix import usable_columns, user_matrix
from codesearch.core.arrays import Array
from codesearch.core.errors import DataWarning, InputError
from codesearch.data.formats.files import file_format, reading
from codesearch.data.formats.matlab import mat_arrays
from codesearch.storage.atomic import atomic_write


def write_coding(path: Path, entries: Array, classes: Any) -> None:
    """Refuse what MATLAB would. A repeated column, as views make, is written once."""
    from scipy.io import savemat
    from scipy.sparse.csgraph import connected_components

    names = np.arange(1, len(entries) + 1) if classes is None else np.array(list(classes))
    if len(set(names.tolist())) < len(names):
        raise InputError("MATLAB takes one codeword for each class. Write this matrix as CSV.")
    user_matrix(entries, names)
    coding = usable_columns(entries.T).T.astype(np.float64)
    opposed = np.maximum(coding, 0) @ np.maximum(-coding, 0).T
    if connected_components(opposed, directed=False)[0] > 1:
        raise InputError(
            "MATLAB needs all classes to be linked by columns that oppose them, and these fall "
            "into separate sets. Add a column that opposes the sets."
        )
    if n_repeated := entries.shape[1] - coding.shape[1]:
        warnings.warn(
            f"MATLAB takes no column twice, so {n_repeated:,} that repeat another's signs are "
            f"left out of {path}.",
            DataWarning,
            stacklevel=3,
        )
    names = names.astype(float) if names.dtype.kind in "iuf" else names.astype(str).astype(object)
    named = {} if classes is None else {"ClassNames": names[:, None]}
    with atomic_write(path, "wb") as stream:
        savemat(stream, {"Coding": coding} | named)


def read_coding(path: Path) -> tuple[Array, list[str]] | None:
    """The entries and class names, if this is a MAT file with both."""
    with reading(path):
        arrays = mat_arrays(path) if file_format(path) == "mat" else {}
        if not {"Coding", "ClassNames"} <= arrays.keys():
            return None
        entries, names = arrays["Coding"].load(), np.ravel(arrays["ClassNames"].load()).tolist()
    if len(names) != len(entries):
        raise InputError(f"{path} has {len(names)} ClassNames for {len(entries)} rows. Match them.")
    return entries, [n if isinstance(n, str) else str(n).removesuffix(".0") for n in names]
