"""A setting is declared once, and everything else follows from that."""

import inspect
from dataclasses import FrozenInstanceError, fields, replace

import pytest

from codesearch import HMLSVM, ECOCClassifier, ECOCSearch, InputError, KernelSVM, LinearSVM
from codesearch.api.runs.from_flags import plain_settings
from codesearch.core.declarations import SearchParameters
from codesearch.core.options import RunOptions
from codesearch.training.settings import Settings


def test_the_estimator_has_and_documents_each_setting():
    names = [one.name for one in fields(SearchParameters)] + ["verbose"]
    assert list(inspect.signature(ECOCSearch).parameters) == names
    assert all(f"\n{name} : " in inspect.getdoc(ECOCSearch) for name in names)
    assert repr(ECOCSearch("rbf", C=2)) == "ECOCSearch(C=2, learner='rbf')"


def test_flags_give_their_settings():
    assert vars(plain_settings(RunOptions())) == vars(Settings(n_jobs=-1))
    given = plain_settings(RunOptions(columns=5, no_scale=True, time=3.0, seed=2, int8=True))
    assert vars(given) == vars(
        Settings(n_columns=5, scale=False, max_time=3, random_state=2, int8=True, n_jobs=-1)
    )


def test_checked_settings_change_only_by_a_checked_copy():
    with pytest.raises(FrozenInstanceError):
        Settings().C = 1
    assert replace(Settings("rbf"), C=1).learner == "rbf"
    with pytest.raises(InputError, match="patience is 0"):
        replace(Settings(), patience=0)


@pytest.mark.parametrize("kind", [ECOCSearch, ECOCClassifier, KernelSVM, LinearSVM, HMLSVM])
def test_fit_takes_only_x_and_y_by_position(kind):
    with pytest.raises(TypeError, match="positional"):
        kind().fit([[0], [1]], [0, 1], [1, 1])
