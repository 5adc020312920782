"""Ticks as frames."""

from collections.abc import Hashable
from typing import Any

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
from bridge.protocol.frames import Frame, remember, write_columns
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.info import Info
from bridge.protocol.spec import SimulatorSpec
from bridge.protocol.tensors import UINT32, Array, Attachment
from bridge.protocol.values import encode_value


class TickEncoder:
    """Encodes one simulator's ticks.

    With the tensors in the attachment, one batch's message is usually the same as an earlier one's,
    so those are kept and used again.
    """

    def __init__(self, spec: SimulatorSpec, *, compress: bool = False) -> None:
        self._spec = spec
        self._compress = compress
        self._batches: dict[Hashable, pb.Event] = {}
        self._is_reusable = [
            not (compress or behavior.observations.has_text or behavior.actions.has_text) for behavior in spec.behaviors
        ]

    def encode(self, tick: Tick) -> Frame:
        request, attachment = pb.ExchangeRequest(), Attachment(compress=self._compress)
        message = request.tick
        message.number, message.command, message.elapsed = tick.number, tick.command, tick.elapsed
        for event in tick.events:
            if type(event) is Batch:
                message.events.append(self._batch(event, attachment))
            else:
                self._write_event(message.events.add(), event, attachment)
        if tick.pictures:
            message.pictures.extend(map(encode_value, tick.pictures))
        if tick.error is not None:
            message.error.message = tick.error
        if tick.goodbye is not None:
            message.goodbye.reason = tick.goodbye
        return request.SerializeToString(), attachment.parts, attachment.size

    def _batch(self, batch: Batch, attachment: Attachment) -> pb.Event:
        key, arrays = self._outline(batch, attachment.size)
        if (event := self._batches.get(key)) is not None:
            attachment.extend(arrays)
            return event
        event = pb.Event()
        self._write_batch(event.batch, batch, attachment)
        if key is not None:
            remember(self._batches, key, event)
        return event

    def _outline(self, batch: Batch, offset: int) -> tuple[Hashable, list[Array]]:
        """All that decides a batch's message, and its arrays in the order that `_write_batch` has."""
        if not self._is_reusable[batch.behavior]:
            return None, []
        arrays = [*batch.observations, batch.rewards, batch.completions, *batch.masks, *batch.actions]
        key: list[Any] = [offset, batch.behavior, len(batch.rewards), len(batch.actions)]
        if batch.ids is not None:
            arrays.append(batch.ids.astype(UINT32))
            key.append("ids")
        if batch.deciding is not None:
            arrays.append(batch.deciding)
            key.append("deciding")
        for path, column in batch.info.items():
            if column.values.dtype.hasobject:
                return None, []
            arrays += [column.values] if column.present is None else [column.values, column.present]
            key.append((path, column.values.dtype, column.values.shape, column.present is None))
        return tuple(key), arrays

    def _write_batch(self, message: pb.Batch, batch: Batch, attachment: Attachment) -> None:
        behavior = self._spec.behaviors[batch.behavior]
        message.behavior, message.count = batch.behavior, len(batch.rewards)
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

    def _write_event(self, message: pb.Event, event: Event, attachment: Attachment) -> None:
        match event:
            case AgentsAdded(behavior, ids):
                _write_agents(message.agents_added, behavior, ids=ids)
            case AgentsReset(behavior, ids, rewards):
                _write_agents(message.agents_reset, behavior, ids=ids, rewards=rewards)
            case AgentsRemoved(behavior, ids, rewards, completions):
                _write_agents(message.agents_removed, behavior, ids=ids, rewards=rewards, completions=completions)
            case ArenasReset(ids):
                message.arenas_reset.ids.extend(ids.tolist())
            case ArenaBatch():
                self._write_arenas(message.arena_batch, event, attachment)

    def _write_arenas(self, message: pb.ArenaBatch, batch: ArenaBatch, attachment: Attachment) -> None:
        message.count = len(batch.ids)
        attachment.write(message.ids, batch.ids.astype(UINT32))
        if self._spec.arenas is not None and self._spec.arenas.states is not None:
            write_columns(message.states, self._spec.arenas.states.leaves, batch.states, attachment)
        attachment.write(message.team_rewards, batch.team_rewards)
        attachment.write(message.completions, batch.completions)
        _write_info(message, batch.info, attachment)


def _write_agents(message: Any, behavior: int, **lists: Array | None) -> None:
    message.behavior = behavior
    for name, values in lists.items():
        if values is not None:
            getattr(message, name).extend(values.tolist())


def _write_info(message: pb.Batch | pb.ArenaBatch, info: Info, attachment: Attachment) -> None:
    for path, column in info.items():
        written = message.info.add(path=path)
        if column.values.dtype.hasobject:
            written.values.extend(map(encode_value, column.values))
        else:
            attachment.write(written.tensor, column.values)
        if column.present is not None:
            attachment.write(written.present, column.present)
