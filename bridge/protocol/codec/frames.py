"""What the codecs of ticks and commands share: parsing, keyed columns, ids, and a small cache."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from google.protobuf.message import DecodeError
from gymnasium import spaces

from bridge.errors import ProtocolError, Rule
from bridge.protocol.conversion import objects
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.layout import Leaf
from bridge.protocol.spec import BehaviorSpec, SimulatorSpec
from bridge.protocol.tensors import BOOL, UINT32, Array, Attachment, Budget, Bytes, TensorReader, all_true
from bridge.protocol.values import decode_value, encode_value

Frame: TypeAlias = tuple[bytes, list[Any], int]
"""A serialised message, the parts of its attachment, and their size in bytes."""

Envelope = TypeVar("Envelope", pb.ExchangeRequest, pb.ExchangeResponse)
Cached = TypeVar("Cached")

# A message larger than this holds its tensors inline, so the next one will not be the same bytes.
MAX_CACHED_MESSAGE_BYTES = 8192
_MAX_CACHED = 256
# Only an array of texts unpacks to more than its message, since NumPy pads each text to the longest.
_MOST_GROWTH = 64


def parse(kind: type[Envelope], message: bytes, attachment: Bytes) -> tuple[Envelope, Bytes]:
    """A frame's message, and its attachment, which gRPC carries inside the message."""
    try:
        envelope = kind.FromString(message)
    except (DecodeError, UnicodeDecodeError):
        raise ProtocolError(f"a frame is not an {kind.DESCRIPTOR.full_name} message") from None
    return envelope, attachment or envelope.attachment


def remember(cache: dict[Any, Cached], key: object, value: Cached) -> None:
    """Put a value in a cache that is emptied when it is full."""
    if len(cache) >= _MAX_CACHED:
        cache.clear()
    cache[key] = value


def wrong_elapsed(elapsed: float) -> ProtocolError:
    """The error for a tick whose time is negative, infinite or NaN."""
    return ProtocolError(f"elapsed is {elapsed}; it must be finite and not negative", rule=Rule.ELAPSED)


def behavior_at(spec: SimulatorSpec, index: int) -> BehaviorSpec:
    """The behavior that a message refers to by its position."""
    if index >= len(spec.behaviors):
        raise ProtocolError(f"there is no behavior number {index}; Hello declared {len(spec.behaviors)}")
    return spec.behaviors[index]


def write_columns(columns: Any, leaves: Sequence[Leaf], arrays: Sequence[Array], to: Attachment) -> None:
    """Add a Column message for each leaf, or none if there are no arrays."""
    for leaf, array in zip(leaves, arrays, strict=False):
        if leaf.is_irregular:
            columns.add(key=leaf.key, values=map(encode_value, array))
        else:
            to.write(columns.add(key=leaf.key).tensor, array)


class ValuesReader:
    """A checked column of an irregular leaf, which has a Value for each row."""

    def __init__(self, column: pb.Column, field: str, count: int) -> None:
        if len(column.values) != count:
            raise ProtocolError(f"{field} has {len(column.values)} values for {count} rows")
        self._values = list(column.values)
        self._field = field
        self.nbytes = column.ByteSize()

    def read(self, attachment: Bytes) -> Array:
        """A new array of new values. They hold their own bytes, and none lies in the attachment."""
        budget = Budget(_MOST_GROWTH * self.nbytes)
        try:
            return objects([decode_value(value, b"", budget) for value in self._values])
        except ProtocolError as error:
            raise type(error)(f"in {self._field}, {error}") from None


ColumnReader: TypeAlias = TensorReader | ValuesReader


def column_readers(
    columns: Iterable[pb.Column],
    leaves: Sequence[Leaf],
    count: int,
    what: str,
    *,
    masks: bool = False,
    any_float: bool = False,
) -> list[ColumnReader]:
    """A reader for each leaf, matched by key. With `any_float`, a Box's column may be float32 or float64."""
    keys = [column.key for column in columns]
    wanted = [leaf.key for leaf in leaves]
    if keys != wanted and sorted(keys) != sorted(wanted):
        raise ProtocolError(f"the {what} columns have the keys {keys!r:.300}, not {wanted}")
    by_key = {column.key: column for column in columns}
    readers: list[ColumnReader] = []
    for leaf in leaves:
        if leaf.is_irregular:
            readers.append(ValuesReader(by_key[leaf.key], leaf.field(what), count))
            continue
        tensor = by_key[leaf.key].tensor
        dtype = BOOL if masks else leaf.dtype
        shape = (leaf.mask_size,) if masks else leaf.shape
        is_free = (
            any_float and isinstance(leaf.space, spaces.Box) and tensor.dtype in (pb.DTYPE_FLOAT32, pb.DTYPE_FLOAT64)
        )
        readers.append(TensorReader(tensor, leaf.field(what), None if is_free else dtype, (count, *shape)))
    return readers


def read_all(readers: Sequence[ColumnReader], attachment: Bytes) -> list[Array]:
    """Each reader's array."""
    return [readers[0].read(attachment)] if len(readers) == 1 else [reader.read(attachment) for reader in readers]


def ids_reader(message: pb.Batch | pb.ArenaBatch | pb.Actions, capacity: int) -> TensorReader | None:
    """The reader of a message's ids, or None if its rows are 0, 1, 2, ..."""
    if message.count > capacity:
        raise ProtocolError(f"a batch has {message.count} rows, and the capacity is {capacity}")
    return TensorReader(message.ids, "ids", UINT32, (message.count,)) if message.HasField("ids") else None


def checked_ids(values: Array | Sequence[int], capacity: int) -> Array:
    """Ids from the wire as an index array: each in range, and none twice."""
    if len(values) > capacity:
        raise ProtocolError(f"there are {len(values)} ids, and the capacity is {capacity}")
    if not isinstance(values, np.ndarray):
        listed = values[:]
        ids = np.array(listed, np.intp)
        is_sound = len(set(listed)) == len(listed) and max(listed, default=0) < capacity
    else:
        ids = values.astype(np.intp)
        # Ids usually ascend, and then none can come twice. Any others are sorted and checked below.
        is_sound = len(ids) > 0 and all_true(values[1:] > values[:-1]) and values.item(-1) < capacity
    if not is_sound:
        _check_in_order(np.sort(ids), capacity)
    return ids


def _check_in_order(ids: Array, capacity: int) -> None:
    repeated = ids[1:][ids[1:] == ids[:-1]]
    if len(repeated):
        raise ProtocolError(f"the id {repeated[0]} comes twice in one list of ids")
    if len(ids) and ids[-1] >= capacity:
        raise ProtocolError(f"the id {ids[-1]} is out of range: ids go from 0 to {capacity - 1}")
