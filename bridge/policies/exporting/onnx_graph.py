"""Builds an ONNX model: the encoding of the inputs, a body, and the decoding of the action."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bridge.extras import needs_extra
from bridge.policies.network import Action, ChoicesAction, FlagsAction, Input, Layer, NumbersInput
from bridge.protocol.tensors import FLOAT32, FLOAT64, Dtype, Shape

with needs_extra("onnx", "Exporting to ONNX"):
    import onnx
    from onnx import helper, numpy_helper

OPSET, VERSION = 17, 1

_IR_VERSION = 8  # The oldest for this opset. The library's default is too new for most runtimes.
_INT64, _INT8 = np.dtype(np.int64), np.dtype(np.int8)


class Graph:
    """Each method adds nodes and returns the name of their result. Rows are flat until the action is shaped.

    Args:
        wide: The dtype of the normalisation, and the widest float that an input has.
        narrow: The dtype of the body, and of a Box action.
    """

    def __init__(self, wide: Dtype, narrow: Dtype) -> None:
        self._wide, self._narrow = wide, narrow
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []

    def encode(self, inputs: Sequence[Input]) -> str:
        return self._node("Concat", *(self._cast(self._encode(one), self._narrow) for one in inputs), axis=1)

    def _encode(self, one: Input) -> str:
        dtype = self._wide if one.dtype == FLOAT64 else one.dtype
        given = self._input(f"observation{one.key}", dtype, one.shape)
        rows = self._node("Reshape", given, np.array([-1, np.prod(one.shape, dtype=np.int64)]))
        if not isinstance(one, NumbersInput):
            elements, values = one.one_hot_plan
            return self._node("Equal", self._node("Gather", self._cast(rows, _INT64), elements, axis=1), values)
        centred = self._node("Sub", self._cast(rows, self._wide), one.mean.astype(self._wide))
        scaled = self._node("Div", centred, one.std.astype(self._wide))
        return scaled if one.clip is None else self._clamp(scaled, -one.clip, one.clip, self._wide)

    def layers(self, values: str, layers: Sequence[Layer]) -> str:
        for layer in layers:
            weights, biases = layer.weights.astype(self._narrow), layer.biases.astype(self._narrow)
            values = self._node("Gemm", values, weights, biases, transB=1)
            if layer.activation != "identity":
                values = self._node(layer.activation.capitalize(), values)
        return values

    def embed(self, values: str, body: bytes) -> str:
        """Another model, with one input and one output."""
        graph = onnx.compose.add_prefix(onnx.load_from_string(body), "body/").graph
        self._nodes += [helper.make_node("Identity", [values], [graph.input[0].name]), *graph.node]
        self._constants += graph.initializer
        return str(graph.output[0].name)

    def finish(self, outputs: str, action: Action) -> onnx.ModelProto:
        rows, dtype = self._decode(outputs, action)
        shaped = self._node("Reshape", rows, np.array([-1, *action.shape]))
        self._nodes.append(helper.make_node("Identity", [shaped], ["action"]))
        result = _described("action", dtype, action.shape)
        model = helper.make_model(
            helper.make_graph(self._nodes, "policy", self._inputs, [result], self._constants),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=_IR_VERSION,
            producer_name="envbridge",
        )
        helper.set_model_props(model, {"envbridge_format": str(VERSION)})
        onnx.checker.check_model(model, full_check=True)
        return model

    def _decode(self, outputs: str, action: Action) -> tuple[str, Dtype]:
        if isinstance(action, FlagsAction):
            return self._cast(self._node("Greater", outputs, np.zeros((), self._narrow)), _INT8), _INT8
        if isinstance(action, ChoicesAction):
            return self._choose(outputs, action), _INT64
        return outputs if action.bounds is None else self._clamp(outputs, *action.bounds, self._narrow), self._narrow

    def _choose(self, outputs: str, action: ChoicesAction) -> str:
        if action.masked:
            allowed = self._cast(self._input("action_mask", _INT8, (action.width,)), np.dtype(np.bool_))
            outputs = self._node("Where", allowed, outputs, np.array(-np.inf, self._narrow))
        ends = action.sizes.cumsum()
        parts = [
            self._node("Slice", outputs, np.array([start]), np.array([end]), np.array([1]))
            for start, end in zip(ends - action.sizes, ends, strict=True)
        ]
        places = self._node("Concat", *(self._node("ArgMax", part, axis=1) for part in parts), axis=1)
        return self._node("Add", places, action.starts)

    def _clamp(self, values: str, low: Any, high: Any, dtype: Dtype) -> str:
        # Clip takes only one pair of bounds for a whole tensor.
        low, high = (np.clip(bound, np.finfo(dtype).min, np.finfo(dtype).max).astype(dtype) for bound in (low, high))
        return self._node("Min", self._node("Max", values, low), high)

    def _cast(self, values: str, dtype: Dtype) -> str:
        return self._node("Cast", values, to=helper.np_dtype_to_tensor_dtype(dtype))

    def _input(self, name: str, dtype: Dtype, shape: Shape) -> str:
        self._inputs.append(_described(name, dtype, shape))
        return name

    def _node(self, operator: str, *operands: Any, **attributes: Any) -> str:
        names = [one if isinstance(one, str) else self._constant(one) for one in operands]
        result = f"{operator.lower()}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def _constant(self, values: Any) -> str:
        array = np.asarray(values)
        array = array.astype(_INT64) if array.dtype.kind == "i" else array
        self._constants.append(numpy_helper.from_array(array, f"constant_{len(self._constants)}"))
        return str(self._constants[-1].name)


def graph_for(*, body_is_float64: bool, only_float32: bool) -> Graph:
    if only_float32:
        return Graph(FLOAT32, FLOAT32)
    return Graph(FLOAT64, FLOAT64 if body_is_float64 else FLOAT32)


def _described(name: str, dtype: Dtype, shape: Shape) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), ["batch", *shape])
