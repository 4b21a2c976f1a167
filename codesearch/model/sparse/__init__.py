"""A code of sparse linear columns, for single classes and for groups of them."""
