"""Section 4.1 of the stability paper: choose the RBF width from one fit for each value.

    python examples/kernel_width.py vowel.npz

As in the paper: one-vs-all, C = 10, σ from 0.1 to 4, features as they are, and a tenth of the
rows to train on with another tenth to test on. Without a file it uses the iris data, in halves.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split

from codesearch import ECOCClassifier, KernelSVM, stability
from codesearch.report.pictures import plot_sweep

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", nargs="?", help="an .npz file with X and y")
parser.add_argument("--share", type=float, help="of the rows, to train on and to test on")
parser.add_argument("--out", default="kernel_width.png")
given = parser.parse_args()

X, y = (np.load(given.data)[name] for name in "Xy") if given.data else load_iris(return_X_y=True)
share = given.share or (0.1 if given.data else 0.5)
X, X_test, y, y_test = train_test_split(
    X, y, train_size=share, test_size=share, stratify=y, random_state=0
)

lines = []
for sigma in np.arange(1, 41) / 10:
    model = ECOCClassifier(KernelSVM(C=10, gamma=sigma**-2), "ova").fit(X, y)
    found = stability(model, X, y)
    curves = {
        "stability": found.delta_normalized,
        "test error": 1 - model.score(X_test, y_test),
        "training error": found.training_error,
        "training error + stability": found.training_error + found.delta_normalized,
    }
    lines.append({"sigma": sigma, "C": 10, **curves})

figure = Figure(figsize=(9, 6.5), layout="constrained")
for ax, title in zip(figure.subplots(2, 2).flat, curves, strict=True):
    plot_sweep(lines, title, ax).set_title(title)
figure.savefig(given.out)

for title in ("training error + stability", "test error"):
    best = min(lines, key=lambda line: line[title])
    print(f"Lowest {title}: σ = {best['sigma']}, with a test error of {best['test error']:.1%}")
exact = [line["sigma"] for line in lines if line["training error"] == 0]
print(f"The training error is 0 up to σ = {max(exact, default=0)}")
