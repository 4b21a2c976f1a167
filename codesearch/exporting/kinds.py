"""The exporter of each kind of model."""

from contextlib import suppress
from typing import Self

from codesearch.exporting.c_header import c_header
from codesearch.exporting.exporter import Exporter, check_inputs
from codesearch.exporting.integer_header import DeviceExporter
from codesearch.exporting.onnx_model import onnx_bytes
from codesearch.exporting.onnx_routed import RoutedExporter
from codesearch.exporting.program import Program
from codesearch.exporting.sparse import SparseExporter
from codesearch.exporting.steps import NotExportable
from codesearch.model.dense.rounding import rounded
from codesearch.model.model import Model


class DenseExporter(Exporter):
    """Writes a dense code's `Program` in either format."""

    @classmethod
    def of(cls, model: Model, format: str, int8: bool) -> Self:
        check_inputs(model, format)
        Program.of(model)  # What cannot be exported is refused before it is rounded.
        return cls(rounded(model) if int8 else model)

    @classmethod
    def size_of(cls, model: Model) -> int | None:
        with suppress(NotExportable):
            return cls(model).size
        return None

    @property
    def size(self) -> int:
        return Program.of(self.model).size

    def content(self, format: str, name: str) -> bytes:
        program = Program.of(self.model)
        return c_header(program, name).encode() if format == "c" else onnx_bytes(program, name)


EXPORTERS: dict[str, type[Exporter]] = {
    "dense": DenseExporter,
    "sparse": SparseExporter,
    "routed": RoutedExporter,
    "device": DeviceExporter,
}


def exporter_type(model: Model) -> type[Exporter]:
    """The exporter of this model's kind."""
    return EXPORTERS[model.scorer.kind]


def size_of(model: Model) -> int | None:
    """The bytes of the exported model's data, or all its flash on a device; None if unknown."""
    return exporter_type(model).size_of(model)
