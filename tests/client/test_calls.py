"""A trainer reaches what a simulator exposes, and nothing else."""

import threading
from concurrent.futures import ThreadPoolExecutor

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv, VectorWrapper

import bridge
from bridge.client.adapters.recipe import Recipe
from bridge.demos.catalogue import build_target
from bridge.demos.corridor import Corridor
from bridge.errors import SimulatorError, SimulatorTimeoutError, UsageError
from bridge.recording import Recording, compare, stand_in
from tests.support.comparing import assert_same
from tests.support.running import Threads
from tests.support.served_envs import Reacher

EXPOSED = ("speed", "poke", "itself")
GOALS = np.array([[1.0], [3.0]], np.float32), np.zeros((2, 1), np.float32), np.array([{}, {"a": 1}])


def wrapped():
    return gymnasium.wrappers.TimeLimit(Reacher(), 9)


@pytest.mark.parametrize("is_vector", [False, True])
def test_a_vector_env_calls_gets_and_sets_as_a_local_one(server, serve, is_vector):
    for copies in (2, 1):
        inner = SyncVectorEnv([wrapped] * copies)
        serve(VectorWrapper(inner) if is_vector else inner, expose=EXPOSED)

    def use(envs):
        envs.set_attr("speed", [2.0, 3.0, 4.0])
        envs.reset(seed=0)
        observations = envs.step(np.ones((3, 1), np.float32))[0]
        return envs.call("compute_reward", *GOALS), envs.call("poke", times=2), envs.get_attr("speed"), observations

    with bridge.VectorEnv(server, 2) as bridged:
        assert_same(use(bridged), use(SyncVectorEnv([wrapped] * 3)))
        assert bridged.fleet.call("poke", agents=[2, 0]) == [(3, b"ouch")] * 2
        assert [count for count, _ in bridged.call("poke", 0)] == [3, 2, 3]


def test_a_gym_env_has_the_exposed_names_as_its_own(server, serve):
    served = serve(Reacher(), expose=EXPOSED)
    with gymnasium.wrappers.TimeLimit(bridge.GymEnv(server), 9) as env:
        env.set_wrapper_attr("speed", 2.5)
        assert served.speed == env.get_wrapper_attr("speed") == 2.5
        assert env.unwrapped.compute_reward(*GOALS).tolist() == [-1, -3]
        assert not env.has_wrapper_attr("secret")
        assert not env.has_wrapper_attr("action_masks")


def test_a_refused_or_failed_call_leaves_the_episode_running(server, serve):
    served = serve(Reacher(), expose=EXPOSED)
    with bridge.VectorEnv(server) as envs:
        envs.reset()
        for attempt, error, message in (
            (lambda: envs.get_attr("secret"), AttributeError, "--expose secret"),
            (lambda: envs.set_attr("secret", 1), UsageError, "--expose secret"),
            (lambda: envs.set_attr("poke", 1), UsageError, "is a method"),
            (lambda: envs.set_attr("speed", [1, 2]), UsageError, "2 values of 'speed' for 1 slots"),
            (lambda: envs.call("poke", object()), UsageError, "object"),
            (lambda: envs.call("poke", -1), SimulatorError, "ValueError: cannot take pokes back"),
            (lambda: envs.call("itself"), SimulatorError, "Reacher"),
        ):
            with pytest.raises(error, match=message):
                attempt()
        assert envs.step([[1.0]])[0]["observation"].tolist() == [[1.0]]
    assert served.secret == "hidden"


@pytest.mark.parametrize("name", ["reset", "a.b", ""])
def test_some_names_cannot_be_exposed(name):
    with pytest.raises(UsageError, match="cannot expose"):
        bridge.client.run(Reacher(), "127.0.0.1:0", expose=[name])


