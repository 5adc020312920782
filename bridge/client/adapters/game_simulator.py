"""The simulator whose arenas are copies of a game."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from bridge.client.adapters.env_simulator import EnvSimulator, Serving
from bridge.client.adapters.game import Game, GameBehavior, GameSpec
from bridge.errors import UsageError
from bridge.protocol.commands import Call
from bridge.protocol.events import Completion
from bridge.protocol.spec import Seat


class GameSimulator(EnvSimulator):
    """Each possible agent of the game has a seat of its name."""

    def __init__(self, envs: Sequence[Any], kind: type[Game], serving: Serving) -> None:
        super().__init__(envs, serving)
        games = [kind(env) for env in envs]
        spec = games[0].spec
        if any(game.spec != spec for game in games):
            raise UsageError(f"the copies of {spec.name} have different agents or spaces")
        self.name = spec.name
        self.arena_count = len(games)
        self.state_space = spec.state_space
        self.max_episode_steps = spec.max_episode_steps
        self._expose(envs[0])
        self._kind = kind
        self._games = games
        self._actions: list[dict[Any, Any]] = [{} for _ in games]
        behaviors = [
            GameBehavior(name, agents, games, self._actions) for name, agents in _group_by_behavior(spec).items()
        ]
        self._seats = {agent: (behavior, seat) for behavior in behaviors for seat, agent in enumerate(behavior.names)}
        self.behaviors = behaviors
        self.roster = [Seat(str(agent), self._seats[agent][0].behavior_name) for agent in spec.spaces]

    def _copies_behind(self, call: Call) -> list[int]:
        seats = self.behaviors[call.behavior].capacity // self.arena_count
        return list((call.ids // seats).tolist())

    def _declared(self, env: Any) -> Any:
        return getattr(env, "render_mode", None)

    def _renew_game(self, arena: int) -> None:
        if not self._renew(arena):
            return
        game = self._kind(self._envs[arena])
        # A game's spaces are known only once it has been reset, and its name may follow its arguments.
        game.spec = replace(game.spec, name=self.name)
        if game.spec != self._games[arena].spec:
            raise self._changed_too_much()
        self._games[arena] = game

    def _slot(self, arena: int, agent: Any) -> tuple[GameBehavior, int]:
        if agent not in self._seats:
            raise UsageError(f"{self.name} has the agent {agent!r}, which is not among its possible_agents")
        behavior, seat = self._seats[agent]
        return behavior, arena * len(behavior.names) + seat

    def reset_arena(self, arena: int, seed: int | None, options: Mapping[str, Any]) -> None:
        self._renew_game(arena)
        game = self._games[arena]
        game.rewards = {}
        game.endings = {}
        game.completion = Completion.RUNNING
        game.reset(seed, options)
        filled = {self._slot(arena, agent) for agent in game.agents}
        for agent in self._seats:
            behavior, slot = self._slot(arena, agent)
            if (behavior, slot) not in filled:
                behavior.remove_agent(slot)

    def advance(self) -> None:
        for arena, (game, actions) in enumerate(zip(self._games, self._actions, strict=True)):
            game.endings = {}
            game.team_reward = 0.0
            if actions:
                self._play(arena, game, actions)
                actions.clear()
            elif not game.completion:
                # Somebody always decides, so the trainer has given up on those agents.
                game.completion = Completion.TRUNCATED

    def _play(self, arena: int, game: Game, actions: dict[Any, Any]) -> None:
        for agent in game.deciding:
            if agent not in actions:
                behavior, slot = self._slot(arena, agent)
                actions[agent] = behavior.idle_action(slot)
        before = dict.fromkeys(game.agents)
        game.step({agent: actions[agent] for agent in game.deciding})
        after = dict.fromkeys(game.agents)
        for agent in before:
            if agent not in after and agent not in game.endings:
                behavior, slot = self._slot(arena, agent)
                behavior.remove_agent(slot, reward=game.rewards.pop(agent, 0.0))
        for agent in after:
            if agent not in before:
                self._admit(*self._slot(arena, agent))
        # Nothing is kept for a name that has gone, in case the library uses it again.
        game.rewards = {agent: owed for agent, owed in game.rewards.items() if agent in before or agent in after}

    @staticmethod
    def _admit(behavior: GameBehavior, slot: int) -> None:
        if slot in behavior.agent_ids:
            behavior.remove_agent(slot)
        behavior.add_agent(slot)

    def arena_completion(self, arena: int) -> Completion:
        return Completion(self._games[arena].completion)

    def arena_state(self, arena: int) -> Any:
        return self._games[arena].state

    def team_rewards(self, arena: int) -> Sequence[float]:
        return [self._games[arena].team_reward]

    def arena_info(self, arena: int) -> Mapping[str, Any]:
        return self._games[arena].arena_info

    def render(self, mode: str) -> list[Any]:
        return [game.env.render() for game in self._games]


def _group_by_behavior(spec: GameSpec) -> dict[str, list[Any]]:
    """Behaviors: "archer_0" and "archer_1" are "archer" if their spaces agree. Other spaces make "archer.2"."""
    behaviors: dict[str, list[Any]] = {}
    for agent, spaces in spec.spaces.items():
        kind = re.sub(r"[_-]?\d+$", "", str(agent)) or "agent"
        name = kind
        variant = 1
        while name in behaviors and spec.spaces[behaviors[name][0]] != spaces:
            variant += 1
            name = f"{kind}.{variant}"
        behaviors.setdefault(name, []).append(agent)
    return behaviors
