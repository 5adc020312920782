"""`bridge.tournament`, and the same run for a command."""

import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from bridge.errors import UsageError
from bridge.evaluation.backends import SimulatorSource
from bridge.evaluation.entrants import Entrants, Policies
from bridge.evaluation.evaluator import Evaluator
from bridge.evaluation.lineup import Lineup
from bridge.evaluation.outcomes import warn_of_missing_keys
from bridge.evaluation.outputs import Outputs
from bridge.evaluation.plan import MAX_SCENARIO_ROUNDS, Plan, Scenarios, expand
from bridge.evaluation.policy_sources import load_source
from bridge.evaluation.progress import Progress, ProgressDisplay
from bridge.evaluation.standings import Tournament
from bridge.evaluation.tournament_report import make_tournament_report
from bridge.rollout.router import PolicySource
from bridge.server.server import Server


def tournament(
    policies: Policies,
    server: Server | None = None,
    *,
    episodes: int,
    seed: int = 0,
    checkpoints: int | None = None,
    teams: Sequence[str] | None = None,
    others: Mapping[str, PolicySource] | None = None,
    sample: bool = False,
    frame_stack: int = 1,
    win_key: str | None = None,
    win_return: float | None = None,
    draw_key: str | None = None,
    draw_return: float | None = None,
    scenarios: Scenarios | None = None,
    reset_options: Mapping[str, Any] | None = None,
    max_episode_steps: int | None = None,
    max_batch: int | None = None,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    simulators: int | None = None,
    join: bool = True,
    ray: str | None = None,
    workers: int | None = None,
    on_progress: Callable[[Progress], None] | None = None,
    **fleet_options: Any,
) -> Tournament:
    """Play each pair of policies on both sides of a game with two teams, on the same seeds, and rate them.

    The side with the higher return wins. `win_key`, `win_return`, `draw_key` and `draw_return` replace that rule
    with one about the first side. They, and the arguments that are not listed here, are as for `bridge.evaluate`.

    Args:
        policies: A list of what `bridge.evaluate` takes as a policy, a dict of those by name, or a run's folder.
        episodes: The seeds for each pair in each scenario. Each is played twice, once from each side.
        checkpoints: A run's folder stands for this many of its policies, evenly spaced. The default is 10 for a
            run on its own, and otherwise only its latest.
        teams: The names of the two sides: teams, seats or behaviors. The default is the game's two teams, or its
            two seats if it names no teams.
        others: Policies for the agents on neither side, by the name of a behavior, a team or a seat.
        sample: As for `load_policy`, for each policy that is a file.
        frame_stack: Likewise.
    """
    plan = Plan(
        episodes=episodes,
        seed=seed,
        max_episode_steps=max_episode_steps,
        scenarios=expand(scenarios),
        win_key=win_key,
        win_return=win_return,
        max_batch=max_batch,
        reset_options=dict(reset_options or {}),
        draw_key=draw_key,
        draw_return=draw_return,
        is_tournament=True,
        teams=None if teams is None else tuple(teams),
    )
    entrants = Entrants(policies, checkpoints, others or {}, sample, frame_stack)
    source = SimulatorSource({**fleet_options, "server": server, "simulators": simulators}, join, ray, workers)
    outputs = Outputs(folder=None if out is None else Path(out), resume=resume)
    return run_tournament(plan, entrants, source, outputs, nullcontext(on_progress))


def run_tournament(
    plan: Plan,
    entrants: Entrants,
    source: SimulatorSource,
    outputs: Outputs,
    display: ProgressDisplay,
) -> Tournament:
    """Play every pairing, and write the outputs, also if the run stops early."""
    rated = entrants.load()
    others = {name: load_source(one) for name, one in entrants.others.items()}
    outputs.check(file for one in (*rated.values(), *others.values()) for file in (one.file, one.statistics))
    # The two orders of a pair come together, so that a run that stops early has favoured neither.
    pairings = [order for pair in itertools.combinations(rated, 2) for order in (pair, (pair[1], pair[0]))]
    if len(pairings) * len(plan.scenarios) > MAX_SCENARIO_ROUNDS:
        raise UsageError(
            f"pairings times scenarios must be at most {MAX_SCENARIO_ROUNDS:,}, "
            f"not {len(pairings) * len(plan.scenarios):,}"
        )
    named = {name: one.policy for name, one in others.items()}
    lineups = [Lineup(None, named, (rated[first].policy, rated[second].policy)) for first, second in pairings]
    described = [one.describe("policy", name) for name, one in rated.items()]
    described += [one.describe("opponent", name) for name, one in others.items()]
    evaluator = Evaluator(plan, lineups, described, source, outputs)
    return evaluator.run(lambda: _results(evaluator, list(rated), pairings), _publish, display)


def _results(evaluator: Evaluator, names: list[str], pairings: Sequence[tuple[str, str]]) -> Tournament:
    schedule = evaluator.schedule
    games = {pairing: tally.episodes() for pairing, tally in zip(pairings, schedule.tallies, strict=True)}
    warn_of_missing_keys([episode for episodes in games.values() for episode in episodes], evaluator.plan)
    return Tournament(
        policies=names,
        games=games,
        plan=evaluator.plan,
        sides=evaluator.sides,
        is_complete=schedule.is_done,
        retries=schedule.retries,
        wall_seconds=evaluator.wall_seconds,
        provenance=evaluator.provenance,
    )


def _publish(result: Tournament, outputs: Outputs, error: str | None) -> None:
    episodes = [episode for some in result.games.values() for episode in some]
    outputs.write(lambda: make_tournament_report(result, error=error), episodes, None)
