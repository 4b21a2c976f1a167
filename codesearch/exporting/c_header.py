"""A program as one C99 header."""

import re
import textwrap
from functools import cache
from itertools import chain
from typing import Any

import jinja2
import numpy as np

from codesearch import __version__
from codesearch.core.arrays import Rows
from codesearch.core.errors import InputError
from codesearch.exporting.program import Program, encoded
from codesearch.exporting.spellings import letter_forms
from codesearch.exporting.steps import LARGEST, MARGINS, Step
from codesearch.exporting.trial_rows import trial_rows
from codesearch.learners.kernel.kernels import dense

_SCALARS = 96  # bytes of stack for saved registers and loop variables
_BLOCK = 64  # support vectors whose kernel values are computed together
_PLAIN_BYTES = frozenset(range(32, 127)) - set(b'"\\?')  # Two question marks start a trigraph.


def c_header(program: Program, name: str) -> str:
    """Every identifier that it defines starts with the name."""
    program.check()
    buffers: dict[str, int] = {}
    for step in program.steps:
        buffers[step.target] = max(buffers.get(step.target, 1), step.offset + step.width)
    scratch = sum(sum(_scratch(step).values()) for step in program.steps)
    stack, preprocessor = (
        4 * (sum(buffers.values()) + scratch) + _SCALARS,
        program.model.preprocessor,
    )
    forms = letter_forms(chain(*preprocessor.categories.values()))
    parts = {"program": program, "preprocessor": preprocessor, "letter_forms": forms}
    return template("header.h.jinja").render(
        parts, trials=trial_rows(program.model), name=name, buffers=buffers, stack=stack
    )


def check_name(name: str) -> None:
    """Refuse a prefix that is no C identifier."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise InputError(
            f"The name is {name!r}. Give ASCII letters, digits and underscores, a letter first."
        )


@cache
def template(name: str) -> jinja2.Template:
    """With the filters that spell C."""
    loader = jinja2.PackageLoader("codesearch.exporting")
    environment = jinja2.Environment(loader=loader, undefined=jinja2.StrictUndefined)
    environment.trim_blocks = environment.lstrip_blocks = environment.keep_trailing_newline = True
    environment.globals.update(version=__version__, largest=LARGEST, margins=MARGINS, block=_BLOCK)
    for function in (_number, _values, _c_type, _string, remark, _scratch):
        environment.filters[function.__name__.removeprefix("_")] = function
    return environment.get_template(name)


def _scratch(step: Step) -> dict[str, int]:
    """The lengths of a step's own arrays."""
    if step.kind == "trees":
        names = ["waiting", "shares", *["inherited"] * ("is_min_max" in step.tables)]
        return dict.fromkeys(names, step.settings["depth"] + 1)
    if step.kind == "kernel":
        return {"values": min(_BLOCK, step.tables["vectors"].shape[1])}
    if step.kind == "codewords":
        each = {"side": 2 * step.settings["n_columns"], "sums": len(step.tables["divisors"])}
        return each | {
            f"soft_{name}": size for name, size in each.items() if step.settings["nudge"]
        }
    return {}


def _number(value: Any) -> str:
    return f"{np.float32(value)!s}f"


def _values(table: Rows) -> str:
    spell = _number if table.dtype.kind == "f" else str
    text = ", ".join(map(spell, dense(table).ravel()))
    return textwrap.indent("\n".join(re.findall(r"\S.{0,92}(?:,|$)", text)), "    ")


def _c_type(table: Rows) -> str:
    return "float" if table.dtype.kind == "f" else f"{table.dtype.name}_t"


def _string(text: str) -> str:
    spelled = (chr(byte) if byte in _PLAIN_BYTES else f"\\{byte:03o}" for byte in encoded(text))
    return f'"{"".join(spelled)}"'


def remark(text: str) -> str:
    """Quoted text that can neither end a comment nor join two lines."""
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", r"\\", repr(text))
