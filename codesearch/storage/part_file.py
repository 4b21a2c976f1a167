"""Loads a user's objective or other part. This does run the file."""

import sys
import traceback
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from codesearch.core.checks import suggestion
from codesearch.core.errors import InputError
from codesearch.core.names import OBJECTIVES

_DEFINITIONS = {
    "objective": "def objective(candidate):",
    "moves": "moves = [your_move, 'flip']",
    "views": "views = ['ranked', YourView()]",
    "method": "def method(search):",
    "decoder": "def decoder(matrix, margins):",
    "loss": "def loss(u):",
    "metric": "def metric(y_true, y_pred):",
    "design": "def design(X, y, rng):",
}


def file_and_name(path: str) -> tuple[str, str]:
    """The parts of FILE.py:NAME. Any other path has an empty name."""
    file, _, name = path.rpartition(":")
    return (file, name) if file.lower().endswith(".py") else (path, "")


def compile_part(path: str, name: str) -> CodeType:
    """Check that the file is there and is Python, without running it."""
    path = file_and_name(path)[0]
    try:
        return compile(Path(path).read_bytes(), path, "exec")
    except OSError as error:
        if name in ("moves", "views") and "," in path:
            raise InputError(f"Give one file alone, with `{_DEFINITIONS[name]}` in it.") from None
        if name != "objective":
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
        raise InputError(
            f"There is no objective {path!r}.{suggestion(path, OBJECTIVES)} "
            f"Give {', '.join(OBJECTIVES)}, or the path of a Python file."
        ) from None
    except (SyntaxError, ValueError) as error:
        line = getattr(error, "lineno", None) or 1
        reason = getattr(error, "msg", error)
        raise InputError(f"{path}, line {line}, is not valid Python: {reason}. Fix it.") from None


def load_part(path: str, name: str) -> Any:
    """What the file calls `name`: a function, or several for an objective, moves or views."""
    path, called = file_and_name(path)
    code, module = compile_part(path, name), ModuleType(f"codesearch_user_{name}")
    module.__file__, sys.modules[module.__name__] = path, module
    folder = str(Path(path).resolve().parent)
    sys.path.append(folder)  # It may import its neighbours, as a script could.
    try:
        exec(code, vars(module))
    except Exception as error:
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == path]
        raise InputError(
            f"{path}, line {lines[-1]}, raised {type(error).__name__}: {error}"
        ) from error
    finally:
        sys.path.remove(folder)
    part = getattr(module, called or name, None)
    several = {"objective": (tuple,), "moves": (tuple, list), "views": (tuple, list)}.get(name, ())
    if not (isinstance(part, several) or (callable(part) and name not in ("moves", "views"))):
        definition = _DEFINITIONS[name].replace(name, called or name, 1)
        raise InputError(f"{path} has no {called or name}. Define `{definition}` in it.")
    return part
