"""Open a file, tell its format from its contents, and keep it within the size limits."""

import importlib
import math
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from codesearch.core import limits
from codesearch.core.errors import InputError

SIGNATURES = {
    rb"\x93NUMPY": "npy",
    rb"PAR1": "parquet",
    rb"MATLAB [57]": "mat",
    rb"\xd0\xcf\x11\xe0": "excel",
}
REFUSED = {
    rb"\x80[\x02-\x05]": "is a pickle, which could run code. Save it with np.savez or as CSV.",
    rb'\{\s*"|\[\s*\{': "is JSON, which is not read. Save the table as CSV.",
    rb"ARROW1|FEA1": "is an Arrow file, which is not read. Save it as Parquet.",
    rb"\x89HDF": "is an HDF5 file, which is not read. Save it with np.savez or as Parquet.",
}
BINARY_SUFFIXES = {".npz", ".npy", ".xlsx", ".xlsm", ".parquet"}
WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


@contextmanager
def reading(path: str | Path) -> Iterator[None]:
    """Report whatever a reader raises on a missing or damaged file as an InputError."""
    try:
        yield
    except (InputError, Warning):
        raise
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist. Check the name and the folder.") from error
    except PermissionError as error:
        raise InputError(f"No permission to read {path}. Check who may open it.") from error
    except UnicodeError as error:
        raise InputError(
            f"Cannot decode {path}: {error}. If it is text, give its --encoding, such as cp1250, "
            "or save it as UTF-8."
        ) from error
    except MemoryError as error:
        raise InputError(f"{path} does not fit in memory. Use a part of its rows.") from error
    except BaseException as error:  # the libraries raise dozens of types on damaged bytes
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        raise InputError(
            f"Cannot read {path}: it is damaged or incomplete ({str(error)[:200]}). "
            "Save or download it again."
        ) from error


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0].replace("_", "-")
        raise InputError(
            f"This file's format needs {package}. Run `pip install {package}`, "
            f'or `pip install ".[{extra}]"` in the checkout.'
        ) from error


def file_format(path: Path) -> str:
    """Return "npz", "npy", "mat", "parquet", "excel" or "text"."""
    if path.is_dir() and any(path.rglob("*.parquet")):
        return "parquet"
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a pipe. Give the name of a saved file.")
    with path.open("rb") as stream:
        head = stream.read(16)
    if not head:
        raise InputError(f"{path} is empty. Save or download it again.")
    if head.startswith(b"PK\x03\x04"):
        return _archive_format(path)
    for signature, name in SIGNATURES.items():
        if re.match(signature, head):
            return name
    for pattern, reason in REFUSED.items():
        if re.match(pattern, head):
            raise InputError(f"{path} {reason}")
    if path.suffix.lower() in BINARY_SUFFIXES:
        raise ValueError(f"it does not begin as a {path.suffix} file does")
    # MATLAB's oldest format has no signature, and `save -ascii` writes text.
    return "mat" if path.suffix.lower() == ".mat" and b"\0" in head else "text"


def _archive_format(path: Path) -> str:
    with zipfile.ZipFile(path) as archive:
        check_bytes(path, sum(member.file_size for member in archive.infolist()))
        names = archive.namelist()
    if WORKBOOK_MEMBERS.intersection(names):
        return "excel"
    if any(name.endswith(".npy") for name in names):
        return "npz"
    raise InputError(f"{path} is neither NPZ nor a workbook. Unzip it, or save the table as CSV.")


def check_bytes(source: object, size: int) -> None:
    if size > limits.MAX_UNPACKED_BYTES:
        raise InputError(
            f"{source} unpacks to more than the limit of "
            f"{limits.MAX_UNPACKED_BYTES / 2**30:g} GiB. Use a part of its rows."
        )


def check_shape(source: object, shape: Sequence[int], item_size: int = 0) -> None:
    """Refuse too many rows, features or bytes."""
    sizes = (shape[0] if shape else 1, math.prod(shape[1:]))
    bounds = {"rows": limits.MAX_ROWS, "features": limits.MAX_FEATURES}
    for size, (noun, limit) in zip(sizes, bounds.items(), strict=True):
        if size > limit:
            raise InputError(f"{source} has more than the limit of {limit:,} {noun}. Use fewer.")
    check_bytes(source, math.prod(sizes) * item_size)
