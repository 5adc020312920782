"""ParallelEnv and AECEnv on a simulator's own arenas: teams, deaths, rates, policies and faults."""

from collections import Counter

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import bridge
from bridge.client import Behavior, Simulator
from bridge.client.executor import CommandExecutor
from bridge.errors import InvalidActionError, SimulatorError, SimulatorTimeoutError, UsageError
from bridge.protocol.commands import Chosen, Targets
from tests.support.running import Threads, sim
from tests.support.yard import Yard, allowed_actions, still_tower


def play(env):
    """Every step's result, until the episode ends."""
    env.reset()
    steps = []
    while env.agents:
        steps.append(env.step(allowed_actions(env)))
    return steps


def rewards_of(steps, agent):
    return [rewards.get(agent) for _, rewards, *_ in steps]


def test_behaviors_teams_state_and_masks(server, serve):
    yard = serve(Yard())
    with bridge.ParallelEnv(server, render_mode="ansi", parameters={"length": 2}) as env:
        assert env.possible_agents == ["red_0", "blue_0", "red_1"]
        assert (env.action_space("red_1"), env.seat("blue_0").team) == (spaces.Discrete(3), "blue")
        observations, infos = env.reset(seed=5, options={"map": "hill"})
        assert (yard.seeds, yard.options) == ([5], {"map": "hill"})
        assert observations["red_1"].tolist() == [2, 0, -1]
        assert (infos["red_0"]["action_mask"].dtype, infos["blue_0"]) == (np.int8, {})
        observations, rewards, *_ = env.step({"red_1": 1, "blue_0": [3, 4], "red_0": 2})
        assert [observations[name][2] for name in ("red_0", "red_1")] == [2, 1]
        assert observations["blue_0"]["aim"].tolist() == [3, 4]
        assert rewards == {"red_0": 101, "blue_0": -100, "red_1": 102}
        assert (env.state().tolist(), env.render()) == ([0, 1], "arena 0 at 1")
        _, _, terminations, _, infos = env.step(allowed_actions(env))
        assert all(terminations.values())
        assert all(info["battle_won"] for info in infos.values())
        with pytest.raises(UsageError, match="has ended"):
            env.step({})
        env.set_parameters({"length": 3})
        assert len(play(env)) == 3


def test_removed_agents_leave_and_a_new_life_has_a_new_name(server, serve):
    serve(Yard(deaths={1: [0], 3: [0]}, births={2: [0], 3: [0]}))
    with bridge.ParallelEnv(server) as env:
        steps = play(env)
        assert rewards_of(steps, "red_0") == [100 - 7, None, None, None]
        assert rewards_of(steps, "red_0#2") == [None, 0, 300 - 7, None]
        assert rewards_of(steps, "red_0#3") == [None, None, 0, 401]
        assert [terminations.get("red_0#2") for _, _, terminations, *_ in steps] == [None, False, True, None]
        assert env.possible_agents[3:] == ["red_0#2", "red_0#3"]
        assert env.action_space("red_0#2") is env.action_space("red_0")
        env.reset()
        assert env.agents == env.possible_agents == ["red_0", "blue_0", "red_1"]


def test_kept_agents_stay_and_get_the_team_reward_once(server, serve):
    serve(Yard(deaths={0: [1], 2: [0]}, births={3: [1]}))
    with bridge.ParallelEnv(server, deaths="keep") as env:
        steps = play(env)
    assert rewards_of(steps, "red_0") == [101, 200 - 7, 300, 400]
    assert rewards_of(steps, "red_1") == [100, 200, 300, 402]
    assert [infos["red_0"]["alive"] for *_, infos in steps] == [True, False, False, False]
    assert [observations["red_0"].any() for observations, *_ in steps] == [True, False, False, False]
    assert [observations["red_1"].any() for observations, *_ in steps] == [False, False, True, True]
    assert steps[2][4]["red_0"]["action_mask"].tolist() == [1, 0, 0]
    assert [sum(terminations.values()) for _, _, terminations, *_ in steps] == [0, 0, 0, 3]


def test_at_a_limit_the_kept_survivors_have_observations_and_the_dead_do_not(server, serve):
    serve(Yard(deaths={2: [0]}))
    with bridge.ParallelEnv(server, deaths="keep", max_episode_steps=2) as env:
        observations, _, terminations, truncations, _ = play(env)[-1]
    assert (observations["red_0"].any(), observations["red_1"][1]) == (False, 2)
    assert all(truncations.values())
    assert not any(terminations.values())


