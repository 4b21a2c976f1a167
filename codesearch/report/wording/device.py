"""What a run for a device found, in sentences."""

from types import MappingProxyType
from typing import cast

from codesearch.core.names import AVR
from codesearch.report.wording.dense import DenseWording
from codesearch.report.words import STOPS
from codesearch.storage.run_record import DeviceFacts


class DeviceWording(DenseWording):
    """Its rivals are the other shapes."""

    heading, has_size_line = "On the device", False
    hidden = (
        "columns",
        "views",
        "support vectors",
        "min distance",
        "weighted distance",
        "δ",
        "decoder",
    )
    renamed = MappingProxyType({"code": "shape", "bytes": "flash"})

    def on_the_code(self) -> list[str]:
        return [footprint_sentence(cast(DeviceFacts, self.record.device))]

    def method(self) -> list[str]:
        record, facts = self.record, cast(DeviceFacts, self.record.device)
        n_shapes = record.work["evaluations"]
        curve = f"a curve of {facts.n_pieces} straight pieces" if facts.n_pieces > 1 else "a ramp"
        return [
            "The model computes in integers, and every figure is theirs. Each number passes "
            f"{curve}. Then come {', '.join(facts.layers)}, and a column for each class. A kernel "
            f"model taught {n_shapes:,} shape{'s' * (n_shapes > 1)}, until "
            f"{STOPS[record.stopped]}. The run took {record.work['seconds']:.0f} s."
        ]

    def on_bytes(self) -> str:
        return "Each shape stands at its best size. Flash is in bytes, with the code."

    def on_the_matrix(self) -> None:
        return None


def footprint_sentence(facts: DeviceFacts) -> str:
    """Flash, RAM and time."""
    work = "cycles" if facts.device == AVR else "instructions"
    return (
        f"On {facts.device} it takes {facts.flash:,} bytes of flash with its code, about "
        f"{facts.ram:,} bytes of RAM, and about {facts.instructions:,} {work} for a row."
    )
