"""The scorer of a model for a device."""

from dataclasses import asdict
from typing import Any, cast

from codesearch.core.arrays import Array
from codesearch.model.decisions.landmarks import ViewOf
from codesearch.model.dense.scorer import DenseScorer
from codesearch.model.device.bank import IntegerBank
from codesearch.model.device.footprint import Footprint


class DeviceScorer(DenseScorer):
    """Its layers end in one column for each class, and their margins are the log-odds."""

    kind, takes_raw_numbers = "device", True

    @property
    def integers(self) -> IntegerBank:
        return cast(IntegerBank, self.column_sets[0].bank)

    @property
    def cost(self) -> float:
        return self.integers.cost  # The board has no decoder.

    def spaces(self, n_rows: int) -> list[ViewOf]:
        return [self.integers.standardised]

    def facts(self, labels: Array) -> dict[str, Any]:
        bank = self.integers
        layers = [f"{one.width:,} {one.kind}" for one in bank.layers[:-1]]
        shape = {"n_pieces": bank.curves.n_pieces, "layers": layers}
        return super().facts(labels) | {"device": asdict(Footprint.of(bank, labels)) | shape}
