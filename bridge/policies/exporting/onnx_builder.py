"""Collects the nodes, constants, inputs and outputs of an ONNX model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bridge.extras import needs_extra
from bridge.protocol.tensors import Array, Dtype, Shape

with needs_extra("onnx", "Exporting to ONNX"):
    import onnx
    from onnx import helper, numpy_helper

OPSET = 17

# From these opsets on, the operator takes as operands what were its attributes.
_SLICE_OPERANDS = 10
_SUM_OPERANDS = 13


class Builder:
    """Tensors are known by name. Each method that adds one returns its name."""

    def __init__(self, opset: int = OPSET) -> None:
        self._opset = opset
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: dict[str, onnx.ValueInfoProto] = {}
        self._outputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, dtype: Dtype, shape: Shape) -> str:
        """An input, with this shape after its rows. Two parts of a network may read the same one."""
        self._inputs[name] = _described(name, dtype, shape)
        return name

    def output(self, values: str, name: str, dtype: Dtype, shape: Shape) -> None:
        """Make a tensor an output, with this shape after its rows."""
        self._nodes.append(helper.make_node("Identity", [self.reshape(values, *shape)], [name]))
        self._outputs.append(_described(name, dtype, shape))

    def constant_output(self, name: str, values: Array) -> None:
        """Make an array an output, which has no rows."""
        self._nodes.append(helper.make_node("Identity", [self._constant(values)], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, _element_type(values.dtype), values.shape))

    def node(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """An operator's result. An operand is a tensor's name, or else a constant."""
        names = [one if isinstance(one, str) else self._constant(one) for one in operands]
        result = f"{operator.lower()}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def cast(self, values: str, dtype: Any) -> str:
        """A tensor in another dtype."""
        return self.node("Cast", values, to=_element_type(dtype))

    def reshape(self, values: str, *shape: int) -> str:
        """A tensor as rows of this shape."""
        return self.node("Reshape", values, [-1, *shape])

    def columns(self, values: str, start: int, stop: int) -> str:
        """`values[:, start:stop]`."""
        if self._opset < _SLICE_OPERANDS:
            return self.node("Slice", values, starts=[start], ends=[stop], axes=[1])
        return self.node("Slice", values, [start], [stop], [1])

    def total(self, values: str) -> str:
        """`values.sum(axis=1)`."""
        if self._opset < _SUM_OPERANDS:
            return self.node("ReduceSum", values, axes=[1], keepdims=0)
        return self.node("ReduceSum", values, [1], keepdims=0)

    def clamp(self, values: str, low: Any, high: Any, dtype: Dtype) -> str:
        """A tensor of floats, within bounds that may differ by column. The operator Clip takes only one pair."""
        largest = np.finfo(dtype).max
        at_least = self.node("Max", values, np.clip(low, -largest, largest).astype(dtype))
        return self.node("Min", at_least, np.clip(high, -largest, largest).astype(dtype))

    def embed(self, values: str, model: bytes) -> str:
        """The result of another model, which has one input and one output."""
        graph = onnx.compose.add_prefix(onnx.load_from_string(model), "body/").graph
        self._nodes += [helper.make_node("Identity", [values], [graph.input[0].name]), *graph.node]
        self._constants += graph.initializer
        return str(graph.output[0].name)

    def finish(self, metadata: Mapping[str, str]) -> bytes:
        """The model's file, checked."""
        opsets = [helper.make_opsetid("", self._opset)]
        model = helper.make_model(
            helper.make_graph(self._nodes, "policy", list(self._inputs.values()), self._outputs, self._constants),
            opset_imports=opsets,
            # The library's default is too new for most runtimes.
            ir_version=helper.find_min_ir_version_for(opsets),
            producer_name="envbridge",
        )
        helper.set_model_props(model, dict(metadata))
        onnx.checker.check_model(model, full_check=True)
        return bytes(model.SerializeToString())

    def _constant(self, values: Any) -> str:
        array = np.asarray(values)
        if array.dtype.kind == "i":
            # Shapes and indices must be int64, which NumPy's default is not on every system.
            array = array.astype(np.int64)
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(array, name))
        return name


def _described(name: str, dtype: Dtype, shape: Shape) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, _element_type(dtype), ["batch", *shape])


def _element_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
