"""A model in integers, as a board computes it, and what it takes there."""
