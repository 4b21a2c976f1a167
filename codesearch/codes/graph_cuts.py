"""Columns from cuts of a graph of how alike the classes are."""

import networkx as nx
import numpy as np

from codesearch.codes.matrix import usable_columns
from codesearch.core.arrays import Array

_NEIGHBOURS = 6


def likeness_graph(distances: Array) -> nx.Graph:
    """Joins each class to its nearest ones; the closer, the heavier the edge."""
    nearest = np.argsort(distances, axis=1, kind="stable")[:, : _NEIGHBOURS + 1]
    scale = float(np.median(np.take_along_axis(distances, nearest[:, 1:], axis=1))) or 1.0
    graph = nx.Graph()
    graph.add_nodes_from(range(len(distances)))
    graph.add_weighted_edges_from(
        (first, second, float(np.exp(-distances[first, second] / scale)))
        for first, row in enumerate(nearest.tolist())
        for second in row
        if first != second
    )
    return graph


def cut_columns(graph: nx.Graph, n_columns: int, rng: np.random.Generator) -> Array:
    """Up to `n_columns` columns × classes that keep alike classes on one side.

    They come from two recursive bisections, coarse cuts first.
    """
    columns: list[Array] = []
    groups = [list(graph), list(graph)]
    for group in groups:
        if len(columns) >= 2 * n_columns:
            break
        part = nx.Graph()  # A subgraph view would iterate in the order of a set.
        part.add_nodes_from(group)
        part.add_edges_from(edge for edge in graph.edges(group, data=True) if edge[1] in part)
        sides = nx.community.kernighan_lin_bisection(part, seed=int(rng.integers(2**31)))
        column = np.zeros(len(graph), np.int8)
        column[list(sides[0])], column[list(sides[1])] = 1, -1
        columns.append(column)
        groups.extend(sorted(side) for side in sides if len(side) > 1)
    return usable_columns(np.array(columns))[:n_columns]
