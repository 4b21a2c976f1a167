"""Runs an exported file, by a C compiler or ONNX Runtime, and sets its answers beside Python's."""

import calendar
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.core.limits import MAX_TEXT_CHARACTERS
from codesearch.data.preprocessing.inputs import take_rows
from codesearch.exporting.exporter import HOUR, Exporter
from codesearch.exporting.onnx_graph import onnx_module
from codesearch.exporting.onnx_model import label_table
from codesearch.model.model import Model

Runner = Callable[[Array], tuple[Array, Array]]  # from raw features to classes and probabilities

_MAIN = """#include <stdio.h>
#include "exported.h"
int main(int argc, char **argv) {{
    static {feature} row[{upper}_N_FEATURES];
    static {share} shares[{upper}_N_CLASSES];
    FILE *in = argc == 3 ? fopen(argv[1], "rb") : 0, *out = in ? fopen(argv[2], "wb") : 0;
    if (!out) return 1;
    if (!{name}_self_test()) return fputs("the header fails its self test", stderr), 1;
    while (fread(row, sizeof row, 1, in)) {{
{read_texts}        const int32_t best = {name}_predict({texts}row, shares);
        if (!fwrite(&best, sizeof best, 1, out) || !fwrite(shares, sizeof shares, 1, out)) return 1;
    }}
    return fclose(in) | fclose(out);
}}
"""
_READ_TEXTS = """        static char cells[{count}][{length}];
        const char *texts[{count}];
        for (int i = 0; i < {count}; i++) {{
            char *next = cells[i];
            while ((*next++ = (char)fgetc(in)) && !feof(in)) {{}}
            texts[i] = cells[i];
        }}
"""
_MOST_ROWS, _MOST_CELLS = 2000, 2**22  # at a time


def c_compiler() -> list[str]:
    """The command in $CC, or the first usual one that is installed."""
    given = os.environ.get("CC", "").strip()
    # On Windows a backslash parts folders, and escapes nothing.
    words = shlex.split(given.replace("\\", "\\\\") if sys.platform == "win32" else given)
    for command in [[given], words] if given else [["cc"], ["gcc"], ["clang"]]:
        if shutil.which(command[0]):
            return command
    raise InputError("The check needs a C compiler. Install gcc or clang, or name one in $CC.")


@contextmanager
def c_runner(
    header: bytes,
    name: str,
    flags: Sequence[str] = ("-O2",),
    is_integer: bool = False,
    texts: Sequence[int] = (),
) -> Iterator[Runner]:
    """Compiles the header into a program, in a folder that is removed afterwards."""
    with tempfile.TemporaryDirectory() as place:
        folder = Path(place)
        (folder / "exported.h").write_bytes(header)
        feature, share = ("int16_t", "uint8_t") if is_integer else ("float", "float")
        reading = _READ_TEXTS.format(count=len(texts), length=4 * MAX_TEXT_CHARACTERS + 1)
        parts = {"read_texts": reading * bool(texts), "texts": "texts, " * bool(texts)}
        source = _MAIN.format(name=name, upper=name.upper(), feature=feature, share=share, **parts)
        (folder / "main.c").write_text(source, "ascii")
        _call([*c_compiler(), "-std=c99", *flags, "main.c", "-o", "main.exe", "-lm"], folder)

        def run(raw: Array) -> tuple[Array, Array]:
            (folder / "rows").write_bytes(_with_texts(raw, texts) if texts else raw.tobytes())
            _call([str(folder / "main.exe"), "rows", "answers"], folder)
            answers = np.fromfile(folder / "answers", np.uint8).reshape(len(raw), -1)
            shares = answers[:, 4:] / 255 if is_integer else answers[:, 4:].copy().view(np.float32)
            return answers[:, :4].copy().view(np.int32)[:, 0], shares

        yield run


def onnx_runner(content: bytes, model: Model) -> Runner:
    """Loads the model into ONNX Runtime."""
    runtime = onnx_module("onnxruntime")
    session = runtime.InferenceSession(content, providers=["CPUExecutionProvider"])
    preprocessor, labels = model.preprocessor, label_table(model).tolist()
    categories = preprocessor.categories
    kinds = {one.position: one.kind for one in preprocessor.derived}
    used = [at for at in range(preprocessor.n_features_in) if at not in preprocessor.ignored]
    places = {one.decode() if isinstance(one, bytes) else one: at for at, one in enumerate(labels)}

    def column(raw: Array, position: int) -> Array:
        if (kind := kinds.get(position)) == "month":
            return np.array([*calendar.month_abbr[1:], ""], object)[
                raw[:, [position]].astype(np.int64)
            ]
        if kind == "text":
            return raw[:, [position]]
        if kind:
            return raw[:, [position]].astype(np.float64) * (HOUR if kind == "date" else 1)
        numbers = raw[:, [position]].astype(np.float32)
        if position not in categories:
            return numbers
        names = categories[position]
        other = max(names, key=len, default="") + "?"
        return np.array([*names, "", other], object)[
            np.nan_to_num(numbers, nan=-2).astype(np.int64)
        ]

    def run(raw: Array) -> tuple[Array, Array]:
        inputs = zip(used, session.get_inputs(), strict=False)
        feed = (
            {one.name: column(raw, at) for at, one in inputs} if preprocessor.worded else {"X": raw}
        )
        answers, probabilities = session.run(None, feed)
        return np.array([places[answer] for answer in answers.tolist()]), probabilities

    return run


def _with_texts(raw: Array, texts: Sequence[int]) -> bytes:
    """Each row's numbers, followed by its strings."""
    numbers = np.where(np.isin(np.arange(raw.shape[1]), texts), 0, raw).astype(np.float32)
    strings = ("".join(f"{row[at]}\0" for at in texts).encode() for row in raw)
    return b"".join(own.tobytes() + rest for own, rest in zip(numbers, strings, strict=True))


def _call(command: list[str], folder: Path) -> None:
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, errors="replace")
        fault = done.returncode and (done.stderr[-2000:] or f"exit status {done.returncode}")
    except OSError as error:
        fault = str(error)
    if fault:
        raise InputError(
            f"The check could not run {Path(command[0]).name}: {fault.strip()}\n"
            "Name a C99 compiler for this machine in $CC."
        )


def agreement(
    run: Runner, exporter: Exporter, unrounded: Model, chunks: Iterable[Any]
) -> dict[str, Any]:
    """How the exported file agrees with Python. `unrounded` is the model before any int8."""
    model = exporter.model
    n_rows = n_same = n_changed = 0
    largest, width = 0.0, max(model.preprocessor.n_features_in, len(model.labels))
    size = int(np.clip(_MOST_CELLS // width, 1, min(_MOST_ROWS, model.scorer.chunk_rows)))
    with progress.step("Checking") as step:
        for X in chunks:
            for start in range(0, X.shape[0], size):
                rows = take_rows(X, slice(start, start + size))
                ((_, answers),) = model.answers(rows)
                classes, probabilities = run(exporter.raw_rows(rows))
                n_rows += len(classes)
                n_same += int((classes == answers.predicted).sum())
                gaps = exporter.gaps(probabilities, answers.probabilities)
                largest = max(largest, float(np.nan_to_num(gaps, nan=1.0).max()))
                if unrounded is not model:
                    n_changed += int((model.labels[classes] != unrounded.predict(rows)).sum())
                step.advance(len(classes))
    if not n_rows:
        raise InputError("The file to check on has no rows. Give at least one.")
    return {
        "n_rows": n_rows,
        "same_labels": n_same,
        "largest_probability_difference": largest,
        "changed_by_int8": None if unrounded is model else n_changed,
    }
