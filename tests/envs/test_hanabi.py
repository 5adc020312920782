"""The real Hanabi, whose mover is paid in its own turn, and whose masks change with every move."""

import pytest
from pettingzoo.classic.hanabi import hanabi

import bridge
from tests.envs.test_pettingzoo import sample, seed_spaces
from tests.support.comparing import assert_same

pytestmark = [pytest.mark.heavy, pytest.mark.filterwarnings("ignore::DeprecationWarning")]


def endings(env):
    """By agent, since Hanabi has an order of its own for these, which does not travel."""
    found = {}
    while env.agents:
        found[env.agent_selection] = env.last()[1:4]
        env.step(None)
    return found


def test_every_move_leaves_the_same_observations_masks_and_rewards_as_in_a_local_game(server, serve):
    serve(hanabi.env(players=3))
    local = hanabi.env(players=3)
    seed_spaces(local)
    paid_movers = 0
    with bridge.AECEnv(server) as bridged:
        for seed in range(20):
            local.reset(seed=seed)
            bridged.reset(seed=seed)
            for agent in local.agent_iter():
                observation, reward, terminated, truncated, info = local.last()
                if terminated or truncated:
                    break
                assert bridged.agent_selection == agent
                assert_same(bridged.last()[0], observation)
                assert bridged.last()[1] == reward
                action = sample(local, agent, observation, info)
                local.step(action)
                bridged.step(action)
                assert bridged.rewards == local.rewards
                assert bridged.terminations == local.terminations
                paid_movers += local.rewards[agent] != 0
            assert endings(bridged) == endings(local)
    assert paid_movers > 10
