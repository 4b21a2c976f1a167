"""A preprocessor as JSON values and plain arrays, and back."""

from dataclasses import fields
from typing import Any

import numpy as np

from codesearch.core.arrays import Array
from codesearch.data.preprocessing.bounds import Bounds
from codesearch.data.preprocessing.categories import HiddenValues
from codesearch.data.preprocessing.column_kinds import derived_from_state, derived_to_state
from codesearch.data.preprocessing.preprocessor import Preprocessor


def preprocessor_to_state(one: Preprocessor) -> tuple[dict[str, Any], dict[str, Array]]:
    """Its JSON values, and its arrays."""
    derived, arrays = derived_to_state(one.derived)
    settings = {
        "scale": bool(one.scale),
        "sparse": one.is_sparse,
        "frame": one.was_frame,
        "gives_sparse": one.gives_sparse,
        "n_features_in": one.n_features_in,
        "feature_names": one.feature_names,
        "ignored": one.ignored,
        "categories": [list(pair) for pair in one.categories.items()],
        "coded": one.coded,
        "telling": one.telling,
        "open_ended": one.open_ended,
        "subject": one.subject,
        "derived": derived,
        "hidden": [at for at, own in one.categories.items() if isinstance(own, HiddenValues)],
    }
    arrays |= {"means": one.means, "spreads": one.spreads, "flagged": one.flagged}
    arrays |= {} if one.kept is None else {"kept": one.kept}
    arrays |= {} if one.feature_ids is None else {"feature_ids": one.feature_ids}
    return settings, arrays | (vars(one.bounds) if one.bounds else {})


def preprocessor_from_state(settings: dict[str, Any], arrays: dict[str, Array]) -> Preprocessor:
    """Raises ValueError if the parts do not fit."""
    try:
        one = Preprocessor(bool(settings["scale"]))
        one.is_sparse, one.was_frame = bool(settings["sparse"]), bool(settings["frame"])
        one.n_features_in = int(settings["n_features_in"])
        names = settings["feature_names"]
        one.feature_names = None if names is None else list(map(str, names))
        one.ignored = list(map(int, settings["ignored"]))
        one.categories = {int(at): list(map(str, kept)) for at, kept in settings["categories"]}
        one.coded, one.telling, one.open_ended = (
            list(map(int, settings[name])) for name in ("coded", "telling", "open_ended")
        )
        one.subject, one.gives_sparse = settings["subject"], bool(settings["gives_sparse"])
        one.feature_ids = arrays.get("feature_ids")
        one.derived = derived_from_state(settings["derived"], arrays)
        one.categories |= {
            at: HiddenValues(one.categories[at]) for at in settings.get("hidden", ())
        }
        one.means = np.asarray(arrays["means"], dtype=np.float64)
        one.spreads = np.asarray(arrays["spreads"], dtype=np.float64)
        one.flagged = np.asarray(arrays["flagged"], dtype=np.int64).ravel()
        one.kept = np.asarray(arrays["kept"], np.int64).ravel() if "kept" in arrays else None
        one.bounds = None
        if "lows" in arrays:
            one.bounds = Bounds(*(arrays[part.name] for part in fields(Bounds)))
    except (KeyError, TypeError) as error:
        raise ValueError(f"the preprocessing is incomplete ({error})") from error
    kept, others = one.kept, [*one.worded, *one.ignored]
    shape = (one.n_features_in - len(others),) if kept is None else kept.shape
    if not (
        one.means.shape == one.spreads.shape == shape
        and (one.bounds is None or one.bounds.lows.shape == shape)
        and (kept is None or (one.is_sparse and len(kept) > 0))
        and _are_places(() if kept is None else kept, one.n_features_in)
        and _are_places(sorted(others), one.n_features_in)
        and {*one.telling, *one.open_ended} <= one.categories.keys()
        and one.subject in (None, *one.ignored)
        and _are_places(one.flagged, len(one.means))
        and (names is None or len(names) == one.n_features_in)
        and np.isfinite([one.means, one.spreads]).all()
        and (one.spreads > 0).all()
    ):
        raise ValueError(f"the preprocessing does not fit {one.n_features_in} features")
    one.find_numeric()
    return one


def _are_places(places: Any, size: int) -> bool:
    """Whether they rise, and all lie within an array of this size."""
    return bool((np.diff(np.r_[-1, places, size]) > 0).all())
