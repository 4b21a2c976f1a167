"""Exported models answer as Python does."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel

from codesearch import HMLSVM, ECOCClassifier, KernelSVM, LinearSVM, design, load
from codesearch.codes.decoders.catalog import DECODERS
from codesearch.codes.decoders.losses import LOSSES
from codesearch.codes.matrix import CodingMatrix, ColumnConfig
from codesearch.core.names import VIEWS
from codesearch.exporting.program import Program
from codesearch.learners.kernel.kernels import dense
from codesearch.learners.views import linear
from codesearch.model.dense.rounding import rounded
from codesearch.model.model import with_scorer

STORED = Path(__file__).parents[1] / "storage/stored/1"
LEARNERS = {
    "linear": LinearSVM(),
    "rbf": KernelSVM(C=10),
    "laplacian": KernelSVM(kernel="laplacian"),
    "poly": KernelSVM(kernel="poly", coef0=1.0),
    "linear kernel": KernelSVM(kernel="linear"),
    "trees": HMLSVM(n_trees=2),
    "paper's trees": HMLSVM(algorithm="paper"),
}


def kernel_tables(model):
    return next(step.tables for step in Program.of(model).steps if step.kind == "kernel")


@pytest.fixture(scope="module")
def data(blobs):
    X, y = blobs(rows=90)
    return X[:200], y[:200], X[200:]


def in_views(views):
    """Twelve columns, whose views take turns."""
    configs = [ColumnConfig(views[place % len(views)]) for place in range(12)]
    return CodingMatrix.of(design("dense", 5, 12)).configured(configs)


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_in_every_view(learner, int8, data, assert_agrees):
    X, y, new = data
    model = ECOCClassifier(LEARNERS[learner], in_views(VIEWS), scale=True).fit(X, y).model_
    assert len(model.scorer.column_sets) == len(VIEWS)
    model = rounded(model) if int8 else model
    # The manual allows either class where two tie to seven digits.
    losses = np.sort(model.table(new, lambda answers: answers.losses), axis=1)
    # An exact tie must go Python's way only where no margin has a last digit that may differ.
    is_whole = (abs(model.scorer.margins(model.preprocessor.transform(new))) == 1).all(axis=0)
    is_clear = (losses[:, 1] > (1 + 2e-7) * losses[:, 0]) | is_whole
    assert is_clear.mean() > 0.95
    assert_agrees(model, new[is_clear])


@pytest.mark.parametrize(
    ("decoder", "loss"),
    [(name, "squareplus") for name in DECODERS] + [("loss-based", name) for name in LOSSES],
)
def test_every_decoder_and_loss(decoder, loss, data, assert_agrees):
    X, y, new = data
    code = in_views(VIEWS[:2]) if decoder in ("learned", "lda") else "sparse"
    model = ECOCClassifier(LinearSVM(), code, decoder=decoder, loss=loss).fit(X, y).model_
    if decoder in ("learned", "lda"):
        shape = 5, 24 if decoder == "learned" else 12
        weights = np.random.default_rng(0).normal(size=shape) / 5
        fitted = replace(
            model.scorer.decoding.decoder, weights=weights, biases=weights[:, 0], blend=0.7
        )
        model = with_scorer(model, decoding=replace(model.scorer.decoding, decoder=fitted))
        assert_agrees(rounded(model), new)
    assert_agrees(model, new)


@pytest.mark.parametrize("code", ["ovo", "dense"])
def test_several_blocks_of_support_vectors_with_listed_or_dense_coefficients(
    code, blobs, assert_agrees
):
    X, y = blobs(spread=0.5)
    model = ECOCClassifier(KernelSVM(gamma=2), code).fit(X, y).model_
    tables = kernel_tables(model)
    assert tables["vectors"].shape[1] > 128
    assert ("starts" in tables) == (code == "ovo")
    assert_agrees(model, np.vstack([X + 0.3, 9 * X]))


def test_large_coefficients_that_cancel_keep_their_digits():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2000, 2)), np.arange(2000) % 2
    model = ECOCClassifier(KernelSVM(C=30, gamma=0.05), "ova").fit(X, y).model_
    bank, rows = model.scorer.column_sets[0].bank, X[:200].astype(np.float32)
    exact = bank.coefficients @ rbf_kernel(bank.vectors.astype(float), rows, gamma=0.05)
    np.testing.assert_allclose(bank.margins(rows), exact + bank.biases[:, None], atol=5e-3)
    sums = np.cumsum(dense(kernel_tables(model)["coefficients"]), axis=0)
    assert np.abs(sums).max() < abs(bank.coefficients).sum(axis=1).max() / 8


def test_tied_votes_are_broken_as_in_python(blobs, assert_agrees):
    X, y = blobs(n_classes=8, spread=0.3)
    classifier = ECOCClassifier(LinearSVM(), "ovo", decoder="voting").fit(X, y)
    losses = np.sort(classifier.class_losses(X), axis=1)
    assert (losses[:, 1] - losses[:, 0] < 1e-5).sum() > 10
    assert_agrees(classifier.model_, X)


def test_subclasses_costs_and_offsets(blobs, assert_agrees):
    X, y = blobs(n_classes=6, spread=3)
    costs = np.random.default_rng(0).uniform(1, 9, (3, 3)) * (1 - np.eye(3))
    model = ECOCClassifier(LinearSVM(), "subclass", costs=costs).fit(X, y % 3).model_
    assert len(model.scorer.code.entries) > 3
    code = replace(
        model.scorer.code, class_offsets=np.array([1.0, 0, -1])[model.scorer.code.row_classes]
    )
    decoding = replace(
        model.scorer.decoding, decoder=replace(model.scorer.decoding.decoder, code=code)
    )
    assert_agrees(with_scorer(model, decoding=decoding), X + 0.5)


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize(
    "learner", [LinearSVM(center=True), KernelSVM(gamma=0.3), HMLSVM()], ids=str
)
def test_features_near_a_million(learner, scale, data, assert_agrees):
    X, y, new = data
    new = (new + 1e6).astype(np.float32).astype(np.float64)
    new[::7, 1] = np.nan
    model = ECOCClassifier(learner, "ova", scale=scale).fit(X + 1e6, y).model_
    assert_agrees(model, new)
    if not scale:  # Only then does rounding meet the offset.
        assert_agrees(rounded(model), new)
    assert np.mean(rounded(model).predict(new) == model.predict(new)) > 0.95


@pytest.mark.parametrize("numbers", [[], ["label", "b"]])
def test_categories_missing_and_wild_values(numbers, blobs, assert_agrees):
    X, y = blobs(rows=120)
    X[3, 0], X[::9, 1] = 1e9, np.nan
    table = pd.DataFrame({"kind": np.array(["é", "", 'a"b', None])[y % 4]})
    table[numbers] = X[:, : len(numbers)]
    table["side"] = np.where(X[:, 2] > 0, "left", "right")
    model = ECOCClassifier(code="ova", scale=True).fit(table, np.array(list("vwxyz"))[y]).model_
    assert len(model.preprocessor.wild) == len(model.preprocessor.flagged) == bool(numbers)
    table.loc[::5, "side"] = "unseen"
    assert_agrees(model, table)


@pytest.mark.parametrize("learner", ["linear", "rbf", "poly"])
def test_sparse_rows_with_unused_features(learner, data, assert_agrees):
    X, y, new = data
    X, new = (sparse.csr_matrix(np.pad(a * (a > 0), ((0, 0), (1200, 1)))) for a in (X, new))
    new.data[::11] = np.nan
    model = ECOCClassifier(LEARNERS[learner], "ova", scale=True).fit(X, y).model_
    assert model.preprocessor.n_features_out == 4
    assert_agrees(rounded(model) if learner == "rbf" else model, new)


def test_wide_whitening_and_two_classes(data, assert_agrees, monkeypatch):
    X, y, new = data
    monkeypatch.setattr(linear, "_FULL_MATRIX_UP_TO", 2)
    code = CodingMatrix.of(np.array([[1], [-1]])).configured(ColumnConfig("whitened"))
    model = ECOCClassifier(KernelSVM(), code).fit(X + 5, y > 1).model_
    assert model.scorer.column_sets[0].view.back is not None
    assert_agrees(model, new + 5)


@pytest.mark.parametrize("folder", ["rbf", "trees", "lda", "learned", "run", "front/front/1"])
def test_models_of_the_first_release(folder, assert_agrees):
    model = load(STORED / folder).model_
    preprocessor, rng = model.preprocessor, np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(200, preprocessor.n_features_in)))
    for position, names in preprocessor.categories.items():
        rows[position] = rng.choice(names, len(rows))
    assert_agrees(model, rows)


@pytest.mark.parametrize("decoder", ["loss-weighted", "hamming", "euclidean"])
@pytest.mark.parametrize("power", [0.5, 1.4])
def test_weighted_columns_with_a_power(decoder, power, data, assert_agrees):
    X, y, new = data
    code = in_views(["curved", "whitened"])
    code = replace(code, column_weights=np.linspace(0.3, 2, 12) ** 1.5)
    classifier = ECOCClassifier(KernelSVM(10, power=power), code, decoder=decoder, scale=True)
    assert_agrees(classifier.fit(X, y).model_, np.vstack([X, new]))
