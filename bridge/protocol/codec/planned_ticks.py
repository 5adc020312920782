"""Ticks to and from planned frames, which hold a byte of status for each slot and then the rows.

A planned tick stands for events in one order: early rows, resets, late rows. Within each, the tables go in turn.
"""

import math
import struct
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from bridge.errors import LimitError, ProtocolError
from bridge.protocol.codec.blocks import Block, Column, bit_test, flagged, leaf_columns, table_sizes, wrong_size
from bridge.protocol.codec.frames import MAX_CACHED_MESSAGE_BYTES, Frame, parse, remember, wrong_elapsed
from bridge.protocol.codec.info_columns import has_only_text
from bridge.protocol.events import AgentsReset, ArenaBatch, ArenasReset, Batch, Event, Tick
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.info import Info, InfoColumn, Path
from bridge.protocol.limits import MAX_DIMENSIONS, MAX_NESTING
from bridge.protocol.spec import SimulatorSpec
from bridge.protocol.tensors import (
    BOOL,
    FLOAT64,
    UINT8,
    Array,
    Bytes,
    Dtype,
    Shape,
    decode_dtype,
    encode_dtype,
    is_numeric,
)

# The bits of a status. The lowest two are the completion of the late row.
NO_LATE_ROW = 4
RESET = 8
HAS_EARLY_ROW = 16
EARLY_COMPLETION_SHIFT = 5
ONLY_REPORTS = 128

_COMPLETION = 3
_STATUSES = range(256)
_IS_RESET = bit_test(RESET)
_ONLY_REPORTS = bit_test(ONLY_REPORTS)
_EARLY_STATUS = np.array([HAS_EARLY_ROW | completion << EARLY_COMPLETION_SHIFT for completion in range(4)], UINT8)

# The tick's number, and the seconds that passed.
_HEADER = struct.Struct("<Qd")
# How a message begins that holds an InfoLayout: the field's number times 8, plus 2 because a length follows.
_INFO_LAYOUT_TAG = bytes([pb.ExchangeRequest.INFO_LAYOUT_FIELD_NUMBER << 3 | 2])

# The groups of a block's columns, in their order.
_REWARDS, _LEAVES, _MASKS, _INFO = range(4)


class _InfoKind(NamedTuple):
    """An info column, as PlannedInfo describes it."""

    block: int
    path: Path
    dtype: Dtype
    shape: Shape
    has_present: bool
    numpy_scalars: bool


class _Rows:
    """How the statuses describe the early rows, or the late ones. Each is an argument of `bytes.translate`."""

    def __init__(self, has_row: Iterable[bool], completion_shift: int) -> None:
        self.has_row = bytes(has_row)
        self.without_row = bytes(status for status in _STATUSES if not self.has_row[status])
        self.completion = bytes(status >> completion_shift & _COMPLETION for status in _STATUSES)


_EARLY = _Rows((bool(status & HAS_EARLY_ROW) for status in _STATUSES), EARLY_COMPLETION_SHIFT)
_LATE = _Rows((not status & NO_LATE_ROW for status in _STATUSES), 0)


class _RowsBlock(Block):
    """The early or the late rows of one table: rewards, leaves, masks, then info."""

    def __init__(self, spec: SimulatorSpec, behavior: int, rows: _Rows, info: list[_InfoKind]) -> None:
        self.behavior = behavior
        """Negative for the arenas."""
        self.rows = rows
        masks: list[Column] = []
        if behavior >= 0:
            own = spec.behaviors[behavior]
            reward_shape: Shape = ()
            leaves = own.observations.leaves
            if own.has_masks:
                masks = [Column((_MASKS, leaf.key), BOOL, (leaf.mask_size,)) for leaf in own.actions.maskable]
        else:
            assert spec.arenas is not None
            reward_shape = (len(spec.arenas.teams),)
            leaves = () if spec.arenas.states is None else spec.arenas.states.leaves
        columns = [Column((_REWARDS, ""), FLOAT64, reward_shape), *leaf_columns(_LEAVES, leaves), *masks]
        self.leaves = slice(1, 1 + len(leaves))
        self.masks = slice(self.leaves.stop, len(columns))
        self.info: list[tuple[int, _InfoKind]] = []
        """Each info column, and its place among the block's."""
        for kind in info:
            self.info.append((len(columns), kind))
            columns.append(Column((_INFO, len(columns)), kind.dtype, kind.shape))
            if kind.has_present:
                columns.append(Column((_INFO, len(columns)), BOOL, ()))
        super().__init__(columns)


def _plan(spec: SimulatorSpec, info: Iterable[_InfoKind]) -> list[_RowsBlock]:
    """Every block of a tick that has these info columns."""
    behaviors = range(0 if spec.arenas is None else -1, len(spec.behaviors))
    places = [(behavior, rows) for rows in (_EARLY, _LATE) for behavior in behaviors]
    info_by_block: list[list[_InfoKind]] = [[] for _ in places]
    for kind in info:
        info_by_block[kind.block].append(kind)
    return [_RowsBlock(spec, *place, own) for place, own in zip(places, info_by_block, strict=True)]


