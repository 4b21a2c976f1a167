"""Lists the arrays of an NPY, NPZ or MATLAB file, and loads only those that are needed."""

import math
import zipfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from scipy import sparse

from codesearch.core.errors import InputError
from codesearch.files.formats.files import check_bytes, check_shape, import_extra

SPARSE_PARTS = {"data", "indices", "indptr", "row", "col", "coords", "offsets", "format", "shape"}
ITEM_SIZES = {"sparse": 0, "logical": 1, "int8": 1, "uint8": 1, "int16": 2, "uint16": 2}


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


ITEM_SIZES |= {"char": 4, "single": 4, "int32": 4, "uint32": 4}


def mat_arrays(path: Path) -> dict[str, StoredArray]:
    """Return the variables by name. A structure's fields are named `structure.field`."""
    from scipy.io import matlab

    with path.open("rb") as stream:
        version = matlab.matfile_version(stream)[0]
        if version == 2:
            return _hdf5_arrays(path)
        # One at a time, since SciPy cannot list a file that holds a string, table or categorical.
        variables, size = {}, 0
        for name, part in matlab.varmats_from_mat(stream) if version else [("", stream)]:
            if name == "None":
                variables[matlab.loadmat(part)[name][0][0].decode()] = np.array(None)
                continue
            for _, shape, kind in matlab.whosmat(part):
                check_shape(f"The array {name!r} in {path}", sorted(shape)[-1:])
                check_bytes(path, size := size + math.prod(shape) * ITEM_SIZES.get(kind, 8))
            variables |= matlab.loadmat(part)
    return {
        name: StoredArray(value.shape, partial(_plain, name, value))
        for name, value in _flattened(variables)
    }


def _flattened(variables: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in variables.items():
        if name.startswith("__") or not hasattr(value, "shape"):
            continue
        if value.dtype.names and value.size == 1 and type(value) is np.ndarray:
            fields = {field: value[field].item() for field in value.dtype.names}
            yield from _flattened(fields, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _plain(name: str, value: Any) -> Any:
    if sparse.issparse(value):
        value = value.tocsc()
        value.check_format(full_check=True)
        return value
    if value.dtype.names or (value.dtype.hasobject and any(map(_is_no_name, value.flat))):
        raise _unreadable(name)
    if value.dtype.hasobject:
        cells = [cell.item() if cell.size else "" for cell in value.flat]
        return np.array(cells).reshape(value.shape)
    return value


def _is_no_name(cell: Any) -> bool:
    return cell is None or cell.size > 1


def _unreadable(name: str) -> InputError:
    return InputError(
        f"The MATLAB variable {name!r} is not a plain array. Convert it with table2array, "
        "cell2mat or cellstr, and save it with `save -v7`."
    )


def _hdf5_arrays(path: Path) -> dict[str, StoredArray]:
    h5py = import_extra("h5py", "matlab")

    def load(name: str) -> Any:
        with h5py.File(path, "r") as file:
            node = file[name]
            if not isinstance(node, h5py.Dataset) or node.dtype.kind not in "biuf":
                raise _unreadable(name)
            kind = node.attrs.get("MATLAB_class")
            if node.external or node.is_virtual or "MATLAB_object_decode" in node.attrs:
                raise _unreadable(name)
            check_bytes(path, node.nbytes)
            values = node[()].T
        return np.array(["".join(map(chr, row)) for row in values]) if kind == b"char" else values

    with h5py.File(path, "r") as file:
        return {
            name: StoredArray(getattr(file[name], "shape", ())[::-1], partial(load, name))
            for name in file
            if not name.startswith("#") and isinstance(file.get(name, getlink=True), h5py.HardLink)
        }


Arrays = Mapping[str, StoredArray]
ARRAY_FORMATS = {"npy": npy_arrays, "npz": npz_arrays, "mat": mat_arrays}


def describe(path: Path, arrays: Arrays) -> str:
    """List a file's arrays and their shapes for a message."""
    shown = [f"{name} {stored.shape}" for name, stored in list(arrays.items())[:20]]
    return f"{path} holds {', '.join(shown) or 'no arrays'}"
