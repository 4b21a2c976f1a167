"""Open any file of named arrays."""

from collections.abc import Mapping
from pathlib import Path

from codesearch.data.formats.matlab import mat_arrays
from codesearch.data.formats.numpy_files import StoredArray, npy_arrays, npz_arrays

Arrays = Mapping[str, StoredArray]
ARRAY_FORMATS = {"npy": npy_arrays, "npz": npz_arrays, "mat": mat_arrays}


def describe(path: Path, arrays: Arrays) -> str:
    """List a file's arrays and their shapes for a message."""
    shown = [f"{name} {stored.shape}" for name, stored in list(arrays.items())[:20]]
    return f"{path} holds {', '.join(shown) or 'no arrays'}"
