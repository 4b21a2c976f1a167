"""A model as JSON values and plain arrays, and back."""

from collections.abc import Callable
from dataclasses import fields
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from codesearch.learners.spec import Arrays
from codesearch.model.decisions.profile import Profile
from codesearch.model.model import Model
from codesearch.storage.flattening import flattened, part_of, rebuilt
from codesearch.storage.preprocessor_state import preprocessor_from_state, preprocessor_to_state


class Format(NamedTuple):
    """How one kind of scorer is stored. Only the kind that a model has is imported."""

    module: str
    writer: str  # It gives JSON values, and arrays by part.
    reader: str
    compresses: bool = True

    def function(self, name: str) -> Callable[..., Any]:
        return getattr(import_module(f"codesearch.storage.{self.module}"), name)


FORMATS = {
    "dense": Format("dense_state", "dense_to_state", "dense_from_state"),
    "device": Format("dense_state", "dense_to_state", "device_from_state"),
    "sparse": Format("sparse_state", "sparse_to_state", "sparse_from_state"),
    # Its numbers hardly shrink.
    "routed": Format("routed_state", "routed_to_state", "routed_from_state", False),
}


def format_for(model: Model) -> Format:
    """The format of this model's kind."""
    return FORMATS[model.scorer.kind]


def model_to_state(model: Model) -> tuple[dict[str, Any], Arrays]:
    """The preprocessor, the profile and each part of the scorer, each with its own arrays."""
    preprocessing, preprocessing_arrays = preprocessor_to_state(model.preprocessor)
    labels = model.labels
    stored = format_for(model)
    content, parts = stored.function(stored.writer)(model.scorer)
    content |= {
        "kind": model.scorer.kind,
        "object_labels": labels.dtype == object,
        "layout": model.layout,
        "preprocessor": preprocessing,
    }
    labels = np.array(labels.tolist()) if labels.dtype == object else labels
    own = {"labels": labels, "costs": model.scorer.costs, "rises": model.rises}
    parts["model"] = parts.get("model", {}) | own
    parts |= {"preprocessor": preprocessing_arrays, "experience": flattened(model.profile)}
    return content, {
        f"{part}/{name}": array
        for part, named in parts.items()
        for name, array in named.items()
        if isinstance(array, np.ndarray)
    }


def model_from_state(content: dict[str, Any], arrays: Arrays) -> Model:
    """Raises ValueError, KeyError, TypeError or IndexError if the parts do not fit."""
    preprocessor = preprocessor_from_state(content["preprocessor"], part_of(arrays, "preprocessor"))
    labels = (
        arrays["model/labels"].astype(object)
        if content["object_labels"]
        else arrays["model/labels"]
    )
    if (rises := arrays.get("model/rises")) is not None:
        rises = rises.reshape(preprocessor.n_features_in)
    if profile := rebuilt(Profile | None, part_of(arrays, "experience")):
        _check_profile(profile, len(labels), preprocessor.n_features_in)
        if profile.scheme and (profile.scheme.nodes_of(labels) < 0).any():
            raise ValueError("its scheme lacks some of its classes")
    stored = FORMATS[content["kind"]]
    scorer = stored.function(stored.reader)(content, arrays, preprocessor)
    return Model(labels, preprocessor, scorer, content["layout"], rises, profile)


def _check_profile(profile: Profile, n_classes: int, n_features: int) -> None:
    typical, lookups, record = profile.typical, profile.lookups, profile.record
    tables = lookups.tables.values() if lookups else ()
    if not (
        all(
            np.isin(p.positions, np.arange(n_features)).all()
            for p in (profile.histograms, typical)
            if p
        )
        and (not typical or len(typical.values) == n_classes)
        and (not record or len({len(getattr(record, one.name)) for one in fields(record)}) == 1)
        and (not lookups or lookups.shares is None or lookups.shares.shape == (n_classes,))
        and all(one.table.shape == (len(one.keys), n_classes) for one in tables)
    ):
        raise ValueError("what it keeps of its training does not fit the features and classes")
