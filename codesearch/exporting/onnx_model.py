"""A program as an ONNX model of standard operators."""

import json
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from codesearch import __version__
from codesearch.core.arrays import Array
from codesearch.exporting.dense_steps import tree_levels
from codesearch.exporting.onnx_graph import OUTPUTS, OWN, Graph
from codesearch.exporting.onnx_inputs import prepared_rows, write_outputs
from codesearch.exporting.program import Program, encoded
from codesearch.exporting.steps import LARGEST, LOSSES, MARGINS, ROWS, Step
from codesearch.model.model import Model

_OPSET, _IR_VERSION = 20, 9  # the first that matches regular expressions


def scale(graph: Graph, step: Step, x: str) -> str:
    return graph.Mul(x, step.tables["scales"])


def ranks(graph: Graph, step: Step, x: str) -> str:
    """A binary search, with its rounds written out."""
    table = step.tables["knots"]
    knots, levels = (graph.constant(step.tables[name].ravel()) for name in ("knots", "levels"))
    x = graph.Min(graph.Max(x, table[:, 0]), table[:, -1])
    low, size = graph.constant(np.arange(step.width) * table.shape[1]), table.shape[1] - 1
    while size > 1:
        middle = graph.Add(low, size // 2)
        low = graph.Where(graph.LessOrEqual(graph.Gather(knots, middle), x), middle, low)
        size -= size // 2
    high = graph.Add(low, 1)
    left, bottom = graph.Gather(knots, low), graph.Gather(levels, low)
    width = graph.Sub(graph.Gather(knots, high), left)
    share = graph.Div(graph.Sub(x, left), graph.Where(graph.Greater(width, 0.0), width, 1.0))
    return graph.Add(bottom, graph.Mul(share, graph.Sub(graph.Gather(levels, high), bottom)))


def affine(graph: Graph, step: Step, x: str) -> str:
    return _planes(graph, step.tables, x)


def kernel(graph: Graph, step: Step, x: str) -> str:
    """In double precision, since distances come from products, and coefficients cancel."""
    tables, settings = step.tables, step.settings
    vectors = graph.cast(tables["vectors"])
    if "scales" in tables:
        vectors = graph.Mul(vectors, tables["scales"][:, None])
        vectors = graph.Add(vectors, tables["middles"][:, None])
    x, vectors = graph.cast(x, np.float64), graph.cast(vectors, np.float64)
    gamma, n_vectors = np.array(settings["gamma"], np.float64), tables["vectors"].shape[1]
    if settings["name"] == "poly":
        constants = np.asarray(tables.get("constants", settings["coef0"]), np.float64)
        bases = graph.Add(graph.Mul(graph.MatMul(x, vectors), gamma), constants)
        values = graph.Pow(bases, np.array(settings["degree"], np.float64))
    elif settings["name"] == "rbf":
        norms = graph.Add(graph.ReduceSumSquare(x, [1]), graph.ReduceSumSquare(vectors, [0]))
        distances = graph.Sub(norms, graph.Mul(graph.MatMul(x, vectors), np.array(2.0)))
        exponents = graph.Mul(distances, gamma)
        if settings["power"] != 2:
            tip, share = np.array(settings["tip"]), np.array(settings["power"] / 2)
            raised = graph.Pow(graph.Add(graph.Abs(exponents), tip), share)
            exponents = graph.Sub(raised, np.array(tip**share))
        values = graph.Exp(graph.Neg(exponents))
    else:
        values = graph.Exp(graph.Mul(_manhattan(graph, x, vectors, n_vectors), -gamma))
    coefficients = tables["coefficients"]
    if "starts" in tables:
        terms = coefficients, tables["columns"], tables["starts"]
        coefficients = sparse.csr_array(terms, shape=(n_vectors, step.width))
    sums = graph.MatMul(values, graph.cast(coefficients, np.float64))
    return graph.Add(graph.cast(sums), tables["biases"])


def trees(graph: Graph, step: Step, x: str) -> str:
    """All nodes of one depth at a time. A node that a row does not reach has no share of it."""
    tables, sizes = step.tables, np.diff(step.tables["starts"])
    column_of_tree, parts = np.repeat(np.arange(step.width), sizes), []
    passed = outputs = ""
    for nodes, own_trees, branches in tree_levels(tables["children"], tables["roots"]):
        columns = column_of_tree[own_trees]
        own = {name: tables[name][nodes] for name in ("scales", "biases") if name in tables}
        f = _planes(graph, own | {"weights": tables["weights"][nodes].T}, x)
        positive = graph.Clip(graph.Add(graph.Mul(f, 0.5), 0.5), 0.0, 1.0)
        values = graph.Mul(graph.cast(tables["values"][nodes].T.ravel()), step.settings["unit"])
        if "is_min_max" in tables:
            is_min_max = tables["is_min_max"][columns] > 0
            positive = graph.Where(is_min_max, graph.cast(graph.GreaterOrEqual(f, 0.0)), positive)
            if len(branches):
                parent = graph.columns(outputs, branches)
                f = graph.Where(graph.Less(parent, 0.0), graph.Max(f, parent), graph.Min(f, parent))
            outputs = graph.Clip(graph.Concat(f, f, axis=1), -1.0, 1.0)
            values = graph.Where(np.tile(is_min_max, 2), outputs, values)
        share = graph.columns(passed, branches) if len(branches) else 1.0
        positive = graph.Mul(share, positive)
        shares = graph.Concat(graph.Sub(share, positive), positive, axis=1)
        has_child = tables["children"][nodes].T.ravel() > 0
        goes_on = graph.And(graph.Greater(shares, step.settings["min_share"]), has_child)
        passed = graph.Where(goes_on, shares, 0.0)
        endings = graph.Mul(graph.Sub(shares, passed), values)
        zeros = graph.Expand(0.0, graph.Concat(graph.Shape(x, end=1), [step.width], axis=0))
        places = graph.Expand(np.tile(columns, 2), graph.Shape(endings))
        parts.append(graph.ScatterElements(zeros, places, endings, axis=1, reduction="add"))
    return graph.Div(graph.Sum(*parts), sizes.astype(np.float32))


def _planes(graph: Graph, tables: dict, x: str) -> str:
    x = graph.MatMul(x, graph.cast(tables["weights"]))
    x = graph.Mul(x, tables["scales"]) if "scales" in tables else x
    return graph.Add(x, tables["biases"]) if "biases" in tables else x


def _manhattan(graph: Graph, x: str, vectors: str, n_vectors: int) -> str:
    """One feature at a time, so that no value has three axes."""
    body = Graph(f"{OWN}scan{len(graph.nodes)}/")
    total, own, other = [f"{OWN}{name}{len(graph.nodes)}" for name in ("sum", "x", "v")]
    result = body.Add(total, body.Abs(body.Sub(body.Unsqueeze(own, [1]), other)))
    shapes: dict[str, list] = {
        total: [None, n_vectors],
        own: [None],
        other: [n_vectors],
        result: [None, n_vectors],
    }
    *inputs, output = (body.declared(name, np.float64, shape) for name, shape in shapes.items())
    zeros = graph.Expand(np.zeros(1), graph.Concat(graph.Shape(x, end=1), [n_vectors], axis=0))
    loop = body.finished("distances", inputs, [output])
    return graph.Scan(zeros, graph.Transpose(x), vectors, body=loop, num_scan_inputs=2)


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


def onnx_file(graph: Graph, fitted: Model, name: str, inputs: list[Any]) -> bytes:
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


def label_table(model: Model) -> Array:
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
    "scale": scale,
    "ranks": ranks,
    "affine": affine,
    "kernel": kernel,
    "trees": trees,
    "hinges": _hinges,
    "codewords": _codewords,
}
