"""Ordinary frames as ticks, with every count, shape, dtype and id checked against the spec."""

import math
from collections.abc import Sequence

import numpy as np

from bridge.errors import ProtocolError
from bridge.protocol.codec.frames import (
    MAX_CACHED_MESSAGE_BYTES,
    behavior_at,
    checked_ids,
    column_readers,
    ids_reader,
    read_all,
    remember,
    wrong_elapsed,
)
from bridge.protocol.codec.info_columns import InfoReader, read_info
from bridge.protocol.events import (
    AgentsAdded,
    AgentsRemoved,
    AgentsReset,
    ArenaBatch,
    ArenasReset,
    Batch,
    Completion,
    Event,
    Tick,
)
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.limits import Limits
from bridge.protocol.spec import ArenaSpec, BehaviorSpec, SimulatorSpec
from bridge.protocol.tensors import BOOL, FLOAT64, UINT8, Array, Budget, Bytes, TensorReader
from bridge.protocol.values import decode_value

_LAST_COMPLETION = int(max(Completion))


class TickDecoder:
    """Decodes one simulator's ticks. A batch whose message was seen before is not checked again."""

    def __init__(self, spec: SimulatorSpec, limits: Limits) -> None:
        self._spec = spec
        self._limits = limits
        self._readers: dict[bytes, _BatchReader] = {}

    def decode(self, message: pb.Tick, attachment: Bytes, message_bytes: int) -> Tick:
        """A tick's events or pictures. What they unpack to is bounded by the limit on a frame."""
        tick = Tick([], message.elapsed, message.number, message.command)
        if not 0 <= tick.elapsed < math.inf:
            raise wrong_elapsed(tick.elapsed)
        budget = Budget(self._limits.max_frame_bytes)
        may_recur = bool(attachment) and message_bytes <= MAX_CACHED_MESSAGE_BYTES
        for event in message.events[:]:
            # An event of a kind that is newer than this server has no kind here, and is skipped.
            kind = event.WhichOneof("kind")
            if kind == "batch":
                reader = self._reader(event.batch, may_recur)
                budget.spend(reader.nbytes, "a batch")
                tick.events.append(reader.read(attachment, budget))
            elif kind is not None:
                tick.events.append(self._event(kind, event, attachment, budget))
        if not tick.events:
            tick.pictures = [decode_value(picture, attachment, budget) for picture in message.pictures]
            tick.results = [decode_value(result, attachment, budget) for result in message.results]
            if message.HasField("call_failure"):
                tick.call_failure = message.call_failure.message
        return tick

    def _reader(self, message: pb.Batch, may_recur: bool) -> "_BatchReader":
        key = message.SerializeToString() if may_recur else b""
        reader = self._readers.get(key)
        if reader is None:
            behavior = behavior_at(self._spec, message.behavior)
            try:
                reader = _BatchReader(message, behavior)
            except ProtocolError as error:
                raise _in_batch(behavior, error) from None
            if key:
                remember(self._readers, key, reader)
        return reader

    def _event(self, kind: str, event: pb.Event, attachment: Bytes, budget: Budget) -> Event:
        if kind in ("arenas_reset", "arena_batch"):
            arenas = self._spec.arenas
            if arenas is None:
                raise ProtocolError(f"the tick has an {kind} event, but Hello declared no arenas")
            if kind == "arenas_reset":
                return ArenasReset(checked_ids(event.arenas_reset.ids, arenas.count))
            return _arena_batch(event.arena_batch, arenas, attachment, budget)
        message = getattr(event, kind)
        behavior = behavior_at(self._spec, message.behavior)
        ids = checked_ids(message.ids, behavior.capacity)
        if kind == "agents_added":
            return AgentsAdded(message.behavior, ids)
        rewards = _one_each(message.rewards, ids, f"{kind}.rewards")
        if kind == "agents_reset":
            return AgentsReset(message.behavior, ids, rewards)
        completions = _one_each(message.completions, ids, f"{kind}.completions")
        checked = None if completions is None else _checked_completions(completions).astype(UINT8)
        return AgentsRemoved(message.behavior, ids, rewards, checked)


