import numpy as np

from codesearch import ECOCSearch
from codesearch.files import examples
from codesearch.files.examples import example_dataset


def test_on_the_pumps_a_searched_code_of_several_views_beats_every_classical_one():
    data, new = example_dataset("pumps"), examples._pumps(np.random.default_rng(1))
    search = ECOCSearch().fit(data.X, data.y)
    winner, *rivals = search.comparison_
    assert winner["code"] == "searched" and len(winner["views"]) > 1
    assert 1 - search.score(new.X, new.y) < min(one["check_score"] for one in rivals)
