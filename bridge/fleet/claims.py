"""The simulators that a fleet has claimed, their place in its ids, and the server that they came from."""

import inspect
import os
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from bridge.advice import advice
from bridge.errors import UsageError
from bridge.fleet.handle import SimulatorHandle
from bridge.fleet.own_server import give_up_server, open_server
from bridge.fleet.selection import Selection, divide
from bridge.fleet.simulator_info import FLEET_LABEL
from bridge.fleet.supervisor import Supervisor
from bridge.launching.commands import CommandLine
from bridge.protocol.commands import Targets
from bridge.protocol.ledger.episode_table import Rules
from bridge.protocol.parameters import check_parameters
from bridge.protocol.spec import SimulatorSpec
from bridge.server.connection import Connection, Holder
from bridge.server.server import Server

# The value of FLEET_LABEL for each fleet that is open.
_open_fleets: set[str] = set()


class Claims:
    """Claims simulators, launching them first if it has a command, and gives them back when it closes."""

    def __init__(self, launch: CommandLine | None, labels: Mapping[str, str], rules: Rules) -> None:
        self.holder = Holder()
        self.handles: list[SimulatorHandle] = []
        self.parameters: dict[str, Any] = {}
        """The values that the whole fleet was given, which simulators that join get too."""
        self._server: Server | None = None
        self._launch = launch
        self._labels = dict(labels)
        self._rules = rules
        self._id = uuid.uuid4().hex[:8]
        self._shares_server = False

    def open(self, server: Server | None, listen: str | None, server_options: Mapping[str, Any]) -> Server:
        """Take the server that was given, or make one."""
        unknown = server_options.keys() - inspect.signature(Server).parameters.keys()
        if unknown:
            raise UsageError(f"{min(unknown)}= is not an argument of this environment, of Fleet or of Server")
        self._shares_server = server is not None or listen is not None
        if server is None:
            server = open_server(self.holder, listen, server_options, launches=self._launch is not None)
        elif not isinstance(server, Server):
            raise UsageError(f"the first argument must be a bridge.Server, not {server!r}; or use launch=")
        elif listen is not None or server_options:
            given = ["listen"] if listen is not None else list(server_options)
            raise UsageError(f"{given[0]}= is for an environment that makes its own server; give it to this one's")
        self._server = server
        server.check_usable()
        if self._launch is not None and self._shares_server:
            self._end_leftovers()
            # What this fleet launches is for this fleet.
            self._labels[FLEET_LABEL] = self._id
            _open_fleets.add(self._id)
        return server

    @property
    def has_server(self) -> bool:
        """False until `open` has found or made one."""
        return self._server is not None

    @property
    def server(self) -> Server:
        """Where the simulators come from."""
        assert self._server is not None
        return self._server

    def _end_leftovers(self) -> None:
        """End what closed fleets with these labels launched, or a notebook would gain a set with each run."""
        pool = self.server.pool
        launched = [program for program in pool.launcher.labelled(self._labels) if FLEET_LABEL in program.labels]
        alike = [program for program in launched if program.labels.keys() - self._labels.keys() == {FLEET_LABEL}]
        pool.end([program for program in alike if program.labels[FLEET_LABEL] not in _open_fleets])

    def default_count(self) -> int:
        """All that the server launched and are free, or else one."""
        if self._launch is not None:
            return 1
        return len(self.server.pool.unclaimed_programs(self._labels)) or 1

    def add(self, count: int, *, wait: bool) -> list[SimulatorHandle]:
        """Claim all of `count` simulators, or none."""
        self.server.check_usable()
        if count < 1:
            raise UsageError(f"simulators must be at least 1, not {count}")
        pool = self.server.pool
        known = len(self.handles)
        try:
            if wait and self._launch is not None:
                self.server.launch(self._launch, count, labels=self._labels)
            claim = pool.claim if wait else pool.try_claim
            self.handles[:] = self._with_handles_for(claim(count, self._labels, self.holder))
        except BaseException:
            pool.release(self.holder, keep=[handle.connection.claim for handle in self.handles])
            if wait and self._launch is not None and self._shares_server:
                pool.end(pool.launcher.labelled(self._labels))
            raise
        for handle in self.handles:
            handle.connection.link.may_spin = len(self.handles) < (os.cpu_count() or 1)
        return self.handles[known:]

    def _with_handles_for(self, connections: Sequence[Connection]) -> list[SimulatorHandle]:
        handles = self.handles.copy()
        for connection in connections:
            if handles:
                _check_alike(handles[0].connection, connection)
            connection.order_like(handles[0].spec if handles else None)
            spec = connection.spec
            supervisor = Supervisor(self.server.pool, self.holder, connection, len(handles))
            supervisor.want(check_parameters(spec.parameters, self.parameters))
            rules = replace(
                self._rules,
                max_steps=self._rules.max_steps or spec.max_episode_steps,
                max_seconds=self._rules.max_seconds or spec.max_episode_seconds,
            )
            offsets = [count_slots(handles, behavior) for behavior in range(len(spec.behaviors))]
            handles.append(SimulatorHandle(supervisor, rules, len(handles), offsets, count_arenas(handles)))
        return handles

    def at(self, simulator: int | None) -> list[SimulatorHandle]:
        """The simulator at this position, or with None, all."""
        if simulator is None:
            return self.handles
        if not 0 <= simulator < len(self.handles):
            raise UsageError(f"there is no simulator {simulator}; the fleet has {len(self.handles)}")
        return [self.handles[simulator]]

    def idle(self, simulators: Iterable[int] | None) -> list[SimulatorHandle]:
        """These simulators, which must be waiting for a command; or with None, all that are."""
        if simulators is None:
            return [handle for handle in self.handles if not handle.is_busy]
        handles = [handle for index in sorted(set(simulators)) for handle in self.at(index)]
        for handle in handles:
            handle.require_idle()
        return handles

    def divide_idle(
        self, selection: Selection | None, among: Sequence[SimulatorHandle] | None = None
    ) -> dict[SimulatorHandle, Targets]:
        """Each simulator's part of a selection, which must reach only idle ones."""
        if selection is None:
            return {}
        parts = zip(self.handles, divide(selection, self.handles), strict=True)
        reached = {handle: part for handle, part in parts if part}
        for handle in reached:
            handle.require_idle()
            if among is not None and handle not in among:
                raise UsageError(f"the selection reaches into {handle.name}, which is not being stepped")
        return reached

    def close(self) -> None:
        """Give the simulators back, and close the server if it is this fleet's own. It is safe to repeat."""
        _open_fleets.discard(self._id)
        if self._server is not None and not self._server.pool.is_closed:
            self._server.pool.release(self.holder)
        give_up_server(self.holder)


def count_slots(handles: Sequence[SimulatorHandle], behavior: int) -> int:
    """How many slots of a behavior these simulators have together."""
    if not handles:
        return 0
    last = handles[-1]
    return last.offsets[behavior] + last.spec.behaviors[behavior].capacity


def count_arenas(handles: Sequence[SimulatorHandle]) -> int:
    """How many arenas these simulators have together."""
    if not handles or handles[-1].spec.arenas is None:
        return 0
    return handles[-1].arena_offset + handles[-1].spec.arenas.count


def _outline(spec: SimulatorSpec) -> list[Any]:
    """What the simulators of one fleet share. Capacities and numbers of arenas may differ."""
    behaviors = [(one.name, one.observation_space, one.action_space, one.has_masks) for one in spec.behaviors]
    arenas = spec.arenas and (spec.arenas.roster, spec.arenas.state_space)
    return [*behaviors, arenas]


def _check_alike(first: Connection, other: Connection) -> None:
    if _outline(first.spec) != _outline(other.spec):
        raise UsageError(
            f"the simulators {first.name} and {other.name} differ, so one environment cannot hold both"
            f"{advice('; choose with `labels=`')}.\n{_outline(first.spec)!r:.1000}\n{_outline(other.spec)!r:.1000}"
        )
