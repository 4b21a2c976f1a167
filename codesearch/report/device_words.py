"""What a run for a device found, in sentences."""

from codesearch.core.names import AVR
from codesearch.report.words import STOPS
from codesearch.storage.run_record import DeviceFacts, RunRecord


def footprint_sentence(facts: DeviceFacts) -> str:
    """Flash, RAM and time."""
    work = "cycles" if facts.device == AVR else "instructions"
    return (
        f"On {facts.device} it takes {facts.flash:,} bytes of flash with its code, about "
        f"{facts.ram:,} bytes of RAM, and about {facts.instructions:,} {work} for a row."
    )


def device_method(record: RunRecord, facts: DeviceFacts) -> list[str]:
    """The model's shape, and how it was found."""
    n_shapes = record.work["evaluations"]
    curve = f"a curve of {facts.n_pieces} straight pieces" if facts.n_pieces > 1 else "a ramp"
    return [
        "The model computes in integers, and every figure is theirs. Each number passes "
        f"{curve}. Then come {', '.join(facts.layers)}, and a column for each class. A kernel "
        f"model taught {n_shapes:,} shape{'s' * (n_shapes > 1)}, until {STOPS[record.stopped]}. "
        f"The run took {record.work['seconds']:.0f} s."
    ]
