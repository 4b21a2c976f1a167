"""A small sparse code in ONNX. A runtime unpacks its tables when it loads them."""

from typing import Any

import numpy as np

from codesearch.data.preprocessing.preprocessor import Preprocessor
from codesearch.exporting.onnx_graph import BRIEF, Graph
from codesearch.exporting.onnx_inputs import (
    declared_inputs,
    input_names,
    prepared_rows,
    write_outputs,
)
from codesearch.exporting.onnx_model import label_table, onnx_file
from codesearch.exporting.onnx_text import counting, letters_of, summed, term_keys
from codesearch.exporting.sparse_tables import (
    SparseTables,
    first_buckets,
    lexicons_of,
    plain_keys,
    without_terms,
)
from codesearch.exporting.steps import input_step
from codesearch.learners.sparse.sizes import FINGERPRINT_BITS, VALUE_BITS, weight_bits
from codesearch.model.model import Model
from codesearch.model.sparse.columns import N_NAMED, bias_step
from codesearch.model.sparse.scorer import sparse_scorer


def sparse_onnx(model: Model, name: str) -> bytes:
    """The content of the file."""
    g, columns, tables = Graph(BRIEF), sparse_scorer(model).columns, SparseTables.of(model)
    inputs, keys, rows, values = _features(g, model.preprocessor)
    n_rows, n_classes = g.Shape(inputs[0].name, end=1), len(model.labels)
    owners, cells = _weights_of(g, tables, keys, weight_bits(n_columns := columns.weights.shape[1]))
    levels = g.Gather(tables.levels, g.Mod(g.Div(cells, 2), 2**VALUE_BITS))
    places = g.Add(g.Mul(g.Gather(rows, owners), n_columns), g.Div(cells, 2 ** (VALUE_BITS + 1)))
    terms = g.Mul(levels, g.Gather(values, owners))
    margins = summed(g, places, terms, g.Mul(g.Add(n_rows, 1), n_columns), np.float32)
    margins = g.Slice(g.Reshape(margins, [-1, n_columns]), [0], n_rows)
    biases = g.Mul(g.cast(tables.biases), bias_step(columns.biases))
    scores = g.Add(g.Slice(margins, [0], [n_classes], [1]), biases)
    if columns.groups.nnz:
        members = g.cast(tables.members[:-1], np.int64)
        groups = g.Add(_owners(g, g.cast(tables.group_sizes, np.int64))[0], n_classes)
        signs = g.cast(g.Sub(1, g.Mul(g.Mod(members, 2), 2)))
        terms = g.Mul(g.Gather(margins, groups, axis=1), signs)
        places = g.Expand(g.Div(members, 2), g.Shape(terms))
        scores = g.ScatterElements(scores, places, terms, axis=1, reduction="add")
    named = g.outputs("TopK", 2, scores, [min(N_NAMED, n_classes)])[1]
    own = g.GatherElements(
        g.Softmax(g.Mul(scores, float(columns.sharpness)), axis=1), named, axis=1
    )
    each = g.Div(g.Relu(g.Sub(1.0, g.ReduceSum(own, [1]))), float(n_classes))
    shares = g.ScatterElements(g.Expand(each, g.Shape(scores)), named, own, axis=1, reduction="add")
    write_outputs(
        g, (g.ArgMax(scores, axis=1, keepdims=0), shares), label_table(model), None, "", None
    )
    return onnx_file(g, model, name, inputs)


def _features(g: Graph, preprocessor: Preprocessor) -> tuple[list[Any], str, str, str]:
    """The declared inputs, and the key, the row and the value of each feature that a row has."""
    rest, names, found = without_terms(preprocessor), input_names(preprocessor.input_names), []
    inputs = declared_inputs(g, preprocessor)
    if rest.n_features_out:
        table = prepared_rows(g, input_step(rest)[0], preprocessor)[1]
        flat, count = g.Reshape(table, [-1]), rest.n_features_out
        places = g.Compress(counting(g, flat), g.Not(g.Equal(flat, 0.0)))
        keys = g.Gather(plain_keys(count).astype(np.int32), g.Mod(places, count))
        found.append((g.cast(keys, np.int64), g.Div(places, count), g.Gather(flat, places)))
    for lexicon, first in zip(
        lexicons_of(preprocessor), first_buckets(preprocessor).tolist(), strict=False
    ):
        if lexicon.is_of_words:  # The lexicon of the same text's runs follows it.
            text = names[lexicon.position]
            for at in lexicon.further:
                text = g.StringConcat(g.StringConcat(text, np.array([b" "], object)), names[at])
            letters = letters_of(g, text, np.asarray(lexicon.alphabet))
        keys, rows = term_keys(g, lexicon, *letters)
        counts = summed(g, rows, 2, g.Add(g.Shape(text, end=1), 1))
        values = g.Reciprocal(g.Sqrt(g.cast(g.Gather(counts, rows))))
        found.append((g.Add(keys, first << FINGERPRINT_BITS), rows, values))
    keys, rows, values = (g.Concat(*parts, axis=0) for parts in zip(*found, strict=True))
    return inputs, keys, rows, values


def _weights_of(g: Graph, tables: SparseTables, keys: str, n_bits: int) -> tuple[str, str]:
    """For each weight of these keys: the place of its key, and its bits."""
    n_known, n_weights = tables.buckets[:, -1].tolist()
    buckets = _owners(g, g.cast(np.diff(tables.buckets[0]), np.int64))[0]
    known = g.Add(g.Mul(buckets, 2**FINGERPRINT_BITS), g.cast(tables.fingerprints[:-1], np.int64))
    known, bits = g.Concat([-1], known, axis=0), g.Range(0, n_weights * n_bits, n_bits)
    quads = g.Gather(tables.weights, g.Add(g.Unsqueeze(g.Div(bits, 8), [1]), [0, 1, 2, 3]))
    words = g.ReduceSum(g.Mul(g.cast(quads, np.int64), 256 ** np.arange(4)), [1], keepdims=0)
    cells = g.Mod(g.Div(words, g.Gather(2 ** np.arange(8), g.Mod(bits, 8))), 2**n_bits)
    ends = g.Concat(
        [0], g.Add(g.Compress(counting(g, cells), g.Equal(g.Mod(cells, 2), 1)), 1), axis=0
    )
    low, size = g.Mul(keys, 0), n_known + 1
    while size > 1:  # A binary search, with its rounds written out.
        middle = g.Add(low, size // 2)
        low = g.Where(g.LessOrEqual(g.Gather(known, middle), keys), middle, low)
        size = size - size // 2
    firsts = g.Gather(ends, g.Max(g.Sub(low, 1), 0))
    lengths = g.Where(g.Equal(g.Gather(known, low), keys), g.Sub(g.Gather(ends, low), firsts), 0)
    owners, steps = _owners(g, lengths)
    return owners, g.Gather(cells, g.Add(g.Gather(firsts, owners), steps))


def _owners(g: Graph, lengths: str) -> tuple[str, str]:
    """For each item of runs of these lengths: its run, and its place in that."""
    total, ends = g.ReduceSum(lengths), g.CumSum(lengths, 0)
    owners = g.Slice(g.CumSum(summed(g, ends, 1, g.Add(total, 1)), 0), [0], total)
    return owners, g.Sub(counting(g, owners), g.Gather(g.Sub(ends, lengths), owners))
