"""`demo:skirmish`: a team battle in many arenas, with partial sight, masks, deaths and a global state."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from bridge.client import Completion, Parameter, Seat, Simulator
from bridge.demos.skirmish_picture import draw
from bridge.demos.skirmish_rules import (
    BLUE,
    FIRST_ATTACK,
    FULL_HEALTH,
    NO_OP,
    RED,
    Battles,
    observation_size,
    state_size,
)
from bridge.protocol.tensors import Array

EPISODE_STEPS = 40
MAX_TEAM_SIZE = 16
TEAMS = ("blue", "red")


class Skirmish(Simulator):
    """Blue units fight as many red ones, which a script plays. A team wins when only its own units are left.

    The actions are the no-op (0), a pace north, south, east or west (1 to 4), and a shot at foe i (5 + i).
    All reward is the team's: the share of the other team's health that it takes, and 1 more for a win.

    Args:
        copies: The number of arenas.
        team_size: The seats in a team, which fix the spaces. The parameter of this name can leave some empty.
        difficulty: The default of that parameter: what a red shot takes, where a blue one takes 1.
        sparse_reward: The default of that parameter: pay only 1 for a win and -1 for a loss.
        two_teams: Red's units are agents too. Each team sees the field from its own side.
    """

    name = "skirmish"
    behavior_name = "unit"
    max_episode_steps = EPISODE_STEPS
    render_modes = ("rgb_array",)

    def __init__(
        self,
        copies: int = 1,
        team_size: int = 3,
        difficulty: float = 1.0,
        sparse_reward: bool = False,
        two_teams: bool = False,
    ) -> None:
        seats = _checked("team_size", team_size, Parameter(3, 1, MAX_TEAM_SIZE))
        copies = _checked("copies", copies, Parameter(1, 1))
        self.arena_count = copies
        self.parameters = _declare_parameters(seats, difficulty, sparse_reward)
        self._teams = 2 if _checked("two_teams", two_teams, Parameter(False)) else 1
        self.roster = [Seat(f"{team}_{i}", "unit", team) for team in TEAMS[: self._teams] for i in range(seats)]
        self.capacity = copies * len(self.roster)
        self.observation_space = spaces.Box(-1, 1, (observation_size(seats),), np.float32)
        self.action_space = spaces.Discrete(FIRST_ATTACK + seats)
        self.state_space = spaces.Box(-1, 1, (state_size(seats),), np.float32)
        self.battles = Battles(copies, seats)
        self._slots = np.arange(self.capacity).reshape(copies, self._teams, seats)
        self._orders = np.full((copies, 2, seats), NO_OP)
        self._rewards = np.zeros((copies, 2))
        self._team_sizes = np.full(copies, seats)
        self._is_sparse = np.zeros(copies, np.bool_)
        self._generators = [np.random.default_rng() for _ in range(copies)]

    def reset_arena_batch(self, arenas: Array, seeds: Sequence[int | None], options: Mapping[str, Any]) -> None:
        units = self.parameter("team_size")
        self._team_sizes[arenas] = units
        self._is_sparse[arenas] = self.parameter("sparse_reward")
        for arena, seed in zip(arenas.tolist(), seeds, strict=True):
            if seed is not None:
                self._generators[arena] = np.random.default_rng(seed)
            self.battles.begin(arena, units, self.parameter("difficulty"), self._generators[arena])
        self.remove_agents(self._slots[arenas, :, units:].ravel())

    def act_batch(self, agents: Array, actions: Array) -> None:
        self._orders[self._locate(agents)] = actions

    def advance(self) -> None:
        battles = self.battles
        before = battles.health
        if self._teams == 1:
            self._orders[:, RED] = battles.scripted_orders(RED)
        battles.fight(self._orders)
        self._orders.fill(NO_OP)
        lost = (before - battles.health).sum(axis=-1) / (FULL_HEALTH * self._team_sizes[:, None])
        # Reversing the teams' axis gives each team the other's value.
        taken = lost[:, ::-1]
        won = self._winners().astype(np.float64)
        self._rewards = np.where(self._is_sparse[:, None], won - won[:, ::-1], taken + won)
        died = (before > 0) & (battles.health == 0)
        self.remove_agents(self._slots[died[:, : self._teams]], Completion.TERMINATED)

    def observe_batch(self, agents: Array) -> Array:
        return self.battles.observations(*self._locate(agents))

    def mask_batch(self, agents: Array) -> Array:
        return np.asarray(self.battles.masks()[self._locate(agents)])

    def arena_state_batch(self, arenas: Array) -> Array:
        return self.battles.states(arenas)

    def team_rewards_batch(self, arenas: Array) -> Array:
        return self._rewards[arenas, : self._teams]

    def arena_completion_batch(self, arenas: Array) -> Array:
        return np.asarray(~self.battles.standing()[arenas].all(axis=1))

    def arena_info_batch(self, arenas: Array) -> dict[str, Array]:
        """From blue's side, also when there are two teams."""
        won = self._winners()[arenas]
        dead = self._team_sizes[arenas, None] - np.count_nonzero(self.battles.health[arenas], axis=-1)
        return {
            "battle_won": won[:, BLUE],
            "battle_lost": won[:, RED],
            "dead_allies": dead[:, BLUE],
            "dead_enemies": dead[:, RED],
        }

    def render(self, mode: str) -> list[Array]:
        return [draw(self.battles, arena) for arena in range(self.arena_count)]

    def _locate(self, agents: Array) -> tuple[Array, ...]:
        """Each agent's arena, team and seat in that team."""
        return np.unravel_index(agents, self._slots.shape)

    def _winners(self) -> Array:
        standing = self.battles.standing()
        return np.asarray(standing & ~standing[:, ::-1])


def _declare_parameters(seats: int, difficulty: float, sparse_reward: bool) -> dict[str, Parameter]:
    difficulty = _checked("difficulty", difficulty, Parameter(1.0, 0, FULL_HEALTH))
    sparse_reward = _checked("sparse_reward", sparse_reward, Parameter(False))
    return {
        "team_size": Parameter(seats, 1, seats, description="The units that each team starts with."),
        "difficulty": Parameter(difficulty, 0, FULL_HEALTH, description="What a red shot takes; a blue one takes 1."),
        "sparse_reward": Parameter(sparse_reward, description="Pay only 1 for a win and -1 for a loss."),
    }


def _checked(name: str, value: Any, allowed: Parameter) -> Any:
    return allowed.check(value, f"the skirmish's {name}")
