"""What is recorded of a model for a device."""

from dataclasses import asdict

from codesearch.devices.footprint import Footprint
from codesearch.model.routed_model import AnyModel
from codesearch.storage.run_record import DeviceFacts


def device_facts(model: AnyModel) -> DeviceFacts | None:
    """None for any other model."""
    if (bank := model.integers) is None:
        return None
    layers = [f"{one.width:,} {one.kind}" for one in bank.layers[:-1]]
    footprint = asdict(Footprint.of(bank, model.labels))
    return DeviceFacts(**footprint, n_pieces=bank.curves.n_pieces, layers=layers)
