"""A routed model in ONNX: a scan over the rows, each of which fetches only its own blocks."""

from typing import Self

import numpy as np

from codesearch.core.arrays import Array
from codesearch.exporting import onnx_model
from codesearch.exporting.dense_steps import view_steps
from codesearch.exporting.exporter import Exporter, check_inputs
from codesearch.exporting.onnx_graph import OWN, Graph
from codesearch.exporting.onnx_inputs import prepared_rows, write_outputs
from codesearch.exporting.onnx_model import label_table, onnx_file
from codesearch.exporting.steps import NotExportable, blank_step, input_step
from codesearch.learners.kernel.kernels import LARGEST_EXPONENT, dense
from codesearch.learners.views.view import single
from codesearch.model.model import Model
from codesearch.model.routed.code import MOST_MEMBERSHIPS, RoutedCode
from codesearch.model.routed.decoder import KNEE
from codesearch.model.routed.scorer import routed_scorer
from codesearch.model.routed.similarity import Similarity

_MOST_BYTES = 2**31 - 2**26  # An ONNX file holds 2 GB.


class RoutedExporter(Exporter):
    """Writes a code of blocks, with all its training rows."""

    @classmethod
    def of(cls, model: Model, format: str, int8: bool) -> Self:
        check_inputs(model, format)
        if format == "c" or int8:
            raise NotExportable(
                "A code of blocks keeps all its training rows, in single precision, so it has no "
                "form in C or in int8. Export it as ONNX, or run optimize again under --max-size "
                "(max_size=) for a model that fits a device."
            )
        if routed_scorer(model).routed.decoder.function is not None:
            raise NotExportable(
                "Your own decoder is Python code, and cannot be exported. Train without it."
            )
        return cls(model)

    @property
    def size(self) -> int:
        """The bytes of its tables, in which every block is as long as the longest."""
        code = routed_scorer(self.model).routed
        longest, n_views = max(len(one.rows) for one in code.blocks), len(code.similarities)
        padded = longest * (len(code.blocks) + n_views * code.matrix.n_columns)
        vectors = sum(one.shape[0] * one.shape[1] for one in code.vectors)
        planes = 0 if code.planes is None else int(np.prod(code.planes.weights.shape))
        return 4 * (padded + vectors + planes + code.router.centres.size + code.projection.cost)

    def content(self, format: str, name: str) -> bytes:
        if self.size > _MOST_BYTES:
            raise NotExportable(
                f"The model's tables take {self.size / 2**30:.1f} GB, and an ONNX file holds 2 GB. "
                "Use the saved model from Python, or train on fewer rows."
            )
        model, graph, body = self.model, Graph(), Graph(f"{OWN}row/", _MOST_BYTES)
        (step, origin), code = input_step(model.preprocessor), routed_scorer(model).routed
        inputs, given, numbers = prepared_rows(graph, step, model.preprocessor)
        rows = given
        if (ranks := code.ranks) is not None:
            (step,), origin = view_steps(ranks, origin)
            rows = onnx_model.ranks(graph, step, rows)
        row, n_classes = f"{OWN}row", len(model.labels)
        answer = _probabilities(body, code, row, single(origin[None]), n_classes)
        ends = (
            [body.declared(row, np.float32, [len(origin)])],
            [body.declared(answer, np.float32, [n_classes])],
        )
        probabilities = graph.Scan(rows, body=body.finished("row", *ends), num_scan_inputs=1)
        risks = (
            graph.Neg(probabilities)
            if model.scorer.costs is None
            else graph.MatMul(probabilities, single(model.scorer.costs))
        )
        found = graph.ArgMin(risks, axis=1, keepdims=0), probabilities
        write_outputs(graph, found, label_table(model), blank_step(model), given, numbers)
        return onnx_file(graph, model, name, inputs)


