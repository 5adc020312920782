"""Vector environments that share a simulator with policies, and the waits that must not be endless."""

import numpy as np
import pytest

import bridge
from bridge.errors import UsageError
from tests.support.interrupted_play import Pair
from tests.support.yard import Yard, still_tower


def last_allowed(observations, masks):
    return 2 - masks[:, ::-1].argmax(axis=1)


@pytest.mark.parametrize("mode", ["next_step", "same_step", "disabled"])
def test_a_vector_env_controls_the_slots_that_teams_and_seats_leave(server, serve, mode):
    yard = serve(Yard(copies=2))
    policies = {"blue": "random", "red_0": last_allowed}
    with bridge.VectorEnv(server, policies=policies, autoreset_mode=mode) as envs:
        assert (envs.behavior.name, envs.slots.tolist()) == ("soldier", [1, 3])
        assert envs.reset(seed=5)[0][:, 0].tolist() == [2, 4]
        assert yard.seeds == [5, 6]
        assert envs.step([1, 2])[1].tolist() == [102, 102]
        assert yard.soldiers.actions.tolist() == [2, 1, 2, 2]
        aims = yard.towers.aims.copy()
        # The seed reaches the random opponent too.
        envs.reset(seed=5)
        envs.step([1, 1])
        assert aims.any()
        assert np.array_equal(aims, yard.towers.aims)


def test_a_gym_env_plays_the_one_seat_that_is_left(server, serve):
    yard = serve(Yard())
    with bridge.GymEnv(server, policies={"red": last_allowed}) as env:
        env.reset()
        assert env.step([3, 4])[1] == -100
    assert (yard.towers.aims.tolist(), yard.soldiers.actions.tolist()) == ([[3, 4]], [2, 2])


def test_without_arenas_a_slot_has_the_name_that_parallel_env_gives_it(server, serve):
    serve(Pair())
    with bridge.VectorEnv(server, policies={"agent_0": np.zeros_like}) as envs:
        envs.reset(seed=0)
        assert (envs.slots.tolist(), [envs.step([0])[1].item() for _ in range(4)]) == ([1], [1, 2, 0, 1])


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({}, r"behaviors \['soldier', 'tower'\]; choose one with behavior="),
        ({"behavior": "soldier"}, "does not control the behavior 'tower'"),
        ({"behavior": "tower", "policies": {"blue": "random"}}, "takes no policy for it"),
        ({"policies": {"red": "random", "blue": "random"}}, "leave no agent"),
        ({"policies": {"blue": "random", "red_0": "random"}, "agents": 2}, "only 1 slots"),
        ({"needs_all": False}, "needs all its simulators"),
    ],
)
def test_a_vector_env_says_who_is_left_without_a_player(server, serve, options, problem):
    serve(Yard())
    with pytest.raises(UsageError, match=problem):
        bridge.VectorEnv(server, **options)


def test_a_policy_that_fails_between_the_learners_decisions_demands_a_reset(server, serve):
    def tiring(observations):
        assert observations["time"] < 1
        return still_tower(observations)

    serve(Yard(periods=(2, 2, 1)))
    with bridge.VectorEnv(server, policies={"blue": tiring}) as envs:
        envs.reset()
        with pytest.raises(AssertionError):
            envs.step([1, 1])
        with pytest.raises(UsageError, match="call reset"):
            envs.step([1, 1])


class Restarting(Pair):
    """Begins each agent's next episode by itself, in the first step."""

    def advance(self):
        for agent in range(2):
            self.restart_agent(agent)


@pytest.mark.parametrize(
    ("world", "options"),
    [
        (lambda: Yard(deaths={1: [0, 1]}), {"policies": {"blue": still_tower}}),
        (lambda: Yard(deaths={0: [1], 1: [0]}), {"policies": {"blue": still_tower}}),
        (Restarting, {}),
    ],
    ids=["the arena outlives its members", "one seat was never filled", "the simulator began again"],
)
def test_a_step_does_not_wait_for_episodes_that_only_the_learner_can_begin(server, serve, world, options):
    serve(world())
    with bridge.VectorEnv(server, autoreset_mode="disabled", padding=True, **options) as envs:
        first, _ = envs.reset()
        _, _, terminated, truncated, _ = envs.step([1, 1])
        assert (terminated | truncated)[0]
        for _ in range(2):
            with pytest.raises(UsageError, match="every episode has ended; call reset"):
                envs.step([1, 1])
        again, _ = envs.reset(options={"reset_mask": np.ones(2, bool)})
        assert np.array_equal(again[0], first[0])


def test_training_takes_a_policy_for_a_team(server, serve, tmp_path):
    played = set()

    def red(observations, masks, seats):
        played.update(seats)
        return last_allowed(observations, masks)

    serve(Yard(copies=2))
    bridge.train("ars", server, out=tmp_path, steps=1, policies={"red": red}, tensorboard=False)
    assert played == {"red_0", "red_1"}
    assert (tmp_path / "policy.json").exists()
