"""Simulators and runs for the tests of recordings."""

import contextlib
import threading

import gymnasium
import numpy as np

import bridge
import bridge.recording
from tests.support.counting import Counter
from tests.support.running import Threads, wait_until
from tests.support.yard import Yard


@contextlib.contextmanager
def serving(*targets, transport="tcp", **options):
    """A server with these simulators on threads."""
    with bridge.Server("127.0.0.1:0", **options) as server:
        threads = Threads(server)
        for target in targets:
            threads.serve(target, transport, token=options.get("token"))
        yield server
    threads.join()


@contextlib.contextmanager
def standing_in(path, **options):
    with bridge.Server("127.0.0.1:0") as server:
        thread = threading.Thread(
            target=bridge.recording.stand_in, args=(path, server.tcp_address), kwargs=options, daemon=True
        )
        thread.start()
        wait_until(lambda: server.pool.connections)
        yield server
    thread.join(30)
    assert not thread.is_alive()


def count(server, steps=10, seed=7, **options):
    """Step Counters with the action (step + slot) % 3, and return all that the environment gave."""
    with bridge.VectorEnv(server, **options) as envs:
        seen = [envs.reset(seed=seed)[0].tolist()]
        for step in range(steps):
            seen.append([part.tolist() for part in envs.step((step + np.arange(envs.num_envs)) % 3)[:4]])
    return seen


def play_yard(server, steps=14):
    """Returns each finished episode's (behavior, agent, steps, return), as the server's ledger counted them."""
    totals = []
    with bridge.Fleet(server, on_masked="replace") as fleet:
        fleet.reset(seed=3)
        for step in range(steps):
            actions = {
                "soldier": np.zeros(fleet.capacity("soldier"), int),
                "tower": np.full((fleet.capacity("tower"), 2), step / 2, np.float32),
            }
            for rows in fleet.step(actions).agents():
                for row in np.flatnonzero(rows.ended):
                    totals.append((rows.behavior.name, rows.ids[row], rows.totals.steps[row], rows.totals.returns[row]))
    return totals


def busy_yard():
    return Yard(2, deaths={2: [0]}, births={3: [0]}, periods=(1, 2, 3))


class Played(Counter):
    """Its player chooses (step + agent) % 3. Agent 1 decides in every other step."""

    def player_action(self, agent):
        return (self.step[agent] + agent) % 3

    def deciding(self, agent):
        return agent != 1 or self.step[agent] % 2 == 0


class Quitter(Played):
    def advance(self):
        super().advance()
        if self.advances > 8:
            raise SystemExit(0)


class _Gust(gymnasium.Wrapper):
    """From a given step on, gravity is a millionth stronger."""

    def __init__(self, env, step):
        super().__init__(env)
        self._steps_left = step

    def step(self, action):
        self._steps_left -= 1
        if self._steps_left == 0:
            self.unwrapped.model.opt.gravity[2] *= 1 + 1e-6
        return self.env.step(action)


def cheetahs(changed_step=None):
    """Three HalfCheetahs, of which the last may have its physics changed."""
    envs = [gymnasium.make("HalfCheetah-v5", max_episode_steps=40) for _ in range(3)]
    return envs if changed_step is None else [*envs[:2], _Gust(envs[2], changed_step)]
