"""The Python, C++ and Godot clients answer the same commands with the same rows.

Each has the same world: two arenas of a red and a blue seat, and two agents on their own. An agent observes its last
action and its age, and earns that action + 1 a tick. Action 2 ends its episode, and action 3 takes three ticks. An
arena pays red its age in each tick, and ends at the age of 6.
"""

import random

import numpy as np
import pytest
from gymnasium import spaces

import bridge
from bridge.client import Seat, Simulator
from tests.support import cpp
from tests.support.godot import stage

pytestmark = pytest.mark.heavy

CLIENTS = {
    "cpp": lambda: cpp.program("tally"),
    "godot": lambda: stage({"script": "tally"}, decision_period=1, settling_frames=0),
}
SCENARIOS = [
    {"autoreset_mode": mode, **limit}
    for mode in ("next_step", "same_step", "disabled")
    for limit in ({}, {"max_episode_steps": 3}, {"max_episode_seconds": 4 / 60})
]


class Tally(Simulator):
    capacity = 6
    observation_space = spaces.Box(-1, 1000, (2,))
    action_space = spaces.Discrete(4)
    arena_count = 2
    roster = (Seat("red_0", team="red"), Seat("blue_0", team="blue"))
    step_duration = 1 / 60

    def __init__(self):
        self.action, self.age, self.busy_until = np.zeros((3, 6), int)
        self.arena_age = np.zeros(2, int)

    def reset(self, agent, seed, options):
        self.action[agent] = -1
        self.age[agent] = 0
        self.busy_until[agent] = 0

    def act(self, agent, action):
        self.action[agent] = action
        self.busy_until[agent] = self.age[agent] + (3 if action == 3 else 1)

    def advance(self):
        self.age += 1
        self.arena_age += 1

    def reward(self, agent):
        return self.action[agent] + 1

    def completion(self, agent):
        return self.action[agent] == 2

    def deciding(self, agent):
        return self.age[agent] >= self.busy_until[agent]

    def observe(self, agent):
        return [self.action[agent], self.age[agent]]

    def reset_arena(self, arena, seed, options):
        self.arena_age[arena] = 0

    def arena_completion(self, arena):
        return self.arena_age[arena] >= 6

    def team_rewards(self, arena):
        return [self.arena_age[arena], 0]


def rows_by_owner(update):
    """Each agent's and arena's rows in order. How they are grouped in blocks is up to the client."""
    found = {}
    for rows in update.agents():
        facts = (rows.observations, rows.rewards, rows.team_rewards, rows.completions, rows.first, rows.asking)
        for agent, *row in zip(*(column.tolist() for column in (rows.ids, *facts)), strict=True):
            found.setdefault(f"agent {agent}", []).append(row)
    for rows in update.arenas():
        facts = (rows.ids, rows.team_rewards, rows.completions, rows.first)
        for arena, *row in zip(*(column.tolist() for column in facts), strict=True):
            found.setdefault(f"arena {arena}", []).append(row)
    return found


def play(fleet):
    """Random actions, truncations, and resets of every kind. Returns each command's name and its rows."""
    dice = random.Random(0)

    def some(chance):
        lone = [agent for agent in (4, 5) if dice.random() < chance]
        return bridge.Selection({"agent": lone}, [arena for arena in (0, 1) if dice.random() < chance])

    log = [("reset", rows_by_owner(fleet.reset(seed=0)))]
    for _ in range(150):
        kind = dice.choices(["step", "truncate", "reset in a step", "reset some", "reset"], [10, 3, 3, 2, 0.5])[0]
        actions = {"agent": dice.choices(range(4), [4, 4, 1, 2], k=6)}
        if kind == "reset":
            update = fleet.reset()
        elif kind == "reset some":
            update = fleet.reset_only(some(0.5))
        else:
            truncate = some(0.5) if kind == "truncate" else None
            update = fleet.step(actions, truncate=truncate, reset=some(0.5) if kind == "reset in a step" else None)
        log.append((kind, rows_by_owner(update)))
    return log


@pytest.mark.timeout(900)
@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_answers_as_the_python_one_does(server, serve, client):
    serve(Tally(), labels={"client": "python"})
    server.launch(CLIENTS[client](), labels={"client": client})
    for scenario in SCENARIOS:
        logs = []
        for name in ("python", client):
            with bridge.Fleet(server, labels={"client": name}, **scenario) as fleet:
                logs.append(play(fleet))
        for number, (expected, found) in enumerate(zip(*logs, strict=True)):
            assert found == expected, (scenario, number)
        completions = {row[3] for _, owners in logs[0] for row in owners.get("agent 4", ())}
        assert completions == {0, 1, 2}
