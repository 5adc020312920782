"""GymEnv, VectorEnv and `register`."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import bridge
from bridge import errors
from bridge.client import Seat
from bridge.demos.corridor import Corridor
from tests.support.counting import Counter, zeros
from tests.support.running import sim, wait_until
from tests.support.systems import wrapped


def test_slot_i_gets_seed_s_plus_i_and_zero_is_a_seed(server, serve):
    first, second = serve(Counter(2)), serve(Counter(3), "grpc")
    envs = bridge.VectorEnv(server, 2)
    envs.reset(seed=0, options={"map": {"size": [1, 2]}})
    assert (first.seeds, second.seeds, second.options) == ([0, 1], [2, 3, 4], {"map": {"size": [1, 2]}})
    envs.reset(seed=[5, None, None, 2**63 - 1, 0])
    assert (first.seeds, second.seeds) == ([5, None], [None, 2**63 - 1, 0])
    for arguments in ({"seed": -1}, {"seed": [1]}, {"seed": 1.5}, {"options": {"callback": print}}):
        with pytest.raises(errors.UsageError):
            envs.reset(**arguments)
    assert envs.step(zeros(envs))[0][:, 1].tolist() == [2] * 5


def test_launched_simulators_come_in_index_order(server):
    server.launch(wrapped(sim("tests.support.counting:Counter", copies=2), before="time.sleep(1)"))
    server.launch(sim("tests.support.counting:Counter", copies=3))
    assert bridge.VectorEnv(server).reset()[0][:, 0].tolist() == [0, 1, 0, 1, 2]


def episode_lengths(envs):
    envs.reset()
    lengths = np.zeros(envs.num_envs, int)
    for step in range(1, 40):
        lengths[envs.step(zeros(envs) + 1)[2] & (lengths == 0)] = step
    return lengths.tolist()


def test_parameters_change_while_running_and_a_new_claim_restores_the_defaults(server, serve):
    serve(Corridor(2)), serve(Corridor(), "grpc")
    with bridge.VectorEnv(server, 2, parameters={"corridor_length": 4}) as envs:
        assert episode_lengths(envs) == [4, 4, 4]
        envs.set_parameters({"corridor_length": 20})
        envs.set_parameters({"corridor_length": 30}, simulator=1)
        infos = [envs.step([1, 1, 1])[4] for _ in range(5)]
        assert infos[-1]["corridor_length"].tolist() == [20, 20, 30]
        assert episode_lengths(envs) == [20, 20, 30]
    assert episode_lengths(bridge.VectorEnv(server, 2)) == [10, 10, 10]


@pytest.mark.parametrize(
    ("values", "problem"),
    [
        ({"lenght": 3}, r"no parameter 'lenght'; the simulator has \['length', 'weather'\]"),
        ({"length": 0}, "at least 1"),
        ({"length": "3"}, "a whole number"),
        ({"length": 3, "weather": "snow"}, r"one of \['dry', 'wet'\]"),
    ],
)
def test_a_bad_parameter_changes_nothing(server, serve, values, problem):
    simulator = serve(Counter())
    with pytest.raises(errors.UsageError, match=problem):
        bridge.VectorEnv(server, parameters=values)
    envs = bridge.VectorEnv(server)
    with pytest.raises(errors.UsageError, match=problem):
        envs.set_parameters(values)
    envs.reset()
    assert simulator.parameter("length") == 1000


def test_the_corridor_pays_as_documented(server, serve):
    serve(Corridor())
    env = bridge.GymEnv(server, render_mode="ansi")
    env.reset()
    steps = [env.step(action) for action in [0, 1, 1, 0] + [1] * 9]
    assert [step[0][0] for step in steps] == [0, 1, 2, *range(1, 11)]
    assert [step[1:3] for step in steps] == [(-0.01, False)] * 12 + [(1.0, True)]
    assert env.render() == "..........@"
    with pytest.raises(errors.UsageError, match="has ended; call reset"):
        env.step(1)


@pytest.mark.parametrize("mode", ["next_step", "same_step"])
@pytest.mark.parametrize("limit", [{"max_episode_steps": 3}, {"max_episode_seconds": 1.5}])
@pytest.mark.parametrize("whose", ["simulator", "env"])
def test_limits_truncate_and_terminated_beats_truncated(server, serve, mode, limit, whose):
    serve(Counter(2, length=3, **(limit if whose == "simulator" else {})))
    envs = bridge.VectorEnv(server, autoreset_mode=mode, **(limit if whose == "env" else {}))
    envs.reset()
    episode = [[[0, 0], [0, 0]]] * 2 + [[[1, 0], [0, 1]]] + [[[0, 0], [0, 0]]] * (mode == "next_step")
    before = envs.fleet.members[0].connection.commands
    assert [np.array(envs.step(zeros(envs))[2:4]).tolist() for _ in episode * 2] == episode * 2
    assert envs.fleet.members[0].connection.commands - before == len(episode * 2), "a reset cost a round trip"


def test_envs_claim_by_label_side_by_side_and_release_what_they_had(server, serve):
    training, testing = serve(Counter(2), labels={"role": "train"}), serve(Counter(), labels={"role": "test"})
    env, envs = bridge.GymEnv(server, labels={"role": "test"}), bridge.VectorEnv(server, labels={"role": "train"})
    env.reset(), envs.reset(), env.step(0)
    assert (training.advances, testing.advances) == (0, 1)
    envs.fleet.send({"agent": [0, 0]})
    envs.close()
    wait_until(lambda: training.releases == 1)
    with pytest.raises(errors.UsageError, match="closed"):
        envs.reset()
    assert bridge.VectorEnv(server).reset()[0].tolist() == [[0, 2, 0], [1, 2, 0]]


def test_simulators_that_differ_cannot_share_an_env(server, serve):
    serve(Counter()), serve(Corridor())
    with pytest.raises(errors.UsageError, match=r"differ.*labels="):
        bridge.VectorEnv(server, 2)


def test_a_gym_env_on_many_slots_names_the_way_out(server, serve):
    serve(Counter(3, length=2))
    with pytest.raises(errors.UsageError, match=r"has 3 slots.*VectorEnv.*agents=1"):
        bridge.GymEnv(server)
    env = bridge.GymEnv(server, agents=1)
    env.reset()
    assert [env.step(1)[1:3] for _ in range(2)] == [(11, False), (11, True)]


def test_slots_with_no_row_are_an_error_unless_padded_or_left_out(server, serve):
    serve(Counter(3, initial_agents=2)), serve(Counter(3, initial_agents=2))
    with bridge.VectorEnv(server, 2) as envs, pytest.raises(errors.UsageError, match=r"\[2, 5\].*padding=True"):
        envs.reset()
    with bridge.VectorEnv(server, 2, padding=True) as envs:
        envs.reset()
        _, rewards, _, _, info = envs.step(zeros(envs) + 1)
        assert (rewards.tolist(), info["active"].tolist()) == ([11, 11, 0] * 2, [True, True, False] * 2)
    with bridge.VectorEnv(server, 2, agents=2) as envs:
        envs.reset()
        assert envs.step([0, 1, 2, 0])[1].tolist() == [10, 11, 12, 10]


@pytest.mark.parametrize(("on_masked", "rewards"), [("pass", [10, 11]), ("replace", [11, 11])])
def test_masks(server, serve, on_masked, rewards):
    serve(Counter(2, mask=lambda agent: [agent, True, False]))
    with bridge.VectorEnv(server) as envs:
        mask = envs.reset()[1]["action_mask"]
        assert (mask.dtype, mask.tolist()) == (np.int8, [[0, 1, 0], [1, 1, 0]])
        with pytest.raises(errors.InvalidActionError, match=r"agent 1 .* the action 2 is masked"):
            envs.step([1, 2])
        assert envs.step([1, 0])[1].tolist() == [11, 10]
    with bridge.VectorEnv(server, on_masked=on_masked) as envs:
        envs.reset()
        assert (envs.step([0, 1])[1].tolist(), envs.fleet.masked_actions) == (rewards, 1)


def test_a_mask_that_allows_nothing_is_the_simulators_fault(server, serve):
    serve(Counter(action_space=spaces.MultiDiscrete([2, 2]), mask=lambda agent: [1, 1, 0, 0]))
    with pytest.raises(errors.ProtocolError, match="allows no action"):
        bridge.GymEnv(server).reset()


def test_box_actions_are_neither_clipped_nor_rounded(server, serve):
    got = []
    serve(Counter(action_space=spaces.Box(-1, 1, (1,)), act=lambda agent, action: got.append(action)))
    env = bridge.GymEnv(server)
    env.reset()
    env.step(np.array([7.1])), env.step(np.float32([np.inf]))
    assert [(action.dtype, action[0]) for action in got] == [(np.float64, 7.1), (np.float32, np.inf)]


@pytest.mark.parametrize("mode", ["next_step", "same_step", "disabled"])
def test_the_members_of_an_arena_end_and_restart_together(server, serve, mode):
    simulator = Counter(4, arena_count=2, roster=[Seat("a", team="red"), Seat("b", team="blue")], seeded={})
    simulator.reset_arena = lambda arena, seed, options: simulator.seeded.update({arena: seed})
    simulator.arena_completion = lambda arena: arena == 1 and simulator.step[2] == 2
    simulator.team_rewards = lambda arena: [100, -100]
    simulator.arena_info = lambda arena: {"arena": arena}
    serve(simulator)
    envs = bridge.VectorEnv(server, autoreset_mode=mode)
    envs.reset(seed=5)
    assert simulator.seeded == {0: 5, 1: 7}
    envs.step(zeros(envs))
    observations, rewards, terminated, _, info = envs.step(zeros(envs))
    assert (rewards.tolist(), terminated.tolist()) == ([110, -90] * 2, [0, 0, 1, 1])
    assert info.get("final_info", info)["arena"][2:].tolist() == [1, 1]
    if mode == "disabled":
        with pytest.raises(errors.UsageError, match="only part of arena 1"):
            envs.reset(options={"reset_mask": np.arange(4) == 3})
        observations, _ = envs.reset(options={"reset_mask": terminated})
    elif mode == "next_step":
        observations = envs.step(zeros(envs))[0]
    assert (observations[:, 1].tolist(), observations[2:, 2].tolist()) == ([1, 1, 2, 2], [0, 0])


def test_a_mode_that_the_simulator_cannot_do_is_refused(server, serve):
    serve(Counter(2, settling_steps=1))
    with pytest.raises(errors.UsageError, match="needs the capability PARTIAL_RESET"):
        bridge.VectorEnv(server, autoreset_mode="disabled")


def test_a_registered_id_works_with_make_and_make_vec():
    launch = sim("demo:corridor", copies=2)
    bridge.register("Corridor-v0", launch=launch, parameters={"corridor_length": 3}, max_episode_steps=5)
    with gymnasium.make("Corridor-v0", agents=1) as env:
        env.reset()
        assert [env.step(0)[3] for _ in range(5)] == [False] * 4 + [True]
    envs = gymnasium.wrappers.vector.RecordEpisodeStatistics(gymnasium.make_vec("Corridor-v0", 3))
    programs = envs.unwrapped.fleet.server.pool.launcher.programs
    envs.reset()
    infos = [envs.step(np.array([1, 1, 0]))[4] for _ in range(5)]
    assert (infos[2]["episode"]["l"].tolist(), infos[4]["episode"]["l"].tolist()) == ([3, 3, 0], [0, 0, 5])
    envs.close()
    assert len(programs) == 2
    wait_until(lambda: all(program.has_exited for program in programs))


def test_dict_keys_are_matched_by_name_across_simulators_and_replacements(server, serve):
    def start(keys):
        space = spaces.Dict([(key, spaces.Discrete(200)) for key in keys])
        simulator = Counter(observation_space=space, action_space=space, last={"hp": 100, "x": 1})
        simulator.act, simulator.observe = lambda _, action: simulator.last.update(action), lambda _: simulator.last
        return serve(simulator)

    _, second = start(["hp", "x"]), start(["x", "hp"])
    envs = bridge.VectorEnv(server, 2)
    assert envs.reset()[0]["hp"].tolist() == [100, 100]
    assert envs.step({"hp": [6, 7], "x": [0, 2]})[0]["hp"].tolist() == [6, 7]
    assert second.last == {"hp": 7, "x": 2}
    envs.fleet.members[0].connection.link.close()
    start(["x", "hp"])
    assert envs.reset()[0]["hp"].tolist() == [100, 7]


def test_a_time_limit_on_a_simulator_with_no_clock_warns(server, serve):
    serve(Counter(step_duration=0))
    env = bridge.GymEnv(server, max_episode_seconds=1)
    env.reset()
    with pytest.warns(UserWarning, match="reports no time"):
        assert not any(env.step(0)[3] for _ in range(25))


def test_a_misspelt_argument_is_named():
    with pytest.raises(errors.UsageError, match="max_episode_step= is not an argument"):
        bridge.VectorEnv(listen="127.0.0.1:0", max_episode_step=3)
