"""Gymnasium spaces to and from Space messages."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import gymnasium
import numpy as np
from gymnasium import spaces

from bridge.errors import BridgeError, LimitError, ProtocolError, UsageError
from bridge.protocol.custom_space import CustomSpace
from bridge.protocol.entity_list import EntityList
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.limits import MAX_DIMENSIONS, MAX_NESTING
from bridge.protocol.space_sizes import row_bytes
from bridge.protocol.structure import part_names
from bridge.protocol.tensors import (
    Array,
    Budget,
    Bytes,
    Dtype,
    Shape,
    TensorReader,
    decode_dtype,
    encode_dtype,
    is_numeric,
    write_inline,
)
from bridge.protocol.values import decode_key, decode_value, encode_key, encode_value

Space: TypeAlias = gymnasium.Space[Any]

NUMERIC_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def encode_space(space: Space, depth: int = 0) -> pb.Space:
    """Any Gymnasium space. A subclass of one of Gymnasium's own is sent as that."""
    if depth > MAX_NESTING:
        raise LimitError(f"a space nests deeper than the limit of {MAX_NESTING}")
    if isinstance(space, spaces.Tuple):
        return pb.Space(tuple=pb.TupleSpace(spaces=[encode_space(part, depth + 1) for part in space.spaces]))
    if isinstance(space, EntityList):
        item = encode_space(space.item_space, depth + 1)
        return pb.Space(entity_list=pb.EntityListSpace(item=item, max_length=space.max_length))
    if isinstance(space, spaces.Dict):
        return _encode_dict(space, depth)
    if isinstance(space, spaces.Sequence):
        item = encode_space(space.feature_space, depth + 1)
        return pb.Space(sequence=pb.SequenceSpace(item=item, stack=space.stack))
    if isinstance(space, spaces.Graph):
        edge = None if space.edge_space is None else encode_space(space.edge_space, depth + 1)
        return pb.Space(graph=pb.GraphSpace(node=encode_space(space.node_space, depth + 1), edge=edge))
    if isinstance(space, spaces.OneOf):
        return pb.Space(one_of=pb.OneOfSpace(spaces=[encode_space(part, depth + 1) for part in space.spaces]))
    if isinstance(space, spaces.Text):
        charset = "".join(space.character_list)
        return pb.Space(text=pb.TextSpace(min_length=space.min_length, max_length=space.max_length, charset=charset))
    if isinstance(space, NUMERIC_SPACES):
        return _encode_numeric(space)
    return _encode_custom(CustomSpace.describing(space))


def _encode_dict(space: spaces.Dict, depth: int) -> pb.Space:
    message = pb.DictSpace()
    for name, (key, part) in zip(part_names(space), space.spaces.items(), strict=True):
        message.entries.add(name=name, key=encode_key(key), space=encode_space(part, depth + 1))
    has_other_keys = any(entry.HasField("key") for entry in message.entries)
    return pb.Space(keyed_dict=message) if has_other_keys else pb.Space(dict=message)


def _encode_custom(space: CustomSpace) -> pb.Space:
    try:
        examples = [encode_value(example) for example in space.examples]
    except UsageError as error:
        raise UsageError(f"the values of the space {space.name} are not plain data: {error}") from None
    return pb.Space(custom=pb.CustomSpace(name=space.name, is_text=space.is_text, examples=examples))


def _encode_numeric(space: Space) -> pb.Space:
    dtype = encode_dtype(np.dtype(space.dtype))
    if isinstance(space, spaces.Box):
        box = pb.BoxSpace(dtype=dtype, shape=space.shape)
        write_inline(box.low, _shortest(space.low))
        write_inline(box.high, _shortest(space.high))
        return pb.Space(box=box)
    if isinstance(space, spaces.Discrete):
        return pb.Space(discrete=pb.DiscreteSpace(n=int(space.n), start=int(space.start), dtype=dtype))
    if isinstance(space, spaces.MultiDiscrete):
        sizes = space.nvec.ravel().tolist()
        starts = space.start.ravel().tolist()
        return pb.Space(
            multi_discrete=pb.MultiDiscreteSpace(sizes=sizes, starts=starts, shape=space.shape, dtype=dtype)
        )
    return pb.Space(multi_binary=pb.MultiBinarySpace(shape=space.shape))


def _shortest(bound: Array) -> Array:
    return np.asarray(bound.flat[0]) if bound.size and (bound == bound.flat[0]).all() else bound


