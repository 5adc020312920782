"""Where the episodes are played: on a fleet in this process, or on Ray."""

import contextlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from bridge.errors import UsageError
from bridge.evaluation.jobs import Order, Report
from bridge.evaluation.lineup import Lineup
from bridge.evaluation.plan import Plan
from bridge.evaluation.runner import EpisodeRunner
from bridge.evaluation.schedule import Schedule
from bridge.server.server import Server
from bridge.transport.address import DEFAULT_ADDRESS


class Backend(Protocol):
    """Whatever plays the episodes."""

    def start(self) -> Report:
        """Wait for the first simulators. The report describes them, and has no episodes."""

    def play(self, schedule: Schedule) -> Iterator[Report]:
        """Take orders from the schedule until it is done. The caller shows it each report."""

    def close(self) -> None:
        """Give up the simulators."""


class LocalBackend:
    """One runner, in this process."""

    def __init__(self, plan: Plan, lineups: Sequence[Lineup], fleet_options: Mapping[str, Any], *, join: bool) -> None:
        self._runner = EpisodeRunner(plan, lineups, fleet_options, join=join, spare_jobs=True)
        self._room = 0

    def start(self) -> Report:
        """Describe the simulators."""
        report = self._runner.play(Order())
        self._room = report.room
        return report

    def play(self, schedule: Schedule) -> Iterator[Report]:
        """Keep the runner as full as it has room for."""
        while not schedule.is_done:
            report = self._runner.play(schedule.order(self._room))
            self._room = report.room
            yield report

    def close(self) -> None:
        """Give up the simulators."""
        self._runner.close()


@dataclass(frozen=True)
class SimulatorSource:
    """Where simulators come from. The first four are arguments of `bridge.evaluate`."""

    fleet_options: Mapping[str, Any]
    join: bool = True
    ray: str | None = None
    workers: int | None = None
    command_server: Mapping[str, Any] | None = field(default=None, kw_only=True)
    """A command's arguments for `Server`. On an address that others can dial, they play beside the launched ones."""

    @property
    def options(self) -> dict[str, Any]:
        """All the arguments for a fleet that makes its own server."""
        return {**self.fleet_options, **(self.command_server or {})}

    @contextlib.contextmanager
    def backend(self, plan: Plan, lineups: Sequence[Lineup]) -> Iterator[Backend]:
        """A backend, which is closed at the end of the block."""
        with contextlib.ExitStack() as cleanup:
            backend: Backend
            if self.ray is not None:
                from bridge.evaluation.ray_backend import RayBackend

                backend = RayBackend(self.ray, self.workers, plan, lineups, self.options)
            elif self.workers is not None:
                raise UsageError("workers are Ray's, so they need a Ray address; for this machine, raise simulators")
            else:
                backend = LocalBackend(plan, lineups, self._local_options(cleanup), join=self.join)
            cleanup.callback(backend.close)
            yield backend

    def _local_options(self, cleanup: contextlib.ExitStack) -> dict[str, Any]:
        options = dict(self.fleet_options)
        launch = options.pop("launch", None)
        listen = options.pop("listen", None)
        if self.command_server is None or (launch is not None and listen is None):
            return self.options
        server = cleanup.enter_context(Server(listen or DEFAULT_ADDRESS, **self.command_server))
        print(f"Listening on {server.address} (gRPC) and {server.tcp_address}", file=sys.stderr, flush=True)
        if server.prometheus_url is not None:
            print(f"Statistics are at {server.prometheus_url}", file=sys.stderr, flush=True)
        if launch is not None:
            server.launch(launch, options["simulators"], labels=options["labels"])
        return {**options, "server": server}
