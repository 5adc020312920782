"""Puts the agents of one Unity behavior in slots, and matches their episodes with the trainer's.

The game's agents begin their next episode by themselves, and the trainer's when it resets them. So each slot has two
episodes, which are mostly the same one: that which the game is playing, and that which the trainer follows.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bridge.client.adapters.mlagents.brain import Brain
from bridge.client.adapters.mlagents.game import Game
from bridge.client.behavior import Behavior
from bridge.errors import UsageError
from bridge.protocol.events import Completion
from bridge.protocol.generated import mlagents_pb2 as pb
from bridge.protocol.tensors import Array


@dataclass
class _Episode:
    """One agent's episode in the game."""

    row: pb.Row
    """Its latest."""
    is_asking: bool = True
    action: pb.Action | None = None
    """The trainer's answer to the open request."""
    reward: float = 0.0
    """Not yet collected. It includes the group's."""
    group_reward: float = 0.0
    """Since the last action."""
    missed_steps: int = 0
    """Requests that were answered with the idle action."""
    was_shown: bool = False
    was_driven: bool = False

    @property
    def can_be_joined(self) -> bool:
        """Whether the trainer may take it for a new one. NEXT_STEP autoreset has no action for its first step."""
        return not self.was_driven and self.missed_steps <= 1


