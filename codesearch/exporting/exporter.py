"""What each kind of model is exported by."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from codesearch.core.arrays import Array
from codesearch.data.preprocessing.categories import category_places
from codesearch.data.preprocessing.inputs import frame_numbers, is_frame
from codesearch.data.preprocessing.preprocessor import Preprocessor
from codesearch.data.preprocessing.times import Dates, Durations, MonthNames
from codesearch.exporting.steps import NotExportable, input_step
from codesearch.learners.kernel.kernels import dense
from codesearch.model.model import Model

HOUR = 3600  # seconds


@dataclass(frozen=True, eq=False)
class Exporter(ABC):
    """Writes one model. Its constructor raises NotExportable if the format cannot hold it."""

    model: Model

    @classmethod
    @abstractmethod
    def of(cls, model: Model, format: str, int8: bool) -> Self:
        """The exporter for this format. With `int8`, its model may be a rounded one."""

    @classmethod
    def size_of(cls, model: Model) -> int | None:
        """The bytes that a limit on the model's size counts; None if no limit applies."""
        return None

    @property
    @abstractmethod
    def size(self) -> int:
        """The bytes of the exported data."""

    @abstractmethod
    def content(self, format: str, name: str) -> bytes:
        """The content of the file."""

    @property
    def takes_integers(self) -> bool:
        """Whether the C function takes integers, and gives its probabilities as bytes."""
        return False

    @property
    def text_positions(self) -> list[int]:
        """The input features that the exported function takes as strings."""
        return []

    def raw_rows(self, X: Any) -> Array:
        """The user's rows as the exported function takes them."""
        return raw_features(self.model.preprocessor, X)

    def gaps(self, exported: Array, own: Array) -> Array:
        """How far its probabilities lie from Python's."""
        return np.abs(exported - own)


def check_inputs(model: Model, format: str) -> None:
    """Refuse columns that the format cannot read."""
    input_step(model.preprocessor)  # Text is refused first, since no other flag would help.
    if format == "c" and (derived := model.preprocessor.derived):
        raise NotExportable(
            f"{model.preprocessor.name_of(derived[0].position)!r} is a {derived[0].kind}, which "
            "the C header cannot read. Export to ONNX, or train with that column in --drop, or "
            "under --max-size."
        )


def raw_features(preprocessor: Preprocessor, X: Any) -> Array:
    """The rows as the C function takes them."""
    X = preprocessor.matched(X)
    if not is_frame(X):
        return dense(X).astype(np.float32)
    raw = np.full(X.shape, np.nan, np.float32)
    raw[:, preprocessor.numeric] = frame_numbers(X.iloc[:, preprocessor.numeric])
    for position, categories in preprocessor.categories.items():
        places = category_places(X.iloc[:, position], categories)
        raw[:, position] = np.where(places == -1, np.nan, np.maximum(places, -1))
    for one in preprocessor.derived:
        if isinstance(one, Dates | Durations):  # Single precision holds a date's hours exactly.
            raw[:, one.position] = (
                one.seconds(X.iloc[:, one.position]) // HOUR
                if isinstance(one, Dates)
                else one.seconds(X.iloc[:, one.position])
            )
        elif isinstance(one, MonthNames):
            raw[:, one.position] = one.months(X.iloc[:, one.position])
    return raw
