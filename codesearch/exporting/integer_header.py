"""A model for a device, as a C99 header that computes in integers."""

from typing import Any, Self, cast

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.names import AVR, WITH_FLOATS
from codesearch.exporting.c_header import remark, template
from codesearch.exporting.exporter import Exporter
from codesearch.exporting.steps import NotExportable
from codesearch.model.device.bank import IntegerBank
from codesearch.model.device.footprint import Footprint, label_width, tables_of
from codesearch.model.device.layers import LARGEST, MISSING
from codesearch.model.device.scorer import DeviceScorer
from codesearch.model.model import Model

_TRIALS, _DRAWN = 3, 200


class DeviceExporter(Exporter):
    """Writes a model in integers."""

    @classmethod
    def of(cls, model: Model, format: str, int8: bool) -> Self:
        if format != "c":
            raise NotExportable("A model for a device is written as C. Name the file model.h.")
        return cls(model)

    @classmethod
    def size_of(cls, model: Model) -> int:
        return cls(model).size

    @property
    def bank(self) -> IntegerBank:
        """All that the board computes."""
        return cast(DeviceScorer, self.model.scorer).integers

    @property
    def takes_integers(self) -> bool:
        return self.bank.device != WITH_FLOATS

    def raw_rows(self, X: Any) -> Array:
        if not self.takes_integers:
            return super().raw_rows(X)
        return self.bank.features(self.model.preprocessor.transform(X))

    def gaps(self, exported: Array, own: Array) -> Array:
        return np.rint(255 * np.abs(exported - own)) / 255  # Both count in 255ths.

    def content(self, format: str, name: str) -> bytes:
        return self.header(name).encode()

    @property
    def footprint(self) -> Footprint:
        """On its device."""
        return Footprint.of(self.bank, self.model.labels)

    @property
    def size(self) -> int:
        """The bytes of flash."""
        return self.footprint.flash

    def header(self, name: str) -> str:
        """Every identifier that it defines starts with the name."""
        bank, labels, (offsets, scales) = self.bank, self.model.labels, self.bank.scaling
        return template("integer.h.jinja").render(
            name=name,
            bank=bank,
            labels=[str(label) for label in labels.tolist()],
            label_width=label_width(labels),
            tables=tables_of(bank),
            pads=[
                one.weights.shape[1] % 2 * (getattr(one, "n_bits", 8) == 4) for one in bank.layers
            ],
            footprint=self.footprint,
            features=list(map(self._described, range(bank.n_features), offsets, scales)),
            offsets=map(repr, offsets.tolist()),
            scales=map(repr, scales.tolist()),
            trials=self._trials(),
            is_avr=bank.device == AVR,
            has_floats=bank.device == WITH_FLOATS,
        )

    def _described(self, position: int, offset: float, scale: float) -> str:
        preprocessor = self.model.preprocessor
        name = remark(preprocessor.name_of(position))
        if values := preprocessor.categories.get(position):
            return f"{name}: " + ", ".join(
                f"{at} for {remark(one)}" for at, one in enumerate(values)
            )
        if position not in preprocessor.numeric:
            return f"{name}, not used"
        if self.bank.device == WITH_FLOATS or (offset, scale) == (0, 1):
            return name
        shifted = f"(value {'-' if offset > 0 else '+'} {abs(offset):.15g})" if offset else "value"
        return f"{name}, as {shifted} * {scale:.15g}"

    def _trials(self) -> Array:
        """The most doubtful of some rows between the knots, and one of extreme values."""
        bank, curves, rng = self.bank, self.bank.curves, np.random.default_rng(0)
        rows = np.zeros((_DRAWN, bank.n_features), np.int16)
        lows, highs = curves.knots[:, [0, -1]].T.astype(int)
        rows[:, curves.positions] = rng.integers(lows, highs + 1, (_DRAWN, len(lows)))
        rows[:, curves.sources] = rng.integers(curves.counts, size=(_DRAWN, len(curves.counts)))
        rows = rows[np.argsort(bank.answers(rows)[1].max(axis=1), kind="stable")[: _TRIALS + 1]]
        rows[-1] = np.resize([MISSING, LARGEST, -LARGEST], bank.n_features)
        return np.column_stack([rows, *bank.answers(rows)]).astype(np.int16)
