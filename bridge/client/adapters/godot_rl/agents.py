"""The agents of one policy name, as a behavior."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from bridge.client.adapters.godot_rl.answers import Answer
from bridge.client.adapters.godot_rl.description import Policy
from bridge.client.behavior import Behavior
from bridge.protocol.tensors import Array


class PolicyAgents(Behavior):
    """The game steps every agent, and begins an agent's next episode in the step that ends its last.

    So the observation that comes with `done` is kept for the first row of the next episode. An agent that the
    trainer gives no action gets zeros.

    Args:
        policy: Who they are.
        reset_game: Resets every agent of every policy.
    """

    def __init__(self, policy: Policy, reset_game: Callable[[], None]) -> None:
        self.behavior_name = policy.name
        self.observation_space = policy.observation_space
        self.action_space = policy.action_space
        self.capacity = len(policy.places)
        self._policy = policy
        self._reset_game = reset_game
        # What the game last sent, and what the next rows show. They differ between an ending and its reset.
        self._latest = self._observation_layout.nest(self._observation_layout.zeros(self.capacity))
        self._shown = {key: column.copy() for key, column in self._latest.items()}
        self._first_infos: list[dict[str, Any]] = [{}] * self.capacity
        self._infos = self._first_infos.copy()
        # The game's episode began in the last message.
        self._just_began = np.zeros(self.capacity, np.bool_)
        # The game's episode can still be given to the trainer: at most one step has passed in it, with no action.
        self._is_new = np.zeros(self.capacity, np.bool_)
        self._actions: dict[int, dict[str, Any]] = {}
        self._no_action = self._as_json(self._action_layout.nest(self._action_layout.zeros(1)))[0]
        self.begin_step()

    def begin_step(self) -> dict[int, dict[str, Any]]:
        """Forget the last step, and return the actions that have come since, by the agents' places in the game."""
        actions = self._actions
        self._actions = {}
        self._acted = np.zeros(self.capacity, np.bool_)
        self._acted[list(actions)] = True
        self._was_reset = np.zeros(self.capacity, np.bool_)
        self._done = np.zeros(self.capacity, np.bool_)
        self._rewards = np.zeros(self.capacity)
        return {place: actions.get(agent, self._no_action) for agent, place in enumerate(self._policy.places)}

    @property
    def has_actions(self) -> bool:
        """Whether the trainer has given any of them an action for the next step."""
        return bool(self._actions)

    def take_step(self, answer: Answer) -> None:
        """Take in the game's answer to the actions."""
        places = self._policy.places
        self._latest = answer.observations(places, self._policy.observation_space)
        self._rewards = answer.rewards(places)
        self._done = answer.done(places)
        self._infos = answer.infos(places)
        # The info that comes with `done` tells of the episode that ended.
        self._first_infos = [{} if done else info for done, info in zip(self._done, self._infos, strict=True)]
        # Next-step autoreset spends one step on a reset, in which the game cannot leave the agent out.
        self._is_new = self._done | (self._just_began & ~self._acted)
        self._just_began = self._done.copy()
        self._show_latest(~self._done)

    def take_reset(self, answer: Answer) -> None:
        """Take in the game's answer to a reset."""
        self._latest = answer.observations(self._policy.places, self._policy.observation_space)
        self._first_infos = answer.infos(self._policy.places)
        self._is_new.fill(True)
        self._just_began.fill(True)
        self._show_first(np.flatnonzero(self._was_reset))

    def restart_running(self) -> None:
        """Truncate the episodes that a reset of the game has cut short."""
        for agent in np.flatnonzero(self._acted & ~self._done & ~self._was_reset).tolist():
            self.restart_agent(agent)

    def _show_latest(self, agents: Array) -> None:
        for key, column in self._latest.items():
            self._shown[key][agents] = column[agents]

    def _show_first(self, agents: Array) -> None:
        self._show_latest(agents)
        for agent in agents.tolist():
            self._infos[agent] = self._first_infos[agent]

    @staticmethod
    def _as_json(actions: Mapping[str, Array]) -> list[dict[str, Any]]:
        columns = [column.tolist() for column in actions.values()]
        return [dict(zip(actions, row, strict=True)) for row in zip(*columns, strict=True)]

    def act_batch(self, agents: Array, actions: Any) -> None:
        self._actions.update(zip(agents.tolist(), self._as_json(actions), strict=True))

    def reset_batch(self, agents: Array, seeds: Sequence[int | None], options: Mapping[str, Any]) -> None:
        self._was_reset[agents] = True
        # Carrying on from where the agent stands would pass the middle of an episode off as a start.
        if not self._is_new[agents].all():
            self._reset_game()
        self._show_first(agents)

    def observe_batch(self, agents: Array) -> Any:
        return {key: column[agents] for key, column in self._shown.items()}

    def reward_batch(self, agents: Array) -> Array:
        return self._rewards[agents]

    def completion_batch(self, agents: Array) -> Array:
        return self._done[agents]

    def info_batch(self, agents: Array) -> list[dict[str, Any]]:
        return [self._infos[agent] for agent in agents.tolist()]
