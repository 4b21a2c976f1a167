import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.svm import SVC

from codesearch import (
    HMLSVM,
    ECOCClassifier,
    InputError,
    KernelSVM,
    LinearSVM,
    design,
    load,
    save,
    stability,
)
from codesearch.codes.matrix import CodingMatrix, ColumnConfig
from codesearch.core.names import VIEWS
from codesearch.storage.documents import checksum

EXTRAS = CodingMatrix(
    design("ova", 4),
    np.arange(4),
    configs=tuple(ColumnConfig(gamma_factor=factor) for factor in (4.0, 1.0, 4.0, 1.0)),
    class_offsets=np.arange(4.0),
)
IN_VIEWS = CodingMatrix.of(design("dense", 4, len(VIEWS))).configured(
    list(map(ColumnConfig, VIEWS))
)
MODELS = {
    "rbf": ECOCClassifier(scale=True, class_weight="balanced"),
    "poly": ECOCClassifier(KernelSVM(kernel="poly", degree=2), "ova", costs=1 - np.eye(4)),
    "learned": ECOCClassifier(LinearSVM(), "dense", decoder="learned"),
    "lda": ECOCClassifier(LinearSVM(), "dense", decoder="lda"),
    "trees": ECOCClassifier(HMLSVM(), "sparse", decoder="voting"),
    "subclass": ECOCClassifier(LinearSVM(), "subclass"),
    "extras": ECOCClassifier(code=EXTRAS),
    "views": ECOCClassifier(code=IN_VIEWS, scale=True),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_comes_back_whole(name, blobs, tmp_path):
    X, y = blobs(4, 60)
    model = clone(MODELS[name]).fit(X, y)
    save(model, tmp_path)
    loaded = load(tmp_path)
    assert np.array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert np.array_equal(loaded.decision_function(X), model.decision_function(X))
    assert stability(loaded, X, y).delta == stability(model, X, y).delta
    assert np.array_equal(clone(loaded).fit(X, y).predict(X), model.predict(X))


@pytest.mark.parametrize("form", ["sparse", "frame"])
def test_sparse_rows_text_features_and_object_labels(form, blobs, tmp_path):
    X, y = blobs(3)
    X = (
        sparse.csr_array(X)
        if form == "sparse"
        else pd.DataFrame({"x": X[:, 0], "t": y.astype(str)})
    )
    model = ECOCClassifier(scale=True).fit(X, np.array(["=1", "007", "NA"], dtype=object)[y])
    save(model, tmp_path)
    assert load(tmp_path).classes_.dtype == object
    assert np.array_equal(load(tmp_path).predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(
    "folder", sorted(Path(__file__).parent.glob("stored/*/*")), ids=lambda path: path.name
)
def test_what_every_format_version_stored_still_opens_and_gives_its_answers(folder, cli):
    shutil.copytree(folder, "copy")
    cli("show copy")
    with np.load(folder / "expected.npz") as expected:
        np.testing.assert_allclose(
            load(folder).predict_proba(expected["X"]), expected["chances"], atol=1e-4
        )


@pytest.fixture
def saved(blobs, tmp_path):
    save(ECOCClassifier().fit(*blobs()), tmp_path)
    return tmp_path


def test_a_model_is_replaced_only_when_asked(saved, blobs):
    other = ECOCClassifier(code="ova").fit(*blobs())
    with pytest.raises(InputError, match="overwrite=True"):
        save(other, saved)
    save(other, saved, overwrite=True)
    assert load(saved).code == "ova"
    assert len(list(saved.glob("*.npz"))) == 1


def test_a_foreign_learner_is_never_pickled(blobs, tmp_path):
    with pytest.raises(InputError, match="plain arrays"):
        save(ECOCClassifier(SVC()).fit(*blobs()), tmp_path / "model")
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("pattern", ["model.json", "*.npz"])
@pytest.mark.parametrize(
    "damage", [lambda b: b[:-40], lambda b: b"", lambda b: b.replace(b"5", b"4"), lambda b: b"[]"]
)
def test_damage_is_noticed(saved, pattern, damage):
    (path,) = saved.glob(pattern)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match="damaged"):
        load(saved)


def test_parts_that_do_not_fit_are_noticed_despite_a_right_checksum(saved):
    document = json.loads((saved / "model.json").read_text())
    document["columns"][0]["learner"] = "os.system"
    content = {k: v for k, v in document.items() if k not in ("format", "format_version", "sha256")}
    (saved / "model.json").write_text(json.dumps(document | {"sha256": checksum(content)}))
    with pytest.raises(InputError, match=r"damaged.*os\.system"):
        load(saved)


def test_a_newer_format_asks_for_an_upgrade(saved):
    document = json.loads((saved / "model.json").read_text())
    (saved / "model.json").write_text(json.dumps(document | {"format_version": 99}))
    with pytest.raises(InputError, match="Upgrade"):
        load(saved)
