"""Design the coding matrix of a multiclass classifier (ECOC) by search.

The public names are those in `__all__` here, in `codesearch.terms` and in `codesearch.plots`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from codesearch.storage.old_modules import register_old_modules

__version__ = "0.4.0"

# Each name is imported when first used, so that `codesearch --help` loads no NumPy.
_HOMES = {
    "HMLSVM": "learners.hmlsvm.estimator",
    "Candidate": "training.dense.candidate",
    "DataWarning": "core.errors",
    "ECOCClassifier": "api.classifier",
    "ECOCSearch": "api.search",
    "Evaluator": "api.evaluator",
    "Features": "data.features",
    "InputError": "core.errors",
    "KernelSVM": "learners.svm",
    "LinearSVM": "learners.svm",
    "OutputCodeClassifier": "api.output_code",
    "RidgeSVM": "learners.ridge.estimator",
    "View": "learners.views.view",
    "compare": "api.batch.compare",
    "design": "codes.named",
    "example_jobs": "files.job_example",
    "export": "api.export",
    "hamming_distances": "codes.distances",
    "load": "api.saving",
    "repair": "codes.repair",
    "run_batch": "api.batch.runner",
    "save": "api.saving",
    "save_matrix": "storage.matrix_file",
    "stability": "api.stability",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from codesearch.api.batch.compare import compare as compare
    from codesearch.api.batch.runner import run_batch as run_batch
    from codesearch.api.classifier import ECOCClassifier as ECOCClassifier
    from codesearch.api.evaluator import Evaluator as Evaluator
    from codesearch.api.export import export as export
    from codesearch.api.output_code import OutputCodeClassifier as OutputCodeClassifier
    from codesearch.api.saving import load as load
    from codesearch.api.saving import save as save
    from codesearch.api.search import ECOCSearch as ECOCSearch
    from codesearch.api.stability import stability as stability
    from codesearch.codes.distances import hamming_distances as hamming_distances
    from codesearch.codes.named import design as design
    from codesearch.codes.repair import repair as repair
    from codesearch.core.errors import DataWarning as DataWarning
    from codesearch.core.errors import InputError as InputError
    from codesearch.data.features import Features as Features
    from codesearch.files.job_example import example_jobs as example_jobs
    from codesearch.learners.hmlsvm.estimator import HMLSVM as HMLSVM
    from codesearch.learners.ridge.estimator import RidgeSVM as RidgeSVM
    from codesearch.learners.svm import KernelSVM as KernelSVM
    from codesearch.learners.svm import LinearSVM as LinearSVM
    from codesearch.learners.views.view import View as View
    from codesearch.storage.matrix_file import save_matrix as save_matrix


def __getattr__(name: str) -> Any:
    if name in ("plots", "terms"):
        return import_module(f"codesearch.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'codesearch' has no attribute {name!r}")
    return getattr(import_module(f"codesearch.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


register_old_modules(__getattr__)
