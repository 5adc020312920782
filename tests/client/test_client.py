"""What a simulator's author writes, and what they can ask."""

import numpy as np
import pytest
from gymnasium import spaces

import bridge
from bridge import errors
from bridge.client import Behavior, Completion, Simulator
from tests.support.counting import Counter, zeros


def run(target):
    bridge.client.run(target, "tcp://127.0.0.1:0", connect_timeout=0)


def test_missing_callbacks_are_named_before_dialling():
    class Bare(Simulator):
        observation_space = spaces.Discrete(2)

        def observe_batch(self, agents):
            return agents

    with pytest.raises(errors.UsageError) as raised:
        run(Bare())
    assert str(raised.value) == (
        "Bare must define advance, action_space, act (or act_batch), reward (or reward_batch), "
        "completion (or completion_batch), reset (or reset_batch)"
    )


@pytest.mark.parametrize(
    ("target", "problem"),
    [
        (Counter, "the class Counter itself"),
        (Counter(capacity=0), "whole number above 0"),
        (Counter(parameters={"speed": 3}), r"must be a bridge.client.Parameter\(3\)"),
        (Counter(render_modes=["ansi"]), "must define render"),
    ],
)
def test_a_simulator_that_cannot_be_served_says_why(target, problem):
    with pytest.raises(errors.UsageError, match=problem):
        run(target)


@pytest.mark.parametrize(
    ("callbacks", "problem"),
    [
        ({"observe": lambda agent: [1, 2]}, r"the observation has shape \(2, 2\), not \(2, 3\)"),
        ({"reward": lambda agent: None}, "the reward must hold numbers"),
        ({"reward_batch": lambda agents: np.zeros(3)}, r"the reward has shape \(3,\), not \(2,\)"),
        ({"completion": lambda agent: 9}, "a completion is 9"),
        ({"advance": lambda: -1}, "advance must return None or the seconds"),
        ({"info": lambda agent: "hello"}, "info must be a dict"),
    ],
)
def test_a_wrong_return_value_is_reported_at_both_ends(server, serve, callbacks, problem):
    serve(Counter(2, **callbacks))
    envs = bridge.VectorEnv(server)
    with pytest.raises(errors.SimulatorError, match=problem):  # noqa: PT012
        envs.reset()
        envs.step(zeros(envs))


def test_an_observation_is_never_silently_rounded_to_an_integer(server, serve):
    serve(Counter(observation_space=spaces.Box(0, 255, (1,), np.uint8), observe=lambda agent: [0.5]))
    with pytest.raises(errors.SimulatorError, match=r"holds 0\.5 in row 0, which is not a uint8"):
        bridge.GymEnv(server).reset()


def test_an_agents_history_can_be_asked_for(server, serve):
    class Curious(Counter):
        def observe(self, agent):
            questions = ("episode_steps", "episode_time", "has_reward", "last_reward", "has_completion")
            self.answers.append([getattr(self, name)(agent) for name in (*questions, "last_completion")])
            return super().observe(agent)

    simulator = serve(Curious(length=2, answers=[]))
    envs = bridge.VectorEnv(server)
    envs.reset()
    for action in (1, 2, 0):
        envs.step([action])
    assert simulator.answers == [
        [0, 0.0, False, None, False, None],
        [1, 0.5, True, 11.0, True, Completion.RUNNING],
        [2, 1.0, True, 12.0, True, Completion.TERMINATED],
        [0, 0.0, False, None, False, None],
    ]


def test_agents_can_be_added_up_to_the_capacity_and_no_further():
    simulator = Counter(3, initial_agents=1)
    assert (simulator.add_agent(2), simulator.add_agent(), simulator.agent_ids.tolist()) == (2, 1, [0, 1, 2])
    with pytest.raises(errors.UsageError, match="0 of its 3 slots are free"):
        simulator.add_agent()
    simulator.remove_agent(1)
    for call, agent, problem in [
        (simulator.remove_agent, 1, "not there"),
        (simulator.episode_time, 1, "not there"),
        (simulator.add_agent, 0, "there already"),
        (simulator.add_agent, 3, "no slot 3"),
    ]:
        with pytest.raises(errors.UsageError, match=problem):
            call(agent)


