"""Ticks to and from planned frames, which hold a byte of status for each slot and then the rows.

A planned tick stands for events in one order: early rows, resets, late rows. Within each, the tables go in turn.
"""

import math
import struct
from typing import Any

import numpy as np

from bridge.errors import LimitError, ProtocolError
from bridge.protocol.codec.blocks import flagged, table_sizes, wrong_size
from bridge.protocol.codec.frames import MAX_CACHED_MESSAGE_BYTES, Frame, parse, remember, wrong_elapsed
from bridge.protocol.codec.info_columns import has_only_text
from bridge.protocol.codec.row_blocks import (
    EARLY_STATUS,
    IS_RESET,
    NO_LATE_ROW,
    RESET,
    TICK_HEADER,
    InfoKind,
    RowsBlock,
    plan_blocks,
)
from bridge.protocol.events import AgentsReset, ArenaBatch, ArenasReset, Batch, Event, Tick
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.info import Info, MixedColumn
from bridge.protocol.limits import MAX_DIMENSIONS, MAX_NESTING
from bridge.protocol.spec import SimulatorSpec
from bridge.protocol.tensors import TEXT, UINT8, Array, Bytes, decode_dtype, encode_dtype, is_numeric

# How a message begins that holds an InfoLayout: the field's number times 8, plus 2 because a length follows.
_INFO_LAYOUT_TAG = bytes([pb.ExchangeRequest.INFO_LAYOUT_FIELD_NUMBER << 3 | 2])


class PlannedTickEncoder:
    """Encodes one simulator's ticks. The ids of their batches must be in ascending order."""

    def __init__(self, spec: SimulatorSpec) -> None:
        self._spec = spec
        sizes = table_sizes(spec)
        self._sizes = sizes
        self._first_behavior = len(sizes) - len(spec.behaviors)
        self._no_rows = [np.full(size, NO_LATE_ROW, UINT8) for size in sizes]
        self._size_of_statuses = TICK_HEADER.size + sum(sizes)
        self.plans: dict[tuple[Any, ...], tuple[bytes, list[RowsBlock]]] = {}
        """For the info columns of recent ticks, as `add_info` gives them, the message and the blocks."""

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
            elif type(event) is ArenaBatch:
                table = 0
            else:
                place = self._add_reset(event, statuses)
                if not 0 <= place < later:
                    return None
                continue
            arrays = block_arrays(event)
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
                statuses[table][_index(event)] |= EARLY_STATUS[event.completions]
            else:
                return None
            if event.info:
                info = add_info(event.info, block, arrays) + info
            filled.append((block, arrays))
        plan = self.plans.get(info) or self.new_plan(info)
        if plan is None:
            return None
        message, blocks = plan
        parts: list[Any] = [TICK_HEADER.pack(tick.number, tick.elapsed), *statuses]
        size = self._size_of_statuses
        for block, arrays in reversed(filled):
            size += blocks[block].all.write(arrays, parts)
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

    def new_plan(self, info: tuple[Any, ...]) -> tuple[bytes, list[RowsBlock]] | None:
        """Add an entry to `plans` and return it. None if a planned tick cannot hold this info."""
        kinds = [InfoKind(*fields) for fields in info]
        request = pb.ExchangeRequest()
        for kind in kinds:
            if not (is_numeric(kind.dtype) and has_only_text(kind.path)):
                return None
            request.info_layout.columns.add(**{**kind._asdict(), "dtype": encode_dtype(kind.dtype)})
        plan = (request.SerializeToString(), plan_blocks(self._spec, kinds))
        remember(self.plans, info, plan)
        return plan


def block_arrays(batch: Batch | ArenaBatch) -> list[Array]:
    """A batch's arrays in the order of its block, without the info."""
    if isinstance(batch, ArenaBatch):
        return [batch.team_rewards, *batch.states]
    return [batch.rewards, *batch.observations, *batch.masks]


def _index(batch: Batch | ArenaBatch) -> Array | slice:
    return slice(len(batch.completions)) if batch.ids is None else batch.ids


