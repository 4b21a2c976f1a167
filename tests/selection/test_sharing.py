import threading

import numpy as np
import pytest
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel

from codesearch import ECOCSearch, KernelSVM, design
from codesearch.codes.matrix import ColumnConfig
from codesearch.core.threads import thread_map
from codesearch.learners.kernel.gram import LaplacianRows, QuickRows, gram_matrix
from codesearch.learners.kernel.kernels import Kernel, Points
from codesearch.learners.trainer import Resources, TrainingSet
from codesearch.training.dense.cross_fitting import Trainers


@pytest.mark.parametrize(
    ("source", "reference"), [(QuickRows, rbf_kernel), (LaplacianRows, laplacian_kernel)]
)
@pytest.mark.parametrize("n_features", [7, 40])
def test_a_gram_matrix_of_several_tiles_is_scikit_learns(source, reference, n_features):
    X, gamma = np.random.default_rng(0).normal(size=(1001, n_features)), 0.7 / n_features
    gram = gram_matrix(source.of(Points.of(X), Kernel("rbf", gamma)), np.ones(len(X)), 2)
    np.testing.assert_allclose(gram, reference(X, gamma=gamma), atol=2e-6)


def test_trainers_that_differ_in_c_alone_share_a_gram_matrix(blobs):
    X, y = blobs()
    data = TrainingSet(X[np.argsort(y)], np.sort(y), np.ones(len(y)), 5)
    shared = Trainers.on(data, None, KernelSVM(), Resources(), 0)

    def trained(trainers, C, gamma):
        trainer = trainers.of(ColumnConfig("standard", "rbf", (("C", C), ("gamma", gamma))))
        return trainer, np.hstack([f.duals for f in trainer.train_all(design("ova", 5).T)])

    first, (second, duals) = trained(shared, 1, 0.2)[0], trained(shared, 9, 0.2)
    assert second.gram is first.gram is not trained(shared, 1, 0.3)[0].gram
    alone = Trainers.on(data, None, KernelSVM(), Resources(), 0)
    assert np.array_equal(duals, trained(alone, 9, 0.2)[1])


def test_nested_tasks_use_all_the_threads_and_no_more():
    working, most, pair = set(), [], threading.Barrier(2, timeout=30)

    def inner(number):
        working.add(threading.get_ident())
        pair.wait()
        most.append(len(working))
        working.discard(threading.get_ident())
        return number

    def outer(count):
        return sum(thread_map(inner, range(count), 2))

    assert list(thread_map(outer, [0, 6], 2)) == [0, 15]
    assert sum(thread_map(outer, [4, 4, 4], 2)) == 18
    assert max(most) == 2


def test_on_many_rows_the_random_codes_are_left_out(blobs):
    X, y = blobs(8, 120, spread=2)
    settings = {"learner": "rbf", "C": 4, "views": "standard,ranked", "max_evaluations": 5}
    few, many = (ECOCSearch(memory=m, **settings).fit(X, y) for m in ("1GB", "8MB"))
    assert {"dense", "sparse", "ovo", "ova"} <= {line["code"] for line in few.comparison_}
    codes = {line["code"] for line in many.comparison_}
    assert {"ovo", "ova"} <= codes and not {"dense", "sparse"} <= codes