def test_removals_and_restarts_end_episodes_on_their_last_observation(server, serve):
    class Leaving(Counter):
        def advance(self):
            super().advance()
            if self.advances == 2:
                self.remove_agent(0, Completion.TERMINATED, reward=-5)
                self.remove_agent(1)
                self.restart_agent(2)

    serve(Leaving(4))
    envs = bridge.VectorEnv(server, padding=True)
    envs.reset()
    envs.step(zeros(envs))
    observations, rewards, terminated, truncated, info = envs.step(zeros(envs))
    assert (observations[:, 2].tolist(), rewards.tolist()) == ([1, 1, 1, 2], [-5, 0, 0, 10])
    assert (terminated.tolist(), truncated.tolist()) == ([1, 0, 0, 0], [0, 1, 1, 0])
    assert info["end_reason"].tolist() == [None, "removed", "reset_by_simulator", None]
    observations, *_, info = envs.step(zeros(envs))
    assert (info["active"].tolist(), observations[2:, 2].tolist()) == ([0, 0, 1, 1], [0, 3])


def test_rewards_add_up_between_decisions(server, serve):
    simulator = serve(Counter(length=7))
    slow = Counter(length=7)
    slow.deciding = lambda agent: slow.step[agent] % 3 == 0
    serve(slow)
    envs = bridge.VectorEnv(server, 2)
    envs.reset()
    assert [envs.step([1, 1])[1].tolist() for _ in range(3)] == [[11, 33], [11, 33], [11, 11]]
    assert (simulator.advances, slow.advances) == (3, 7)


@pytest.mark.parametrize("mode", ["next_step", "same_step"])
def test_what_others_earn_while_a_reset_settles_is_reported(server, serve, mode):
    simulator = serve(Counter(2, settling_steps=2))
    simulator.completion = lambda agent: agent == 0 and simulator.step[0] >= 4
    envs = bridge.VectorEnv(server, autoreset_mode=mode)
    assert envs.reset()[0][:, 2].tolist() == [2, 2]
    steps = [envs.step(zeros(envs)) for _ in range(8)]
    assert sum(step[2][0] for step in steps) >= 2
    assert sum(step[1][1] for step in steps) == 10 * (steps[-1][0][1, 2] - 2)


def test_a_simulator_may_reuse_its_arrays_and_so_may_the_learner(server, serve):
    buffer = np.zeros((2, 3))

    def observe_batch(agents):
        buffer[agents] = simulator.step[agents, None]
        return buffer[: len(agents)] if agents[0] == 0 else buffer[agents]

    simulator = serve(Counter(2, length=2, observe_batch=observe_batch), "shm")
    envs = bridge.VectorEnv(server, autoreset_mode="same_step")
    envs.reset()
    first = envs.step(zeros(envs))
    second = envs.step(zeros(envs))
    assert (first[0][:, 0].tolist(), second[0][:, 0].tolist(), second[4]["final_obs"][0][0]) == ([1, 1], [0, 2], 2)


def test_several_behaviors_and_a_policy_for_the_other(server, serve):
    class Guard(Behavior):
        behavior_name, capacity = "guard", 2
        observation_space = action_space = spaces.Discrete(100)
        last = 0

        def observe(self, agent):
            return self.last

        def act(self, agent, action):
            self.last = action

        reward = completion = lambda self, agent: 0

        def reset(self, agent, seed, options):
            self.last = seed

    simulator, guard = Counter(), Guard()
    simulator.behaviors = [simulator, guard]
    serve(simulator)
    with pytest.raises(errors.UsageError, match="choose one with behavior="):
        bridge.GymEnv(server)
    with pytest.raises(errors.UsageError, match=r"policies=\{'guard': policy\}"):
        bridge.GymEnv(server, behavior="agent")
    env = bridge.GymEnv(server, behavior="agent", policies={"guard": lambda observations: observations + 1})
    env.reset(seed=10)
    assert [env.step(2)[1] for _ in range(3)] == [12] * 3
    assert guard.last == 12 + 3