class PlannedTickEncoder:
    """Encodes one simulator's ticks. The ids of their batches must be in ascending order."""

    def __init__(self, spec: SimulatorSpec) -> None:
        self._spec = spec
        sizes = table_sizes(spec)
        self._sizes = sizes
        self._first_behavior = len(sizes) - len(spec.behaviors)
        self._no_rows = [np.full(size, NO_LATE_ROW, UINT8) for size in sizes]
        self._size_of_statuses = _HEADER.size + sum(sizes)
        self._plans: dict[tuple[Any, ...], tuple[bytes, list[_RowsBlock]]] = {}

    def encode(self, tick: Tick) -> Frame | None:
        """The tick's frame, or None if only an ordinary one can say what happened.

        The attachment refers to the tick's arrays, so send it before they change.
        """
        # A tick with no events may hold something else, such as pictures or an error.
        if not tick.events:
            return None
        tables = len(self._sizes)
        statuses = self._no_rows.copy()
        filled: list[tuple[int, list[Array]]] = []
        info: tuple[Any, ...] = ()
        # Going backwards, each event takes the latest place in the order that is still free.
        place = 3 * tables
        for event in reversed(tick.events):
            later = place
            if type(event) is Batch and event.deciding is None and not event.actions:
                table = self._first_behavior + event.behavior
                arrays = [event.rewards, *event.observations, *event.masks]
            elif type(event) is ArenaBatch:
                table = 0
                arrays = [event.team_rewards, *event.states]
            else:
                place = self._add_reset(event, statuses)
                if not 0 <= place < later:
                    return None
                continue
            place = 2 * tables + table
            if place < later and len(arrays[0]) == self._sizes[table]:
                block = tables + table
                statuses[table] = event.completions
            elif place < later:
                block = tables + table
                statuses[table] = statuses[table].copy()
                statuses[table][_index(event)] = event.completions
            elif table < later:
                place = table
                block = table
                statuses[table] = statuses[table].copy()
                statuses[table][_index(event)] |= _EARLY_STATUS[event.completions]
            else:
                return None
            if event.info:
                info = _add_info(event.info, block, arrays) + info
            filled.append((block, arrays))
        plan = self._plans.get(info) or self._new_plan(info)
        if plan is None:
            return None
        message, blocks = plan
        parts: list[Any] = [_HEADER.pack(tick.number, tick.elapsed), *statuses]
        size = self._size_of_statuses
        for block, arrays in reversed(filled):
            blocks[block].write(arrays, parts)
            size += len(arrays[0]) * blocks[block].row_bytes
        return message, parts, size

    def _add_reset(self, event: Event, statuses: list[Array]) -> int:
        """Returns the event's place in the order, or -1 if it is of a kind that has none."""
        if type(event) is AgentsReset and event.rewards is None:
            table = self._first_behavior + event.behavior
        elif type(event) is ArenasReset:
            table = 0
        else:
            return -1
        statuses[table] = statuses[table].copy()
        statuses[table][event.ids] |= RESET
        return len(statuses) + table

    def _new_plan(self, info: tuple[Any, ...]) -> tuple[bytes, list[_RowsBlock]] | None:
        kinds = [_InfoKind(*fields) for fields in info]
        request = pb.ExchangeRequest()
        for kind in kinds:
            if not (is_numeric(kind.dtype) and has_only_text(kind.path)):
                return None
            request.info_layout.columns.add(**{**kind._asdict(), "dtype": encode_dtype(kind.dtype)})
        plan = (request.SerializeToString(), _plan(self._spec, kinds))
        remember(self._plans, info, plan)
        return plan


def _index(batch: Batch | ArenaBatch) -> Array | slice:
    return slice(len(batch.completions)) if batch.ids is None else batch.ids


def _add_info(info: Info, block: int, arrays: list[Array]) -> tuple[Any, ...]:
    """Add the info's arrays to a block's. Returns the fields of each one's `_InfoKind`, which are quicker to make."""
    kinds = []
    for path, column in info.items():
        values = column.values
        arrays.append(values)
        has_present = column.present is not None
        if column.present is not None:
            arrays.append(column.present)
        kinds.append((block, path, values.dtype, values.shape[1:], has_present, column.numpy_scalars))
    return tuple(kinds)


