"""Open a file, tell its format from its contents, and keep it within the size limits."""

import bz2
import codecs
import gzip
import importlib
import io
import lzma
import math
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from codesearch.core import limits
from codesearch.core.errors import InputError

HEAD_BYTES = 2**16
MAX_LINE_LENGTH = 2**24
UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh91AY": bz2.open, b"\xfd7zXZ": lzma.open}
SIGNATURES = {b"\x93NUMPY": "npy", b"PAR1": "parquet", b"MATLAB 5": "mat", b"MATLAB 7": "mat"}
REFUSED = {
    rb"\xd0\xcf\x11\xe0": "is an old or encrypted workbook. Save it as plain .xlsx or as CSV.",
    rb"\x80[\x02-\x05]": "is a pickle, which could run code. Save it with np.savez or as CSV.",
    rb'\{\s*"|\[\s*\{': "is JSON, which is not read. Save the table as CSV.",
    rb"\x89HDF": "is an HDF5 file, which is not read. Save it with np.savez or as Parquet.",
}
BINARY_SUFFIXES = {".npz", ".npy", ".xlsx", ".xlsm", ".parquet"}
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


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
        raise InputError(f"Cannot decode {path} ({error}). Save it as UTF-8.") from error
    except MemoryError as error:
        raise InputError(f"{path} does not fit in memory. Use a part of its rows.") from error
    except Exception as error:  # the libraries raise dozens of types on damaged bytes
        raise InputError(
            f"Cannot read {path}: it is damaged or incomplete ({str(error)[:200]}). "
            "Save or download it again."
        ) from error


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise InputError(
            f"Reading this file needs {package}. Run `pip install {package}`, "
            f'or `pip install ".[{extra}]"` in the checkout.'
        ) from error


def file_format(path: Path) -> str:
    """Return "npz", "npy", "mat", "parquet", "excel" or "text"."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a pipe. Give the name of a saved file.")
    with path.open("rb") as stream:
        head = stream.read(16)
    if not head:
        raise InputError(f"{path} is empty. Save or download it again.")
    if head.startswith(b"PK\x03\x04"):
        return _archive_format(path)
    for signature, name in SIGNATURES.items():
        if head.startswith(signature):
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
    if "xl/workbook.xml" in names:
        return "excel"
    if any(name.endswith(".npy") for name in names):
        return "npz"
    raise InputError(f"{path} is neither NPZ nor .xlsx. Unzip it, or save the table as CSV.")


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


def check_text_size(path: Path, width: int = 0) -> None:
    """Measure text that is to be held whole, as rows of `width` numbers, without holding it."""
    check_bytes(path, path.stat().st_size)
    size = lines = 0
    with _open_unpacked(path) as stream:
        while block := stream.read(2**22):
            size, lines = size + len(block), lines + block.count(b"\n")
            check_bytes(path, size)
            check_shape(path, (lines - 1, width), 8)


def _open_unpacked(path: Path) -> Any:
    with path.open("rb") as stream:
        head = stream.read(8)
    opener = next((opener for mark, opener in UNPACKERS.items() if head.startswith(mark)), open)
    return opener(path, "rb")


def _as_windows_text(error: Any) -> tuple[str, int]:
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("codesearch-windows", _as_windows_text)


def open_text(path: Path, encoding: str | None = None, notes: list[str] | None = None) -> TextIO:
    """Open text, packed or not. Bytes that are not UTF-8 are taken as Windows-1252."""
    if encoding is not None:
        try:
            utf8 = codecs.lookup(encoding).name == "utf-8"
            return io.TextIOWrapper(_open_unpacked(path), "utf-8-sig" if utf8 else encoding)
        except LookupError:
            raise InputError(f"Unknown --encoding {encoding!r}. One example is cp1251.") from None
    with _open_unpacked(path) as stream:
        head = stream.read(HEAD_BYTES)
    if wide := _wide_encoding(head):
        return io.TextIOWrapper(_open_unpacked(path), wide)
    if len(re.findall(rb"[\x00-\x08\x0e-\x19]", head)) > max(len(head) // 50, 3):
        raise InputError(
            f"{path} is neither text nor a known format. Save it as CSV, NPZ, .xlsx or Parquet."
        )
    if notes is not None and "\ufffd" in head.decode(errors="replace")[:-1]:
        notes.append("The text is not UTF-8 and was read as Windows-1252; --encoding changes that.")
    return io.TextIOWrapper(_open_unpacked(path), "utf-8-sig", "codesearch-windows")


def _wide_encoding(head: bytes) -> str | None:
    for mark, encoding in BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return encoding
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 4 and min(even, odd) < len(head) / 50:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def read_lines(stream: TextIO, size: int) -> list[str]:
    """Read whole lines up to about `size` characters, or none at the end of the file."""
    text, rest = stream.read(size), stream.readline(MAX_LINE_LENGTH)
    if len(rest) == MAX_LINE_LENGTH:
        raise InputError(
            f"A line is longer than the limit of {MAX_LINE_LENGTH:,} characters. "
            "Put each row on its own line, or save the data as NPZ."
        )
    # Fixed-width exports pad with NUL, and DOS ends a file with Ctrl-Z.
    return io.StringIO((text + rest).replace("\0", "").replace("\x1a", "")).readlines()


def opening_lines(path: Path, encoding: str | None, notes: list[str] | None = None) -> list[str]:
    """Return enough lines to tell how a text is laid out."""
    with open_text(path, encoding, notes) as stream:
        lines = read_lines(stream, 2**20)
        while len(lines) < 5 and (more := read_lines(stream, 0)):
            lines += more
    return lines