def test_slots_that_share_an_object_share_a_call(server, serve):
    serve(Corridor(2), expose=["parameter"], labels={"kind": "corridor"})
    games = serve(build_target("tests.support.zoo_envs:Pond", 2, {}), expose=["level"], labels={"kind": "game"})
    with bridge.Fleet(server, labels={"kind": "corridor"}) as fleet:
        assert fleet.call("parameter", ["corridor_length"]) == [10, 10]
    with bridge.Fleet(server, labels={"kind": "game"}) as fleet:
        name = fleet.spec.behaviors[0].name
        arenas = fleet.arena_of(name).tolist()
        fleet.set_attr("level", arenas, behavior=name)
        assert [game.level for game in games] == [0, 1]
        assert fleet.call("level", behavior=name) == arenas


def test_an_attribute_stays_set_in_a_replacement_and_in_an_environment_that_is_made_again(server, serve):
    class Dying(Reacher):
        def step(self, action):
            raise SystemExit(1)

    Dying.__name__ = "Reacher"
    serve(Recipe(lambda arguments: Dying(), {"level": 1}), expose=EXPOSED)
    with bridge.VectorEnv(server) as envs:
        envs.set_attr("speed", 5.0)
        envs.set_attr("speed", 2.0)
        envs.reset()
        serve(Recipe(lambda arguments: Reacher(), {"level": 1}), expose=EXPOSED)
        assert envs.step([[1.0]])[4]["end_reason"][0] == "simulator_lost"
        envs.step([[1.0]])
        assert envs.get_attr("speed") == (2.0,)
        envs.set_parameters({"level": 2})
        envs.reset()
        assert envs.step([[1.0]])[0]["observation"].tolist() == [[2.0]]


def test_a_recording_with_calls_gives_episodes_compares_and_stands_in(server, serve, tmp_path):
    def play(host):
        with bridge.VectorEnv(host) as envs:
            envs.set_attr("speed", 2.0)
            envs.reset(seed=0)
            return [(envs.step([[1.0]])[:2], envs.call("compute_reward", *GOALS)) for _ in range(3)]

    path = tmp_path / "calls.mcap"
    with bridge.Server("127.0.0.1:0", record=path) as recorder:
        threads = Threads(recorder)
        threads.serve(Reacher(), expose=EXPOSED)
        played = play(recorder)
    threads.join()
    (episode,) = Recording(path).episodes()
    assert episode.observations["observation"].ravel().tolist() == [0, 2, 4, 6]

    served = serve(Reacher(), expose=EXPOSED)
    assert compare(path, server).difference is None
    served.compute_reward = lambda achieved, desired, info: -np.abs(achieved - desired).sum(-1) * (1 + len(info))
    assert compare(path, server).difference.field.startswith("results")

    with ThreadPoolExecutor() as pool, bridge.Server("127.0.0.1:0") as trainer:
        pool.submit(stand_in, path, trainer.tcp_address, "tcp")
        assert_same(play(trainer), played)


def test_an_attribute_reaches_every_simulator_though_one_hangs_while_it_is_set():
    released = threading.Event()

    class Stuck(Reacher):
        def __setattr__(self, name, value):
            if (name, value) == ("speed", 5.0):
                released.wait()
            super().__setattr__(name, value)

    Stuck.__name__ = "Reacher"
    with bridge.Server("127.0.0.1:0", step_timeout=1, reset_timeout=1) as server:
        threads = Threads(server)
        for env in (Reacher(), Stuck(), Reacher()):
            threads.serve(env, expose=EXPOSED)
        with bridge.VectorEnv(server, 3) as envs:
            with pytest.raises(SimulatorTimeoutError):
                envs.set_attr("speed", 5.0)
            released.set()
            # The older value, which is still to be sent, must not overwrite this one.
            envs.fleet.set_attr("speed", [7.0], agents=[0])
            threads.serve(Reacher(), expose=EXPOSED)
            envs.reset()
            assert envs.get_attr("speed") == (7.0, 5.0, 5.0)
    threads.join()
