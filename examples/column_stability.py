"""Section 4.2 of the stability paper: a column that groups neighbours has the lower δ.

Four Gaussian classes of 100 rows lie at the corners of a rectangle. One column joins the close
pairs; the other splits them.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure

from codesearch import ECOCClassifier, KernelSVM, stability

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", default="column_stability.png")
given = parser.parse_args()

CENTRES = np.array([[0, 0], [0, 3], [6, 0], [6, 3]])
COLUMNS = {"splits neighbours": [1, -1, 1, -1], "groups neighbours": [1, 1, -1, -1]}
rng, y, fractions = np.random.default_rng(0), np.repeat(np.arange(4), 100), []
for _ in range(30):
    X = CENTRES[y] + rng.normal(size=(400, 2))
    model = ECOCClassifier(KernelSVM(C=10), np.transpose(list(COLUMNS.values()))).fit(X, y)
    found = stability(model, X, y)
    fractions.append(found.column_shares * found.delta_normalized * len(COLUMNS))

figure = Figure(figsize=(9, 3.5), layout="constrained")
data_ax, delta_ax = figure.subplots(1, 2)
for c in range(4):
    data_ax.scatter(*X[y == c].T, s=8, label=f"class {c + 1}")
data_ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, columnspacing=0.3)
delta_ax.plot(fractions, ".-", label=list(COLUMNS))
delta_ax.set(xlabel="draw", ylabel="support-vector fraction", ylim=(0, None))
delta_ax.legend()
figure.savefig(given.out)

for name, mean in zip(COLUMNS, np.mean(fractions, axis=0), strict=True):
    print(f"The column that {name}: {mean:.3f} of the rows are support vectors")
print(f"Grouping is lower in {sum(grouped < split for split, grouped in fractions)} of 30 draws")