def test_an_agent_between_decisions_is_flagged_and_paid_later(server, serve):
    serve(Yard(periods=(1, 3, 1)))
    with bridge.ParallelEnv(server) as env:
        steps = play(env)
        assert rewards_of(steps, "red_1") == [0, 0, 600 + 6, 402]
        assert [infos["red_1"].get("active", True) for *_, infos in steps] == [False, False, True, True]
        assert [observations["red_1"][1] for observations, *_ in steps] == [0, 0, 3, 4]
        env.reset()
        env.step({"red_0": 1, "red_1": 1, "blue_0": [0, 0]})
        assert env.deciding == ["red_0", "blue_0"]
        env.step({**allowed_actions(env), "red_1": 2})
        assert env.step(allowed_actions(env))[0]["red_1"][2] == 1


def test_ticks_in_which_nobody_decides_are_stepped_through(server, serve):
    serve(Yard(periods=(2, 2, 2)))
    with bridge.ParallelEnv(server) as env:
        assert rewards_of(play(env), "red_0") == [302, 702]


def test_turns_follow_who_decides(server, serve):
    serve(Yard(deaths={3: [0]}, periods=(1, 2, 4)))
    with bridge.AECEnv(server, on_masked="replace") as env:
        env.reset()
        turns = []
        for agent in env.agent_iter():
            _, reward, terminated, _, _ = env.last()
            turns.append((agent, reward))
            env.step(None if terminated else env.action_space(agent).sample())
    assert turns[:3] == [("red_0", 0), ("blue_0", 0), ("red_1", 0)]
    assert turns[3:6] == [("red_0", 101), ("red_0", 201), ("red_1", 304)]
    assert sorted(turns[6:]) == [("blue_0", -1000), ("red_0", 300 - 7), ("red_1", 704)]


@st.composite
def histories(draw):
    """Deaths and births that can happen, and how often each agent decides."""
    deaths, births = {}, {}
    for seat in (0, 1):
        is_there = True
        for time in range(6):
            if is_there and draw(st.integers(0, 3)) == 0:
                deaths.setdefault(time, []).append(seat)
                is_there = False
            if time and not is_there and draw(st.booleans()):
                births.setdefault(time, []).append(seat)
                is_there = True
    return {"deaths": deaths, "births": births, "periods": draw(st.tuples(*[st.integers(1, 3)] * 3))}


def expected_total(history, seat, deaths_mode):
    is_there, total = seat not in history["deaths"].get(0, ()), 0
    for time in range(1, 7):
        dies = seat in history["deaths"].get(time, ())
        total += is_there * (-7 if dies else 1 + seat) + 100 * time * (is_there or deaths_mode == "keep")
        is_there = (is_there and not dies) or seat in history["births"].get(time, ())
    return total


def test_every_reward_is_paid_once_whatever_happens(server):
    threads, yard = Threads(server), Yard()
    threads.serve(yard)

    @settings(max_examples=40)
    @given(histories(), st.sampled_from(["remove", "keep"]))
    def check(history, deaths):
        vars(yard).update(history)
        in_parallel, in_turns = Counter(), Counter()
        with bridge.ParallelEnv(server, deaths=deaths, parameters={"length": 6}) as env:
            for _, rewards, *_ in play(env):
                for name, reward in rewards.items():
                    in_parallel[env.seat(name).name] += reward
        with bridge.AECEnv(server, deaths=deaths, parameters={"length": 6}, on_masked="pass") as env:
            env.reset()
            for name in env.agent_iter():
                in_turns[env.seat(name).name] += env.last()[1]
                env.step(None if env.terminations[name] or env.truncations[name] else env.action_space(name).sample())
        expected = [expected_total(history, 0, deaths), expected_total(history, 1, deaths), -2100]
        for totals in (in_parallel, in_turns):
            assert [totals[name] for name in ("red_0", "red_1", "blue_0")] == expected

    check()
    server.close()
    threads.join()


GOOD = {"red_0": 1, "blue_0": [0, 0], "red_1": 1}


