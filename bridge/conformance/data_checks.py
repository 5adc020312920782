"""Checks that send nothing, and judge the data that the others brought."""

import numpy as np

from bridge.conformance.evidence import Evidence, History
from bridge.conformance.probe import Probe
from bridge.conformance.report import Result, Speed, failed, passed, skipped, warned
from bridge.protocol.layout import Leaf
from bridge.protocol.tensors import UINT8

_ENOUGH_TRANSITIONS = 20
_ENOUGH_RESTARTS = 4


def ticks(probe: Probe) -> Result:
    """Every tick had its command's number. A wrong one has failed this check already."""
    fix = "Set each tick's elapsed to the simulated seconds since the previous tick."
    if not probe.evidence.simulated_seconds:
        if probe.spec.max_episode_seconds:
            return failed("Hello declares max_episode_seconds, but no tick reports any time", fix)
        if probe.spec.step_duration:
            return warned("Hello declares a step_duration, but no tick reports any time", fix)
    return passed(f"{probe.simulator.ticks:,} ticks answered their commands in order")


def spaces(probe: Probe) -> Result:
    """Every batch agreed with Hello, and each choice was one that its space has."""
    wrong = probe.evidence.not_a_choice
    if wrong:
        return failed("\n".join(wrong.values()), "Declare every choice that can occur. Learners index with them.")
    return passed("every key, dtype, shape and id agrees with Hello")


def values(probe: Probe) -> Result:
    """No value was invalid. One that was has failed this check already."""
    return passed("no NaN, and every reward is finite")


def ranges(probe: Probe) -> Result:
    """Observations stayed within their declared bounds."""
    wrong = probe.evidence.out_of_bounds
    if wrong:
        return warned("\n".join(wrong.values()), "Widen the bounds or clip the values. Some learners scale by them.")
    return passed("every value is within its bounds")


def endings(probe: Probe) -> Result:
    """Episodes ended and began again cleanly."""
    fix = "Take the final observation before the reset and the first one after it, with settling frames if need be."
    stale = stale_starts(probe.evidence, "endings")
    if stale is not None:
        return warned(stale, fix)
    histories = probe.evidence.histories.values()
    terminations = sum(h.terminations for h in histories)
    truncations = sum(h.truncations for h in histories)
    return passed(f"{terminations:,} episodes terminated and {truncations:,} were truncated, each once")


def stale_starts(evidence: Evidence, check: str) -> str | None:
    """Describes a behavior whose new episodes all began on the previous one's last observation."""
    for name, history in evidence.histories.items():
        if history.repeats[check] == history.restarts[check] >= _ENOUGH_RESTARTS:
            return (
                f"in all {history.restarts[check]:,} cases, the first observation of {name!r} "
                "was the same as the last one of the episode before"
            )
    return None


def masks(probe: Probe) -> Result:
    """Masks forbid some actions, and never all."""
    masked = [history for history in probe.evidence.histories.values() if history.spec.has_masks]
    if not masked:
        return skipped("no behavior has masks")
    idle = [history.spec.name for history in masked if history.transitions.any() and not history.has_masked]
    if idle:
        return warned(f"the masks of {idle} never forbade an action", "Check that masks are updated for each row.")
    return passed("every request allows an action")


def observations(probe: Probe) -> Result:
    """Observations change as the world does."""
    problems = [problem for problem in map(_frozen, probe.evidence.histories.values()) if problem]
    if problems:
        fix = "Read the sensors anew for each row. A headless engine often draws nothing unless it is made to."
        return warned("\n".join(problems), fix)
    return passed("observations and camera frames change")


def _frozen(history: History) -> str | None:
    spec = history.spec
    watched = history.transitions >= _ENOUGH_TRANSITIONS
    parts = {"observation": np.asarray(history.has_changed.any(axis=0))}
    for leaf, has_changed in zip(spec.observations.leaves, history.has_changed, strict=True):
        if _is_camera(leaf):
            parts[leaf.field("camera")] = has_changed
    for field, has_changed in parts.items():
        stuck = np.flatnonzero(watched & ~has_changed)
        if len(stuck):
            others = f", nor did that of {len(stuck) - 1:,} more" if len(stuck) > 1 else ""
            steps = history.transitions[stuck[0]]
            return f"the {field} of {spec.agent_name(stuck[0])} never changed in {steps:,} steps{others}"
    return None


def _is_camera(leaf: Leaf) -> bool:
    return len(leaf.shape) >= 3 or (len(leaf.shape) == 2 and leaf.dtype == UINT8)


def rewards(probe: Probe) -> Result:
    """Rewards are not all the same."""
    seen = [h for h in probe.evidence.histories.values() if h.lowest_reward <= h.highest_reward]
    if not seen:
        return skipped("no agent finished a step")
    flat = [history for history in seen if history.lowest_reward == history.highest_reward]
    if flat:
        return warned(
            "\n".join(f"the reward of {h.spec.name!r} was always {h.lowest_reward:g}" for h in flat),
            "Check that the reward is set. This is harmless if it is sparse, or if the task is to stay alive.",
        )
    return passed(", ".join(f"{h.spec.name!r} earned {h.lowest_reward:.3g} to {h.highest_reward:.3g}" for h in seen))


def measure_speed(evidence: Evidence) -> Speed:
    """Rates over all the steps that the checks took."""
    seconds = evidence.wall_seconds
    return Speed(evidence.steps / seconds, evidence.agent_steps / seconds, evidence.simulated_seconds / seconds or None)


def speed(probe: Probe) -> Result:
    """Reports how fast the simulator steps."""
    found = measure_speed(probe.evidence)
    pace = "" if found.times_real_time is None else f", {found.times_real_time:,.1f} times real time"
    return passed(
        f"{found.steps_per_second:,.0f} steps and {found.agent_steps_per_second:,.0f} agent steps a second{pace}"
    )
