"""Ctrl-C at any line of a reset or a step drops no reward silently."""

import pytest

import bridge
from tests.support.interrupted_play import Episode, Pair, check_every_line


class Gym(Episode):
    def advance(self):
        _, reward, self.is_over, _, _ = self.env.step(0)
        self.total += reward


class Vector(Episode):
    def advance(self):
        _, rewards, terminated, _, _ = self.env.step([0, 0])
        self.total += rewards.sum()
        self.is_over = terminated.all()


class Smac(Episode):
    def advance(self):
        reward, self.is_over, _ = self.env.step([0, 0])
        self.total += reward


class Zoo(Episode):
    def finish(self):
        while self.env.agents:
            self.advance()


class Parallel(Zoo):
    def advance(self):
        self.total += sum(self.env.step(dict.fromkeys(self.env.agents, 0))[1].values())
        self.is_over = not self.env.agents


class Turns(Zoo):
    def advance(self):
        _, reward, terminated, _, _ = self.env.last()
        self.env.step(None if terminated else 0)
        self.total += reward
        self.is_over = not self.env.agents


@pytest.mark.parametrize(
    ("kind", "options", "loop", "true_return"),
    [
        ("GymEnv", {"agents": 1}, Gym, 3),
        ("VectorEnv", {"autoreset_mode": "same_step"}, Vector, 6),
        ("SmacEnv", {"max_episode_steps": 9}, Smac, 6),
        ("ParallelEnv", {}, Parallel, 6),
        ("AECEnv", {}, Turns, 6),
    ],
)
def test_an_interrupted_episode_has_its_true_return_or_demands_a_reset(server, serve, kind, options, loop, true_return):
    serve(Pair())
    with getattr(bridge, kind)(server, **options) as env:
        check_every_line(loop(env), true_return)
