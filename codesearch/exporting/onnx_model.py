"""A program as an ONNX model of standard operators: its decoder and its outputs."""

import json
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from codesearch import __version__
from codesearch.core.arrays import Array
from codesearch.exporting import onnx_columns
from codesearch.exporting.onnx_graph import OUTPUTS, Graph
from codesearch.exporting.onnx_inputs import prepared_rows, write_outputs
from codesearch.exporting.program import Program, encoded
from codesearch.exporting.steps import LARGEST, LOSSES, MARGINS, ROWS, Step
from codesearch.model.base_model import BaseModel

_OPSET, _IR_VERSION = 20, 9  # the first that matches regular expressions


def onnx_bytes(program: Program, name: str) -> bytes:
    """The content of the file."""
    program.check()
    graph, preprocessor = Graph(), program.model.preprocessor
    first, *steps, last = program.steps
    inputs, rows, numbers = prepared_rows(graph, first, preprocessor)
    blank = steps.pop(0) if steps[0].kind == "blank" else None
    buffers, blocks = {ROWS: rows}, list[str]()
    for step in steps:
        if step.source == MARGINS and MARGINS not in buffers:
            buffers[MARGINS] = graph.Clip(graph.Concat(*blocks, axis=1), -LARGEST, LARGEST)
        value = _OPERATORS[step.kind](graph, step, buffers[step.source])
        if step.settings.get("plus"):
            value = graph.Add(buffers[step.settings["plus"]], value)
        if step.settings.get("blend"):
            value = graph.Add(buffers[LOSSES], graph.Mul(value, float(step.settings["blend"])))
        if step.target == MARGINS:
            blocks.append(value)
        else:
            buffers[step.target] = value
    found = _answer(graph, last, buffers[LOSSES])
    write_outputs(graph, found, label_table(program.model), blank, rows, numbers)
    return onnx_file(graph, program.model, name, inputs)


def onnx_file(graph: Graph, fitted: BaseModel, name: str, inputs: list[Any]) -> bytes:
    """Of a graph that has made the `OUTPUTS`."""
    helper, (label, probabilities) = graph.onnx.helper, OUTPUTS
    outputs = [
        graph.declared(label, label_table(fitted).dtype, ["N"]),
        graph.declared(probabilities, np.float32, ["N", len(fitted.labels)]),
    ]
    model = helper.make_model(graph.finished(name, inputs, outputs), ir_version=_IR_VERSION)
    model.opset_import[0].CopyFrom(helper.make_opsetid("", _OPSET))
    model.producer_name, model.producer_version = "codesearch", __version__
    classes = list(map(str, fitted.labels.tolist()))
    names = {"features": fitted.preprocessor.input_names, "classes": classes}
    helper.set_model_props(model, {key: json.dumps(own) for key, own in names.items()})
    return model.SerializeToString()


def label_table(model: BaseModel) -> Array:
    """Numbers and truth values keep their kind; any other label is a string."""
    labels = np.array(model.labels.tolist())
    kind = {"b": np.bool_, "i": np.int64, "f": np.float64}.get(labels.dtype.kind)
    return _strings(list(map(str, model.labels.tolist()))) if kind is None else labels.astype(kind)


def _strings(names: list[str]) -> Array:
    return np.array([encoded(name) for name in names], object)


def _hinges(graph: Graph, step: Step, f: str) -> str:
    return graph.Relu(graph.Concat(graph.Sub(1.0, f), graph.Add(1.0, f), axis=1))


def _loss(graph: Graph, name: str, u: str, bend: float) -> str:
    g = graph
    doubled: dict[str, Callable[[], str]] = {
        "squareplus": lambda: g.Mul(g.Sub(g.Sqrt(g.Add(g.Mul(u, u), bend**2)), u), 1 / bend),
        "hinge": lambda: g.Relu(g.Sub(1.0, u)),
        "linear": lambda: g.Sub(1.0, u),
        "exponential": lambda: g.Exp(g.Min(g.Neg(u), 60.0)),
        "logistic": lambda: g.Div(g.Softplus(g.Neg(u)), math.log(2)),
        "quadratic": lambda: g.Pow(g.Sub(1.0, u), 2.0),
        "hamming": lambda: g.Sub(1.0, g.Sign(u)),
    }
    return g.Mul(doubled[name](), 0.5)


def _summed(graph: Graph, step: Step, losses: str) -> str:
    """Over each codeword's entries. A product adds in any order, and a running sum in theirs."""
    entries, starts = step.tables["entries"], step.tables["starts"].astype(np.int64)
    if "weights" in step.tables:
        losses = graph.Mul(losses, np.tile(step.tables["weights"], 2))
    if not step.settings["exact"]:
        shape = len(starts) - 1, 2 * step.settings["n_columns"]
        marks = sparse.csr_array((np.ones(len(entries), np.int8), entries, starts), shape=shape)
        return graph.MatMul(losses, graph.cast(marks.T))
    places = starts[:-1, None] + np.arange(np.diff(starts).max())
    terms = graph.columns(losses, entries[places % len(entries)])
    return graph.Gather(
        graph.CumSum(graph.Where(places < starts[1:, None], terms, 0.0), 2), -1, axis=2
    )


def _codewords(graph: Graph, step: Step, f: str) -> str:
    tables, settings, u = step.tables, step.settings, graph.Concat(f, graph.Neg(f), axis=1)
    words = _summed(graph, step, _loss(graph, settings["loss"], u, settings["bend"]))
    words = graph.Add(words, tables["addends"]) if "addends" in tables else words
    # Only near zero are the small differences that break ties not rounded away.
    words = graph.Div(graph.cast(words, np.float64), tables["divisors"].astype(np.float64))
    words = graph.cast(graph.Sub(words, graph.ReduceMin(words, [1])))
    if settings["nudge"]:
        soft = _summed(graph, step, _loss(graph, "squareplus", u, settings["bend"]))
        used = tables.get("used", np.diff(tables["starts"]).astype(np.float32))
        soft = graph.Div(soft, graph.Add(soft, used))
        words = graph.Add(words, graph.Mul(soft, settings["nudge"]))
    return words


def _answer(graph: Graph, step: Step, losses: str) -> tuple[str, str]:
    tables = step.tables
    losses = graph.Sub(losses, tables["offsets"]) if "offsets" in tables else losses
    if "classes" in tables:  # A class has the loss of its best codeword.
        counts = np.bincount(tables["classes"])
        places = (np.cumsum(counts) - counts)[:, None] + np.arange(counts.max()) % counts[:, None]
        losses = graph.ReduceMin(graph.columns(losses, places), [2], keepdims=0)
    leads = graph.Sub(graph.ReduceMin(losses, [1]), losses)
    beta = float(step.settings["inverse_temperature"])
    probabilities = graph.Softmax(graph.Mul(leads, beta), axis=1)
    risks = graph.MatMul(probabilities, tables["costs"]) if "costs" in tables else losses
    return graph.ArgMin(risks, axis=1, keepdims=0), probabilities


_OPERATORS: dict[str, Callable[[Graph, Step, str], str]] = {
    "scale": onnx_columns.scale,
    "ranks": onnx_columns.ranks,
    "affine": onnx_columns.affine,
    "kernel": onnx_columns.kernel,
    "trees": onnx_columns.trees,
    "hinges": _hinges,
    "codewords": _codewords,
}
