"""List the arrays of an NPY or NPZ file, and load only those that are asked for."""

import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from scipy import sparse

from codesearch.core.errors import InputError
from codesearch.data.formats.files import check_shape

SPARSE_PARTS = {"data", "indices", "indptr", "row", "col", "coords", "offsets", "format", "shape"}


@dataclass(frozen=True)
class StoredArray:
    shape: tuple[int, ...]
    load: Callable[[], Any]


def npy_arrays(path: Path) -> dict[str, StoredArray]:
    with path.open("rb") as stream:
        load = partial(np.load, path, allow_pickle=False)
        return {path.stem: _stored(str(path), stream, path.stat().st_size, load)}


def npz_arrays(path: Path) -> dict[str, StoredArray]:
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if member.filename.endswith(".npy"):
                name = member.filename.removesuffix(".npy")
                with archive.open(member) as stream:
                    load = partial(_load_member, path, name)
                    source = f"The array {name!r} in {path}"
                    arrays[name] = _stored(source, stream, member.file_size, load, name)
    if {"data", "shape"} <= arrays.keys() and arrays.keys() & {"format", "indptr"}:
        parts = {name: arrays.pop(name) for name in SPARSE_PARTS & arrays.keys()}
        arrays.pop("_is_array", None)
        shape = tuple(int(size) for size in parts["shape"].load())
        check_shape(path, shape)
        arrays["X"] = StoredArray(shape, partial(_load_sparse, path, parts, shape))
    return arrays


def _stored(
    source: str, stream: IO[bytes], size: int, load: Callable[[], Any], name: str = ""
) -> StoredArray:
    if np.lib.format.read_magic(stream) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(stream)

    def checked_load() -> Any:
        if dtype.hasobject:
            raise InputError(
                f"{source} holds pickled Python objects, which could run code and are never "
                "loaded. Save it again with plain types: np.savez(file, X=np.asarray(X, float), "
                "y=np.asarray(y, str)), or scipy.sparse.save_npz(file, X) for a sparse X."
            )
        # A sparse matrix's parts have one entry for each value, not for each row.
        if len(shape) > 1 or name not in SPARSE_PARTS:
            check_shape(source, () if name == "coords" else shape, dtype.itemsize)
        if np.prod(shape, dtype=float) * dtype.itemsize > size:
            raise ValueError(f"an array of shape {shape} is cut short")
        return load()

    return StoredArray(shape, checked_load)


def _load_member(path: Path, name: str) -> Any:
    with np.load(path, allow_pickle=False) as archive:
        return archive[name]


def _load_sparse(path: Path, parts: dict[str, StoredArray], shape: tuple[int, ...]) -> Any:
    layout = parts["format"].load().astype(str).item() if "format" in parts else "csr"
    if layout not in ("csr", "csc"):
        for part in parts.values():
            part.load()  # applies the checks, which SciPy's loader lacks
        return sparse.load_npz(path).tocsr()
    build = sparse.csr_matrix if layout == "csr" else sparse.csc_matrix
    matrix = build(tuple(parts[name].load() for name in ("data", "indices", "indptr")), shape)
    matrix.check_format(full_check=True)  # a wrong index would reach past the array's end
    return matrix.tocsr()
