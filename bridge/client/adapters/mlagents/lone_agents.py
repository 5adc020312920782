"""Serves each of a game's agents on its own, with its group's rewards added to its own."""

from collections.abc import Sequence

from bridge.client.adapters.mlagents.behavior import UnityBehavior
from bridge.client.adapters.mlagents.game import Game, Rows


class LoneAgents:
    """Gives each episode that the game begins a slot of its behavior."""

    def __init__(self, game: Game, behaviors: Sequence[UnityBehavior]) -> None:
        self._game = game
        self._behaviors = behaviors
        # Adding or restarting an agent resets it at once, and the game must not be reset in the middle of that.
        self._is_rearranging = False
        for behavior in behaviors:
            behavior.after_reset = self._reset_if_stuck

    def reset_everything(self) -> None:
        """Reset the game, once every slot has been emptied."""
        self._read(self._game.reset())

    def read(self, rows: Rows) -> None:
        """Take the rows of a step."""
        self._read(rows)
        self._reset_if_stuck()

    def _read(self, rows: Rows) -> None:
        self._is_rearranging = True
        for behavior in self._behaviors:
            begun = behavior.read(rows.get(behavior.behavior_name, []), adds_group_rewards=True)
            for slot in behavior.place(begun, range(behavior.capacity)) if begun else ():
                behavior.welcome(slot)
            behavior.join()
        self._is_rearranging = False

    def _reset_if_stuck(self) -> None:
        """An agent that the trainer reset in mid-episode can begin again only with the whole game.

        That must not cut short another behavior's episodes, which an evaluation may be scoring. So it idles until
        the game ends its episode, or until no such episodes are left.
        """
        if self._is_rearranging or not any(behavior.is_stuck for behavior in self._behaviors):
            return
        if all(behavior.is_stuck or not behavior.is_followed for behavior in self._behaviors):
            self._is_rearranging = True
            for behavior in self._behaviors:
                behavior.cut_episodes()
            self._read(self._game.reset())
