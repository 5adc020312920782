"""Another library's multi-agent environment as a game, and its agents as behaviors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bridge.client.adapters.masks import flat_masks, never_empty
from bridge.client.behavior import Behavior
from bridge.protocol.actions import first_allowed
from bridge.protocol.events import Completion
from bridge.protocol.spaces import Space
from bridge.protocol.tensors import Array


@dataclass(frozen=True)
class GameSpec:
    """What a game declares before it is played. All its copies declare the same."""

    name: str
    spaces: Mapping[Any, tuple[Space, Space]]
    """Each possible agent's observation space and action space."""
    has_masks: bool
    state_space: Space | None
    max_episode_steps: int | None = None


class Game:
    """One copy. `reset` and `step` bring the attributes up to date; agents go by the library's own names."""

    spec: GameSpec

    def __init__(self, env: Any) -> None:
        self.env = env
        self.agents: Sequence[Any] = ()
        """Those whose episodes are under way."""
        self.deciding: Sequence[Any] = ()
        self.rewards: dict[Any, float] = {}
        """What has not been collected yet."""
        self.endings: dict[Any, int] = {}
        """The completions of the agents that the last step ended."""
        self.completion: int = Completion.RUNNING
        self.team_reward = 0.0
        self.state: Any = None
        self.arena_info: Mapping[str, Any] = {}

    def reset(self, seed: int | None, options: Mapping[str, Any]) -> None:
        """Begin a new episode."""
        raise NotImplementedError

    def step(self, actions: Mapping[Any, Any]) -> None:
        """Apply an action for each of `deciding`."""
        raise NotImplementedError

    def observe(self, agent: Any) -> Any:
        """The agent's latest observation."""
        raise NotImplementedError

    def mask(self, agent: Any) -> Any:
        """The agent's mask, in the form that Gymnasium's `sample` takes, or None."""
        raise NotImplementedError

    def info(self, agent: Any) -> Mapping[str, Any]:
        """The agent's latest info."""
        return {}


class GameBehavior(Behavior):
    """The agents of every copy that have the same spaces and the same kind of name."""

    # In a game of turns, a player may earn by a move that is not followed by its own turn.
    reports_rewards = True

    def __init__(self, name: str, names: Sequence[Any], games: Sequence[Game], actions: list[dict[Any, Any]]) -> None:
        self.behavior_name = name
        self.names = names
        self.capacity = len(names) * len(games)
        self.observation_space, self.action_space = games[0].spec.spaces[names[0]]
        self._declares_masks = games[0].spec.has_masks and bool(self._action_layout.maskable)
        # The simulator's own list, in which a game is replaced when a parameter changes.
        self._games = games
        self._actions = actions

    def _seat(self, agent: int) -> tuple[Game, Any]:
        arena, seat = divmod(agent, len(self.names))
        return self._games[arena], self.names[seat]

    def observe(self, agent: int) -> Any:
        game, name = self._seat(agent)
        return game.observe(name)

    def observe_batch(self, agents: Array) -> Any:
        observations = map(self.observe, agents.tolist())
        return self._observation_layout.stack_loosely(observations, len(agents), "the observation")

    def act(self, agent: int, action: Any) -> None:
        arena, seat = divmod(agent, len(self.names))
        self._actions[arena][self.names[seat]] = action

    def reward(self, agent: int) -> float:
        game, name = self._seat(agent)
        return game.rewards.pop(name, 0.0)

    def completion(self, agent: int) -> Completion:
        game, name = self._seat(agent)
        return Completion(game.endings.get(name, 0))

    def info(self, agent: int) -> Mapping[str, Any]:
        game, name = self._seat(agent)
        return game.info(name)

    def deciding(self, agent: int) -> bool:
        # `reward` is not asked in the step in which an agent joins, and the library may pay it even then.
        self._population.credit(agent, self.reward(agent))
        game, name = self._seat(agent)
        return name in game.deciding

    def idle_action(self, agent: int) -> Any:
        """For an agent whose episode the trainer cut short, while the library plays on."""
        layout = self._action_layout
        allowed = self._allowed(agent)
        columns = layout.zeros(1)
        for leaf, column, mask in zip(layout.leaves, columns, allowed, strict=True):
            if leaf.choices is not None:
                column[:] = first_allowed(leaf, mask[None]).reshape(column.shape)
        return layout.row(columns, 0)

    def _allowed(self, agent: int) -> list[Array]:
        """A flat mask for each leaf. An agent that must act is never left with nothing."""
        game, name = self._seat(agent)
        masks = flat_masks(self._action_layout, game.mask(name), f"the mask of {name!r}")
        if name not in game.deciding:
            return masks
        return [never_empty(leaf, mask) for leaf, mask in zip(self._action_layout.leaves, masks, strict=True)]

    def mask_batch(self, agents: Array) -> Any:
        leaves = zip(*(self._allowed(agent) for agent in agents.tolist()), strict=True)
        return self._action_layout.nest([np.array(masks) for masks in leaves])
