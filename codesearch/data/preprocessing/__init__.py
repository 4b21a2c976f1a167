"""Turn arrays, sparse matrices and tables into the numbers that the learners train on."""

from codesearch.data.preprocessing.preprocessor import Preprocessor

__all__ = ["Preprocessor"]
