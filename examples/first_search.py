"""Search for a linear code with as many columns as classes, and draw it beside its rivals."""

import argparse

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits

from codesearch import ECOCSearch, plots

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", nargs="?", help="an .npz file with X and y; digits without one")
parser.add_argument("--out", default="first_search.png")
given = parser.parse_args()

X, y = (np.load(given.data)[name] for name in "Xy") if given.data else load_digits(return_X_y=True)
length = len(np.unique(y))
search = ECOCSearch("linear", n_columns=length, max_evaluations=3000, refit=False).fit(X, y)

figure = Figure(figsize=(9, 2.8), layout="constrained")
left, right = figure.subplots(1, 2)
plots.plot_matrix(search.best_matrix_, search.classes_, ax=left)
equally_long = [line for line in search.comparison_ if line["fits_limits"]]
plots.plot_comparison(equally_long, ax=right).set_title(f"{length} linear columns each")
figure.savefig(given.out)
