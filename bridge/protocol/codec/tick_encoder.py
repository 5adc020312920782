"""Ticks as frames."""

import struct
from collections.abc import Hashable
from typing import Any

from bridge.protocol.codec.envelopes import ELAPSED, enclose, tick_numbers
from bridge.protocol.codec.frames import Frame, remember, write_columns
from bridge.protocol.events import (
    AgentsAdded,
    AgentsRemoved,
    AgentsReset,
    ArenaBatch,
    ArenasReset,
    Batch,
    Event,
    Tick,
)
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.info import Info
from bridge.protocol.spec import SimulatorSpec
from bridge.protocol.tensors import UINT32, Array, Attachment
from bridge.protocol.values import encode_value

_TAGGED_DOUBLE = struct.Struct("<cd")


class TickEncoder:
    """Encodes one simulator's ticks.

    With the tensors in the attachment, one batch's message is usually the same as an earlier one's,
    so those are kept and used again.
    """

    def __init__(self, spec: SimulatorSpec, *, compress: bool = False) -> None:
        self._spec = spec
        self._compress = compress
        self._batches: dict[Hashable, bytes] = {}
        self._is_reusable = [
            not (compress or behavior.observations.has_text or behavior.actions.has_text) for behavior in spec.behaviors
        ]

    def encode(self, tick: Tick) -> Frame:
        """A tick's frame. Its attachment refers to the tick's arrays, so send it before they change."""
        attachment = Attachment(False, self._compress)
        # Fields that are written one after another are one message.
        body = _TAGGED_DOUBLE.pack(ELAPSED, tick.elapsed) if tick.elapsed else b""
        for event in tick.events:
            body += self._batch(event, attachment) if type(event) is Batch else self._event(event, attachment)
        if tick.pictures or tick.results or tick.call_failure or tick.error is not None or tick.goodbye is not None:
            body += _other_fields(tick)
        return enclose(tick_numbers(tick.number, tick.command), body), attachment.parts, attachment.size

    def _batch(self, batch: Batch, attachment: Attachment) -> bytes:
        key, arrays = self._outline(batch, attachment.size)
        written = self._batches.get(key)
        if written is not None:
            attachment.extend(arrays)
            return written
        message = pb.Tick()
        self._write_batch(message.events.add().batch, batch, attachment)
        written = message.SerializeToString()
        if key is not None:
            remember(self._batches, key, written)
        return written

    def _outline(self, batch: Batch, offset: int) -> tuple[Hashable, list[Array]]:
        """All that decides a batch's message, and its arrays in the order that `_write_batch` has."""
        if not self._is_reusable[batch.behavior]:
            return None, []
        arrays = [*batch.observations, batch.rewards, batch.completions, *batch.masks, *batch.actions]
        key: tuple[Any, ...] = (offset, batch.behavior, len(batch.rewards), len(arrays))
        if batch.ids is not None:
            arrays.append(batch.ids.astype(UINT32))
            key += ("ids",)
        if batch.deciding is not None:
            arrays.append(batch.deciding)
            key += ("deciding",)
        for path, column in batch.info.items() if batch.info else ():
            if column.values.dtype.hasobject:
                return None, []
            arrays += [column.values] if column.present is None else [column.values, column.present]
            key += (path, column.values.dtype, column.values.shape, column.present is None)
        return key, arrays

    def _write_batch(self, message: pb.Batch, batch: Batch, attachment: Attachment) -> None:
        behavior = self._spec.behaviors[batch.behavior]
        message.behavior = batch.behavior
        message.count = len(batch.rewards)
        write_columns(message.observations, behavior.observations.leaves, batch.observations, attachment)
        attachment.write(message.rewards, batch.rewards)
        attachment.write(message.completions, batch.completions)
        write_columns(message.masks, behavior.actions.maskable, batch.masks, attachment)
        write_columns(message.actions, behavior.actions.leaves, batch.actions, attachment)
        if batch.ids is not None:
            attachment.write(message.ids, batch.ids.astype(UINT32))
        if batch.deciding is not None:
            attachment.write(message.deciding, batch.deciding)
        _write_info(message, batch.info, attachment)

    def _event(self, event: Event, attachment: Attachment) -> bytes:
        tick = pb.Tick()
        message = tick.events.add()
        if isinstance(event, AgentsReset):
            _write_agents(message.agents_reset, event.behavior, event.ids, event.rewards)
        elif isinstance(event, AgentsAdded):
            _write_agents(message.agents_added, event.behavior, event.ids, None)
        elif isinstance(event, AgentsRemoved):
            _write_agents(message.agents_removed, event.behavior, event.ids, event.rewards)
            if event.completions is not None:
                message.agents_removed.completions.extend(event.completions.tolist())
        elif isinstance(event, ArenasReset):
            message.arenas_reset.ids.extend(event.ids.tolist())
        elif isinstance(event, ArenaBatch):
            self._write_arenas(message.arena_batch, event, attachment)
        return tick.SerializeToString()

    def _write_arenas(self, message: pb.ArenaBatch, batch: ArenaBatch, attachment: Attachment) -> None:
        message.count = len(batch.ids)
        attachment.write(message.ids, batch.ids.astype(UINT32))
        if self._spec.arenas is not None and self._spec.arenas.states is not None:
            write_columns(message.states, self._spec.arenas.states.leaves, batch.states, attachment)
        attachment.write(message.team_rewards, batch.team_rewards)
        attachment.write(message.completions, batch.completions)
        _write_info(message, batch.info, attachment)


def _other_fields(tick: Tick) -> bytes:
    return pb.Tick(
        pictures=map(encode_value, tick.pictures),
        error=None if tick.error is None else pb.Failure(message=tick.error),
        goodbye=None if tick.goodbye is None else pb.Goodbye(reason=tick.goodbye),
        results=map(encode_value, tick.results),
        call_failure=None if tick.call_failure is None else pb.Failure(message=tick.call_failure),
    ).SerializeToString()


def _write_agents(message: Any, behavior: int, ids: Array, rewards: Array | None) -> None:
    message.behavior = behavior
    message.ids.extend(ids.tolist())
    if rewards is not None:
        message.rewards.extend(rewards.tolist())


def _write_info(message: pb.Batch | pb.ArenaBatch, info: Info, attachment: Attachment) -> None:
    for path, column in info.items():
        written = message.info.add(path=path)
        if column.values.dtype.hasobject:
            written.values.extend(map(encode_value, column.values))
        else:
            attachment.write(written.tensor, column.values)
        if column.present is not None:
            attachment.write(written.present, column.present)
