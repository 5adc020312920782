"""An ONNX file, run by onnxruntime on a row for each agent."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bridge.extras import needs_extra
from bridge.protocol.tensors import Array, Dtype, Shape

with needs_extra("onnx", "An ONNX policy"):
    import onnx
    import onnxruntime

_RESHAPING = ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Cast")


@dataclass(frozen=True)
class Tensor:
    """An input or output, as the model declares it."""

    name: str
    declared_type: str
    shape: Sequence[Any]
    """With the rows first. A length that is not an int is open."""

    @property
    def dtype(self) -> Dtype:
        """The type of its elements."""
        name = self.declared_type.removeprefix("tensor(").removesuffix(")").upper()
        return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.DataType.Value(name)))

    def fits(self, shape: Shape) -> bool:
        """Whether its rows can have this shape. A tensor that declares none fits any."""
        if not self.shape:
            return True
        if len(self.shape) != len(shape) + 1:
            return False
        return all(type(own) is not int or own == length for own, length in zip(self.shape[1:], shape, strict=True))


class OnnxModel:
    """A session, and what the file says about itself."""

    def __init__(self, contents: bytes) -> None:
        options = onnxruntime.SessionOptions()
        # Its idle threads would spin on the cores that the simulators need.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(contents, options, providers=["CPUExecutionProvider"])
        self.contents = contents
        self.inputs = {one.name: Tensor(one.name, one.type, one.shape) for one in self._session.get_inputs()}
        self.outputs = {one.name: Tensor(one.name, one.type, one.shape) for one in self._session.get_outputs()}
        self.metadata: Mapping[str, str] = self._session.get_modelmeta().custom_metadata_map
        self._dtypes = {name: tensor.dtype for name, tensor in self.inputs.items()}
        self._takes_one_row = any(tensor.shape[:1] == [1] for tensor in self.inputs.values())

    def run(self, feed: Mapping[str, Any], outputs: Sequence[str]) -> list[Array]:
        """These outputs. Inputs are converted to the declared types, and those that the model lacks are ignored."""
        typed = {name: np.asarray(feed[name], dtype) for name, dtype in self._dtypes.items()}
        if not self._takes_one_row:
            return list(self._session.run(outputs, typed))
        count = len(next(iter(typed.values())))
        rows = [{name: column[[row]] for name, column in typed.items()} for row in range(count)]
        results = [self._session.run(outputs, row) for row in rows]
        return [np.concatenate(parts) for parts in zip(*results, strict=True)]

    def weight_names(self) -> list[str]:
        """The names of its constants. Torch's exporter keeps those of the modules that they came from."""
        return [constant.name for constant in onnx.load_from_string(self.contents).graph.initializer]

    def last_operator(self, output: str) -> str | None:
        """The operator that computes an output, apart from those that only rearrange it."""
        makers = {name: node for node in onnx.load_from_string(self.contents).graph.node for name in node.output}
        while output in makers and makers[output].op_type in _RESHAPING:
            output = makers[output].input[0]
        return str(makers[output].op_type) if output in makers else None


def output_names(contents: bytes) -> list[str]:
    """The names of a model's outputs, found without making a session."""
    return [output.name for output in onnx.load_from_string(contents).graph.output]


def read_model(path: str | os.PathLike[str]) -> bytes:
    """A file's model, with any weights that it keeps in files beside it."""
    return bytes(onnx.load(os.fspath(path)).SerializeToString())
