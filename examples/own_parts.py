"""A move, a method and a decoder of your own. The file also serves on the command line:

codesearch optimize --example digits --moves own_parts.py --decoder own_parts.py
"""

import numpy as np
from sklearn.datasets import load_digits

from codesearch import ECOCSearch, repair


def swap_rivals(site, rng):
    """A move: two classes that the matrix confuses trade their entries in one column."""
    pair = [site.first, site.second]
    site.signs[pair] = site.signs[pair[::-1]]
    return site.signs


moves = [swap_rivals, "pair"]


def method(search):
    """A method: each generation changes one entry of the best matrix, twenty times over."""
    rng, best = search.rng, search.population[0]
    search.focus(best.columns)  # Its neighbours are then scored by their difference.
    for _ in range(20):
        matrix = best.matrix
        matrix[tuple(rng.integers(matrix.shape))] = rng.integers(-1, 2)
        search.score_matrix(repair(matrix, random_state=rng))


def decoder(matrix, margins):
    """A decoder: minus the cosine between the squashed margins and each codeword."""
    return -np.tanh(margins) @ matrix.T / np.linalg.norm(matrix, axis=1)


if __name__ == "__main__":
    X, y = load_digits(return_X_y=True)
    for name, part in {"moves": moves, "method": method, "decoder": decoder}.items():
        search = ECOCSearch("rbf", C=10, gamma=0.01, max_evaluations=40, **{name: part})
        search.fit(X[:150], y[:150])
        print(f"own {name}: accuracy {search.score(X[150:], y[150:]):.1%} on other rows")
