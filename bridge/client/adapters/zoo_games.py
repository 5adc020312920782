"""Serves PettingZoo's Parallel and AEC environments."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from bridge.client.adapters.game import Game, GameSpec
from bridge.client.adapters.masks import MASK_KEY
from bridge.errors import UsageError
from bridge.protocol.events import Completion


class _ZooGame(Game):
    """It resets the environment once at the start, since only playing shows whether it has masks and a state."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        name = str(getattr(env, "metadata", {}).get("name") or type(env.unwrapped).__name__)
        self._observations: dict[Any, Any] = {}
        self._infos: dict[Any, Mapping[str, Any]] = {}
        self._has_state = hasattr(env, "state_space")
        self.reset(None, {})
        if not getattr(env, "possible_agents", None):
            raise UsageError(f"{name} has no possible_agents. Set it to every agent that can ever appear")
        self.spec = GameSpec(
            name,
            {agent: (env.observation_space(agent), env.action_space(agent)) for agent in env.possible_agents},
            any(self.mask(agent) is not None for agent in self.deciding),
            env.state_space if self._has_state else None,
        )

    def observe(self, agent: Any) -> Any:
        return self._observations[agent]

    def info(self, agent: Any) -> Mapping[str, Any]:
        return self._infos.get(agent, {})

    def mask(self, agent: Any) -> Any:
        observation = self.observe(agent)
        is_in_observation = isinstance(observation, Mapping) and MASK_KEY in observation
        return observation[MASK_KEY] if is_in_observation else self.info(agent).get(MASK_KEY)

    def _read_state(self) -> None:
        try:
            self.state = deepcopy(self.env.state()) if self._has_state else None
        except NotImplementedError:
            self._has_state = False

    def _pay(self, rewards: Mapping[Any, Any]) -> None:
        for agent, reward in rewards.items():
            self.rewards[agent] = self.rewards.get(agent, 0.0) + np.asarray(reward).item()

    def _note_ending(self, agent: Any, terminated: Any, truncated: Any) -> None:
        if terminated or truncated:
            self.endings[agent] = bool(terminated) + 2 * bool(truncated)

    def _list_agents(self) -> None:
        self.agents = [agent for agent in self.env.agents if agent not in self.endings]
        if not self.agents:
            # An arena that terminates would turn an agent's truncation into a termination.
            is_terminal = self.endings and Completion.TRUNCATED not in self.endings.values()
            self.completion = Completion.TERMINATED if is_terminal else Completion.TRUNCATED


class ParallelGame(_ZooGame):
    """Every agent decides in every step."""

    def reset(self, seed: int | None, options: Mapping[str, Any]) -> None:
        observations, infos = self.env.reset(seed=seed, options=dict(options) or None)
        self._observations.clear()
        self._take(observations, infos)

    def step(self, actions: Mapping[Any, Any]) -> None:
        observations, rewards, terminations, truncations, infos = self.env.step(actions)
        self._pay(rewards)
        # Some environments go on listing their dead, with the flag still set.
        for agent in [*self.agents, *self.env.agents]:
            self._note_ending(agent, terminations.get(agent), truncations.get(agent))
        self._take(observations, infos)

    def _take(self, observations: Mapping[Any, Any], infos: Mapping[Any, Any]) -> None:
        # Some environments leave out the observation of an agent that has just died. It ends on its last one.
        self._observations.update(observations)
        self._infos = dict(infos)
        self._read_state()
        self._list_agents()
        self.deciding = self.agents
        unseen = [agent for agent in self.agents if agent not in observations]
        if unseen:
            raise UsageError(f"the environment gave no observation for {unseen[0]!r}, which is among its agents")


class AECGame(_ZooGame):
    """A step is one agent's turn, and then the last steps of any agents that have ended."""

    def reset(self, seed: int | None, options: Mapping[str, Any]) -> None:
        self.env.reset(seed=seed, options=dict(options) or None)
        self._find_next_turn()

    def step(self, actions: Mapping[Any, Any]) -> None:
        self.env.step(actions[self.env.agent_selection])
        self._pay(self.env.rewards)
        self._find_next_turn()

    def observe(self, agent: Any) -> Any:
        """An agent is observed out of its turn when it earns something, or the trainer cuts the episode short."""
        if agent not in self._observations:
            self._observations[agent] = self.env.observe(agent)
        return self._observations[agent]

    def _find_next_turn(self) -> None:
        env = self.env
        self._observations = {}
        self._infos = dict(env.infos)
        self.deciding = ()
        self._read_state()
        while env.agents:
            agent = env.agent_selection
            if agent in self.endings:
                raise UsageError(f"the environment selects {agent!r} again after its last step(None)")
            observation, _, terminated, truncated, info = env.last()
            self._observations[agent] = observation
            self._infos[agent] = info
            self._note_ending(agent, terminated, truncated)
            if agent not in self.endings:
                self.deciding = [agent]
                break
            # The environment may use the same array for the next agent.
            self._observations[agent] = deepcopy(observation)
            env.step(None)
            self._pay(env.rewards)
        self._list_agents()