@pytest.mark.parametrize(
    ("actions", "problem"),
    [
        ({**GOOD, "red_7": 1}, "no agent 'red_7'"),
        ({"red_0": 1, "blue_0": [0, 0]}, "no action for the agent 'red_1'"),
        ({**GOOD, "red_1": 0}, "'red_1'.*masked"),
        ({**GOOD, "red_1": 3}, "'red_1'.*not in Discrete"),
        ({**GOOD, "red_1": 1.5}, "'red_1'.*1.5"),
        ({**GOOD, "red_1": None}, "'red_1'.*None"),
        ({**GOOD, "red_1": [1, 1]}, "'red_1'.*not a value"),
        ({**GOOD, "blue_0": [0, np.nan]}, "'blue_0'.*NaN"),
        ([1, [0, 0], 1], "dict by agent name"),
    ],
)
def test_a_bad_action_names_the_agent_and_the_env_stays_usable(server, serve, actions, problem):
    serve(Yard())
    with bridge.ParallelEnv(server) as env:
        env.reset()
        with pytest.raises(InvalidActionError, match=problem):
            env.step(actions)
        assert env.step(GOOD)[0]["red_1"].tolist() == [2, 1, 1]


def test_last_needs_an_episode(server, serve):
    serve(Yard())
    with bridge.AECEnv(server) as env, pytest.raises(UsageError, match="call reset"):
        env.last()


def test_a_bad_action_is_refused_in_its_own_turn(server, serve):
    serve(Yard())
    with bridge.AECEnv(server) as env:
        env.reset()
        with pytest.raises(InvalidActionError, match=r"'red_0'.*masked"):
            env.step(0)
        env.step(2)
        env.step(aim := np.array([1.0, 2.0]))
        aim[:] = 0
        env.step(1)
        assert (env.observe("red_0")[2], env.observe("blue_0")["aim"].tolist()) == (2, [1, 2])


@pytest.mark.parametrize(("on_masked", "taken"), [("pass", 0), ("replace", 1)])
def test_masked_actions_can_be_passed_or_replaced(server, serve, on_masked, taken):
    serve(Yard())
    with bridge.ParallelEnv(server, on_masked=on_masked) as env:
        env.reset()
        assert env.step({**GOOD, "red_0": 0})[0]["red_0"][2] == taken
        assert env.fleet.masked_actions == 1


@pytest.mark.parametrize("name", ["tower", "blue", "blue_0"])
def test_a_policy_acts_for_a_behavior_a_team_or_a_seat(server, serve, name):
    yard = serve(Yard())
    with bridge.ParallelEnv(server, policies={name: lambda seen: seen["aim"] + 1}) as env:
        assert list(play(env)[-1][1]) == env.possible_agents == ["red_0", "red_1"]
    assert yard.towers.aims.tolist() == [[4, 4]]


def test_a_policy_and_the_learner_share_a_behavior(server, serve):
    yard = serve(Yard())
    with bridge.ParallelEnv(server, policies={"red_0": lambda seen: [2]}) as env:
        env.reset()
        env.step({"red_1": 1, "blue_0": [0, 0]})
    assert yard.soldiers.actions.tolist() == [2, 1]


def test_the_episode_goes_on_while_every_agent_of_the_learner_is_dead(server, serve):
    serve(Yard(deaths={1: [0, 1]}, births={3: [1]}))
    with bridge.ParallelEnv(server, policies={"blue": still_tower}) as env:
        first, last = play(env)
    assert first[2] == {"red_0": True, "red_1": True, "red_1#2": False}
    assert last[1] == {"red_1#2": 402}


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"deaths": "bury"}, "deaths must be"),
        ({"simulators": 2}, "use bridge.Fleet"),
        ({"autoreset_mode": "same_step"}, "never resets by itself"),
        ({"render_mode": "rgb_array"}, "offers"),
        ({"policies": {"green": still_tower}}, "no behavior, team or seat 'green'"),
        ({"policies": {"red": still_tower, "blue": still_tower}}, "leave no agent"),
    ],
)
def test_bad_arguments_are_refused_and_the_simulator_is_given_back(server, serve, arguments, problem):
    serve(Yard())
    with pytest.raises(UsageError, match=problem):
        bridge.ParallelEnv(server, **arguments)
    with bridge.ParallelEnv(server) as env, pytest.raises(UsageError, match="call reset"):
        env.step(GOOD)


def test_many_arenas_name_the_ways_out_and_one_of_them_works(server, serve):
    yard = serve(Yard(copies=3))
    with pytest.raises(UsageError, match=r"AECEnv drives one arena.*has 3.*Fleet.*--copies 1.*arenas=1"):
        bridge.AECEnv(server)
    with bridge.ParallelEnv(server, arenas=1, policies={"tower": lambda seen: seen["aim"] + 1}) as env:
        for _ in range(2):
            assert rewards_of(play(env), "red_0") == [101, 201, 301, 401]
    assert yard.soldiers.actions[2:].tolist() == [-1] * 4
    assert yard.towers.aims[:, 0].tolist() == [4, 0, 0]


