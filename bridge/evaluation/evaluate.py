"""`bridge.evaluate`, and the same run for a command."""

import logging
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from bridge.advice import advice
from bridge.evaluation.backends import SimulatorSource
from bridge.evaluation.evaluator import Evaluator
from bridge.evaluation.gate import Gate
from bridge.evaluation.outcomes import warn_of_missing_keys
from bridge.evaluation.outputs import Outputs
from bridge.evaluation.plan import Plan, Scenarios, expand, sorted_seeds
from bridge.evaluation.policy_choice import PolicyChoice
from bridge.evaluation.progress import Progress, ProgressDisplay
from bridge.evaluation.report import make_report
from bridge.evaluation.results import Evaluation
from bridge.rollout.router import PolicySource
from bridge.server.server import Server

log = logging.getLogger("bridge")


def evaluate(
    policy: PolicySource | Mapping[str, PolicySource],
    server: Server | None = None,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    seeds: Iterable[int] | None = None,
    seed: int = 0,
    simulators: int | None = None,
    discount: float = 1.0,
    max_episode_steps: int | None = None,
    scenarios: Scenarios | None = None,
    rounds: int = 1,
    paired: bool = False,
    reset_options: Mapping[str, Any] | None = None,
    policies: Mapping[str, PolicySource] | None = None,
    score: str | None = None,
    baseline: PolicySource | None = None,
    vec_normalize: str | os.PathLike[str] | None = None,
    sample: bool = False,
    frame_stack: int = 1,
    win_key: str | None = None,
    win_return: float | None = None,
    draw_key: str | None = None,
    draw_return: float | None = None,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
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
        episodes: The budget for each scenario in each round. Give this, `steps` or `seeds`.
        steps: A budget of env steps instead. Episodes count, in seed order, for as long as they fit in it.
        seeds: Or the seeds of the episodes to play, in every scenario.
        seed: The first episode's seed.
        simulators: How many to wait for, or with `launch`, to start.
        discount: The factor for each step in `discounted_return`.
        max_episode_steps: Truncate episodes after this many steps, in place of the simulator's own limit.
        scenarios: Lists of values by parameter name, of which every combination is played; or a list of dicts.
        rounds: How many times to go through the scenarios, on new seeds.
        paired: Play every scenario on the same seeds; see the result's `paired_differences`.
        reset_options: Plain data for each episode's reset.
        policies: Other policies, by the name of a behavior, a team or a seat.
        score: The behavior, team or seat whose return is reported. The default is the first that `policy` plays.
        baseline: A policy that then takes the scored side on the same seeds; see the result's `comparison`.
        vec_normalize: As for `load_policy`, for `policy`.
        sample: As for `load_policy`, for `policy`, and for a baseline in the same kind of file.
        frame_stack: Likewise.
        win_key: The key of the final info that is true for a win, or "KEY=VALUE". Dots reach into nested dicts.
        win_return: Or the least return that is a win.
        draw_key: The key of the final info that is true for a draw, or "KEY=VALUE".
        draw_return: Or the least return that is a draw. With no rule for wins, a higher return wins.
        out: A folder for a journal of the finished episodes, and for the JSON and HTML reports.
        resume: Play only the episodes that the journal in `out` lacks.
        trajectories: Keep each episode's observations, actions and rewards.
        video: Write the first episode to this MP4 file.
        pace: Hold simulators to this multiple of real time, for watching.
        max_batch: The most rows in a call of a policy. With 1, a neural network's bits are the same in every run.
        join: Also use any other free simulators with the right labels, including those that connect later.
        ray: The address of a Ray cluster ("auto", or "local" for a new one), whose workers each launch `simulators`.
        workers: How many Ray workers. The default is the cluster's CPUs divided by `simulators`.
        on_progress: Called with a `Progress` as episodes end, and several times a second.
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
        seeds=sorted_seeds(seeds),
        paired=paired,
        reset_options=dict(reset_options or {}),
        draw_key=draw_key,
        draw_return=draw_return,
    )
    chosen = PolicyChoice(policy, policies or {}, baseline, vec_normalize, sample, frame_stack)
    source = SimulatorSource({**fleet_options, "server": server, "simulators": simulators}, join, ray, workers)
    outputs = Outputs(
        video=None if video is None else Path(video), folder=None if out is None else Path(out), resume=resume
    )
    return run_evaluation(plan, chosen, source, outputs, Gate(), nullcontext(on_progress))


def run_evaluation(
    plan: Plan,
    chosen: PolicyChoice,
    source: SimulatorSource,
    outputs: Outputs,
    gate: Gate,
    display: ProgressDisplay,
) -> Evaluation:
    """Play a plan, and write the outputs with the gate's verdict, also if the run stops early."""
    gate.check_fits(plan, has_baseline=chosen.baseline is not None)
    outputs.check(chosen.files())
    lineups, policies = chosen.load()
    evaluator = Evaluator(plan, lineups, policies, source, outputs)

    def publish(evaluation: Evaluation, outputs: Outputs, error: str | None) -> None:
        outputs.write(lambda: make_report(evaluation, gate, error=error), evaluation.episodes, evaluation.video)

    return evaluator.run(lambda: _results(evaluator), publish, display)


def _results(evaluator: Evaluator) -> Evaluation:
    plan = evaluator.plan
    has_baseline = len(evaluator.schedule.tallies) > 1
    evaluation = _evaluation(evaluator, 0, _evaluation(evaluator, 1, None) if has_baseline else None)
    if evaluation.is_partial:
        log.warning(
            "No episode%s finished in %d steps, so the result is partial.%s",
            " of some scenario" if len(plan.scenarios) > 1 else "",
            plan.steps,
            advice(" Raise `steps`, or set `max_episode_steps`."),
        )
    warn_of_missing_keys(evaluation.episodes, plan)
    return evaluation


def _evaluation(evaluator: Evaluator, lineup: int, baseline: Evaluation | None) -> Evaluation:
    tally = evaluator.schedule.tallies[lineup]
    return Evaluation(
        tally.episodes(),
        evaluator.plan,
        scored=evaluator.sides[0] if evaluator.sides else "",
        retries=tally.retries,
        is_complete=tally.is_done and (baseline is None or baseline.is_complete),
        wall_seconds=evaluator.wall_seconds,
        video=evaluator.video if lineup == 0 else None,
        baseline=baseline,
        provenance=evaluator.provenance,
    )
