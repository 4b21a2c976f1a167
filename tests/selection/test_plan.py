"""The plan as a table: from settings and a shape of data to each decision."""

from dataclasses import FrozenInstanceError, replace
from operator import attrgetter

import pytest
from sklearn.naive_bayes import GaussianNB

from codesearch.core.errors import InputError
from codesearch.core.names import VIEWS
from codesearch.training.dense.plan import make_plan
from codesearch.training.settings import Settings
from codesearch.training.shape import DataShape

CLASSICAL = ("ovo", "ova", "decoc", "dense", "sparse")


def planned(n_rows=1000, n_features=20, n_classes=8, shape=(), **settings):
    data = replace(DataShape(n_rows, n_features, n_classes, n_rows), **dict(shape))
    return make_plan(Settings(**{"memory": "1GB"} | settings), data)


@pytest.mark.parametrize(
    ("case", "learners", "views"),
    [
        ({}, ["kernel"], ["standard", "whitened", "ranked", "curved"]),
        ({"gamma": 0.1}, ["rbf"], ["standard"]),
        ({"scale": False}, ["kernel"], ["standard"]),
        ({"learner": "linear", "views": "ranked"}, ["linear"], ["ranked"]),
        ({"learner": GaussianNB()}, ["GaussianNB"], ["standard"]),
        ({"n_features": 1}, ["kernel"], ["standard", "ranked"]),
        ({"shape": {"n_nonzeros": 3}}, ["kernel"], ["standard"]),
        ({"n_classes": 201, "n_rows": 5000}, ["linear"], ["standard"]),
        ({"n_rows": 200_001}, ["linear"], ["standard"]),
        ({"n_rows": 200_001, "learner": "hmlsvm"}, ["hmlsvm"], VIEWS[:4]),
        ({"max_size": "16KB"}, ["linear", "hmlsvm", "kernel"], VIEWS[:3]),
        ({"max_cost": 700}, ["linear", "hmlsvm"], VIEWS[:4]),
        ({"max_cost": 300}, ["linear"], ["standard"]),
    ],
)
def test_learners_and_the_views_of_the_last(case, learners, views):
    plan = planned(**case)
    assert [one.name for one in plan.learners] == learners
    assert list(plan.learners[-1].views) == list(views)


@pytest.mark.parametrize(
    ("case", "starts", "rivals"),
    [
        ({}, ("ova", "ovo"), (*CLASSICAL[:3], "ovo+ova")),
        ({"learner": "hmlsvm"}, ("ova", "dense"), CLASSICAL),
        ({"metric": "mae", "max_columns": 9}, ("ova", "ovo"), ("ordinal", *CLASSICAL)),
        ({"n_classes": 40}, ("ova",), (*CLASSICAL[:3], "ovo+ova")),
        ({"n_classes": 201, "learner": "rbf", "n_rows": 3000}, ("ova",), CLASSICAL[1:]),
        ({"n_rows": 10_000}, ("ova", "ovo"), (*CLASSICAL[:3], "ovo+ova")),
        ({"shape": {"n_groups": 12}}, ("ova", "ovo"), (*CLASSICAL, "ovo+ova", "ova-views")),
        ({"objective": "literal"}, (), (*CLASSICAL, "ovo+ova")),
        ({"max_size": "16KB"}, ("ova", "ovo", "decoc"), ("ova",)),
        ({"code": "ova"}, (), ()),
    ],
)
def test_starts_and_rivals(case, starts, rivals):
    learner = planned(**case).learners[-1]
    assert (learner.starts, learner.rivals) == (starts, rivals)


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ({}, {"rows.sample": 1000, "rows.n_searched": 667, "rows.is_capped": False}),
        ({"n_rows": 50_000}, {"rows.sample": 15_325, "rows.search": 2590, "time.searched_by": 0.4}),
        ({"n_rows": 50_000, "learner": "linear"}, {"rows.sample": 20_000, "rows.held_out": None}),
        ({"memory": "1MB"}, {"rows.sample": 478}),
        ({}, {"chooser": "check rows", "brier_share": 1, "search.patience": 1, "most_views": 2}),
        ({"learner": "rbf"}, {"search.patience": 2, "most_views": None}),
        ({"n_jobs": 2}, {"learns_ahead": True}),
        ({"n_jobs": 2, "max_time": 9}, {"learns_ahead": False}),
        ({"metric": "f1"}, {"brier_share": 0.5}),
        ({"shape": {"n_groups": 59}}, {"chooser": "fallback", "rows.held_out": None}),
        ({"shape": {"n_groups": 60}}, {"chooser": "check rows"}),
        ({"objective": min}, {"chooser": "objective", "most_views": 1, "search.patience": 10}),
        ({"patience": 4, "population": 3}, {"search.patience": 4, "search.population": 3}),
        ({}, {"max_evaluations": 15_000, "lengths": (3, 30), "starts_from_designs": False}),
        ({"max_time": 5}, {"max_evaluations": float("inf")}),
        ({"n_columns": 7}, {"lengths": (7, 7), "starts_from_designs": True}),
        ({}, {"student_views": (), "prototype_views": ()}),
        ({"learner": "linear"}, {"student_views": ("standard",), "prototype_views": ()}),
        ({"learner": "linear", "n_rows": 100}, {"student_views": ()}),
        ({"learner": "hmlsvm", "max_size": "8KB"}, {"student_views": (), "prototype_views": ()}),
        ({"max_size": "8KB"}, {"prototype_views": VIEWS[1:4], "max_evaluations": 200}),
        ({"max_size": "8KB", "refit": False}, {"student_views": (), "max_evaluations": 15_000}),
        ({"max_size": 500}, {"max_evaluations": 15_000, "starts_from_designs": True}),
    ],
)
def test_the_other_decisions(case, expected):
    plan = planned(**case)
    assert {name: attrgetter(name)(plan) for name in expected} == expected


@pytest.mark.parametrize(
    ("case", "pooled"),
    [
        ({}, ("ova", "ovo")),
        ({"n_classes": 40}, ("ova",)),
        ({"max_columns": 9}, ()),
        ({"decoder": "voting"}, ()),
        ({"learner": "rbf"}, ()),
        ({"shape": {"n_groups": 12}}, ()),
    ],
)
def test_what_is_pooled(case, pooled):
    assert planned(**case).learners[-1].pooled == pooled


def test_a_plan_is_frozen_and_refuses_what_cannot_work():
    with pytest.raises(FrozenInstanceError):
        planned().rows.sample = 5
    with pytest.raises(InputError, match="too few to tell 8 classes apart"):
        planned(n_columns=2)
    with pytest.raises(InputError, match="cost of GaussianNB is unknown"):
        planned(learner=GaussianNB(), max_cost=100)
