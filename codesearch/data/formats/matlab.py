"""List the arrays of a MATLAB file."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.errors import InputError
from codesearch.data.formats.files import check_bytes, check_shape, import_extra
from codesearch.data.formats.numpy_files import StoredArray

ITEM_SIZES = {"sparse": 0, "logical": 1, "int8": 1, "uint8": 1, "int16": 2, "uint16": 2}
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
