"""Stand-ins for the modules that pickles of releases 0.1 and 0.2 name, and that are gone.

Their classes are bags of attributes, which `pickle_migration.py` reads. It reads the classes that
still exist in the same way, so those need only keep their place.
"""

import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

# When a module that these pickles name is moved, add its old path, and any package that is gone.
_GONE = """
    ecoc ecoc.classifier ecoc.decoders ecoc.output_code ecoc.stability ecoc.training
    learners.kernel_bank learners.kernels learners.linear_trainer learners.tree_trainer
    preprocessing preprocessing.preprocessor search.estimator codes.configs
    decoders decoders.decoding decoders.fitted decoders.fixed decoders.own
    model.blocks model.classifier model.output_code model.support
    runs runs.estimator scoring scoring.objectives views views.view
"""
_OF_TERMS = "Term", "_Operation", "_closeness", "_constant"
_RENAMED = {"_KeepingEstimators": "ECOCClassifier"}


class AttributeBag:
    """Takes the place of an internal class of an earlier release."""


def register_old_modules(public_name: Callable[[str], Any]) -> None:
    """Put the stand-ins where `pickle` looks. `public_name` gives what codesearch exports."""
    for path in _GONE.split():
        module = ModuleType(f"codesearch.{path}")
        vars(module).update(__path__=[], __getattr__=partial(_old_class, public_name))
        sys.modules.setdefault(module.__name__, module)


def _old_class(public_name: Callable[[str], Any], name: str) -> Any:
    if name in _OF_TERMS:
        return getattr(public_name("terms"), name)
    if not name.lstrip("_")[:1].isupper():
        raise AttributeError(name)
    try:
        return public_name(_RENAMED.get(name, name))
    except AttributeError:
        return AttributeBag
