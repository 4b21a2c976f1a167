"""A model's experience as plain arrays, and back."""

from dataclasses import fields
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.decisions.experience import Experience
from codesearch.decisions.familiarity import Familiarity
from codesearch.decisions.histograms import Histograms
from codesearch.decisions.label_counts import LabelCounts
from codesearch.decisions.lookups import TABLES, Lookups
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
    return arrays | (_lookup_arrays(experience.lookups) if experience.lookups else {})


def _lookup_arrays(lookups: Lookups) -> Arrays:
    arrays = {"lookups.worths": lookups.worths, "lookups.key_columns": lookups.key_columns}
    arrays |= {} if lookups.shares is None else {"lookups.shares": lookups.shares}
    for name, one in lookups.tables.items():
        arrays |= packed(f"{name}.table", one.table)
        arrays |= {
            f"{name}.keys": one.keys,
            f"{name}.settings": np.array([one.strength, one.power]),
        }
    return arrays


def _lookups_from(arrays: Arrays, n_classes: int) -> Lookups:
    tables, shares = {}, arrays.get("lookups.shares")
    for name in (one for one in TABLES if f"{one}.keys" in arrays):
        keys, table = arrays[f"{name}.keys"], sparse.csr_array(unpacked(f"{name}.table", arrays))
        if table.shape != (len(keys), n_classes):
            raise ValueError(f"the labels of its {name} do not fit the classes")
        tables[name] = LabelCounts(keys, table, *arrays[f"{name}.settings"].tolist())
    shares = None if shares is None else shares.reshape(n_classes)
    return Lookups(arrays["lookups.worths"], arrays["lookups.key_columns"], shares, tables)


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
        lookups=_lookups_from(arrays, n_classes) if "lookups" in held else None,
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
