"""The classifier, the search estimator, and all else that a user calls."""
