"""Steps on constant tables, from which both formats are written; and the steps of the inputs."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows
from codesearch.core.errors import InputError
from codesearch.data.preprocessing import Preprocessor
from codesearch.data.preprocessing.bounds import STEP, Bounds
from codesearch.model.decisions.lookups import Cues, Findings
from codesearch.model.dense.rounding import row_bytes
from codesearch.model.model import Model

FEATURES, ROWS, MARGINS, LOSSES = "features", "rows", "margins", "losses"  # buffers
LARGEST = 1e15  # Rows and margins are held below it, so that their squares are finite.
_NEGLIGIBLE = 1e-6  # of a feature's spread
_ROUNDING = 1e-4  # steps


class NotExportable(InputError):
    """Some part of the model exists only as Python code."""


@dataclass(frozen=True, eq=False)
class Step:
    """Writes `width` numbers to the buffer `target`, from `offset` on.

    A table has the type that it is stored in. A sparse one is stored with its zeros.
    """

    kind: str
    source: str
    target: str
    width: int
    tables: dict[str, Rows] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    offset: int = 0

    @property
    def size(self) -> int:
        """The bytes of its tables."""
        return bytes_of(self.tables)


def bytes_of(tables: dict[str, Rows]) -> int:
    """As they are stored."""
    return sum(math.prod(one.shape) * one.dtype.itemsize for one in tables.values())


def floats(**tables: Any) -> dict[str, Rows]:
    """Those that are given, in single precision."""
    return {name: one.astype(np.float32) for name, one in tables.items() if one is not None}


def indices(**tables: Array) -> dict[str, Rows]:
    """Each in the narrowest type that holds it."""
    return {
        name: one.astype(np.min_scalar_type(one.max(initial=0))) for name, one in tables.items()
    }


def plane_tables(weights: Array, biases: Array | None, is_int8: bool) -> dict[str, Rows]:
    """One hyperplane in each row."""
    if not is_int8:
        return floats(weights=weights, biases=biases)
    steps, scales = row_bytes(weights)
    return {"weights": steps} | floats(scales=scales, biases=biases)


def affine(
    source: str, target: str, weights: Array, biases: Array | None = None, is_int8: bool = False
) -> Step:
    """weights @ source + biases. It is stored input by input, so that its loop has no chain."""
    tables = plane_tables(weights, biases, is_int8)
    return Step("affine", source, target, len(weights), tables | {"weights": tables["weights"].T})


def input_step(preprocessor: Preprocessor) -> tuple[Step, Array]:
    """Centring, scaling, bounding, filling, one-hot encoding and flagging; and the origin."""
    if texts := [one.position for one in preprocessor.derived if one.kind == "text"]:
        raise NotExportable(
            f"{preprocessor.name_of(texts[0])!r} is text, which this model reads as only Python "
            "can. Run optimize again under --max-size (max_size=), or with that column in --drop."
        )
    means, is_sparse = preprocessor.means, preprocessor.is_sparse
    spreads = preprocessor.spreads if preprocessor.scale else np.ones_like(means)
    centres = np.zeros_like(means) if is_sparse else means.astype(np.float32).astype(np.float64)
    origin = np.zeros(preprocessor.n_features_out)
    origin[: len(means)] = (centres - means * (preprocessor.scale and not is_sparse)) / spreads
    has_fills = (np.abs(means - centres) > _NEGLIGIBLE * preprocessor.spreads).any()
    tables = floats(
        centres=centres if centres.any() else None,
        spreads=spreads if (spreads != 1).any() else None,
        fills=np.clip((means - centres) / spreads, -LARGEST, LARGEST) if has_fills else None,
    )
    if preprocessor.bounds is not None and len(means):
        tables |= _bound_tables(preprocessor.bounds, centres, spreads)
    if (preprocessor.numeric != np.arange(len(means))).any():
        tables |= indices(positions=preprocessor.numeric)
    if len(preprocessor.flagged):
        tables |= indices(flagged=preprocessor.flagged)
    settings = {"n_numbers": len(means), "categories": preprocessor.categories}
    settings |= {"sparse": is_sparse, "step": STEP, "sizes": preprocessor.category_sizes}
    return Step("inputs", FEATURES, ROWS, len(origin), tables, settings), origin


def blank_step(model: Model) -> Step | None:
    """The answer for a row without evidence; None where the columns answer such a row too."""
    lookups, preprocessor = model.profile and model.profile.lookups, model.preprocessor
    if not lookups or lookups.shares is None or preprocessor.is_sparse:
        return None
    rows = np.zeros((1, preprocessor.n_features_out), np.float32)
    of_columns = model.scorer.answers(sparse.csr_array(rows) if preprocessor.gives_sparse else rows)
    answers = Findings.of_cues(lookups, Cues(np.zeros(1))).mixed_into(of_columns)
    settings = {"answer": int(answers.predicted[0]), "is_evidence": lookups.worths > 0}
    return Step("blank", FEATURES, ROWS, 0, floats(shares=answers.probabilities[0]), settings)


def _bound_tables(bounds: Bounds, centres: Array, spreads: Array) -> dict[str, Rows]:
    """Each bound as steps from the centre, floors and lows counting downwards."""
    tables: dict[str, Rows] = {}
    for name, sign in {"floors": -1, "lows": -1, "highs": 1, "ceilings": 1}.items():
        steps = np.minimum(sign * (getattr(bounds, name) - centres) / spreads / STEP, LARGEST)
        whole = np.clip(steps.round(), 0, 2**16 - 1)
        is_whole = np.abs(steps - whole).max() < _ROUNDING
        tables |= indices(**{name: whole.astype(int)}) if is_whole else floats(**{name: steps})
    if len(places := bounds.ramp_places):
        (starts, ends, rises), units = bounds.ramps.T, spreads[places]
        starts, widths = (starts - centres[places]) / units, (ends - starts) / units
        starts, widths = np.clip([starts, widths], -LARGEST, LARGEST)
        tables |= floats(starts=starts, widths=widths, rises=rises / units) | indices(ramped=places)
    return tables
