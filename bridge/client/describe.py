"""Reads a Simulator's spec from its attributes, and checks that no callback is missing."""

import uuid
from collections.abc import Sequence

from bridge.client.behavior import Behavior
from bridge.client.simulator import Simulator
from bridge.errors import UsageError
from bridge.protocol.spec import ArenaSpec, BehaviorSpec, Capability, SimulatorSpec


def supplies(owner: object, callback: str) -> bool:
    """Whether the user wrote a callback, for one or as a batch."""
    for name in (callback, f"{callback}_batch"):
        found = getattr(owner, name, None)
        if found is not None and getattr(found, "__func__", None) is not getattr(Simulator, name, object()):
            return True
    return False


def behaviors_of(simulator: Simulator) -> Sequence[Behavior]:
    return simulator.behaviors or [simulator]


def describe(simulator: Simulator) -> SimulatorSpec:
    arenas = None
    if simulator.arena_count or simulator.roster:
        arenas = ArenaSpec(simulator.arena_count, tuple(simulator.roster), simulator.state_space)
    _check_callbacks(simulator, arenas)
    _check_real_time(simulator)
    capabilities = {Capability.FLOAT64_ACTIONS, Capability.ATTACHMENTS}
    if _has_player(simulator):
        capabilities.add(Capability.DEMONSTRATION)
    if simulator.partial_resets:
        capabilities.add(Capability.RESTART)
        if not simulator.settling_steps and simulator.action_timeout is None:
            capabilities.add(Capability.PARTIAL_RESET)
    return SimulatorSpec(
        name=simulator.name or type(simulator).__name__,
        behaviors=tuple(
            BehaviorSpec(
                one.behavior_name,
                one.observation_space,
                one.action_space,
                one._population.episodes.capacity,
                supplies(one, "mask"),
            )
            for one in behaviors_of(simulator)
        ),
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
    )


def _has_player(simulator: Simulator) -> bool:
    return any(supplies(behavior, "player_action") for behavior in behaviors_of(simulator))


def _check_real_time(simulator: Simulator) -> None:
    if (timeout := simulator.action_timeout) is not None and not 0 < simulator.step_duration < timeout:
        raise UsageError(
            "in real time, step_duration must be above 0 and action_timeout above that, "
            f"but they are {simulator.step_duration} and {timeout}"
        )


def _check_callbacks(simulator: Simulator, arenas: ArenaSpec | None) -> None:
    needed: dict[int, tuple[object, list[str]]] = {id(simulator): (simulator, ["advance"])}
    own = needed[id(simulator)][1]
    own += [] if simulator.action_timeout is None else ["safe_stop"]
    own += ["render"] if simulator.render_modes else []
    own += ["reset_arena", "arena_completion"] if arenas else []
    own += ["arena_state"] if arenas and arenas.states else []
    for behavior in behaviors_of(simulator):
        seated = arenas.count * len(arenas.seats(behavior.behavior_name)) if arenas else 0
        names = needed.setdefault(id(behavior), (behavior, []))[1]
        names += ["observation_space", "action_space", "observe", "act"]
        names += ["reward", "completion", "reset"] if behavior.capacity > seated else []
        # A demonstration brings no actions at all, so every behavior must choose its own.
        names += ["player_action"] if _has_player(simulator) else []
    for owner, names in needed.values():
        if missing := [name for name in names if not supplies(owner, name)]:
            described = [f"{n} (or {n}_batch)" if hasattr(Simulator, f"{n}_batch") else n for n in missing]
            raise UsageError(f"{type(owner).__name__} must define {', '.join(described)}")