def _probabilities(g: Graph, code: RoutedCode, row: str, origin: Array, n_classes: int) -> str:
    """Of every class, for one row that is measured from the origin."""
    router = code.router
    weights = single(code.decoder.weights)
    n_views = (len(code.decoder.weights) - 4) // 2
    projected = g.MatMul(row, code.projection.axes)
    centres = router.centres - code.projection(origin)
    squares = g.ReduceSumSquare(g.Sub(centres, projected), [1], keepdims=0)
    classes, far = g.constant(router.classes.astype(np.int64)), np.finfo(np.float32).max
    if code.planes is not None:
        planes = dense(code.planes.weights)
        scores = g.Add(g.MatMul(row, planes), code.planes.intercepts + origin[0] @ planes)
        shortfalls = g.Sub(g.ReduceMax(scores, [0]), scores)
        squares = g.Add(squares, g.Gather(g.Mul(shortfalls, router.penalty), classes))
    nearest = g.ScatterElements(np.full(n_classes, far), classes, squares, reduction="min")
    lowest, named = g.outputs("TopK", 2, nearest, [code.n_named], largest=0)
    is_own = g.Equal(g.Unsqueeze(named, [1]), classes)
    subclasses = g.ArgMin(g.Where(is_own, squares, np.array(far)), axis=1, keepdims=0)
    logs = g.Log(g.Add(lowest, max(router.floor, 1e-30)))
    gaps = g.Sub(logs, g.ReduceMin(logs, [0]))

    memberships = g.Gather(_member_columns(code), subclasses)
    is_asked = g.And(
        g.GreaterOrEqual(memberships, 0), g.Unsqueeze(g.LessOrEqual(gaps, code.reach), [1])
    )
    columns = g.Compress(g.Reshape(memberships, [-1]), g.Reshape(is_asked, [-1]))
    places = g.Gather(g.NonZero(is_asked), 0)
    counts = g.Max(g.ReduceSum(g.cast(is_asked), [1], keepdims=0), 1.0)
    blocks = g.Gather(code.matrix.column_blocks.astype(np.int64), columns)
    blocks, _, spread = g.outputs("Unique", 3, blocks)
    members = g.Gather(_padded([one.rows for one in code.blocks]), blocks)

    offsets = 0 if code.decoder.offsets is None else code.decoder.offsets
    priors = g.Gather(single(code.decoder.priors @ weights[-3:-1] + offsets), named)
    logits, margins = g.Add(g.Mul(gaps, float(weights[-4])), priors), []
    for view, similarity in enumerate(code.similarities):
        point = row if similarity.axes is None else projected
        point = point if similarity.scales is None else g.Mul(row, similarity.scales)
        vectors = g.Gather(dense(code.vectors[view]) - dense(similarity(origin)), members)
        coefficients = _padded([one for b in code.blocks for one in b.coefficients[view].T])
        terms = g.Mul(
            g.Gather(_kernel(g, similarity, g.Sub(vectors, point)), spread),
            g.Gather(coefficients, columns),
        )
        outputs, zeros = g.ReduceSum(terms, [1], keepdims=0), np.zeros(code.n_named, np.float32)
        margins.append(g.Div(g.ScatterElements(zeros, places, outputs, reduction="add"), counts))
    if code.planes is not None:
        margins.append(g.Sub(1.0, g.Gather(shortfalls, named)))
    for view, own in enumerate(margins):
        bent = g.Log(g.Add(g.Div(g.Relu(own), KNEE), 1.0))
        logits = g.Add(logits, g.Mul(own, float(weights[view])))
        logits = g.Add(logits, g.Mul(bent, float(weights[n_views + view])))
    odds = g.Softmax(g.Concat(logits, weights[-1:], axis=0))
    each = g.Expand(g.Div(g.Slice(odds, [-1], [code.n_named + 1]), float(n_classes)), [n_classes])
    return g.ScatterElements(each, named, g.Slice(odds, [0], [-1]), reduction="add")


def _kernel(g: Graph, similarity: Similarity, differences: str) -> str:
    if similarity.scales is not None and (cut := similarity.n_numbers) is not None:
        is_number, sizes = np.arange(len(similarity.scales)) < cut, g.Abs(differences)
        distances = g.ReduceSum(g.Where(is_number, sizes, g.Mul(sizes, sizes)), [2], keepdims=0)
    elif similarity.scales is not None:
        distances = g.ReduceL1(differences, [2], keepdims=0)
    else:
        norm = g.ReduceL2 if similarity.power == 1 else g.ReduceSumSquare
        distances = norm(differences, [2], keepdims=0)
    return g.Exp(g.Max(g.Mul(distances, -float(similarity.gamma)), -LARGEST_EXPONENT))


def _member_columns(code: RoutedCode) -> Array:
    """For each subclass, the column that answers for it in each of its blocks, or −1."""
    columns = np.full((len(code.router.classes), MOST_MEMBERSHIPS), -1, np.int64)
    for number, block in enumerate(code.blocks):
        own = np.searchsorted(block.classes, code.router.classes[block.subclasses])
        memberships = (code.memberships[block.subclasses] == number).argmax(axis=1)
        columns[block.subclasses, memberships] = code.matrix.members.indptr[number] + own
    return columns


def _padded(rows: list[Array]) -> Array:
    table = np.zeros((len(rows), max(map(len, rows))), rows[0].dtype)
    for line, own in zip(table, rows, strict=True):
        line[: len(own)] = own
    return table
