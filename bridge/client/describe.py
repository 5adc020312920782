"""Reads a Simulator's spec from its attributes, and checks that no callback is missing."""

import uuid
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from bridge.client.behavior import Behavior
from bridge.client.simulator import Simulator
from bridge.errors import UsageError
from bridge.protocol.limitations import Limitation, limitations_in
from bridge.protocol.spec import ArenaSpec, BehaviorSpec, Capability, SimulatorSpec
from bridge.protocol.values import encode_value


def supplies(owner: object, callback: str) -> bool:
    """Whether the user wrote a callback, for one or as a batch."""
    for name in (callback, f"{callback}_batch"):
        found = getattr(owner, name, None)
        if found is not None and getattr(found, "__func__", None) is not getattr(Simulator, name, object()):
            return True
    return False


def behaviors_of(simulator: Simulator) -> Sequence[Behavior]:
    """A simulator that lists no behaviors is its own."""
    return simulator.behaviors or [simulator]


def describe(simulator: Simulator) -> SimulatorSpec:
    """What the simulator declares in Hello."""
    arenas = None
    if simulator.arena_count or simulator.roster:
        arenas = ArenaSpec(simulator.arena_count, tuple(simulator.roster), simulator.state_space)
    _check_callbacks(simulator, arenas)
    _check_real_time(simulator)
    capabilities = {
        Capability.FLOAT64_ACTIONS,
        Capability.ATTACHMENTS,
        Capability.PLANNED_FRAMES,
        Capability.TYPED_VALUES,
    }
    if simulator._takes_loose_actions:
        capabilities.add(Capability.LOOSE_ACTIONS)
    if _has_player(simulator):
        capabilities.add(Capability.DEMONSTRATION)
    behaviors = tuple(map(_describe_behavior, behaviors_of(simulator)))
    if any(behavior.advisory_masks for behavior in behaviors):
        capabilities.add(Capability.ADVISORY_MASKS)
    if simulator.exposed_names:
        capabilities.add(Capability.CALL)
    if simulator.partial_resets:
        capabilities.add(Capability.RESTART)
        resets_singly = Limitation.SINGLE_RESETS not in limitations_in(simulator.env_metadata)
        if resets_singly and not simulator.settling_steps and simulator.action_timeout is None:
            capabilities.add(Capability.PARTIAL_RESET)
    return SimulatorSpec(
        name=simulator.name or type(simulator).__name__,
        behaviors=behaviors,
        arenas=arenas,
        parameters={name: simulator.parameters[name] for name in simulator._parameter_values},
        capabilities=frozenset(capabilities),
        step_duration=simulator.step_duration,
        max_episode_steps=simulator.max_episode_steps,
        max_episode_seconds=simulator.max_episode_seconds,
        render_modes=tuple(simulator.render_modes),
        hardware=simulator.hardware,
        action_timeout=simulator.action_timeout,
        labels={str(key): str(value) for key, value in simulator.labels.items()},
        instance_id=uuid.uuid4().hex,
        metadata=_sendable(simulator.env_metadata),
        exposed={name: simulator._is_method(name) for name in simulator.exposed_names},
    )


def _describe_behavior(behavior: Behavior) -> BehaviorSpec:
    has_masks = supplies(behavior, "mask") and behavior._declares_masks
    return BehaviorSpec(
        behavior.behavior_name,
        behavior.observation_space,
        behavior.action_space,
        behavior._population.episodes.capacity,
        has_masks,
        advisory_masks=has_masks and behavior.advisory_masks,
    )


def _sendable(metadata: Mapping[str, Any]) -> dict[str, Any]:
    kept = {}
    for key, value in metadata.items():
        try:
            encode_value(value)
        except UsageError as error:
            warnings.warn(f"the metadata {key!r} is left out: {error}", stacklevel=1)
        else:
            kept[key] = value
    return kept


def _has_player(simulator: Simulator) -> bool:
    return any(supplies(behavior, "player_action") for behavior in behaviors_of(simulator))


def _check_real_time(simulator: Simulator) -> None:
    timeout = simulator.action_timeout
    if timeout is not None and not 0 < simulator.step_duration < timeout:
        raise UsageError(
            "in real time, step_duration must be above 0 and action_timeout above that, "
            f"but they are {simulator.step_duration} and {timeout}"
        )


def _check_callbacks(simulator: Simulator, arenas: ArenaSpec | None) -> None:
    own = _needed_by_simulator(simulator, arenas)
    if not simulator.behaviors:
        own += _needed_by_behavior(simulator, simulator, arenas)
    _require(simulator, own)
    for behavior in simulator.behaviors:
        _require(behavior, _needed_by_behavior(behavior, simulator, arenas))


def _needed_by_simulator(simulator: Simulator, arenas: ArenaSpec | None) -> list[str]:
    names = ["advance"]
    if simulator.action_timeout is not None:
        names.append("safe_stop")
    if simulator.render_modes:
        names.append("render")
    if arenas is not None:
        names += ["reset_arena", "arena_completion"]
    if arenas is not None and arenas.states is not None:
        names.append("arena_state")
    return names


def _needed_by_behavior(behavior: Behavior, simulator: Simulator, arenas: ArenaSpec | None) -> list[str]:
    names = ["observation_space", "action_space", "observe", "act"]
    seated = arenas.count * len(arenas.seats(behavior.behavior_name)) if arenas else 0
    if behavior.capacity > seated:
        names += ["reward", "completion", "reset"]
    # A demonstration brings no actions at all, so every behavior must choose its own.
    if _has_player(simulator):
        names.append("player_action")
    return names


def _require(owner: object, names: Sequence[str]) -> None:
    missing = [name for name in names if not supplies(owner, name)]
    if missing:
        described = [f"{name} (or {name}_batch)" if hasattr(Simulator, f"{name}_batch") else name for name in missing]
        raise UsageError(f"{type(owner).__name__} must define {', '.join(described)}")
