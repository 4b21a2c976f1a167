import numpy as np
import pytest
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression

from codesearch import design
from codesearch.codes.decoders.catalog import decoder_for
from codesearch.codes.decoders.decoding import best_inverse_temperature
from codesearch.codes.decoders.lda import _Gaussians
from codesearch.codes.decoders.losses import LOSSES
from codesearch.codes.decoders.regression import _Axes, _Regression
from codesearch.codes.matrix import CodingMatrix
from codesearch.core.names import DECODERS

# With these margins, u is (2, −0.5, ·), (−2, ·, 1) and (·, 0.5, −1) for the three codewords.
OVO, MARGINS = CodingMatrix.of(design("ovo", 3)), np.array([[2.0], [-0.5], [1.0]])


@pytest.mark.parametrize(
    ("name", "loss", "expected"),
    [
        ("voting", "hinge", [-1, -1, -1]),
        ("hamming", "hinge", [1.5, 1.5, 1.5]),
        ("laplacian", "hinge", [0.5, 0.5, 0.5]),
        ("euclidean", "hinge", [1 + 2.25 + 1, 9 + 0.25 + 0, 4 + 0.25 + 4]),
        ("attenuated-euclidean", "hinge", [3.25, 9, 4.25]),
        ("loss-based", "hinge", [1.25 / 3, 2 / 3, 1.75 / 3]),
        ("loss-weighted", "hinge", [0.375, 0.75, 0.625]),
        ("loss-weighted", "linear", [0.125, 0.75, 0.625]),
        ("loss-weighted", "quadratic", [0.8125, 2.25, 1.0625]),
        ("loss-weighted", "hamming", [0.5, 0.5, 0.5]),
        ("loss-weighted", "exponential", [0.44601, 1.93923, 0.83120]),
        ("loss-weighted", "logistic", [0.39710, 0.88011, 0.64465]),
        ("loss-weighted", "squareplus", [2.53100, 10.01871, 5.03722]),
    ],
)
def test_each_decoder_by_hand(name, loss, expected):
    np.testing.assert_allclose(
        decoder_for(OVO, name, loss).losses(MARGINS)[:, 0], expected, atol=2e-5
    )


@pytest.mark.parametrize(
    ("name", "expected"),
    [("voting", [-2, -1, -1]), ("hamming", [1, 1, 1.5]), ("laplacian", [2 / 5, 1 / 3, 2 / 4])],
)
def test_the_counting_decoders_differ_where_codewords_have_different_zeros(name, expected):
    code = CodingMatrix.of(np.array([[1, 1, -1], [0, 0, 1], [-1, 0, 1]]))
    np.testing.assert_allclose(
        decoder_for(code, name, "hinge").losses(np.ones((3, 1)))[:, 0], expected, atol=2e-6
    )


@pytest.mark.parametrize("name", ["voting", "hamming", "laplacian"])
def test_ties_break_by_margin_whatever_the_class_order(name):
    for order in ([0, 1, 2], [2, 0, 1], [1, 2, 0]):
        decoder = decoder_for(CodingMatrix.of(OVO.entries[order]), name, "hinge")
        assert order[np.argmin(decoder.losses(MARGINS))] == 0


@pytest.mark.parametrize("name", DECODERS)
@pytest.mark.parametrize("loss", LOSSES)
def test_each_codeword_decodes_to_its_own_class(name, loss):
    for code in ("ovo", "ova", "dense", "sparse", "ordinal"):
        entries = design(code, 6)
        losses = decoder_for(CodingMatrix.of(entries), name, loss).losses(entries.T * 1.0)
        assert np.argmin(losses, axis=0).tolist() == list(range(6))


def test_sharpness_recovers_the_one_that_made_the_labels():
    rng = np.random.default_rng(0)
    losses = rng.normal(size=(4, 20_000))
    classes = np.argmax(-2.5 * losses + rng.gumbel(size=losses.shape), axis=0)
    assert best_inverse_temperature(losses, classes, np.ones(20_000)) == pytest.approx(
        2.5, rel=0.03
    )


def test_the_regression_matches_scikit_learn(blobs):
    X, y = blobs(4, 100)
    logits = ridge_logits(X.T, 4, y, strength=2.0)
    table = np.c_[X - X.mean(axis=0), np.ones(400)]
    expected = LogisticRegression(C=0.5, fit_intercept=False).fit(table, y).predict_proba(table)
    np.testing.assert_allclose(softmax(logits, axis=0).T, expected, atol=0.02)


def test_discriminant_analysis_in_chunks_matches_scikit_learn(blobs):
    X, y = blobs(4, 100)
    chunks = [(X[rows].T, y[rows], np.ones(len(rows))) for rows in np.split(np.arange(350), [90])]
    chances = softmax(_Gaussians(chunks, 4).logits(X.T, ridge=0.0), axis=0).T
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(X[:350], y[:350]).predict_proba(X)
    np.testing.assert_allclose(chances, expected, atol=1e-6)


def ridge_logits(features, n_classes, classes, strength):
    """The logits of the learned decoder's regression, with no prior."""
    rotated = (axes := _Axes(features)).rotated(features)
    prior = np.zeros((n_classes, len(classes)), "f4")
    return (
        _Regression(rotated, prior, classes, np.ones(len(classes)), axes).fit(strength)[1] @ rotated
    )
