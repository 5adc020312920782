"""Turns a demonstration's steps into ordinary ones, which carry the actions that the player chose."""

import contextlib
import itertools
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bridge.errors import BridgeError, ProtocolError
from bridge.fleet.tracker import EpisodeTracker
from bridge.protocol.commands import Actions, Step
from bridge.protocol.events import AgentsRemoved, AgentsReset, Batch, Tick
from bridge.protocol.spec import BehaviorSpec
from bridge.protocol.tensors import Array
from bridge.recording.differences import ids_of
from bridge.recording.exchanges import Exchange


class UnreportedActionError(BridgeError):
    """A player's action is not in the recording."""


def with_player_actions(exchanges: Iterator[Exchange]) -> Iterator[Exchange]:
    """One simulator's exchanges. An action is in the agent's next row, which may be several ticks ahead."""
    ahead: deque[Exchange] = deque()
    tracker = None

    def ticks_from(exchange: Exchange) -> Iterator[Tick]:
        yield from [exchange.tick, *(later.tick for later in ahead)]
        for later in exchanges:
            ahead.append(later)
            yield later.tick

    def next_exchange() -> Exchange | None:
        return ahead.popleft() if ahead else next(exchanges, None)

    for exchange in iter(next_exchange, None):
        spec = exchange.simulator.spec
        command = exchange.command
        tracker = tracker or EpisodeTracker.for_recorded(spec)
        if isinstance(command, Step) and command.demonstration:
            asking = [tracker.requests(index, command.reset) for index in range(len(spec.behaviors))]
            actions = [
                _reported(index, spec.behaviors[index], ids, ticks_from(exchange))
                for index, ids in enumerate(asking)
                if len(ids)
            ]
            exchange = replace(exchange, command=replace(command, actions=actions, demonstration=False))
        yield exchange
        tracker.show(exchange.command)
        # After a fault, the recording goes on with a reset of everything.
        with contextlib.suppress(ProtocolError):
            tracker.apply(exchange.tick)


def _reported(index: int, spec: BehaviorSpec, ids: Array, ticks: Iterator[Tick]) -> Actions:
    columns = spec.actions.zeros(spec.capacity)
    missing = np.isin(np.arange(spec.capacity), ids)
    first = next(ticks)
    for event in (event for tick in itertools.chain([first], ticks) for event in tick.events):
        if not (isinstance(event, Batch | AgentsRemoved | AgentsReset) and event.behavior == index):
            continue
        slots = ids_of(event)
        rows = missing[slots]
        if not rows.any():
            continue
        if not (isinstance(event, Batch) and event.actions):
            break
        for column, reported in zip(columns, event.actions, strict=True):
            column[slots[rows]] = reported[rows]
        missing[slots] = False
        if not missing.any():
            return Actions(index, None if len(ids) == spec.capacity else ids, [column[ids] for column in columns])
    name = spec.agent_name(int(missing.argmax()))
    raise UnreportedActionError(f"no row reports the player's action for {name} in tick {first.number}")
