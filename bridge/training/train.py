"""`bridge.train`: what `envbridge train` does, from Python."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from bridge.errors import UsageError
from bridge.fleet.own_server import own_server
from bridge.launching.commands import CommandLine
from bridge.policies.actor import Policy
from bridge.policies.loading import load_policy
from bridge.rollout.router import PolicySource
from bridge.server.server import Server
from bridge.training.algorithms import flag
from bridge.training.ars import ArsSettings
from bridge.training.checkpoint import read_checkpoint
from bridge.training.plan import EvaluationPlan, Plan, Simulators
from bridge.training.run import Run
from bridge.training.status import Status

DEFAULT_STEPS = 1_000_000


def train(
    algo: str = "mappo",
    server: Server | None = None,
    *,
    listen: str | None = None,
    server_options: Mapping[str, Any] | None = None,
    on_progress: Callable[[Status], None] = lambda status: None,
    **options: Any,
) -> Status:
    """Train a policy, and leave it in the run's folder. Ctrl-C leaves a checkpoint to resume from.

    Args:
        algo: "mappo", "ppo" or "ars".
        server: Where to claim simulators. Without one, give `launch=` or `listen=`.
        listen: Where its own server listens. The default is a free port with `launch`, else 127.0.0.1:9630.
        server_options: Any of `Server`'s arguments, for its own server.
        on_progress: Called with the `Status` after each update, and several times a second.
        options: The flags of `envbridge train`, as `make_plan` takes them: `out`, `launch`, `steps`, `memory`...
    """
    plan = make_plan(algo, **options)
    run = Run(plan, on_progress)
    if server is not None:
        return run.train(server)
    with server_for(run, listen, server_options or {}) as own:
        return run.train(own)


@contextlib.contextmanager
def server_for(run: Run, listen: str | None, options: Mapping[str, Any]) -> Iterator[Server]:
    """A server for one run. Closing it stops the run's evaluation, which is then waited for."""
    try:
        with own_server(listen, options, launches=run.plan.simulators.launch is not None) as server:
            yield server
    finally:
        run.wait_for_threads(1.0)


def make_plan(
    algo: str,
    *,
    out: str | os.PathLike[str] | None = None,
    config: str | os.PathLike[str] | None = None,
    launch: CommandLine | None = None,
    simulators: int = 1,
    labels: Mapping[str, str] | None = None,
    parameters: Mapping[str, Any] | None = None,
    policies: Mapping[str, PolicySource] | None = None,
    eval_every: int | None = None,
    eval_episodes: int | None = None,
    eval_simulators: int | None = None,
    eval_launch: CommandLine | None = None,
    eval_labels: Mapping[str, str] | None = None,
    eval_parameters: Mapping[str, Any] | None = None,
    eval_policies: Mapping[str, PolicySource] | None = None,
    eval_sample: bool = False,
    checkpoint_seconds: float = 60.0,
    tensorboard: bool | None = None,
    resume: bool = False,
    **flags: Any,
) -> Plan:
    """The plan for the flags of `envbridge train`, named with underscores. One that is None was not given.

    `flags` are all those that a config file can hold too, and they override it: `steps`, `seed`,
    `target_return`, `max_episode_steps`, and the algorithm's settings, such as `learning_rate` or `curriculum`.
    """
    given = {name: value for name, value in flags.items() if value is not None}
    task = _take(given, "behavior", "agents")
    if algo == "mappo":
        from bridge.training.mappo.config_file import with_config

        for field in dataclasses.fields(ArsSettings):
            if field.name in given:
                raise UsageError(f"{flag(field.name)} is not a setting of --algo mappo")
        given = with_config(given, None if config is None else Path(config))
    elif config is not None:
        given["config"] = config
    task |= _take(given, "max_episode_steps", "on_invalid")

    evaluation = None
    if eval_every is not None:
        scorers = Simulators(eval_simulators or 1, eval_launch or launch, eval_labels or {})
        opponents = _loaded(eval_policies)
        evaluation = EvaluationPlan(
            eval_every, eval_episodes or 20, scorers, eval_parameters or {}, opponents, eval_sample
        )
    elif any((eval_episodes, eval_simulators, eval_launch, eval_labels, eval_parameters, eval_policies, eval_sample)):
        raise UsageError("the --eval options need --eval-every")

    folder = Path("runs", algo) if out is None else Path(out)
    steps = given.pop("steps", None)
    if steps is None:
        steps = _steps_on_resuming(folder) if resume else DEFAULT_STEPS
    seed = given.pop("seed", None)
    target_return = given.pop("target_return", None)
    return Plan(
        algo,
        folder,
        steps,
        Simulators(simulators, launch, labels or {}),
        seed,
        settings=given,
        task={**task, "parameters": dict(parameters or {})},
        policies=_loaded(policies),
        evaluation=evaluation,
        target_return=target_return,
        checkpoint_seconds=checkpoint_seconds,
        tensorboard=tensorboard,
        resume=resume,
    )


def _steps_on_resuming(folder: Path) -> int:
    """A run that stopped early keeps its total, by which its learning rate and its cloning fade."""
    state = read_checkpoint(folder)
    if state.total_steps is not None and state.steps < state.total_steps:
        return state.total_steps
    return DEFAULT_STEPS


def _take(given: dict[str, Any], *names: str) -> dict[str, Any]:
    """Move those of these that were given into a dict of their own."""
    return {name: given.pop(name) for name in names if name in given}


def _loaded(sources: Mapping[str, PolicySource] | None) -> dict[str, Policy]:
    """Loaded once and early, so that a bad file is refused before anything is launched."""
    return {
        name: load_policy(source) if isinstance(source, str | os.PathLike) else source
        for name, source in (sources or {}).items()
    }