class Birds(Behavior):
    """On their own. Bird i flies for 1 + i steps."""

    behavior_name, capacity = "bird", 2
    observation_space, action_space = spaces.Discrete(9), spaces.Discrete(2)
    flights = 0

    def reset(self, agent, seed, options):
        self.flights += 1

    def observe(self, agent):
        return self.episode_steps(agent)

    def act(self, agent, action):
        pass

    def reward(self, agent):
        return 1

    def completion(self, agent):
        return self.episode_steps(agent) > agent


def test_agents_outside_the_arena_need_a_policy_and_then_play_on(server, serve):
    yard, birds = Yard(), Birds()
    yard.behaviors += (birds,)
    serve(yard)
    with pytest.raises(UsageError, match=r"'bird' outside it.*policies="):
        bridge.ParallelEnv(server)
    with bridge.ParallelEnv(server, policies={"bird": np.zeros_like}) as env:
        assert len(play(env)) == 4
    assert birds.flights == 2 + 2 + 1
    with bridge.ParallelEnv(server, arenas=1) as env:
        assert len(play(env)) == 4


def test_a_simulator_without_arenas_is_one_group_until_all_have_ended(server, serve):
    class Sky(Birds, Simulator):
        def advance(self):
            pass

    serve(Sky())
    with bridge.ParallelEnv(server) as env:
        env.reset()
        assert env.step({"bird_0": 0, "bird_1": 0})[2] == {"bird_0": True, "bird_1": False}
        assert env.step({"bird_1": 0})[1:3] == ({"bird_1": 1}, {"bird_1": True})
        assert not env.agents


def test_a_lost_simulator_truncates_the_episode_and_the_next_has_its_parameters():
    with bridge.ParallelEnv(launch=sim("tests.support.yard:Yard"), parameters={"length": 3}) as env:
        env.reset()
        before = env.step(GOOD)[0]
        env.fleet.members[0].connection.program.kill()
        observations, rewards, terminations, truncations, infos = env.step(allowed_actions(env))
        assert observations["red_0"].tolist() == before["red_0"].tolist()
        assert (any(rewards.values()), any(terminations.values()), all(truncations.values())) == (False, False, True)
        assert {info["end_reason"] for info in infos.values()} == {"simulator_lost"}
        assert (env.agents, env.state().tolist()) == ([], [0, 1])
        assert len(play(env)) == 3


@pytest.mark.parametrize("deaths", ["remove", "keep"])
@pytest.mark.parametrize("length", [2, 9])
def test_an_episode_that_the_simulator_begins_by_itself_does_not_leak_in(server, serve, monkeypatch, deaths, length):
    finish = CommandExecutor._finish

    def restart_at_time_2(world, *, restart):
        # Engines may do this at any time, and the Python client has no call for it.
        finish(world, restart=restart)
        if world.simulator.time[0] == 2:
            world._reset(Targets(arenas=Chosen(np.array([0]))), {})
            world._report_first()

    monkeypatch.setattr(CommandExecutor, "_finish", restart_at_time_2)
    serve(Yard())
    with bridge.ParallelEnv(server, deaths=deaths, parameters={"length": length}) as env:
        _, (observations, rewards, terminations, truncations, infos) = play(env)
        assert (observations["red_0"][1], env.state()[1]) == (2, 2)
    assert rewards == {"red_0": 201, "blue_0": -200, "red_1": 202}
    assert all((terminations if length == 2 else truncations).values())
    assert infos["red_0"].get("end_reason") == (None if length == 2 else "reset_by_simulator")


def test_an_invalid_value_ends_the_shared_episode(server, serve):
    yard = Yard()
    yard.soldiers.reward = lambda agent: np.nan if agent == 0 else 1
    serve(yard)
    with bridge.ParallelEnv(server, on_invalid="truncate") as env:
        first, last = play(env)
    assert (first[3]["red_0"], first[4]["red_0"]["end_reason"]) == (True, "invalid_value")
    assert (last[3], last[4]["red_1"]["end_reason"]) == ({"blue_0": True, "red_1": True}, "invalid_value")


def test_agents_that_never_decide_are_an_error_and_not_a_hang():
    with bridge.Server("127.0.0.1:0", reset_timeout=1) as server:
        Threads(server).serve(Yard(deaths={0: [0, 1]}))
        with bridge.ParallelEnv(server, policies={"blue": still_tower}) as env:
            with pytest.raises(SimulatorError, match="ended before any of these agents could decide"):
                env.reset()
            env.set_parameters({"length": 10**9})
            with pytest.raises(SimulatorTimeoutError, match="none had a row"):
                env.reset()