class _BatchReader:
    def __init__(self, message: pb.Batch, behavior: BehaviorSpec) -> None:
        count = message.count
        actions = behavior.actions
        self._behavior = behavior
        self._index = message.behavior
        self._ids = ids_reader(message, behavior.capacity)
        leaves = behavior.observations.leaves
        self._observations = column_readers(message.observations, leaves, count, "observation")
        self._rewards = TensorReader(message.rewards, "rewards", FLOAT64, (count,))
        self._completions = TensorReader(message.completions, "completions", UINT8, (count,))
        self._deciding = _flags(message, "deciding", count)
        maskable = actions.maskable if behavior.has_masks else ()
        self._masks = column_readers(message.masks, maskable, count, "mask", masks=True)
        applied = actions.leaves if message.actions else ()
        self._actions = column_readers(message.actions, applied, count, "action")
        self._info = [InfoReader(column, count) for column in message.info]
        tensors = (*self._observations, self._rewards, *self._masks, *self._actions)
        self.nbytes = sum(reader.nbytes for reader in tensors)
        self._has_extras = bool(self._deciding or self._masks or self._info or self._actions)

    def read(self, attachment: Bytes, budget: Budget) -> Batch:
        try:
            batch = Batch(
                self._index,
                None if self._ids is None else checked_ids(self._ids.read(attachment), self._behavior.capacity),
                read_all(self._observations, attachment),
                self._rewards.read(attachment),
                _checked_completions(self._completions.read(attachment)),
                None,
                [],
                {},
                [],
            )
            if self._has_extras:
                batch.deciding = None if self._deciding is None else self._deciding.read(attachment)
                batch.masks = read_all(self._masks, attachment)
                batch.actions = read_all(self._actions, attachment)
                batch.info = read_info(self._info, attachment, budget)
        except ProtocolError as error:
            raise _in_batch(self._behavior, error) from None
        return batch


def _in_batch(behavior: BehaviorSpec, error: ProtocolError) -> ProtocolError:
    return error.restated(f"in a batch of behavior {behavior.name!r}, {error}")


def _arena_batch(message: pb.ArenaBatch, arenas: ArenaSpec, attachment: Bytes, budget: Budget) -> ArenaBatch:
    count = message.count
    ids = ids_reader(message, arenas.count)
    states = column_readers(message.states, arenas.states.leaves if arenas.states else (), count, "state")
    shape = (count, len(arenas.teams))
    budget.spend(sum(reader.nbytes for reader in states) + 8 * math.prod(shape), "an arena batch")
    return ArenaBatch(
        np.arange(count) if ids is None else checked_ids(ids.read(attachment), arenas.count),
        read_all(states, attachment),
        TensorReader(message.team_rewards, "team_rewards", FLOAT64, shape).read(attachment)
        if message.HasField("team_rewards")
        else np.zeros(shape),
        _checked_completions(
            TensorReader(message.completions, "the arenas' completions", UINT8, (count,)).read(attachment)
        ),
        read_info([InfoReader(column, count) for column in message.info], attachment, budget),
    )


def _flags(message: pb.Batch, name: str, count: int) -> TensorReader | None:
    return TensorReader(getattr(message, name), name, BOOL, (count,)) if message.HasField(name) else None


def _one_each(values: Sequence[float], ids: Array, field: str) -> Array | None:
    if values and len(values) != len(ids):
        raise ProtocolError(f"{field} has {len(values)} values for {len(ids)} ids")
    return np.array(values[:]) if values else None


def _checked_completions(completions: Array) -> Array:
    if not len(completions):
        return completions
    row = completions.argmax()
    if completions.item(row) > _LAST_COMPLETION:
        raise ProtocolError(
            f"the completion in row {row} is {completions[row]}; use 0 (running), 1 (terminated) or 2 (truncated)"
        )
    return completions
