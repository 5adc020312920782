"""The simulator behind `envbridge sim mlagents:PROGRAM`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bridge.client.adapters.game_process import START_SECONDS, game_seed
from bridge.client.adapters.mlagents.behavior import UnityBehavior
from bridge.client.adapters.mlagents.game import Game, Rows
from bridge.client.adapters.mlagents.side_channels import engine_settings, environment_parameters
from bridge.client.adapters.mlagents.warm_up import Census, warm_up
from bridge.client.simulator import Simulator
from bridge.errors import UsageError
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
        slots: The most agents at once, for every behavior or for some by name. The default is twice the warm-up's.
        parameters: The environment parameters that the trainer may set, with their first values.
        areas: For a Training Area Replicator.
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
        areas: int = 1,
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
        _checked("areas", areas, 1)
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
        self.name = Path(program).stem if Path(program).is_file() else "Unity"
        self._has_paused = False
        # Adding or restarting an agent resets it at once, and the game must not be reset in the middle of that.
        self._is_rearranging = False
        flags = ["-nographics", "-batchmode"] if no_graphics else []
        self._game = Game(program, flags, _checked("port", port, 0, 65535))
        try:
            seconds = (program and start_timeout) or None
            self._game.greet(seed=game_seed(seed), areas=areas, seconds=seconds)
            self._game.side_channels = settings + environment_parameters(self._parameter_values)
            self._declare(warm_up(self._game, warmup, seconds), slots)
        except BaseException:
            self._game.close()
            raise

    def _declare(self, census: Mapping[str, Census], slots: int | dict[str, int] | None) -> None:
        brains = sorted(self._game.brains.values(), key=lambda brain: brain.name)
        wanted = slots if isinstance(slots, dict) else dict.fromkeys(census if slots else (), slots or 0)
        for name in wanted:
            if name not in census:
                raise UsageError(
                    f"--arg slots names the behavior {name!r}, but the warm-up found only {sorted(census)!r:.300}. "
                    "If it comes later, raise --arg warmup"
                )
        self._behaviors = {}
        for brain in brains:
            counted = census[brain.name]
            behavior = UnityBehavior(brain, wanted.get(brain.name, counted.slots), self._game, self._reset_if_stuck)
            behavior.require_room(counted.most)
            self._behaviors[brain.name] = behavior
        self.behaviors = list(self._behaviors.values())
        self.env_metadata = {
            **as_metadata(Limitation.SEEDS, Limitation.SINGLE_RESETS),
            USUAL_AGENTS_KEY: {name: counted.most for name, counted in census.items() if counted.is_constant},
            "sensors": {brain.name: brain.sensor_names for brain in brains},
        }

    def reset_world(self, seed: int | None, options: Mapping[str, Any]) -> None:
        self._game.statistics.clear()
        for behavior in self._behaviors.values():
            behavior.forget_everything()
        self._read(self._game.reset())

    def advance(self) -> None:
        self._game.statistics.clear()
        behaviors = self._behaviors.values()
        is_anyone_acting = any(behavior.has_actions for behavior in behaviors)
        if not (is_anyone_acting or self._has_paused) and any(behavior.holds_first_rows for behavior in behaviors):
            # This step may be only the reset of NEXT_STEP autoreset, and then no episode need miss its first step.
            self._has_paused = True
            return
        actions = {}
        for behavior in behaviors:
            actions.update(behavior.take_actions())
        self._read(self._game.step(actions))
        self._reset_if_stuck()

    def _reset_if_stuck(self) -> None:
        """An agent that the trainer reset in mid-episode can begin again only with the whole game.

        That must not cut short another behavior's episodes, which an evaluation may be scoring. So it idles until
        the game ends its episode, or until no such episodes are left.
        """
        behaviors = self._behaviors.values()
        if self._is_rearranging or not any(behavior.is_stuck for behavior in behaviors):
            return
        if all(behavior.is_stuck or not behavior.is_followed for behavior in behaviors):
            self._is_rearranging = True
            for behavior in behaviors:
                behavior.cut_episodes()
            self._read(self._game.reset())

    def _read(self, rows: Rows) -> None:
        self._has_paused = False
        for name in rows:
            if name not in self._behaviors:
                raise UsageError(
                    f"the behavior {name!r:.200} first appeared after the warm-up, too late to be declared. "
                    "Raise --arg warmup"
                )
        self._is_rearranging = True
        for name, behavior in self._behaviors.items():
            behavior.read(rows.get(name, []))
        self._is_rearranging = False

    def on_parameters(self, changed: Mapping[str, ParameterValue]) -> None:
        self._game.side_channels += environment_parameters(changed)

    def close(self) -> None:
        self._game.close()


def _checked(name: str, value: Any, low: float, high: float = _MAX_INT) -> Any:
    """An argument's value, which must have the type of `low`."""
    return Parameter(low, low, high).check(value, f"--arg {name}")


def _parameter(name: str, value: Any) -> Parameter:
    if not name.isascii():
        raise UsageError(f"ML-Agents reads a parameter's name as ASCII, which {name!r} is not")
    default = _checked(f"parameters.{name}", value, -_MAX_FLOAT, _MAX_FLOAT)
    return Parameter(default, -_MAX_FLOAT, _MAX_FLOAT, description="An environment parameter.", may_fail=True)
