"""A program as one C99 header, with the rows of its self test."""

import re
import textwrap
from functools import cache
from itertools import chain
from typing import Any

import jinja2
import numpy as np

from codesearch import __version__
from codesearch.core.arrays import Array, Rows
from codesearch.core.errors import InputError
from codesearch.data.preprocessing.preprocessor import Preprocessor
from codesearch.exporting.program import Program, encoded
from codesearch.exporting.spellings import letter_forms
from codesearch.exporting.steps import LARGEST, MARGINS, Step
from codesearch.learners.kernel.kernels import dense
from codesearch.model.model import Model

_TRIALS, _DRAWN, _MOST_CELLS = 3, 100, 2**22
_CLEAR = 0.05  # the lead of an answer that rounding cannot undo
_SCALARS = 96  # bytes of stack for saved registers and loop variables
_BLOCK = 64  # support vectors whose kernel values are computed together
_PLAIN_BYTES = frozenset(range(32, 127)) - set(b'"\\?')  # Two question marks start a trigraph.


def made_up_rows(
    preprocessor: Preprocessor, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Random numbers and categories, as the C function takes them and as the model does."""
    raw = np.zeros((count, preprocessor.n_features_in), np.float32)
    noise = rng.normal(size=(count, len(preprocessor.means)))
    raw[:, preprocessor.numeric] = preprocessor.means + preprocessor.spreads * noise
    X = raw.astype(object) if preprocessor.worded else raw
    for position, names in preprocessor.categories.items():
        raw[:, position] = places = rng.integers(len(names) or 1, size=count)
        X[:, position] = np.array([*names, None], object)[places]
    return raw, X


def trial_rows(model: Model) -> tuple[Array, Array, Array]:
    """Raw features, their classes and their probabilities. A class of −1 is too close to call."""
    count = int(np.clip(_MOST_CELLS // model.preprocessor.n_features_in, _TRIALS, _DRAWN))
    raw, X = made_up_rows(model.preprocessor, count, np.random.default_rng(0))
    ((_, answers),) = model.answers(X)
    risks, shares = np.sort(answers.risks, axis=1), answers.probabilities
    leads = (risks[:, 1] - risks[:, 0]) / (np.ptp(risks[:, :2], axis=1).max() or 1)
    classes = np.where(leads > _CLEAR, answers.predicted, -1)
    # Doubtful rows show a fault in their probabilities best.
    chosen = np.lexsort((shares.max(axis=1), classes < 0))[:_TRIALS]
    return raw[chosen], classes[chosen], shares[chosen]


def c_header(program: Program, name: str) -> str:
    """Every identifier that it defines starts with the name."""
    program.check()
    buffers: dict[str, int] = {}
    for step in program.steps:
        buffers[step.target] = max(buffers.get(step.target, 1), step.offset + step.width)
    scratch = sum(sum(_scratch(step).values()) for step in program.steps)
    stack = 4 * (sum(buffers.values()) + scratch) + _SCALARS
    preprocessor = program.model.preprocessor
    forms = letter_forms(chain(*preprocessor.categories.values()))
    parts = {"program": program, "preprocessor": preprocessor, "letter_forms": forms}
    parts["steps"] = program.steps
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