def add_info(info: Info, block: int, arrays: list[Array]) -> tuple[Any, ...]:
    """Add the info's arrays to a block's. Returns the fields of each one's `InfoKind`, which are quicker to make."""
    kinds = []
    for path, column in info.items():
        values = column.values
        arrays.append(values)
        has_present = column.present is not None
        if column.present is not None:
            arrays.append(column.present)
            if isinstance(column, MixedColumn):
                # As for text, there is no plan for this: a planned tick has no place for each row's type.
                kinds.append((block, path, TEXT, (), True, False))
                continue
        kinds.append((block, path, values.dtype, values.shape[1:], has_present, column.numpy_scalars))
    return tuple(kinds)


def add_plain_info(given: Any, count: int, block: int, arrays: list[Array], *, copy: bool) -> tuple[Any, ...] | None:
    """`add_info` straight from a callback's dict, if it has only `count` rows of numbers, and no "_key". Else None."""
    if type(given) is not dict:
        return None
    kinds: tuple[Any, ...] = ()
    columns = []
    for key, values in given.items():
        if type(values) is not np.ndarray or type(key) is not str or key[:1] == "_":
            return None
        shape = values.shape
        dtype = values.dtype
        if not (shape and shape[0] == count and is_numeric(dtype)):
            return None
        kinds += ((block, (key,), dtype, shape[1:], False, False),)
        columns.append(values.copy() if copy else values)
    arrays += columns
    return kinds


class PlannedTickDecoder:
    """Decodes one simulator's planned ticks.

    Ids, dtypes, shapes and completions cannot be wrong in this form, so only the frame's size is checked.
    """

    def __init__(self, spec: SimulatorSpec) -> None:
        self._spec = spec
        sizes = table_sizes(spec)
        self._header = struct.Struct(TICK_HEADER.format + "".join(f"{size}s" for size in sizes))
        self._all_running = [bytes(size) for size in sizes]
        self.plans: dict[bytes, list[RowsBlock]] = {}
        """The blocks for each recent message."""

    def decode(self, message: bytes, attachment: Bytes) -> Tick | None:
        """The tick, or None if the frame is an ordinary one."""
        if message and not attachment:
            message, attachment = _without_attachment(message)
        blocks = self.plans.get(message) or self.new_plan(message)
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
        for place in range(tables if statuses == self._all_running else 0, 2 * tables):
            batch, offset = blocks[place].read(statuses[place % tables], attachment, offset)
            if batch is not None:
                events.append(batch)
            if place == tables - 1:
                events += _resets(blocks, statuses)
        if offset != len(attachment):
            raise wrong_size(attachment, f"{offset:,}")
        return Tick(events, elapsed, number, number)

    def new_plan(self, message: bytes) -> list[RowsBlock] | None:
        """Add an entry to `plans` and return it. None if the message is an ordinary one."""
        if message and not message.startswith(_INFO_LAYOUT_TAG):
            return None
        request, _ = parse(pb.ExchangeRequest, message, b"")
        blocks = plan_blocks(self._spec, [self._checked(column) for column in request.info_layout.columns])
        if len(message) <= MAX_CACHED_MESSAGE_BYTES:
            remember(self.plans, message, blocks)
        return blocks

    def _checked(self, column: pb.PlannedInfo) -> InfoKind:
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
        return InfoKind(column.block, path, dtype, shape, column.has_present, column.numpy_scalars)


def _without_attachment(message: bytes) -> tuple[bytes, Bytes]:
    """Split a planned frame that gRPC carried with its attachment last. Any other stays as it is."""
    request, attachment = parse(pb.ExchangeRequest, message, b"")
    if not attachment or request.WhichOneof("kind") not in (None, "info_layout"):
        return message, b""
    return pb.ExchangeRequest(info_layout=request.info_layout).SerializeToString(), attachment


def _resets(blocks: list[RowsBlock], statuses: list[bytes]) -> list[Event]:
    events: list[Event] = []
    for block, status in zip(blocks, statuses, strict=False):
        is_reset = status.translate(IS_RESET)
        if 1 in is_reset:
            ids = flagged(is_reset)
            events.append(ArenasReset(ids) if block.behavior < 0 else AgentsReset(block.behavior, ids))
    return events
