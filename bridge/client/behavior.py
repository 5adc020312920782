"""A kind of agent, as a simulator's author writes it."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bridge.client.population import Population
from bridge.errors import UsageError
from bridge.protocol.conversion import as_column
from bridge.protocol.events import AgentsAdded, AgentsRemoved, AgentsReset, Completion
from bridge.protocol.info import copied_info
from bridge.protocol.layout import Layout
from bridge.protocol.spaces import Space
from bridge.protocol.tensors import BOOL, FLOAT64, UINT8, Array

_COMPLETIONS = bytes(Completion)


class Behavior:
    """A kind of agent. An agent is the number of its slot, from 0 to `capacity` - 1.

    Write each callback for one agent (`observe`), or for an array of agents (`observe_batch`), which is
    much faster for many. The two forms can be mixed. A `Simulator` is its own behavior, so only a world
    with several kinds of agent needs this class.
    """

    behavior_name: str = "agent"
    observation_space: Space
    action_space: Space
    capacity: int = 1
    """The most agents at once."""
    initial_agents: int | None = None
    """How many slots, from 0, are filled at first, and again whenever everything is reset. None fills them all."""
    reports_rewards: bool = False
    """An agent that is not `deciding` has a row that asks for nothing whenever it earns something."""
    advisory_masks: bool = False
    """True if `act` takes an action that `mask` forbids, so that the trainer may send one."""
    # An adapter has a `mask_batch` whether or not its environment turns out to have masks.
    _declares_masks = True
    # Set by adapters, whose environments would get a policy's floats for a Box of integers if they ran locally.
    _takes_loose_actions = False

    # Callbacks that every behavior has. For agents in arenas, only the first two are needed.

    def observe(self, agent: int) -> Any:
        """The agent's observation, a value of `observation_space`."""
        raise NotImplementedError

    def act(self, agent: int, action: Any) -> None:
        """Take the agent's next action. It stays in force until another comes."""
        raise NotImplementedError

    def reward(self, agent: int) -> float:
        """What the agent earned in the `advance` that just ran. It is asked once after each."""
        return 0.0

    def completion(self, agent: int) -> Completion | bool:
        """Whether the agent's episode has ended. True means terminated."""
        return Completion.RUNNING

    def reset(self, agent: int, seed: int | None, options: Mapping[str, Any]) -> None:
        """Begin a new episode for the agent. With no seed, go on with the random numbers that you have."""

    # Optional callbacks

    def mask(self, agent: int) -> Any:
        """Which actions are allowed: a flag for each choice, laid out as the action space is."""
        raise NotImplementedError

    def info(self, agent: int) -> Mapping[str, Any]:
        """Anything else to report with the agent's row."""
        return {}

    def deciding(self, agent: int) -> bool:
        """Whether the agent wants an action now. If not, it has no row and its rewards add up."""
        return True

    def player_action(self, agent: int) -> Any:
        """In a demonstration: the action that a player chooses now. It is then given to `act`, and recorded."""
        raise NotImplementedError

    # The same for many agents. `agents` is an array of ids, and a batch has a row for each.

    def observe_batch(self, agents: Array) -> Any:
        """The agents' observations, batched as a Gymnasium vector environment's are."""
        return self._observation_layout.stack(map(self.observe, agents.tolist()), "the observation")

    def act_batch(self, agents: Array, actions: Any) -> None:
        """Take a batch of actions, with a row for each of `agents`."""
        layout = self._action_layout
        population = self._population
        columns = layout.unnest(actions)
        for row, agent in enumerate(agents.tolist()):
            # An earlier agent's `act` may have removed or restarted this one.
            if population.is_settled(agent):
                self.act(agent, layout.row(columns, row))

    def reward_batch(self, agents: Array) -> Any:
        """A reward for each agent."""
        return [self.reward(agent) if self._population.is_settled(agent) else 0.0 for agent in agents.tolist()]

    def completion_batch(self, agents: Array) -> Any:
        """A completion for each agent."""
        return [self._population.is_settled(agent) and self.completion(agent) for agent in agents.tolist()]

    def reset_batch(self, agents: Array, seeds: Sequence[int | None], options: Mapping[str, Any]) -> None:
        """Begin new episodes, with a seed or None for each agent."""
        for agent, seed in zip(agents.tolist(), seeds, strict=True):
            self.reset(agent, seed, options)

    def mask_batch(self, agents: Array) -> Any:
        """The agents' masks, batched as actions are."""
        return self._action_layout.stack(map(self.mask, agents.tolist()), "the mask")

    def info_batch(self, agents: Array) -> Mapping[str, Any] | Sequence[Mapping[str, Any]]:
        """A dict of arrays, in which "_key" may say which rows have "key"; or a dict for each agent."""
        return [copied_info(self.info(agent)) for agent in agents.tolist()]

    def deciding_batch(self, agents: Array) -> Any:
        """For each agent, whether it wants an action now."""
        return [self.deciding(agent) for agent in agents.tolist()]

    def player_action_batch(self, agents: Array) -> Any:
        """The players' actions, batched as in `act_batch`."""
        return self._action_layout.stack(
            [self.player_action(agent) for agent in agents.tolist()], "the player's action"
        )

    # What a simulator can do, in any callback or in its constructor

    @property
    def agent_ids(self) -> Array:
        """The ids of the agents that are there."""
        return np.flatnonzero(self._population.occupied)

    def add_agent(self, agent: int | None = None) -> int:
        """Add an agent in this slot, or in the lowest free one, and return its id. `reset` is called for it."""
        return int(self.add_agents(1 if agent is None else [agent])[0])

    def add_agents(self, agents: int | Array | Sequence[int]) -> Array:
        """Add this many agents, or agents in these slots, and return their ids."""
        population = self._population
        if isinstance(agents, int | np.integer):
            ids = population.free_slots(int(agents))
        else:
            ids = population.checked(agents, occupied=False)
        population.change(AgentsAdded(0, ids))
        self._reset_now(ids)
        return ids.copy()

    def remove_agent(self, agent: int, completion: Completion = Completion.RUNNING, reward: float = 0.0) -> None:
        """Remove an agent, with a last reward. A death is TERMINATED; with no completion, it is truncated."""
        self.remove_agents([agent], completion, reward)

    def remove_agents(self, agents: Array | Sequence[int], completions: Any = 0, rewards: Any = 0.0) -> None:
        """Remove agents, with one completion and last reward for all or one for each."""
        ids = self._population.checked(agents, occupied=True)
        rewards = as_column(_one_each(rewards, len(ids)), FLOAT64, ids.shape, "the last reward").copy()
        completions = completion_column(_one_each(completions, len(ids)), len(ids)).copy()
        self._population.change(AgentsRemoved(0, ids, rewards, completions))

    def restart_agent(self, agent: int) -> None:
        """Begin a new episode for an agent now. One that is under way is truncated."""
        ids = self._population.checked([agent], occupied=True)
        self._population.change(AgentsReset(0, ids))
        self._reset_now(ids)

    def episode_time(self, agent: int) -> float:
        """Simulated seconds since the agent's episode began."""
        return float(self._population.episodes.seconds[agent]) if self._has_history(agent) else 0.0

    def episode_steps(self, agent: int) -> int:
        """How many actions the agent has been given in this episode."""
        return int(self._population.episodes.steps[agent]) if self._has_history(agent) else 0

    def has_reward(self, agent: int) -> bool:
        """Whether a reward was asked for yet in the agent's episode."""
        return self._has_history(agent) and bool(self._population.has_outcome[agent])

    def has_completion(self, agent: int) -> bool:
        """Whether a completion was asked for yet in the agent's episode."""
        return self.has_reward(agent)

    def last_reward(self, agent: int) -> float | None:
        """The agent's latest reward, or None if it has had none in this episode."""
        return float(self._population.last_rewards[agent]) if self.has_reward(agent) else None

    def last_completion(self, agent: int) -> Completion | None:
        """The agent's latest completion, limits included, or None if it has had none in this episode."""
        return Completion(self._population.completions[agent]) if self.has_completion(agent) else None

    def _has_history(self, agent: int) -> bool:
        population = self._population
        if not (0 <= agent < len(population.occupied) and population.occupied[agent]):
            raise UsageError(f"agent {agent} of {self.behavior_name!r} is not there")
        return population.is_settled(agent)

    def _reset_now(self, ids: Array) -> None:
        ids = ids[~self._population.reset_is_coming[ids]]
        if len(ids):
            self.reset_batch(ids, [None] * len(ids), {})

    @cached_property
    def _population(self) -> Population:
        return Population(self.behavior_name, self.capacity, self.initial_agents)

    @cached_property
    def _observation_layout(self) -> Layout:
        return Layout(self.observation_space)

    @cached_property
    def _action_layout(self) -> Layout:
        return Layout(self.action_space)


def _one_each(value: Any, count: int) -> Any:
    return np.full(count, value) if np.ndim(value) == 0 else value


def completion_column(values: Any, count: int) -> Array:
    """A callback's completions as a checked column."""
    if type(values) is np.ndarray and values.dtype is BOOL:
        values = values.astype(UINT8)
    column = as_column(values, UINT8, (count,), "the completion")
    if column.tobytes().translate(None, _COMPLETIONS):
        raise UsageError(f"a completion is {column.max()}; use a bridge.client.Completion, or True or False")
    return column
