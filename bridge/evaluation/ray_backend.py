"""Spreads an evaluation over Ray workers, each of which launches simulators of its own."""

import contextlib
import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from bridge.errors import BridgeError, ConnectTimeoutError, SimulatorLostError, UsageError
from bridge.evaluation.plan import Plan
from bridge.evaluation.runner import EpisodeRunner, Lineup
from bridge.evaluation.schedule import Job, Order, Report, Schedule
from bridge.extras import needs_extra
from bridge.server.timeouts import WaitBudget
from bridge.transport.link import WAIT_SLICE

with needs_extra("ray", "Evaluating on Ray"):
    import ray
    from ray.exceptions import RayActorError, RayError, RayTaskError

log = logging.getLogger("bridge")

_MAX_LOST_WORKERS = 10
_CLOSING_SECONDS = 1.0


class _Remote:
    """A player on a worker. It starts in a call, because Ray wraps what a constructor raises beyond recognition."""

    def greet(self) -> None:
        pass

    def start(self, plan: Plan, lineup: Lineup, fleet_options: Mapping[str, Any]) -> tuple[str, Report]:
        self._player = EpisodeRunner(plan, lineup, fleet_options, join=False)
        return self._player.scored_name(), self.play(Order([], {}))

    def play(self, order: Order) -> Report:
        return self._player.play(order)

    def close(self) -> None:
        self._player.close()


@dataclass
class _Worker:
    actor: Any
    call: Any
    """The answer that it owes, or None."""
    has_greeted: bool = False
    room: int = 0
    jobs: dict[int, Job] = field(default_factory=dict)


class RayBackend:
    """Workers take jobs as they have room, so one that starts late or runs slowly holds nothing up."""

    def __init__(
        self, address: str, workers: int | None, plan: Plan, lineup: Lineup, fleet_options: Mapping[str, Any]
    ) -> None:
        _check_options(workers, fleet_options)
        self.scored = ""
        self._budget = WaitBudget(fleet_options.get("connect_timeout", 60.0))
        self._lost = 0
        self._workers: list[_Worker] = []
        self._owns_ray = not ray.is_initialized()
        if self._owns_ray:
            _connect(address)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            self._arguments = plan, _share(lineup), fleet_options
            fitting = int(ray.cluster_resources().get("CPU", 0)) // (fleet_options.get("simulators") or 1)
            useful = plan.episodes * len(plan.scenarios) * plan.rounds if plan.episodes else fitting
            self._workers += [_hire() for _ in range(workers or max(1, min(fitting, useful)))]
            on_failure.pop_all()

    def play(self, schedule: Schedule) -> Iterator[Report]:
        while not schedule.is_done:
            for worker in self._workers:
                if worker.call is None:
                    _instruct(worker, schedule.order(worker.room))
            owing = {worker.call: worker for worker in self._workers if worker.call is not None}
            answered, _ = ray.wait(list(owing), timeout=WAIT_SLICE)
            self._require_a_worker()
            yield self._hear(owing[answered[0]], schedule) if answered else Report()

    def _require_a_worker(self) -> None:
        if any(worker.has_greeted for worker in self._workers):
            self._budget = WaitBudget(self._budget.limit)
        elif self._budget.has_run_out():
            raise ConnectTimeoutError(
                f"Ray started no worker in {self._budget.limit:g} s. Each needs a free CPU, and the cluster has "
                f"{ray.available_resources().get('CPU', 0):g}. Free one, or raise connect_timeout"
            )

    def _hear(self, worker: _Worker, schedule: Schedule) -> Report:
        call, worker.call = worker.call, None
        try:
            answer = ray.get(call)
        except RayTaskError as error:
            raise _unwrap(error) from error
        except RayActorError as error:
            self._replace(worker, schedule, error)
            return Report()
        except RayError as error:
            raise SimulatorLostError(f"Ray failed: {error}") from error
        if not worker.has_greeted:
            worker.has_greeted, worker.call = True, worker.actor.start.remote(*self._arguments)
            return Report()
        self.scored, report = answer if isinstance(answer, tuple) else (self.scored, answer)
        worker.room = report.room
        for episode in report.episodes:
            del worker.jobs[episode.seed]
        assert isinstance(report, Report)
        return report

    def _replace(self, worker: _Worker, schedule: Schedule, error: RayActorError) -> None:
        self._lost += 1
        if self._lost > _MAX_LOST_WORKERS:
            raise SimulatorLostError(f"{self._lost} Ray workers were lost. The last: {error}") from error
        log.warning("A Ray worker was lost, so these seeds will be run again: %.200s", sorted(worker.jobs))
        schedule.retry(list(worker.jobs.values()))
        self._workers[self._workers.index(worker)] = _hire()

    def close(self) -> None:
        # A worker's simulators end with it even if it is killed; asking first lets them quit in good order.
        if closing := [worker.actor.close.remote() for worker in self._workers if worker.has_greeted]:
            ray.wait(closing, num_returns=len(closing), timeout=_CLOSING_SECONDS)
        for worker in self._workers:
            ray.kill(worker.actor)
        if self._owns_ray:
            ray.shutdown()


def _check_options(workers: int | None, fleet_options: Mapping[str, Any]) -> None:
    if fleet_options.get("launch") is None or fleet_options.get("server") or fleet_options.get("listen"):
        raise UsageError("on Ray each worker starts its own simulators: give launch, and no server or listen address")
    if any(fleet_options.get(name) is not None for name in ("record", "prometheus")):
        raise UsageError("on Ray each worker has a server of its own, so record and prometheus cannot be used")
    if workers is not None and workers < 1:
        raise UsageError(f"workers must be at least 1, not {workers}")


def _connect(address: str) -> None:
    try:
        ray.init(address, logging_level=logging.ERROR, include_dashboard=False if address == "local" else None)
    except ValueError as error:
        raise UsageError(f"cannot use the Ray address {address!r}: {error}") from None
    except (OSError, RuntimeError, RayError) as error:
        raise ConnectTimeoutError(f"cannot reach Ray at {address!r}: {error}") from None


def _share(lineup: Lineup) -> Any:
    try:
        return ray.put(lineup)
    except TypeError as error:
        raise UsageError(f"a policy must be picklable to go to Ray's workers: {error}") from None


def _hire() -> _Worker:
    actor: Any = ray.remote(_Remote).options(num_cpus=1, scheduling_strategy="SPREAD").remote()
    return _Worker(actor, actor.greet.remote())


def _instruct(worker: _Worker, order: Order) -> None:
    worker.jobs.update({job.seed: job for job in order.jobs})
    if worker.jobs:
        worker.call = worker.actor.play.remote(order)


def _unwrap(error: RayTaskError) -> BridgeError:
    cause = error.cause
    return cause if isinstance(cause, BridgeError) else SimulatorLostError(f"a Ray worker failed: {error}")
