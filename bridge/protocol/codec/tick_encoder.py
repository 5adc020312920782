"""Ticks as ordinary frames."""

from typing import Any

from bridge.protocol.codec.frames import Frame, write_columns
from bridge.protocol.codec.info_columns import write_info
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
from bridge.protocol.spec import SimulatorSpec
from bridge.protocol.tensors import UINT32, Array, Attachment
from bridge.protocol.values import encode_value


class TickEncoder:
    """Encodes one simulator's ticks."""

    def __init__(self, spec: SimulatorSpec, *, compress: bool = False, is_typed: bool = True) -> None:
        self._spec = spec
        self._compress = compress
        self._is_typed = is_typed

    def encode(self, tick: Tick) -> Frame:
        """A tick's frame. Its attachment refers to the tick's arrays, so send it before they change."""
        attachment = Attachment(False, self._compress)
        request = pb.ExchangeRequest()
        message = request.tick
        message.number = tick.number
        message.command = tick.command
        message.elapsed = tick.elapsed
        for event in tick.events:
            self._write_event(message.events.add(), event, attachment)
        _write_other_fields(message, tick)
        return request.SerializeToString(), attachment.parts, attachment.size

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
        write_info(message, batch.info, attachment, is_typed=self._is_typed)

    def _write_event(self, message: pb.Event, event: Event, attachment: Attachment) -> None:
        if isinstance(event, Batch):
            self._write_batch(message.batch, event, attachment)
        elif isinstance(event, AgentsReset):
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

    def _write_arenas(self, message: pb.ArenaBatch, batch: ArenaBatch, attachment: Attachment) -> None:
        message.count = len(batch.ids)
        attachment.write(message.ids, batch.ids.astype(UINT32))
        if self._spec.arenas is not None and self._spec.arenas.states is not None:
            write_columns(message.states, self._spec.arenas.states.leaves, batch.states, attachment)
        attachment.write(message.team_rewards, batch.team_rewards)
        attachment.write(message.completions, batch.completions)
        write_info(message, batch.info, attachment, is_typed=self._is_typed)


def _write_other_fields(message: pb.Tick, tick: Tick) -> None:
    if tick.pictures:
        message.pictures.extend(map(encode_value, tick.pictures))
    if tick.results:
        message.results.extend(map(encode_value, tick.results))
    if tick.call_failure is not None:
        message.call_failure.message = tick.call_failure
    if tick.error is not None:
        message.error.message = tick.error
    if tick.goodbye is not None:
        message.goodbye.reason = tick.goodbye


def _write_agents(message: Any, behavior: int, ids: Array, rewards: Array | None) -> None:
    message.behavior = behavior
    message.ids.extend(ids.tolist())
    if rewards is not None:
        message.rewards.extend(rewards.tolist())
