"""`envbridge sim godot-rl:PROGRAM`."""

import math
from collections.abc import Mapping
from typing import Any

from bridge.client.adapters.game_process import START_SECONDS, game_seed
from bridge.client.adapters.godot_rl.agents import PolicyAgents
from bridge.client.adapters.godot_rl.answers import Answer
from bridge.client.adapters.godot_rl.connection import EDITOR_PORT, GameConnection
from bridge.client.adapters.godot_rl.description import read_policies
from bridge.client.simulator import Simulator
from bridge.errors import UsageError
from bridge.protocol.limitations import Limitation, as_metadata

# The plugin sets this rate, in simulated time, whatever the project's own.
_PHYSICS_RATE = 60
_LAST_PORT = 65535


class GodotRlSimulator(Simulator):
    """A Godot RL Agents game, with a behavior for each of its policy names.

    Args:
        program: The game's path, or a command that starts it. If it is empty, wait for the editor.
        port: Where to listen. The default is a free port, or 11008 for the editor.
        seed: For the game's random numbers, once, at its start. The launch index is added. The default is random.
        show_window: Draw the game, at its own speed. Cameras need this.
        action_repeat: Physics frames in a step, in place of the Sync node's.
        speedup: In place of the Sync node's.
        channels_last: Give pictures the shape (height, width, channels), which is how the plugin's cameras send them.
        start_timeout: Seconds for the game to connect and to describe itself; 0 for no deadline.
    """

    name = "Godot RL game"
    env_metadata = as_metadata(
        Limitation.SEEDS, Limitation.SINGLE_RESETS, Limitation.TRUNCATIONS, Limitation.FINAL_OBSERVATIONS
    )

    def __init__(
        self,
        program: str = "",
        *,
        port: int | None = None,
        seed: int | None = None,
        show_window: bool = False,
        action_repeat: int | None = None,
        speedup: float | None = None,
        channels_last: bool = False,
        start_timeout: float = START_SECONDS,
    ) -> None:
        if not program and (show_window or (seed, action_repeat, speedup) != (None, None, None)):
            raise UsageError("seed, show_window, action_repeat and speedup need a PROGRAM, whose flags they become")
        if port is None:
            port = 0 if program else EDITOR_PORT
        if not 0 <= port <= _LAST_PORT:
            raise UsageError(f"port must be from 0 to {_LAST_PORT}, not {port}")
        if not start_timeout >= 0:
            raise UsageError(f"start_timeout must be 0 or more, not {start_timeout}")
        flags = _flags(seed, show_window, action_repeat=action_repeat, speedup=speedup)
        self.step_duration = (action_repeat or 0) / _PHYSICS_RATE
        self._connection = GameConnection(program, flags, port, start_timeout or None)
        try:
            self._connection.send("handshake", major_version="0", minor_version="7")
            self._connection.send("env_info")
            description = self._connection.receive("env_info", start_timeout or None)
            policies = read_policies(description, channels_last=channels_last)
            self._policies = [PolicyAgents(policy, self._reset_in_mid_episode) for policy in policies]
        except BaseException:
            self._connection.close(politely=False)
            raise
        self.behaviors = self._policies
        self._agent_count = sum(agents.capacity for agents in self._policies)

    def reset_world(self, seed: int | None, options: Mapping[str, Any]) -> None:
        self._connection.send("reset")
        answer = Answer(self._connection.receive("reset"), self._agent_count)
        # Many games reset through their game over, which sets `done` and may cost a penalty. The plugin would report
        # both in the next step, as an episode of one step that never was.
        self._connection.send("call", method="set_done_false")
        self._connection.send("call", method="zero_reward")
        for agents in self._policies:
            agents.take_reset(answer)

    def _reset_in_mid_episode(self) -> None:
        self.reset_world(None, {})
        for agents in self._policies:
            agents.restart_running()

    def advance(self) -> float | None:
        has_actions = any(agents.has_actions for agents in self._policies)
        actions: dict[int, Any] = {}
        for agents in self._policies:
            actions |= agents.begin_step()
        # A step that only resets must not spend the first step of the new episodes.
        if not has_actions:
            return 0.0
        self._connection.send("action", action=[actions[place] for place in range(self._agent_count)])
        answer = Answer(self._connection.receive("step"), self._agent_count)
        for agents in self._policies:
            agents.take_step(answer)
        return None

    def close(self) -> None:
        self._connection.close()


def _flags(seed: int | None, show_window: bool, **settings: float | None) -> list[str]:
    flags = [f"--env_seed={game_seed(seed)}"]
    if not show_window:
        # A fixed rate frees the game from the wall clock.
        flags += ["--headless", "--disable-render-loop", "--fixed-fps", str(_PHYSICS_RATE)]
    for name, value in settings.items():
        if value is None:
            continue
        if not 0 < value < math.inf:
            raise UsageError(f"{name} must be above 0, not {value}")
        flags.append(f"--{name}={value}")
    return flags
