import numpy as np

from codesearch import ECOCSearch
from codesearch.data.readers import example_dataset, examples


def test_on_the_pumps_a_searched_code_of_two_views_beats_every_classical_one():
    data, new = example_dataset("pumps"), examples._pumps(np.random.default_rng(1))
    search = ECOCSearch().fit(data.X, data.y)
    winner, *rivals = search.comparison_
    assert winner["code"] == "searched" and {"ranked", "whitened"} <= winner["views"].keys()
    assert all(one["difference"] > 2 * one["difference_se"] for one in rivals)
    assert 1 - search.score(new.X, new.y) < min(one["check_score"] for one in rivals)
