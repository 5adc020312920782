"""No key that the bridge adds to an info loses a value of the simulator's, and none of those is taken for its own."""

import numpy as np
import pytest
from gymnasium import spaces

import bridge
from bridge.client import Seat, Simulator
from bridge.protocol.rows import EndReason
from bridge.recording import Recording
from tests.support.generated_envs import Fixed
from tests.support.running import Threads
from tests.support.served_envs import Doors, Talker

pytestmark = pytest.mark.filterwarnings("ignore:the simulator's info key")

KEYS = (
    *("end_reason", "action_mask", "active", "deciding", "alive", "applied_action", "episode_limit"),
    *("final_obs", "final_info", "episode", "terminal_observation", "x", "_x", "_private"),
)
NOTHING = np.zeros(1, np.float32)


def mine(step, keys=KEYS):
    return {key: f"my {key} {step}" for key in keys}


def test_a_gym_env_and_a_fleet_have_every_key_as_it_was(server, serve):
    serve(Talker(KEYS))
    with bridge.GymEnv(server) as env:
        assert [env.reset()[1], env.step(NOTHING)[4], env.step(NOTHING)[4]] == [mine(0), mine(1), mine(2)]
    with bridge.Fleet(server) as fleet:
        fleet.reset()
        fleet.step({"agent": [NOTHING]})
        (final,) = fleet.step({"agent": [NOTHING]}).agents()
        assert (final.own_info(0), final.end_reasons) == (mine(2), None)


def test_a_vector_env_moves_only_the_keys_that_learners_act_on(server, serve):
    serve(Talker(KEYS))
    with bridge.VectorEnv(server, autoreset_mode="same_step", padding=True) as envs:
        envs.reset()
        envs.step([NOTHING])
        info = envs.step([NOTHING])[4]
    moved = ("active", "deciding", "final_obs", "final_info", "_x")
    assert {key: info[f"simulator_{key}" if key in moved else key][0] for key in KEYS} == mine(0)
    assert (info["final_obs"][0].tolist(), info["active"].tolist(), info["_x"].tolist()) == ([2], [True], [True])
    assert info["final_info"]["end_reason"][0] == "my end_reason 2"


class Poisoned(Talker):
    def step(self, action):
        observation, _, terminated, truncated, info = super().step(action)
        return observation, np.nan, terminated, truncated, info


@pytest.mark.parametrize(("keys", "shown"), [((), "end_reason"), (("end_reason",), "bridge_end_reason")])
def test_the_end_reason_is_a_column_and_yields_its_key(server, serve, keys, shown):
    serve(Poisoned(keys))
    with bridge.Fleet(server, on_invalid="truncate") as fleet:
        fleet.reset()
        (rows,) = fleet.step({"agent": [NOTHING]}).agents()
        assert (rows.ended_for(EndReason.INVALID_VALUE).tolist(), rows.own_info(0)) == ([True], mine(1, keys))
    with bridge.GymEnv(server, on_invalid="truncate") as env:
        env.reset()
        assert env.step(NOTHING)[4] == {**mine(1, keys), shown: "invalid_value"}


class Match(Simulator):
    """The second agent leaves in the first step. The arena and its agents use the bridge's keys."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)
    capacity = 2
    arena_count = 1
    roster = (Seat("a"), Seat("b"))
    max_episode_steps = 9

    def reset_arena(self, arena, seed, options):
        pass

    def act(self, agent, action):
        pass

    def advance(self):
        if 1 in self.agent_ids:
            self.remove_agent(1)

    def observe(self, agent):
        return NOTHING

    def mask(self, agent):
        return [1, 1]

    def info(self, agent):
        return {"action_mask": "mine", "alive": "mine"}

    def arena_completion(self, arena):
        return False

    def arena_info(self, arena):
        return {"end_reason": "simulator_lost", "episode_limit": 9}


def test_an_agents_end_reason_does_not_replace_its_arenas_key(server, serve):
    serve(Match())
    with bridge.VectorEnv(server, padding=True) as envs:
        envs.reset()
        info = envs.step([0, 0])[4]
        assert info["end_reason"].tolist() == ["simulator_lost"] * 2
        assert info["bridge_end_reason"].tolist() == [None, "removed"]
    with bridge.ParallelEnv(server, deaths="keep") as env:
        env.reset()
        infos = env.step({"a": 0, "b": 0})[4]
        assert (infos["b"]["end_reason"], infos["b"]["bridge_end_reason"]) == ("simulator_lost", "removed")
        assert (infos["a"]["alive"], infos["a"]["action_mask"].tolist()) == (True, [1, 1])
        assert infos["a"]["simulator_alive"] == infos["a"]["simulator_action_mask"] == "mine"
    with bridge.SmacEnv(server) as env:
        env.reset()
        info = env.step([0, 0])[2]
        assert (info["episode_limit"], info["simulator_episode_limit"]) == (False, 9)


def test_a_recording_keeps_the_simulators_end_reason_apart(tmp_path):
    with bridge.Server("127.0.0.1:0", record=tmp_path / "run.mcap") as server:
        threads = Threads(server)
        threads.serve(Talker(KEYS))
        with bridge.GymEnv(server) as env:
            env.reset()
            env.step(NOTHING)
            env.step(NOTHING)
    threads.join()
    (episode,) = Recording(tmp_path / "run.mcap").episodes()
    assert (episode.infos[-1], episode.end_reason) == (mine(2), None)


def test_a_real_time_simulator_keeps_its_own_keys(server, serve):
    class Robot(Match):
        step_duration = 0.001
        action_timeout = 60.0

        def safe_stop(self):
            pass

        def info(self, agent):
            return mine(0, ("action_age", "missed_ticks", "applied_action"))

    serve(Robot())
    with bridge.Fleet(server) as fleet:
        info = fleet.reset().agents()[0].own_info(0)
    assert info.items() >= mine(0, ("action_age", "missed_ticks", "applied_action")).items()
    assert [info[f"bridge_{key}"] for key in ("action_age", "missed_ticks", "applied_action")] == [0, 0, 0]


def test_metadata_survives(server, serve):
    serve(Doors())
    for kind in (bridge.GymEnv, bridge.VectorEnv, bridge.ParallelEnv):
        with kind(server) as env:
            assert env.metadata.items() >= Doors.metadata.items()


def test_each_level_of_a_nested_info_has_flags_of_its_own(server, serve):
    serve([Fixed(info={"outer": {"inner": 1}}), Fixed()])
    with bridge.VectorEnv(server) as envs:
        info = envs.reset()[1]
    info["_outer"][:] = False
    assert info["outer"]["_inner"].tolist() == [True, False]
