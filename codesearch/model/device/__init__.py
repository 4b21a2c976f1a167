"""A model in integers, as a board computes it."""
