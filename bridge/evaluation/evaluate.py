"""`bridge.evaluate`."""

import os
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from bridge.errors import BridgeError, UsageError
from bridge.evaluation.evaluator import Backend, Evaluator, LocalBackend, Progress
from bridge.evaluation.plan import Plan, Scenarios, expand
from bridge.evaluation.results import Evaluation
from bridge.evaluation.runner import Lineup
from bridge.policies.actor import Policy
from bridge.policies.atomic import check_writable, replacing
from bridge.policies.loading import load_policy
from bridge.server.server import Server

PolicySource: TypeAlias = Policy | str | os.PathLike[str]


def evaluate(
    policy: PolicySource | Mapping[str, PolicySource],
    server: Server | None = None,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    simulators: int | None = None,
    discount: float = 1.0,
    max_episode_steps: int | None = None,
    scenarios: Scenarios | None = None,
    rounds: int = 1,
    policies: Mapping[str, PolicySource] | None = None,
    score: str | None = None,
    baseline: PolicySource | None = None,
    win_key: str | None = None,
    win_return: float | None = None,
    trajectories: bool = False,
    video: str | os.PathLike[str] | None = None,
    pace: float | None = None,
    max_batch: int | None = None,
    join: bool = True,
    ray: str | None = None,
    workers: int | None = None,
    on_progress: Callable[[Progress], None] | None = None,
    **fleet_options: Any,
) -> Evaluation:
    """Play a policy on simulators, and return each episode's result with statistics over them.

    Episode k has the seed `seed + k`, whichever simulator plays it. One that is lost with its simulator is played
    again. If Ctrl-C or a BridgeError stops the run, the exception's `evaluation` holds what finished.

    Args:
        policy: A callable from a batch of observations to a batch of actions, or anything that `load_policy` takes.
            It plays every agent that `policies` leaves. It can also be a mapping like `policies`.
        server: Where to claim simulators. Without one, give `launch=` or `listen=`.
        episodes: The budget for each scenario in each round. Give this or `steps`.
        steps: A budget of env steps instead. Episodes count, in seed order, for as long as they fit in it.
        seed: The first episode's seed.
        simulators: How many to wait for, or with `launch`, to start.
        discount: The factor for each step in `discounted_return`.
        max_episode_steps: Truncate episodes after this many steps, in place of the simulator's own limit.
        scenarios: Lists of values by parameter name, of which every combination is played; or a list of dicts.
        rounds: How many times to go through the scenarios, on new seeds.
        policies: Other policies, by the name of a behavior, a team or a seat.
        score: The behavior, team or seat whose return is reported. The default is the first that `policy` plays.
        baseline: A policy that then takes the scored side on the same seeds; see the result's `comparison`.
        win_key: The key of the final info that is true for a win, or "KEY=VALUE". Dots reach into nested dicts.
        win_return: Or the least return that is a win.
        trajectories: Keep each episode's observations, actions and rewards.
        video: Write the first episode to this MP4 file.
        pace: Hold simulators to this multiple of real time, for watching.
        max_batch: The most rows in a call of a policy. With 1, a neural network's bits are the same in every run.
        join: Also use any other free simulators with the right labels, including those that connect later.
        ray: The address of a Ray cluster ("auto", or "local" for a new one), whose workers each launch `simulators`.
        workers: How many Ray workers. The default is the cluster's CPUs divided by `simulators`.
        on_progress: Called with a `Progress` after each episode, and several times a second.
        fleet_options: Any of `Fleet`'s arguments, such as `launch`, `listen`, `labels` and `parameters`.
    """
    plan = Plan(
        episodes=episodes,
        steps=steps,
        seed=seed,
        discount=discount,
        max_episode_steps=max_episode_steps,
        scenarios=expand(scenarios),
        rounds=rounds,
        score=score,
        win_key=win_key,
        win_return=win_return,
        pace=pace,
        max_batch=max_batch,
        trajectories=trajectories,
        video=video is not None,
    )
    lineup = _load_lineup(policy, policies or {}, baseline)
    evaluator = Evaluator(plan, has_baseline=baseline is not None)
    fleet_options.update(server=server, simulators=simulators)
    if video is not None:
        check_writable(video)
    try:
        evaluator.run(_hire(plan, lineup, fleet_options, join, ray, workers), on_progress)
    except (KeyboardInterrupt, BridgeError) as error:
        vars(error)["evaluation"] = _conclude(evaluator, video)
        raise
    return _conclude(evaluator, video)


def _conclude(evaluator: Evaluator, video: str | os.PathLike[str] | None) -> Evaluation:
    evaluation = evaluator.results()
    if video is not None and evaluation.video is not None:
        with replacing(video) as file:
            file.write(evaluation.video)
    return evaluation


def _load_lineup(
    policy: PolicySource | Mapping[str, PolicySource], others: Mapping[str, PolicySource], baseline: PolicySource | None
) -> Lineup:
    named = {**policy, **others} if isinstance(policy, Mapping) else others
    return Lineup(
        None if isinstance(policy, Mapping) else _load(policy),
        {name: _load(source) for name, source in named.items()},
        None if baseline is None else _load(baseline),
    )


def _load(source: PolicySource) -> Policy:
    if not (isinstance(source, str | os.PathLike) or callable(source)):
        raise UsageError(f"a policy must be callable, or a name for load_policy, and {source!r:.200} is neither")
    return load_policy(source) if isinstance(source, str | os.PathLike) else source


def _hire(
    plan: Plan, lineup: Lineup, options: dict[str, Any], join: bool, ray: str | None, workers: int | None
) -> Backend:
    if ray is not None:
        from bridge.evaluation.ray_backend import RayBackend

        return RayBackend(ray, workers, plan, lineup, options)
    if workers is not None:
        raise UsageError("workers are Ray's, so they need a Ray address; for this machine, raise simulators")
    return LocalBackend(plan, lineup, options, join=join)
