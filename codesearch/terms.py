"""Terms to build objectives from. Lower is better.

>>> objective = holdout_error + 0.01 * delta_normalized  # a weighted sum
>>> objective = (smoothed_error, cost)  # a tuple asks for a front
"""

from operator import attrgetter

from codesearch.objectives.terms import Term, _closeness, _constant, _Operation, closeness

__all__ = [
    "Term",
    "closeness",
    "cost",
    "delta",
    "delta_normalized",
    "holdout_error",
    "min_distance",
    "n_columns",
    "smoothed_error",
    "training_error",
]

# Pickles name these by this public module, so that the one which defines them may move.
for _part in (Term, _Operation, _closeness, _constant):
    _part.__module__ = __name__

training_error = Term(attrgetter("training_error"))
smoothed_error = Term(attrgetter("smoothed_error"))
holdout_error = Term(attrgetter("holdout.smoothed_error"))
delta = Term(attrgetter("delta"))
delta_normalized = Term(attrgetter("delta_normalized"))
min_distance = Term(attrgetter("min_distance"))  # Higher is better, so subtract it.
n_columns = Term(attrgetter("n_columns"))
cost = Term(attrgetter("cost"))
