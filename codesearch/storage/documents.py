"""JSON files that name their format and its version."""

import hashlib
import json
import math
from pathlib import Path
from typing import Any

from codesearch.core.errors import InputError
from codesearch.files.atomic import atomic_write


def plain(value: Any) -> Any:
    """Strict JSON values: NumPy's become Python's, and what is not finite becomes None."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def checksum(content: Any) -> str:
    """Of JSON values, whatever their spacing and order."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def file_checksum(path: str | Path) -> str:
    """Of a file's bytes."""
    try:
        with Path(path).open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def contents_of(path: str | Path) -> str:
    """What an input is known by: a file's bytes, or those of the parts of a Parquet folder."""
    if not (folder := Path(path)).is_dir():
        return "sha256:" + file_checksum(path)
    parts = {part.relative_to(folder): part for part in folder.rglob("*") if part.is_file()}
    # Arrow reads nothing whose name starts with a dot or an underscore.
    read = [name for name in parts if not any(step[0] in "._" for step in name.parts)]
    return "sha256:" + checksum({name.as_posix(): file_checksum(parts[name]) for name in read})


def write_document(path: Path, kind: str, version: int, content: dict[str, Any]) -> None:
    """Write JSON values atomically."""
    with atomic_write(path) as stream:
        document = {"format": f"codesearch-{kind}", "format_version": version, **content}
        stream.write(json.dumps(document, indent=1) + "\n")


def read_document(path: Path, kind: str, newest: int, remedy: str) -> tuple[dict[str, Any], int]:
    """The content of a document that this release understands, and its format version."""
    try:
        document = json.loads(path.read_bytes())
        name, version = document.pop("format"), int(document.pop("format_version"))
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(
            f"There is no {kind} in {path.parent}: it has no {path.name}. Check the path."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        name = None
    if name != f"codesearch-{kind}":
        raise InputError(f"{path} is damaged, or is not a codesearch {kind}. {remedy}")
    if version > newest:
        raise InputError(
            f"{path} has format version {version}, and this codesearch reads up to {newest}. "
            "Upgrade codesearch."
        )
    return document, version
