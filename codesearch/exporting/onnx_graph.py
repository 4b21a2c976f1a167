"""Builds an ONNX graph, one operator at a time."""

import importlib
import math
from typing import Any

import numpy as np

from codesearch.core.errors import InputError
from codesearch.core.limits import MAX_EXPORTED_BYTES
from codesearch.exporting.program import check_size
from codesearch.learners.kernel.kernels import dense

OWN = "codesearch/"  # starts the name of every inner value
BRIEF = "~"  # does so in a graph of many small operators, where names are bare numbers
OUTPUTS = ("label", "probabilities")


def onnx_module(name: str) -> Any:
    """One of the packages of the onnx extra."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(
            f'This needs {name}. Run `pip install {name}`, or `pip install ".[onnx]"` in the '
            "checkout."
        ) from error


class Graph:
    """`graph.Add(a, b)` adds that operator and names its result.

    An argument is a value's name or a constant. A Python float becomes single precision.
    """

    def __init__(self, prefix: str = OWN, most_bytes: int = MAX_EXPORTED_BYTES) -> None:
        self._most_bytes = most_bytes
        self.onnx, self._prefix, self._n_bytes = onnx_module("onnx"), prefix, 0
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def __getattr__(self, operator: str) -> Any:
        def add(*arguments: Any, named: str | None = None, **attributes: Any) -> str:
            inputs = [one if isinstance(one, str) else self.constant(one) for one in arguments]
            output = named or self._name(operator, len(self.nodes))
            self.nodes.append(self.onnx.helper.make_node(operator, inputs, [output], **attributes))
            return output

        return add

    def outputs(self, operator: str, count: int, *arguments: Any, **attributes: Any) -> list[str]:
        """Add an operator that has several results."""
        first = getattr(self, operator)(*arguments, **attributes)
        self.nodes[-1].output.extend(f"{first}/{number}" for number in range(1, count))
        return list(self.nodes[-1].output)

    def constant(self, value: Any) -> str:
        """A number, a list of indices, or a dense or sparse array."""
        if not hasattr(value, "dtype"):
            value = np.array(value, np.float32 if isinstance(value, float) else np.int64)
        self._n_bytes += math.prod(value.shape) * value.dtype.itemsize
        check_size(self._n_bytes, self._most_bytes)
        name = self._name("constant", -1 - len(self.constants))
        self.constants.append(self.onnx.numpy_helper.from_array(np.asarray(dense(value)), name))
        return name

    def cast(self, value: Any, dtype: Any = np.float32) -> str:
        """The value in another type."""
        return self.Cast(value, to=self._code(dtype))

    def columns(self, value: str, places: Any) -> str:
        """These columns of a matrix."""
        return self.Gather(value, np.asarray(places, np.int64), axis=1)

    def declared(self, name: str, dtype: Any, shape: list[Any] | None) -> Any:
        """An input or an output."""
        return self.onnx.helper.make_tensor_value_info(name, self._code(dtype), shape)

    def finished(self, name: str, inputs: list[Any], outputs: list[Any]) -> Any:
        """The graph as ONNX stores it."""
        return self.onnx.helper.make_graph(self.nodes, name, inputs, outputs, self.constants)

    def _name(self, kind: str, number: int) -> str:
        return f"{self._prefix}{kind * (self._prefix != BRIEF)}{number}"

    def _code(self, dtype: Any) -> int:
        return self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
