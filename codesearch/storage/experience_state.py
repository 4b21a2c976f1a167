"""A model's experience as plain arrays, and back."""

from dataclasses import fields
from typing import Any

import numpy as np

from codesearch.decisions.experience import Experience
from codesearch.decisions.familiarity import Familiarity
from codesearch.decisions.histograms import Histograms
from codesearch.decisions.track_record import TrackRecord
from codesearch.decisions.typical import Typical
from codesearch.learners.kernel.kernel_spec import packed, unpacked
from codesearch.learners.spec import Arrays

_PARTS: dict[str, Any] = {
    "histograms": Histograms,
    "typical": Typical,
    "record": TrackRecord,
    "familiarity": Familiarity,
}


def experience_to_arrays(experience: Experience) -> Arrays:
    """Each is named after its part."""
    arrays = {} if experience.landmarks is None else packed("landmarks", experience.landmarks)
    arrays |= {name: np.array(getattr(experience, name)) for name in ("n_rows", "n_view_rows")}
    for name in _PARTS:
        if part := getattr(experience, name):
            arrays |= {f"{name}.{one.name}": getattr(part, one.name) for one in fields(part)}
    return arrays


def experience_from_arrays(arrays: Arrays, n_classes: int, n_features: int) -> Experience:
    """Raises ValueError or KeyError if the parts do not fit."""
    held = {name.partition(".")[0] for name in arrays}
    parts = {
        name: kind(*(arrays[f"{name}.{one.name}"] for one in fields(kind)))
        for name, kind in _PARTS.items()
        if name in held
    }
    found = Experience(
        int(arrays["n_rows"]),
        **parts,
        landmarks=unpacked("landmarks", arrays) if "landmarks" in held else None,
        n_view_rows=int(arrays["n_view_rows"]),
    )
    positions = [one.positions for one in (found.histograms, found.typical) if one]
    if not (
        all(np.isin(one, np.arange(n_features)).all() for one in positions)
        and (not found.typical or len(found.typical.values) == n_classes)
        and len({one.shape for name, one in arrays.items() if name.startswith("record.")}) <= 1
    ):
        raise ValueError("what it keeps of its training does not fit the features and classes")
    return found
