"""Search for ten linear columns that read digits, and draw the code beside its rivals."""

import argparse

from matplotlib.figure import Figure
from sklearn.datasets import load_digits

from codesearch import ECOCSearch, plots

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", default="first_search.png")
given = parser.parse_args()

search = ECOCSearch("linear", n_columns=10, max_evaluations=3000).fit(*load_digits(return_X_y=True))

figure = Figure(figsize=(9, 2.8), layout="constrained")
left, right = figure.subplots(1, 2)
plots.plot_matrix(search.best_matrix_, search.classes_, ax=left).set_ylabel("digit")
ten_columns = [line for line in search.comparison_ if line["fits_limits"]]
plots.plot_comparison(ten_columns, ax=right).set_title("Ten linear columns each")
figure.savefig(given.out)
