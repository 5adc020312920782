"""Checks of stepping, of each kind of reset, and of truncation."""

import time

import numpy as np

from bridge.conformance.data_checks import stale_starts
from bridge.conformance.diagnosis import FlawError
from bridge.conformance.probe import Probe
from bridge.conformance.report import Result, failed, passed, skipped, warned
from bridge.protocol.commands import Reset, Step, Targets
from bridge.protocol.rows import AgentRows, AnyRows
from bridge.protocol.spec import Capability
from bridge.protocol.tensors import Array

_ROUNDS = 6
_SETTLE = "Put the agent back in its starting state, and run settling frames if sensors lag behind a teleport."


def reset(probe: Probe) -> Result:
    """A reset of everything begins clean episodes."""
    for seed in range(_ROUNDS):
        found = probe.reset(seed)
        name = _first_paid(found)
        # The first reset may pay out what the world earned while it waited for a trainer.
        if name and seed and not probe.tick.elapsed:
            fix = "Clear what an agent has earned when it is reset. Environments have no place for that reward."
            return warned(f"{name} has a reward in its first row, though no time has passed", fix)
        probe.play(2)
    return _unless_stale(probe, "reset", "a reset of everything adds the agents, and they ask for decisions")


def _first_paid(found: list[AnyRows]) -> str | None:
    for rows in found:
        if isinstance(rows, AgentRows):
            paid = rows.ids[rows.first & (rows.rewards != 0)]
            if len(paid):
                return rows.behavior.agent_name(paid[0])
    return None


def _unless_stale(probe: Probe, check: str, message: str) -> Result:
    stale = stale_starts(probe.evidence, check)
    return passed(message) if stale is None else warned(stale, _SETTLE)


def steps(probe: Probe) -> Result:
    """The main run of random play."""
    settings = probe.settings
    count = 0
    ended = 0
    deadline = time.monotonic() + settings.seconds
    probe.reset(0)
    while count < settings.steps and (not count or time.monotonic() < deadline):
        ended += sum(int(rows.ended.sum()) for rows in probe.step() if isinstance(rows, AgentRows))
        count += 1
    probe.play(0)
    silent = [name for name, history in probe.evidence.histories.items() if not history.transitions.any()]
    if silent:
        fix = "Add its agents and send their rows, or raise --steps if they come later."
        return warned(f"no agent of {silent} took a step in {count:,} ticks, so that much went unchecked", fix)
    if not (ended or probe.spec.max_episode_steps or probe.spec.max_episode_seconds):
        fix = "Report completions or declare max_episode_steps. If episodes are long, raise --steps and --seconds."
        return warned(f"no episode ended in {count:,} steps, and Hello declares no limit", fix)
    return passed(f"{count:,} steps of random play, in which {ended:,} episodes ended")


def next_step(probe: Probe) -> Result:
    """Step.reset begins new episodes."""
    probe.reset(0)
    for turn in range(_ROUNDS):
        probe.play(2)
        probe.step(Step(reset=probe.some_episodes(turn, turn if turn % 2 else None)))
    probe.play(0)
    return _unless_stale(probe, "next_step", "a step resets the agents and arenas that it names")


def partial_reset(probe: Probe) -> Result:
    """Some agents can be reset while no time passes for the others."""
    if Capability.PARTIAL_RESET not in probe.spec.capabilities:
        return skipped("Hello does not declare PARTIAL_RESET")
    probe.reset(0)
    for turn in range(_ROUNDS):
        probe.play(2)
        probe.reset_with(Reset(False, None, probe.some_episodes(turn, turn if turn % 2 else None)))
        if probe.tick.elapsed:
            fix = "Don't advance the world in a partial reset. If resets need settling frames, drop PARTIAL_RESET."
            return failed(f"{probe.tick.elapsed:g} s passed in a reset of some agents", fix)
    probe.play(1)
    return _unless_stale(probe, "partial_reset", "some agents are reset while no time passes for the others")


def same_step(probe: Probe) -> Result:
    """With Step.restart, what ends begins again in the same tick."""
    if Capability.RESTART not in probe.spec.capabilities:
        return skipped("Hello does not declare RESTART")
    probe.reset(0)
    for turn in range(_ROUNDS):
        _restarting_step(probe, None)
        while not probe.is_asking:
            _restarting_step(probe, None)
        _restarting_step(probe, probe.some_episodes(turn))
    return passed("what ends in a step with `restart` begins again in the same tick")


def _restarting_step(probe: Probe, truncate: Targets | None) -> None:
    probe.step(Step(truncate=truncate, restart=True))
    name = probe.tracker.first_ended()
    if name is not None:
        raise FlawError(
            f"{name} ended in tick {probe.tick.number} and was not reset, despite Step.restart",
            "Send its final row, the reset event and its first row in that tick; or don't declare RESTART.",
        )


def truncation(probe: Probe) -> Result:
    """Step.truncate ends episodes, as truncated."""
    histories = probe.evidence.histories.values()
    # In a task that often ends by itself, the last step may well have terminated it.
    ends_often = 5 * sum(h.terminations for h in histories) > sum(int(h.transitions.sum()) for h in histories)
    endings = np.concatenate([_truncate(probe, turn) for turn in range(_ROUNDS)])
    if len(endings) and not endings.any() and not ends_often:
        fix = "Report them as truncated (2). A learner takes a terminated episode to have no future rewards."
        return failed(f"all {len(endings):,} episodes in Step.truncate were reported as terminated", fix)
    return passed("a step ends the agents and arenas that it truncates")


def _truncate(probe: Probe, turn: int) -> Array:
    """Truncate some new episodes. Returns, for each ending that followed, whether it was a truncation."""
    probe.reset(turn)
    probe.play(0)
    targets = probe.some_episodes(turn)
    acts = turn % 2 == 0
    for index in range(len(probe.spec.behaviors)):
        episodes = probe.tracker.episodes(index)
        between_decisions = np.flatnonzero(episodes.live & ~episodes.asking)
        targets.add_agents(index, probe.on_their_own(index, between_decisions))
    # The ledger adds what reaches a limit to the step's own selection.
    found = probe.step(Step(truncate=Targets(dict(targets.agents), targets.arenas)), acts=acts)
    for _ in range(probe.max_quiet_ticks):
        name = probe.tracker.first_unfinished(targets)
        if name is None:
            probe.play(1)
            return np.concatenate([np.zeros(0, np.bool_), *(rows.truncated[rows.ended] for rows in found)])
        if not acts:
            break
        found += probe.step()
    raise FlawError(
        f"{name} was in Step.truncate, and has no final row by tick {probe.tick.number}",
        "Make its next row final. If the step has no action for it, send that row in the same tick.",
    )