class SpaceDecoder:
    """Builds the spaces of one Hello, refusing each before memory is allocated for too large a one."""

    def __init__(self, attachment: Bytes, budget: Budget) -> None:
        self._attachment = attachment
        self._budget = budget

    def decode(self, message: pb.Space, field: str) -> Space:
        """The space that a message describes. `field` names it in errors."""
        try:
            return self._space(message, field, 0)
        except BridgeError:
            raise
        except (AssertionError, OverflowError, TypeError, ValueError) as error:
            raise ProtocolError(f"{field} is not a valid space: {error}") from None

    def _space(self, message: pb.Space, field: str, depth: int) -> Space:
        if depth > MAX_NESTING:
            raise LimitError(f"{field} nests deeper than the limit of {MAX_NESTING}")
        # A space object takes about this much, however small its message is.
        self._budget.spend(4096, field)
        match message.WhichOneof("kind"):
            case "box":
                return self._box(message.box, field)
            case "discrete":
                return _discrete(message.discrete, field)
            case "multi_discrete":
                return _multi_discrete(message.multi_discrete, field)
            case "multi_binary":
                shape = self._shape(message.multi_binary.shape, 1, field)
                return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
            case "text":
                charset: dict[str, Any] = {"charset": message.text.charset} if message.text.charset else {}
                return spaces.Text(message.text.max_length, min_length=message.text.min_length, **charset)
            case "tuple":
                return spaces.Tuple([self._space(part, field, depth + 1) for part in message.tuple.spaces])
            case "dict":
                return self._dict(message.dict, field, depth)
            case "keyed_dict":
                return self._dict(message.keyed_dict, field, depth)
            case "entity_list":
                return self._entity_list(message.entity_list, field, depth)
            case "sequence":
                decode_item = self._batched_part if message.sequence.stack else self._space
                item = decode_item(message.sequence.item, field, depth + 1)
                return spaces.Sequence(item, stack=message.sequence.stack)
            case "graph":
                graph = message.graph
                edge = self._batched_part(graph.edge, field, depth + 1) if graph.HasField("edge") else None
                return spaces.Graph(self._batched_part(graph.node, field, depth + 1), edge)  # type: ignore[arg-type]
            case "one_of":
                return spaces.OneOf([self._space(part, field, depth + 1) for part in message.one_of.spaces])
            case "custom":
                custom = message.custom
                examples = [decode_value(example, self._attachment, self._budget) for example in custom.examples]
                return CustomSpace(custom.name, is_text=custom.is_text, examples=examples)
        raise ProtocolError(f"{field} is missing, or is a kind of space that this server does not know")

    def _batched_part(self, message: pb.Space, field: str, depth: int) -> Space:
        """A part of which Gymnasium keeps a batched copy, so that each level of nesting doubles the memory."""
        before = self._budget.spent
        part = self._space(message, field, depth)
        self._budget.spend(self._budget.spent - before, field)
        return part

    def _dict(self, message: pb.DictSpace, field: str, depth: int) -> Space:
        pairs = []
        for entry in message.entries:
            key = decode_key(entry.key, self._attachment, self._budget) if entry.HasField("key") else entry.name
            pairs.append((key, self._space(entry.space, field, depth + 1)))
        if len(dict(pairs)) < len(pairs):
            raise ProtocolError(f"{field} has the same key twice")
        # From pairs, Dict keeps the order; from a dict it sorts.
        return spaces.Dict(pairs)

    def _entity_list(self, message: pb.EntityListSpace, field: str, depth: int) -> Space:
        item = self._space(message.item, field, depth + 1)
        # The padded space repeats each of the item's bounds and sizes.
        self._budget.spend(message.max_length * row_bytes(message.item), field)
        return EntityList(item, message.max_length)

    def _shape(self, sizes: Sequence[int], itemsize: int, field: str) -> Shape:
        if len(sizes) > MAX_DIMENSIONS:
            raise LimitError(f"{field} has {len(sizes)} dimensions; the limit is {MAX_DIMENSIONS}")
        self._budget.spend(math.prod(filter(None, sizes)) * itemsize, field)
        return tuple(sizes)

    def _box(self, box: pb.BoxSpace, field: str) -> Space:
        dtype = decode_dtype(box.dtype, field)
        if not is_numeric(dtype):
            raise ProtocolError(f"{field} is a Box of text")
        shape = self._shape(box.shape, dtype.itemsize, field)
        low, high = _widest(dtype)
        if box.HasField("low"):
            low = self._bound(box.low, dtype, shape, f"the low bound of {field}")
        if box.HasField("high"):
            high = self._bound(box.high, dtype, shape, f"the high bound of {field}")
        return spaces.Box(np.full(shape, low, dtype), np.full(shape, high, dtype), shape, dtype.type)

    def _bound(self, tensor: pb.Tensor, dtype: Dtype, shape: Shape, field: str) -> Array:
        return TensorReader(tensor, field, dtype, shape if tensor.shape else ()).read(self._attachment)


def _widest(dtype: Dtype) -> tuple[Any, Any]:
    if dtype.kind == "f":
        return -np.inf, np.inf
    return (False, True) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def _choice_dtype(code: int, starts: Sequence[int], sizes: Sequence[int], field: str) -> Dtype:
    dtype = decode_dtype(code or pb.DTYPE_INT64, field)
    if dtype.kind not in "iu":
        raise ProtocolError(f"{field} has dtype {dtype}, but choices are integers")
    low = np.iinfo(dtype).min
    high = min(np.iinfo(dtype).max, 2**63 - 1)
    for start, size in zip(starts, sizes, strict=True):
        if not (1 <= size <= high and low <= start <= high - size + 1):
            raise ProtocolError(f"{field} has {size} choices from {start}, which is none or past {dtype}")
    return dtype


def _discrete(message: pb.DiscreteSpace, field: str) -> Space:
    dtype = _choice_dtype(message.dtype, [message.start], [message.n], field)
    # Older Gymnasium has no dtype argument.
    arguments: dict[str, Any] = {} if dtype == np.int64 else {"dtype": dtype}
    return spaces.Discrete(message.n, start=message.start, **arguments)


def _multi_discrete(message: pb.MultiDiscreteSpace, field: str) -> Space:
    sizes = list(message.sizes)
    shape = tuple(message.shape) or (len(sizes),)
    starts = list(message.starts) or [0] * len(sizes)
    if not sizes or len(starts) != len(sizes) or len(shape) > MAX_DIMENSIONS:
        raise ProtocolError(f"{field} has {len(sizes)} sizes and {len(starts)} starts for shape {shape}")
    dtype = _choice_dtype(message.dtype, starts, sizes, field)
    return spaces.MultiDiscrete(np.reshape(sizes, shape), dtype.type, start=np.reshape(starts, shape))
