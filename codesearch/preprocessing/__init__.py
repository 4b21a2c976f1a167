"""Turn arrays, sparse matrices and tables into the numbers that the learners train on."""

from codesearch.preprocessing.preprocessor import Preprocessor

__all__ = ["Preprocessor"]
