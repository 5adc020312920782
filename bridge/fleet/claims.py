"""The simulators that a fleet has claimed, their place in its ids, and the server that they came from."""

import contextlib
import inspect
import os
import uuid
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from bridge.errors import UsageError
from bridge.fleet.handle import SimulatorHandle
from bridge.fleet.own_server import open_server
from bridge.fleet.selection import Selection, divide
from bridge.protocol.commands import Targets
from bridge.protocol.ledger.episode_table import Rules
from bridge.protocol.parameters import check_parameters
from bridge.protocol.spec import SimulatorSpec
from bridge.server.connection import Connection
from bridge.server.launcher import CommandLine
from bridge.server.server import Server


class Claims:
    """Claims simulators, launching them first if it has a command, and gives them back when it closes."""

    def __init__(
        self,
        server: Server | None,
        launch: CommandLine | None,
        listen: str | None,
        server_options: Mapping[str, Any],
        labels: Mapping[str, str],
        rules: Rules,
    ) -> None:
        self.members: list[SimulatorHandle] = []
        self.parameters: dict[str, Any] = {}
        """The values that the whole fleet was given, which simulators that join get too."""
        self._launch = launch
        self._labels = dict(labels)
        self._rules = rules
        give_up_server = None
        if unknown := server_options.keys() - inspect.signature(Server).parameters.keys():
            raise UsageError(f"{min(unknown)}= is not an argument of this environment, of Fleet or of Server")
        if server is None:
            server, give_up_server = open_server(listen, server_options, launches=launch is not None)
        elif not isinstance(server, Server):
            raise UsageError(f"the first argument must be a bridge.Server, not {server!r}; or use launch=")
        elif listen is not None or server_options:
            given = ["listen"] if listen is not None else list(server_options)
            raise UsageError(f"{given[0]}= is for an environment that makes its own server; give it to this one's")
        self.server = server
        if launch is not None and (give_up_server is None or listen is not None):
            # Others may use this server, and what this fleet launches is for this fleet.
            self._labels["fleet"] = uuid.uuid4().hex[:8]
        self.close = weakref.finalize(self, _give_back, server, self.members, give_up_server)

    def default_count(self) -> int:
        return 1 if self._launch is not None else len(self.server.pool.unclaimed_programs(self._labels)) or 1

    def add(self, count: int, *, wait: bool) -> list[SimulatorHandle]:
        self.server.check_usable()
        if count < 1:
            raise UsageError(f"simulators must be at least 1, not {count}")
        pool = self.server.pool
        if wait and self._launch is not None:
            self.server.launch(self._launch, count, labels=self._labels)
        connections = pool.claim(count, self._labels) if wait else pool.try_claim(count, self._labels)
        with contextlib.ExitStack() as on_failure:
            for connection in connections:
                on_failure.callback(pool.release, connection)
            for connection in connections:
                _check_alike(self.members[0].connection if self.members else connections[0], connection)
                check_parameters(connection.spec.parameters, self.parameters)
            on_failure.pop_all()
        added = [self._seat(connection) for connection in connections]
        for member in added:
            member.set_parameters(check_parameters(member.spec.parameters, self.parameters))
        for member in self.members:
            member.connection.link.may_spin = len(self.members) < (os.cpu_count() or 1)
        return added

    def _seat(self, connection: Connection) -> SimulatorHandle:
        connection.order_like(self.members[0].spec if self.members else None)
        spec, rules = connection.spec, self._rules
        rules = replace(
            rules,
            max_steps=rules.max_steps or spec.max_episode_steps,
            max_seconds=rules.max_seconds or spec.max_episode_seconds,
        )
        offsets = [self.capacity(behavior) for behavior in range(len(spec.behaviors))]
        member = SimulatorHandle(self.server.pool, connection, rules, len(self.members), offsets, self.arena_count())
        self.members.append(member)
        return member

    def member(self, index: int) -> SimulatorHandle:
        if not 0 <= index < len(self.members):
            raise UsageError(f"there is no simulator {index}; the fleet has {len(self.members)}")
        return self.members[index]

    def idle(self, simulators: Iterable[int] | None) -> list[SimulatorHandle]:
        """These simulators, which must be waiting for a command; or with None, all that are."""
        if simulators is None:
            return [member for member in self.members if not member.is_busy]
        members = [self.member(index) for index in sorted(set(simulators))]
        for member in members:
            member.require_idle()
        return members

    def divide_idle(
        self, selection: Selection | None, among: Sequence[SimulatorHandle] | None = None
    ) -> dict[SimulatorHandle, Targets]:
        """Each simulator's part of a selection, which must reach only idle ones."""
        if selection is None:
            return {}
        parts = {m: part for m, part in zip(self.members, divide(selection, self.members), strict=True) if part}
        self.idle(member.index for member in parts)
        for member in parts:
            if among is not None and member not in among:
                raise UsageError(f"the selection reaches into {member.name}, which is not being stepped")
        return parts

    def capacity(self, behavior: int) -> int:
        if not self.members:
            return 0
        last = self.members[-1]
        return last.offsets[behavior] + last.spec.behaviors[behavior].capacity

    def arena_count(self) -> int:
        last = self.members[-1] if self.members else None
        return 0 if last is None or last.spec.arenas is None else last.arena_offset + last.spec.arenas.count


def _give_back(server: Server, members: list[SimulatorHandle], give_up_server: Callable[[], None] | None) -> None:
    if server.is_inherited:
        return
    if not server.pool.is_closed:
        for member in members:
            server.pool.release(member.connection)
    if give_up_server is not None:
        give_up_server()


def _outline(spec: SimulatorSpec) -> list[Any]:
    """What the simulators of one fleet share. Capacities and numbers of arenas may differ."""
    arenas = spec.arenas and (spec.arenas.roster, spec.arenas.state_space)
    return [
        *((one.name, one.observation_space, one.action_space, one.has_masks) for one in spec.behaviors),
        arenas,
    ]


def _check_alike(first: Connection, other: Connection) -> None:
    if first is not other and _outline(first.spec) != _outline(other.spec):
        raise UsageError(
            f"the simulators {first.name} and {other.name} differ, so one environment cannot hold both; "
            f"choose with labels=.\n{_outline(first.spec)!r:.1000}\n{_outline(other.spec)!r:.1000}"
        )
