"""The slots of one Unity behavior, as the trainer sees them.

The game's agents begin their next episode by themselves, and the trainer's when it resets them. So each slot has two
episodes, which are mostly the same one: that which the game is playing, and that which the trainer follows.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from bridge.client.adapters.mlagents.brain import Brain
from bridge.client.adapters.mlagents.episode import Episode
from bridge.client.behavior import Behavior
from bridge.errors import UsageError, printable
from bridge.protocol.events import Completion
from bridge.protocol.generated import mlagents_pb2 as pb
from bridge.protocol.tensors import Array


class UnityBehavior(Behavior):
    """The agents of one behavior and team.

    Args:
        brain: Their spaces.
        capacity: How many slots.
        statistics: The game's latest, which every row shows.
    """

    initial_agents = 0
    # Unity carries out whatever it is sent.
    advisory_masks = True

    def __init__(self, brain: Brain, capacity: int, statistics: Mapping[str, Any]) -> None:
        self.behavior_name = brain.name
        self.observation_space = brain.observation_space
        self.action_space = brain.action_space
        self.capacity = capacity
        self.brain = brain
        self.after_reset: Callable[[], None] = lambda: None
        """Called when some agents have been reset."""
        self.playing: dict[int, Episode] = {}
        """The game's episodes that are under way, by slot."""
        self._declares_masks = brain.has_masks
        self._statistics = statistics
        self._followed: dict[int, Episode] = {}
        # Each slot's latest episode in the game, even if that is over.
        self._latest: dict[int, Episode] = {}
        # The slots that were reset, and have no episode to follow yet.
        self._waiting: set[int] = set()

    # The game's side

    def take_actions(self) -> dict[tuple[str, int], pb.Action]:
        """Close the open requests, and return the trainer's answers as `Game.step` takes them."""
        actions = {}
        for episode in self.playing.values():
            if episode.action is not None:
                actions[self.behavior_name, episode.row.agent_id] = episode.action
                episode.was_driven = True
            elif episode.is_asking:
                episode.missed_steps += 1
            episode.group_reward = 0.0
            episode.is_asking = False
            episode.action = None
        return actions

    def read(self, rows: Sequence[pb.Row], *, adds_group_rewards: bool) -> list[Episode]:
        """Take the rows of a step. Returns the episodes that have begun, which have no slots yet."""
        under_way = {episode.row.agent_id: episode for episode in self.playing.values()}
        begun: dict[int, Episode] = {}
        for row in rows:
            episode = under_way.pop(row.agent_id, None) if row.done else under_way.get(row.agent_id)
            if episode is not None:
                episode.row = row
                episode.is_asking = not row.done
                episode.reward += row.reward + adds_group_rewards * row.group_reward
                episode.group_reward += row.group_reward
            elif row.done:
                # It ended before its first decision.
                begun.pop(row.agent_id, None)
            else:
                # No action earned a first row's reward, and after a reset it may be left from the episode before.
                begun[row.agent_id] = Episode(row)
        self.playing = {slot: episode for slot, episode in self.playing.items() if not episode.row.done}
        return list(begun.values())

    def place(self, episodes: Sequence[Episode], slots: range) -> list[int]:
        """Put new episodes in some of these slots. Returns those that went to another agent than they last had."""
        free = [slot for slot in slots if slot not in self.playing]
        self.require_room(len(slots) - len(free) + len(episodes), len(slots))
        left = {episode.row.agent_id: episode for episode in episodes}
        for slot in free:
            if slot in self._latest and self._latest[slot].row.agent_id in left:
                self._put(slot, left.pop(self._latest[slot].row.agent_id))
        taken = [slot for slot in free if slot not in self.playing][: len(left)]
        for slot, episode in zip(taken, left.values(), strict=True):
            self._put(slot, episode)
        return taken

    def _put(self, slot: int, episode: Episode) -> None:
        self.playing[slot] = episode
        self._latest[slot] = episode

    def require_room(self, agents: int, slots: int) -> None:
        """Raise an error unless this many agents fit."""
        if agents > slots:
            name = printable(self.behavior_name)
            raise UsageError(
                f"the behavior {name!r} has {agents} agents at once, and only {slots} slots. "
                f"Give more, as in --arg slots.{name}={2 * agents}"
            )

    # Between the two sides

    def welcome(self, slot: int) -> None:
        """Show a newcomer without waiting for the trainer's reset, unless the slot's final row is still to be sent."""
        if not self._population.occupied[slot]:
            self.add_agent(slot)
        elif not self._population.episodes.live[slot]:
            self.restart_agent(slot)

    def replace(self, slot: int) -> None:
        """Show the slot's episode now. The one before it may lose its final observation."""
        if self._population.occupied[slot]:
            self.remove_agent(slot, self.completion(slot), self.reward(slot))
        self.add_agent(slot)

    def is_ready(self, slot: int) -> bool:
        """Whether the slot's episode could have its first row now."""
        episode = self.playing.get(slot)
        return episode is not None and episode.can_be_joined and episode.is_asking

    def follows(self, slot: int) -> bool:
        """Whether the trainer's episode in the slot is the one that the game is playing."""
        return slot in self.playing and self._followed.get(slot) is self.playing[slot]

    def join(self) -> None:
        """Let waiting slots follow the episodes that have just begun."""
        for slot in list(filter(self.is_ready, self._waiting)):
            episode = self.playing[slot]
            episode.reward = 0.0
            episode.group_reward = 0.0
            episode.was_shown = False
            self._followed[slot] = episode
            self._waiting.remove(slot)

    def forget_everything(self) -> None:
        """The trainer resets everything, so every slot is empty."""
        self.playing.clear()
        self._followed.clear()
        self._latest.clear()
        self._waiting.clear()

    def cut_episodes(self) -> None:
        """The game is about to be reset for the sake of some agents, which truncates the episodes of the others."""
        cut = self._followed_under_way()
        self.playing.clear()
        for slot, episode in cut.items():
            if not episode.was_shown:
                del self._followed[slot]
                self._waiting.add(slot)
            elif episode.is_asking:
                # The row that it has in this tick becomes its final one.
                self._population.episodes.impose(np.array([slot]))
            else:
                self.restart_agent(slot)

    def _followed_under_way(self) -> dict[int, Episode]:
        live = self._population.episodes.live
        followed = {slot: episode for slot, episode in self.playing.items() if self.follows(slot)}
        # An agent that was added in this tick is not live yet.
        return {slot: episode for slot, episode in followed.items() if live[slot] or not episode.was_shown}

    @property
    def is_followed(self) -> bool:
        """Whether the trainer has seen any episode begin that is still under way."""
        return any(episode.was_shown for episode in self._followed_under_way().values())

    @property
    def is_stuck(self) -> bool:
        """Whether a slot was reset while its agent is in the middle of an episode."""
        return any(slot in self.playing and not self.playing[slot].can_be_joined for slot in self._waiting)

    @property
    def has_actions(self) -> bool:
        """Whether the trainer has answered any open request."""
        return any(episode.action is not None for episode in self.playing.values())

    @property
    def holds_first_rows(self) -> bool:
        """Whether an episode has just begun in a slot that the trainer has yet to reset."""
        return any(
            not (self.follows(slot) or episode.missed_steps or episode.was_driven)
            for slot, episode in self.playing.items()
        )

    # The trainer's side

    def reset_batch(self, agents: Array, seeds: Sequence[int | None], options: Mapping[str, Any]) -> None:
        for slot in agents.tolist():
            self._followed.pop(slot, None)
            self._waiting.add(slot)
        self.join()
        self.after_reset()

    def deciding(self, agent: int) -> bool:
        return agent in self._followed and self._followed[agent].is_asking

    def observe(self, agent: int) -> Any:
        episode = self._shown(agent)
        episode.was_shown = True
        return self.brain.observation(episode.row)

    def _shown(self, agent: int) -> Episode:
        """A slot that is truncated while it waits for an episode must have a final row too."""
        return self._followed.get(agent) or self._latest[agent]

    def mask(self, agent: int) -> Any:
        return self.brain.mask(self._shown(agent).row)

    def act(self, agent: int, action: Any) -> None:
        self._followed[agent].action = self.brain.action(action)

    def reward(self, agent: int) -> float:
        episode = self._followed.get(agent)
        if episode is None:
            return 0.0
        reward = episode.reward
        episode.reward = 0.0
        return reward

    def completion(self, agent: int) -> Completion:
        return self._followed[agent].completion if agent in self._followed else Completion.RUNNING

    def info(self, agent: int) -> Mapping[str, Any]:
        episode = self._shown(agent)
        info: dict[str, Any] = {}
        if episode.row.group_id or episode.group_reward:
            info.update(group_id=episode.row.group_id, group_reward=episode.group_reward)
        if episode.missed_steps:
            info["missed_steps"] = episode.missed_steps
        if self._statistics:
            info["stats"] = self._statistics
        return info