class PlannedTickDecoder:
    """Decodes one simulator's planned ticks.

    Ids, dtypes, shapes and completions cannot be wrong in this form, so only the frame's size is checked.
    """

    def __init__(self, spec: SimulatorSpec) -> None:
        self._spec = spec
        sizes = table_sizes(spec)
        self._header = struct.Struct(_HEADER.format + "".join(f"{size}s" for size in sizes))
        self._all_running = [bytes(size) for size in sizes]
        self._plans: dict[bytes, list[_RowsBlock]] = {}

    def decode(self, message: bytes, attachment: Bytes) -> Tick | None:
        """The tick, or None if the frame is an ordinary one."""
        if message and not attachment:
            message, attachment = _without_attachment(message)
        blocks = self._plans.get(message) or self._new_plan(message)
        if blocks is None:
            return None
        offset = self._header.size
        if len(attachment) < offset:
            raise wrong_size(attachment, f"at least {offset:,}")
        number, elapsed, *statuses = self._header.unpack_from(attachment)
        if not 0 <= elapsed < math.inf:
            raise wrong_elapsed(elapsed)
        events: list[Event] = []
        tables = len(statuses)
        if statuses != self._all_running:
            for table in range(tables):
                offset = _read_rows(blocks[table], statuses[table], attachment, offset, events)
            for table in range(tables):
                _read_resets(blocks[table].behavior, statuses[table], events)
        for table in range(tables):
            offset = _read_rows(blocks[tables + table], statuses[table], attachment, offset, events)
        if offset != len(attachment):
            raise wrong_size(attachment, f"{offset:,}")
        return Tick(events, elapsed, number, number)

    def _new_plan(self, message: bytes) -> list[_RowsBlock] | None:
        if message and not message.startswith(_INFO_LAYOUT_TAG):
            return None
        request, _ = parse(pb.ExchangeRequest, message, b"")
        blocks = _plan(self._spec, [self._checked(column) for column in request.info_layout.columns])
        if len(message) <= MAX_CACHED_MESSAGE_BYTES:
            remember(self._plans, message, blocks)
        return blocks

    def _checked(self, column: pb.PlannedInfo) -> _InfoKind:
        path = tuple(column.path)
        field = f"info {path!r:.200}"
        dtype = decode_dtype(column.dtype, field)
        shape = tuple(column.shape)
        if not 0 < len(path) <= MAX_NESTING:
            raise ProtocolError(f"{field} must have a path of 1 to {MAX_NESTING} keys")
        if column.block >= 2 * len(self._all_running):
            raise ProtocolError(f"{field} is in block {column.block}, and a tick has {2 * len(self._all_running)}")
        if not is_numeric(dtype):
            raise ProtocolError(f"{field} holds text, which needs an ordinary tick")
        if len(shape) > MAX_DIMENSIONS or math.prod(filter(None, shape)) >= 2**32:
            raise LimitError(f"{field} has shape {shape!r:.200}, which no frame can hold")
        return _InfoKind(column.block, path, dtype, shape, column.has_present, column.numpy_scalars)


def _without_attachment(message: bytes) -> tuple[bytes, Bytes]:
    """Split a planned frame that gRPC carried with its attachment last. Any other stays as it is."""
    request, attachment = parse(pb.ExchangeRequest, message, b"")
    if not attachment or request.WhichOneof("kind") not in (None, "info_layout"):
        return message, b""
    return pb.ExchangeRequest(info_layout=request.info_layout).SerializeToString(), attachment


def _read_resets(behavior: int, status: bytes, events: list[Event]) -> None:
    is_reset = status.translate(_IS_RESET)
    if 1 in is_reset:
        ids = flagged(is_reset)
        events.append(ArenasReset(ids) if behavior < 0 else AgentsReset(behavior, ids))


def _read_rows(block: _RowsBlock, status: bytes, attachment: Bytes, offset: int, events: list[Event]) -> int:
    """Add the block's batch, if it has any rows. Returns the offset at which it ends."""
    rows = block.rows
    sent_completions = status.translate(rows.completion, rows.without_row)
    count = len(sent_completions)
    if not count:
        return offset
    ids = None if count == len(status) else flagged(status.translate(rows.has_row))
    completions = np.ndarray(count, UINT8, sent_completions).astype(UINT8)
    arrays = block.read(attachment, offset, count)
    info: Info = {}
    for place, kind in block.info:
        present = arrays[place + 1] if kind.has_present else None
        info[kind.path] = InfoColumn(arrays[place], present, kind.numpy_scalars)
    if block.behavior < 0:
        ids = np.arange(count) if ids is None else ids
        events.append(ArenaBatch(ids, arrays[block.leaves], arrays[0], completions, info))
    else:
        deciding = None
        # A byte is ASCII unless its highest bit is set, which is ONLY_REPORTS.
        if rows is _LATE and not status.isascii():
            deciding = ~np.frombuffer(status.translate(_ONLY_REPORTS, rows.without_row), BOOL)
        leaves = arrays[block.leaves]
        masks = arrays[block.masks]
        events.append(Batch(block.behavior, ids, leaves, arrays[0], completions, deciding, masks, info, []))
    return offset + count * block.row_bytes