def test_compressed_images_arrive_whole(server, serve):
    picture = np.resize(np.arange(256, dtype=np.uint8), (64, 64, 3))
    space = spaces.Box(0, 255, picture.shape, np.uint8)
    serve(Counter(2, observation_space=space, observe=lambda agent: picture + agent), compress=True)
    envs = bridge.VectorEnv(server)
    link, sizes = envs.fleet.members[0].connection.link, []
    receive = link.receive
    link.receive = lambda timeout: (frame := receive(timeout), frame and sizes.append(len(frame[1])))[0]
    envs.reset()
    assert (envs.step(zeros(envs))[0] == [picture, picture + 1]).all()
    assert 0 < sizes[-1] < picture.nbytes / 4


def test_callbacks_for_one_agent_may_share_a_buffer(server, serve):
    buffer, flags, notes = np.zeros(3), [0, 0, 0], {"at": {}}

    def fill(agent):
        buffer[:], flags[:] = agent, np.arange(3) == agent
        notes["at"].update(agent=agent, place=buffer)

    callbacks = {"observe": buffer, "mask": flags, "info": notes}
    serve(Counter(3, **{name: lambda agent, same=same: fill(agent) or same for name, same in callbacks.items()}))
    observations, info = bridge.VectorEnv(server).reset()
    assert (
        observations[:, 0].tolist() == info["at"]["agent"].tolist() == info["at"]["place"][:, 0].tolist() == [0, 1, 2]
    )
    assert (info["action_mask"] == np.eye(3)).all()


def test_a_reset_of_everything_brings_back_the_first_agents_and_no_others(server, serve):
    class Mortal(Counter):
        def advance(self):
            self.remove_agent(0, Completion.TERMINATED)
            self.add_agent(1)

    simulator = serve(Mortal(2, initial_agents=1))
    env = bridge.GymEnv(server, agents=1)
    for episode in (1, 2):
        assert (env.reset()[0].tolist(), simulator.agent_ids.tolist()) == ([0, episode, 0], [0])
        assert env.step(0)[2]


def test_an_agent_that_another_behaviors_reset_adds_is_reset_too(server, serve):
    player, enemy = Counter(), Counter(behavior_name="enemy", initial_agents=0)
    player.behaviors, player.reset = [player, enemy], lambda *_: enemy.add_agent()
    serve(player)
    (rows,) = bridge.Fleet(server).reset(seed=0).agents("enemy")
    assert (rows.observations.tolist(), enemy.seeds) == ([[0, 1, 0]], [1])


def test_no_reward_is_asked_of_an_agent_that_was_just_removed(server, serve):
    simulator = serve(Counter(2))
    simulator.reward = lambda agent: simulator.remove_agent(1, Completion.TERMINATED, -1) or 5
    envs = bridge.VectorEnv(server)
    envs.reset()
    assert envs.step(zeros(envs))[1].tolist() == [5, -1]


def test_an_info_dict_may_be_empty_for_some_agents(server, serve):
    serve(Counter(2, info=lambda agent: {"events": {"won": 1} if agent else {}}))
    info = bridge.VectorEnv(server).reset()[1]
    assert (info["_events"].tolist(), info["events"]["_won"].tolist()) == ([True, True], [False, True])


def test_a_limit_does_not_cut_the_agent_that_took_the_slot_between_two_steps(server, serve):
    simulator = serve(Counter())
    envs = bridge.VectorEnv(server, max_episode_steps=2, autoreset_mode="same_step")
    envs.reset()
    envs.step([0])
    simulator.on_parameters = lambda changed: simulator.restart_agent(0)
    envs.set_parameters({"weather": "wet"})
    observations, _, _, truncated, info = envs.step([0])
    assert (truncated[0], info["final_obs"][0][1], observations[0, 1]) == (True, 1, 2)
