"""The steps of views and columns as ONNX operators. Every value has one row for each sample."""

import numpy as np
from scipy import sparse

from codesearch.exporting.column_steps import tree_levels
from codesearch.exporting.onnx_graph import OWN, Graph
from codesearch.exporting.steps import Step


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
