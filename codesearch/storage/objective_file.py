"""Loads a user's objective from a Python file. This does run the file."""

import sys
import traceback
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from codesearch.core.checks import suggestion
from codesearch.core.errors import InputError
from codesearch.core.names import OBJECTIVES

_MODULE = "codesearch_user_objective"


def compile_objective(path: str) -> CodeType:
    """Check that the file is there and is Python, without running it."""
    try:
        return compile(Path(path).read_bytes(), path, "exec")
    except OSError:
        raise InputError(
            f"There is no objective {path!r}.{suggestion(path, OBJECTIVES)} "
            f"Give {', '.join(OBJECTIVES)}, or the path of a Python file."
        ) from None
    except (SyntaxError, ValueError) as error:
        line = getattr(error, "lineno", None) or 1
        reason = getattr(error, "msg", error)
        raise InputError(f"{path}, line {line}, is not valid Python: {reason}. Fix it.") from None


def load_objective(path: str) -> Any:
    """The file's `objective`: a function of a candidate, or a tuple of them."""
    code, module = compile_objective(path), ModuleType(_MODULE)
    module.__file__, sys.modules[_MODULE] = path, module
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
    objective = getattr(module, "objective", None)
    if not callable(objective) and not isinstance(objective, tuple):
        raise InputError(f"{path} has no objective. Define `def objective(candidate):` in it.")
    return objective
