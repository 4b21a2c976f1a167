"""Classes form a tree, and a mistake costs the length of the path between the two.

`class_tree` reads the tree from labels such as "animal/bird/crow". Return any networkx tree of
your own instead, with the labels among its nodes.
"""

from functools import cache
from itertools import accumulate

import networkx as nx
import numpy as np

from codesearch import Candidate


def class_tree(labels: tuple[str, ...]) -> nx.Graph:
    tree = nx.Graph()
    for label in labels:
        ancestry = accumulate(label.split("/"), lambda path, part: f"{path}/{part}")
        nx.add_path(tree, ["(root)", *ancestry])
    return tree


@cache
def path_lengths(labels: tuple[str, ...]) -> np.ndarray:
    lengths = dict(nx.all_pairs_shortest_path_length(class_tree(labels)))
    return np.array([[lengths[true][answer] for answer in labels] for true in labels])


def objective(candidate: Candidate) -> float:
    confusion = candidate.training.smoothed_confusion
    lengths = path_lengths(tuple(map(str, candidate.classes)))
    return float((confusion * lengths).sum() / confusion.sum())