class UnityBehavior(Behavior):
    """The agents of one behavior and team.

    Args:
        brain: Their spaces.
        capacity: How many slots.
        game: For its statistics.
        after_reset: Called when the trainer has reset some agents.
    """

    initial_agents = 0
    # Unity carries out whatever it is sent.
    advisory_masks = True

    def __init__(self, brain: Brain, capacity: int, game: Game, after_reset: Callable[[], None]) -> None:
        self.behavior_name = brain.name
        self.observation_space = brain.observation_space
        self.action_space = brain.action_space
        self.capacity = capacity
        self._declares_masks = brain.has_masks
        self._brain = brain
        self._game = game
        self._after_reset = after_reset
        # Each by slot.
        self._playing: dict[int, _Episode] = {}
        self._followed: dict[int, _Episode] = {}
        self._latest: dict[int, _Episode] = {}
        # The slots that were reset, and have no episode to follow yet.
        self._waiting: set[int] = set()

    # The game's side

    def take_actions(self) -> dict[tuple[str, int], pb.Action]:
        """Close the open requests, and return the trainer's answers as `Game.step` takes them."""
        actions = {}
        for episode in self._playing.values():
            if episode.action is not None:
                actions[self.behavior_name, episode.row.agent_id] = episode.action
                episode.was_driven = True
            elif episode.is_asking:
                episode.missed_steps += 1
            if episode.is_asking:
                episode.group_reward = 0.0
            episode.is_asking = False
            episode.action = None
        return actions

    def read(self, rows: Sequence[pb.Row]) -> None:
        """Take the rows of a step."""
        under_way = {episode.row.agent_id: episode for episode in self._playing.values()}
        begun: dict[int, _Episode] = {}
        for row in rows:
            episode = under_way.pop(row.agent_id, None) if row.done else under_way.get(row.agent_id)
            if episode is not None:
                episode.row = row
                episode.is_asking = not row.done
                episode.reward += row.reward + row.group_reward
                episode.group_reward += row.group_reward
            elif row.done:
                # It ended before its first decision.
                begun.pop(row.agent_id, None)
            else:
                # No action earned a first row's reward, and after a reset it may be left from the episode before.
                begun[row.agent_id] = _Episode(row)
        self._playing = {slot: episode for slot, episode in self._playing.items() if not episode.row.done}
        if begun:
            self._place(begun)
        self._join()

    def require_room(self, count: int) -> None:
        """Raise an error unless this many agents fit."""
        if count > self.capacity:
            raise UsageError(
                f"the behavior {self.behavior_name!r} has {count} agents at once, and only {self.capacity} slots. "
                f"Give more, as in --arg slots.{self.behavior_name}={2 * count}"
            )

    def _place(self, begun: dict[int, _Episode]) -> None:
        """Give new episodes their slots. An agent has its last one again if that is free."""
        self.require_room(len(self._playing) + len(begun))
        for slot, latest in self._latest.items():
            if latest.row.agent_id in begun and slot not in self._playing:
                self._playing[slot] = self._latest[slot] = begun.pop(latest.row.agent_id)
        free = (slot for slot in range(self.capacity) if slot not in self._playing)
        for slot, episode in zip(free, begun.values(), strict=False):
            self._playing[slot] = self._latest[slot] = episode
            # A newcomer need not wait for the trainer's reset, unless the slot's final row is still to be sent.
            if not self._population.occupied[slot]:
                self.add_agent(slot)
            elif not self._population.episodes.live[slot]:
                self.restart_agent(slot)

    def _join(self) -> None:
        """Let waiting slots follow the episodes that have just begun."""
        for slot in list(self._waiting):
            episode = self._playing.get(slot)
            if episode is not None and episode.can_be_joined and episode.is_asking:
                episode.reward = 0.0
                episode.group_reward = 0.0
                episode.was_shown = False
                self._followed[slot] = episode
                self._waiting.remove(slot)

    def forget_everything(self) -> None:
        """The trainer resets everything, so every slot is empty."""
        self._playing.clear()
        self._followed.clear()
        self._latest.clear()
        self._waiting.clear()

    def cut_episodes(self) -> None:
        """The game is about to be reset for the sake of some agents, which truncates the episodes of the others."""
        cut = self._followed_under_way()
        self._playing.clear()
        for slot, episode in cut.items():
            if not episode.was_shown:
                del self._followed[slot]
                self._waiting.add(slot)
            elif episode.is_asking:
                # The row that it has in this tick becomes its final one.
                self._population.episodes.impose(np.array([slot]))
            else:
                self.restart_agent(slot)

    def _followed_under_way(self) -> dict[int, _Episode]:
        live = self._population.episodes.live
        followed = {slot: episode for slot, episode in self._playing.items() if self._followed.get(slot) is episode}
        # An agent that was added in this tick is not live yet.
        return {slot: episode for slot, episode in followed.items() if live[slot] or not episode.was_shown}

    @property
    def is_followed(self) -> bool:
        """Whether the trainer has seen any episode begin that is still under way."""
        return any(episode.was_shown for episode in self._followed_under_way().values())

    @property
    def is_stuck(self) -> bool:
        """Whether a slot was reset while its agent is in the middle of an episode."""
        return any(slot in self._playing and not self._playing[slot].can_be_joined for slot in self._waiting)

    @property
    def has_actions(self) -> bool:
        """Whether the trainer has answered any open request."""
        return any(episode.action is not None for episode in self._playing.values())

    @property
    def holds_first_rows(self) -> bool:
        """Whether an episode has just begun in a slot that the trainer has yet to reset."""
        return any(
            self._followed.get(slot) is not episode and not (episode.missed_steps or episode.was_driven)
            for slot, episode in self._playing.items()
        )

    # The trainer's side

    def reset_batch(self, agents: Array, seeds: Sequence[int | None], options: Mapping[str, Any]) -> None:
        for slot in agents.tolist():
            self._followed.pop(slot, None)
            self._waiting.add(slot)
        self._join()
        self._after_reset()

    def deciding(self, agent: int) -> bool:
        return agent in self._followed and self._followed[agent].is_asking

    def observe(self, agent: int) -> Any:
        episode = self._shown(agent)
        episode.was_shown = True
        return self._brain.observation(episode.row)

    def _shown(self, agent: int) -> _Episode:
        """A slot that is truncated while it waits for an episode must have a final row too."""
        return self._followed.get(agent) or self._latest[agent]

    def mask(self, agent: int) -> Any:
        return self._brain.mask(self._shown(agent).row)

    def act(self, agent: int, action: Any) -> None:
        self._followed[agent].action = self._brain.action(action)

    def reward(self, agent: int) -> float:
        episode = self._followed.get(agent)
        if episode is None:
            return 0.0
        reward = episode.reward
        episode.reward = 0.0
        return reward

    def completion(self, agent: int) -> Completion:
        episode = self._followed.get(agent)
        if episode is None or not episode.row.done:
            return Completion.RUNNING
        return Completion.TRUNCATED if episode.row.is_truncated else Completion.TERMINATED

    def info(self, agent: int) -> Mapping[str, Any]:
        episode = self._shown(agent)
        info: dict[str, Any] = {}
        if episode.row.group_id or episode.group_reward:
            info.update(group_id=episode.row.group_id, group_reward=episode.group_reward)
        if episode.missed_steps:
            info["missed_steps"] = episode.missed_steps
        if self._game.statistics:
            info["stats"] = self._game.statistics
        return info
