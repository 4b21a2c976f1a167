"""Design the coding matrix of a multiclass classifier (ECOC) by search.

The public names are those in `__all__` here, in `codesearch.terms` and in `codesearch.plots`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from codesearch.storage.old_modules import register_old_modules

__version__ = "0.3.0"

# Each name is imported when first used, so that `codesearch --help` loads no NumPy.
_HOMES = {
    "HMLSVM": "learners.hmlsvm.hmlsvm",
    "Candidate": "scoring.candidate",
    "DataWarning": "core.errors",
    "ECOCClassifier": "model.classifier",
    "ECOCSearch": "runs.estimator",
    "Evaluator": "selection.evaluator",
    "Features": "data.features",
    "InputError": "core.errors",
    "KernelSVM": "learners.svm",
    "LinearSVM": "learners.svm",
    "OutputCodeClassifier": "model.output_code",
    "RidgeSVM": "learners.ridge.least_squares",
    "View": "views.view",
    "compare": "batch.compare_estimators",
    "design": "codes.named",
    "export": "storage.export_file",
    "hamming_distances": "codes.distances",
    "load": "storage.classifier_file",
    "repair": "codes.repair",
    "run_batch": "batch.runner",
    "save": "storage.classifier_file",
    "save_matrix": "storage.matrix_file",
    "stability": "model.stability",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from codesearch.batch.compare_estimators import compare as compare
    from codesearch.batch.runner import run_batch as run_batch
    from codesearch.codes.distances import hamming_distances as hamming_distances
    from codesearch.codes.named import design as design
    from codesearch.codes.repair import repair as repair
    from codesearch.core.errors import DataWarning as DataWarning
    from codesearch.core.errors import InputError as InputError
    from codesearch.data.features import Features as Features
    from codesearch.learners.hmlsvm.hmlsvm import HMLSVM as HMLSVM
    from codesearch.learners.ridge.least_squares import RidgeSVM as RidgeSVM
    from codesearch.learners.svm import KernelSVM as KernelSVM
    from codesearch.learners.svm import LinearSVM as LinearSVM
    from codesearch.model.classifier import ECOCClassifier as ECOCClassifier
    from codesearch.model.output_code import OutputCodeClassifier as OutputCodeClassifier
    from codesearch.model.stability import stability as stability
    from codesearch.runs.estimator import ECOCSearch as ECOCSearch
    from codesearch.scoring.candidate import Candidate as Candidate
    from codesearch.selection.evaluator import Evaluator as Evaluator
    from codesearch.storage.classifier_file import load as load
    from codesearch.storage.classifier_file import save as save
    from codesearch.storage.export_file import export as export
    from codesearch.storage.matrix_file import save_matrix as save_matrix
    from codesearch.views.view import View as View


def __getattr__(name: str) -> Any:
    if name in ("plots", "terms"):
        return import_module(f"codesearch.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'codesearch' has no attribute {name!r}")
    return getattr(import_module(f"codesearch.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


register_old_modules(__getattr__)
