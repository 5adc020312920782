"""Spreads an evaluation over Ray workers, each of which launches simulators of its own."""

import contextlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bridge.advice import advice
from bridge.errors import BridgeError, ConnectTimeoutError, SimulatorLostError, UsageError
from bridge.evaluation.jobs import Job, JobKey, Order, Report
from bridge.evaluation.lineup import Lineup
from bridge.evaluation.plan import Plan
from bridge.evaluation.runner import EpisodeRunner
from bridge.evaluation.schedule import Schedule
from bridge.extras import needs_extra
from bridge.transport.link import WAIT_SLICE
from bridge.transport.wait_budget import WaitBudget

with needs_extra("ray", "Evaluating on Ray"):
    import ray
    from ray.exceptions import RayActorError, RayError, RayTaskError

log = logging.getLogger("bridge")

_MAX_LOST_WORKERS = 10
_CLOSING_SECONDS = 1.0


class _Remote:
    """A runner on a worker. It starts in a call, because Ray wraps what a constructor raises beyond recognition."""

    def greet(self) -> None:
        """Answers as soon as Ray has found this worker a place."""

    def start(self, plan: Plan, lineups: Sequence[Lineup], fleet_options: Mapping[str, Any]) -> Report:
        self._runner = EpisodeRunner(plan, lineups, fleet_options, join=False, spare_jobs=False)
        return self.play(Order())

    def play(self, order: Order) -> Report:
        return self._runner.play(order)

    def close(self) -> None:
        self._runner.close()


@dataclass
class _Worker:
    actor: Any
    call: Any
    """The answer that it owes, or None."""
    has_greeted: bool = False
    room: int = 0
    jobs: dict[JobKey, Job] = field(default_factory=dict)


class RayBackend:
    """Workers take jobs as they have room, so one that starts late or runs slowly holds nothing up."""

    def __init__(
        self, address: str, workers: int | None, plan: Plan, lineups: Sequence[Lineup], fleet_options: Mapping[str, Any]
    ) -> None:
        _check_options(workers, fleet_options)
        self._budget = WaitBudget(fleet_options.get("connect_timeout", 60.0))
        self._lost = 0
        self._lost_jobs: list[Job] = []
        self._workers: list[_Worker] = []
        self._owns_ray = not ray.is_initialized()
        if self._owns_ray:
            _connect(address)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            self._arguments = (plan, _share(lineups), fleet_options)
            count = workers or _default_workers(plan, len(lineups), fleet_options.get("simulators") or 1)
            self._workers += [_start_worker() for _ in range(count)]
            on_failure.pop_all()

    def start(self) -> Report:
        """Wait until one worker has its simulators."""
        report = Report()
        while not report.sides:
            report = self._next_report()
        return report

    def play(self, schedule: Schedule) -> Iterator[Report]:
        """Keep each worker as full as it has room for."""
        while not schedule.is_done:
            for worker in self._workers:
                if worker.call is None:
                    _instruct(worker, schedule.order(worker.room))
            report = self._next_report()
            schedule.retry(self._lost_jobs)
            self._lost_jobs = []
            yield report

    def _next_report(self) -> Report:
        """An empty one if no worker answers in a moment."""
        owing = {worker.call: worker for worker in self._workers if worker.call is not None}
        answered, _ = ray.wait(list(owing), timeout=WAIT_SLICE)
        self._require_a_worker()
        return self._hear(owing[answered[0]]) if answered else Report()

    def _require_a_worker(self) -> None:
        if any(worker.has_greeted for worker in self._workers):
            self._budget = WaitBudget(self._budget.limit)
        elif self._budget.has_run_out():
            raise ConnectTimeoutError(
                f"Ray started no worker in {self._budget.limit:g} s. Each needs a free CPU, and the cluster has "
                f"{ray.available_resources().get('CPU', 0):g}. Free one" + advice(", or raise `connect_timeout`")
            )

    def _hear(self, worker: _Worker) -> Report:
        call = worker.call
        worker.call = None
        try:
            report: Report = ray.get(call)
        except RayTaskError as error:
            raise _unwrap(error) from error
        except RayActorError as error:
            self._replace(worker, error)
            return Report()
        except RayError as error:
            raise SimulatorLostError(f"Ray failed: {error}") from error
        if not worker.has_greeted:
            worker.has_greeted = True
            worker.call = worker.actor.start.remote(*self._arguments)
            return Report()
        worker.room = report.room
        for key in report.retried:
            # The worker counts on its own copy of the job, which would be lost with it.
            worker.jobs[key].retries += 1
        for key in report.episodes:
            del worker.jobs[key]
        return report

    def _replace(self, worker: _Worker, error: RayActorError) -> None:
        self._lost += 1
        if self._lost > _MAX_LOST_WORKERS:
            raise SimulatorLostError(f"{self._lost} Ray workers were lost. The last: {error}") from error
        seeds = sorted(key.seed for key in worker.jobs)
        log.warning("A Ray worker was lost, so these seeds will be run again: %.200s", seeds)
        self._lost_jobs += worker.jobs.values()
        self._workers[self._workers.index(worker)] = _start_worker()

    def close(self) -> None:
        """End the workers, and Ray too if this backend started it."""
        # A worker's simulators end with it even if it is killed; asking first lets them quit in good order.
        closing = [worker.actor.close.remote() for worker in self._workers if worker.has_greeted]
        if closing:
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


def _default_workers(plan: Plan, lineups: int, simulators: int) -> int:
    """As many as the cluster has CPUs for, and there are episodes for."""
    count = int(ray.cluster_resources().get("CPU", 0)) // simulators
    if plan.episode_count is not None:
        count = min(count, plan.episode_count * len(plan.scenarios) * plan.rounds * lineups)
    return max(count, 1)


def _share(lineups: Sequence[Lineup]) -> Any:
    try:
        return ray.put(lineups)
    except TypeError as error:
        raise UsageError(f"a policy must be picklable to go to Ray's workers: {error}") from None


def _start_worker() -> _Worker:
    actor: Any = ray.remote(_Remote).options(num_cpus=1, scheduling_strategy="SPREAD").remote()
    return _Worker(actor, actor.greet.remote())


def _instruct(worker: _Worker, order: Order) -> None:
    worker.jobs.update({job.key: job for job in order.jobs})
    if worker.jobs:
        worker.call = worker.actor.play.remote(order)


def _unwrap(error: RayTaskError) -> BridgeError:
    cause = error.cause
    return cause if isinstance(cause, BridgeError) else SimulatorLostError(f"a Ray worker failed: {error}")
