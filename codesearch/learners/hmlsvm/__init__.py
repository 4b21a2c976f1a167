"""Trees of linear SVMs: a kernel machine's accuracy at the cost of a few dot products."""

from codesearch.learners.hmlsvm.column import grow_column
from codesearch.learners.hmlsvm.estimator import HMLSVM
from codesearch.learners.hmlsvm.forest import Forest
from codesearch.learners.hmlsvm.settings import TreeSettings

__all__ = ["HMLSVM", "Forest", "TreeSettings", "grow_column"]
