"""The simulator behind `envbridge sim mlagents:PROGRAM`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bridge.client.adapters.game_process import START_SECONDS, game_seed
from bridge.client.adapters.mlagents.arenas import Arenas
from bridge.client.adapters.mlagents.behavior import UnityBehavior
from bridge.client.adapters.mlagents.game import Game
from bridge.client.adapters.mlagents.lone_agents import LoneAgents
from bridge.client.adapters.mlagents.side_channels import engine_settings, environment_parameters
from bridge.client.adapters.mlagents.warm_up import Census, warm_up
from bridge.client.simulator import Simulator
from bridge.errors import UsageError
from bridge.protocol.events import Completion
from bridge.protocol.limitations import Limitation, as_metadata
from bridge.protocol.limits import Limits
from bridge.protocol.parameters import Parameter, ParameterValue
from bridge.protocol.usual_agents import USUAL_AGENTS_KEY

EDITOR_PORT = 5004

_MAX_INT = 2**31 - 1
_MAX_FLOAT = float(np.finfo(np.float32).max)


class UnitySimulator(Simulator):
    """A Unity game that was built with ML-Agents. The engine's settings default to those of `mlagents-learn`.

    Args:
        program: A path or a command line. If it is empty, wait for the editor.
        port: Where the game connects. The default is a free one, or 5004 for the editor.
        seed: For Unity's random numbers, once at the start. The default is a random one.
        no_graphics: Start the program with no window and no rendering, which camera sensors need.
        warmup: How many steps to play at the start, to find the behaviors and count their agents.
        slots: The most agents at once, for every behavior or for some by name. The default leaves headroom.
        parameters: The environment parameters that the trainer may set, with their first values.
        arenas: Make the game's groups the teams of arenas. `slots` then counts one arena's seats.
        num_areas: For a Training Area Replicator.
        time_scale: `Time.timeScale`.
        width: The window's.
        height: The window's.
        quality_level: For `QualitySettings`.
        target_frame_rate: `Application.targetFrameRate`.
        capture_frame_rate: `Time.captureFramerate`.
        start_timeout: Seconds for a program to connect, and for each step of the warm-up; 0 for no deadline.
    """

    def __init__(
        self,
        program: str = "",
        *,
        port: int | None = None,
        seed: int | None = None,
        no_graphics: bool = False,
        warmup: int = 100,
        slots: int | dict[str, int] | None = None,
        parameters: dict[str, float] | None = None,
        arenas: bool = False,
        num_areas: int = 1,
        time_scale: float = 20.0,
        width: int = 84,
        height: int = 84,
        quality_level: int = 5,
        target_frame_rate: int = -1,
        capture_frame_rate: int = 60,
        start_timeout: float = START_SECONDS,
    ) -> None:
        if no_graphics and not program:
            raise UsageError("no_graphics needs a PROGRAM, whose flags it becomes")
        if port is None:
            port = 0 if program else EDITOR_PORT
        for given in slots.values() if isinstance(slots, dict) else [1 if slots is None else slots]:
            _checked("slots", given, 1, Limits().max_agents)
        _checked("warmup", warmup, 0)
        _checked("num_areas", num_areas, 1)
        _checked("start_timeout", start_timeout, 0.0)
        self.parameters = {name: _parameter(name, value) for name, value in (parameters or {}).items()}
        settings = engine_settings(
            width=_checked("width", width, 1),
            height=_checked("height", height, 1),
            quality_level=_checked("quality_level", quality_level, 0),
            time_scale=_checked("time_scale", time_scale, 1.0),
            target_frame_rate=_checked("target_frame_rate", target_frame_rate, -1),
            capture_frame_rate=_checked("capture_frame_rate", capture_frame_rate, 0),
        )
        self.name = Path(program).stem if os.path.isfile(os.path.expanduser(program)) else "Unity"
        self._has_paused = False
        flags = ["-nographics", "-batchmode"] if no_graphics else []
        self._game = Game(program, flags, _checked("port", port, 0, 65535))
        try:
            seconds = (program and start_timeout) or None
            self._game.greet(seed=game_seed(seed), areas=num_areas, seconds=seconds)
            self._game.side_channels = settings + environment_parameters(self._parameter_values)
            self._declare(warm_up(self._game, warmup, seconds), slots, has_arenas=arenas)
        except BaseException:
            self._game.close()
            raise

    def _declare(self, census: Census, slots: int | dict[str, int] | None, *, has_arenas: bool) -> None:
        self._game.takes_new_behaviors = False
        brains = sorted(self._game.brains.values(), key=lambda brain: brain.name)
        # In arenas, slots are counted for one arena.
        found = census.members if has_arenas else census.agents
        sizes = {name: max(found[name], 1) if has_arenas else census.slots(name) for name in found}
        sizes.update(_given_slots(slots, sorted(found)))
        if has_arenas:
            self.arena_count = _arena_count(census)
        self._behaviors = [
            UnityBehavior(brain, sizes[brain.name] * (self.arena_count or 1), self._game.statistics) for brain in brains
        ]
        for behavior in self._behaviors:
            behavior.require_room(found[behavior.behavior_name], sizes[behavior.behavior_name])
        self.behaviors = self._behaviors
        lost = [Limitation.GROUPS] if census.has_groups and not has_arenas else []
        metadata = as_metadata(Limitation.SEEDS, Limitation.SINGLE_RESETS, *lost)
        metadata["sensors"] = {brain.name: brain.sensor_names for brain in brains}
        self._seating: Arenas | LoneAgents
        if has_arenas:
            self._seating = self._arenas = Arenas(self._game, self._behaviors, self.arena_count)
            self.roster = self._arenas.roster
        else:
            self._seating = LoneAgents(self._game, self._behaviors)
            metadata[USUAL_AGENTS_KEY] = {name: found[name] for name in sorted(census.constant)}
        self.env_metadata = metadata

    def reset_world(self, seed: int | None, options: Mapping[str, Any]) -> None:
        self._game.statistics.clear()
        self._has_paused = False
        for behavior in self._behaviors:
            behavior.forget_everything()
        self._seating.reset_everything()

    def advance(self) -> None:
        self._game.statistics.clear()
        is_anyone_acting = any(behavior.has_actions for behavior in self._behaviors)
        may_pause = not (is_anyone_acting or self._has_paused)
        # A step with no actions may be only NEXT_STEP autoreset's reset. If the game waits, no first step is missed.
        self._has_paused = may_pause and any(behavior.holds_first_rows for behavior in self._behaviors)
        if self._has_paused:
            return
        actions = {}
        for behavior in self._behaviors:
            actions.update(behavior.take_actions())
        self._seating.read(self._game.step(actions))

    def reset_arena(self, arena: int, seed: int | None, options: Mapping[str, Any]) -> None:
        self._arenas[arena].reset()

    def arena_completion(self, arena: int) -> Completion:
        return self._arenas[arena].completion

    def team_rewards(self, arena: int) -> list[float]:
        return self._arenas[arena].take_rewards()

    def on_parameters(self, changed: Mapping[str, ParameterValue]) -> None:
        self._game.side_channels += environment_parameters(changed)

    def close(self) -> None:
        self._game.close()


def _given_slots(slots: int | dict[str, int] | None, behaviors: list[str]) -> dict[str, int]:
    if not isinstance(slots, dict):
        return {} if slots is None else dict.fromkeys(behaviors, slots)
    for name in slots:
        if name not in behaviors:
            raise UsageError(
                f"--arg slots names the behavior {name!r}, but the warm-up found only {behaviors!r:.300}. "
                "If it comes later, raise --arg warmup"
            )
    return {name: int(count) for name, count in slots.items()}


def _arena_count(census: Census) -> int:
    counts = set(census.groups.values())
    if len(counts) > 1:
        raise UsageError(
            "--arg arenas needs as many groups in each team, where an agent in no group counts as one. "
            f"By team, the warm-up found {dict(sorted(census.groups.items()))}"
        )
    return max(counts, default=1)


def _checked(name: str, value: Any, low: float, high: float = _MAX_INT) -> Any:
    """An argument's value, which must have the type of `low`."""
    return Parameter(low, low, high).check(value, f"--arg {name}")


def _parameter(name: str, value: Any) -> Parameter:
    if not name.isascii():
        raise UsageError(f"ML-Agents reads a parameter's name as ASCII, which {name!r} is not")
    default = _checked(f"parameters.{name}", value, -_MAX_FLOAT, _MAX_FLOAT)
    return Parameter(default, -_MAX_FLOAT, _MAX_FLOAT, description="An environment parameter.", may_fail=True)
