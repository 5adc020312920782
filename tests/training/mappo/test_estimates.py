"""The advantages that an update uses, against a plain loop over each agent's life."""

import numpy as np
import pytest
import torch

import bridge
from bridge.protocol.events import Completion
from bridge.rollout.router import PolicyRouter
from bridge.training.mappo.collector import Collector
from bridge.training.mappo.ppo import Ppo
from bridge.training.mappo.settings import BehaviorSettings
from tests.support.brawl import Brawl

pytestmark = pytest.mark.heavy

GAMMA = 0.9
LAMBDA = 0.7


def plain_advantages(ppo, batch, still_open):
    def value(situations):
        return ppo.critic.values(situations, 1)[0].numpy().astype(float)

    def next_value(row):
        return value(ppo.next_situations(batch.take([row]), still_open))

    def value_after_death(row):
        if batch.arenas[row] < 0 or batch.arena_completions[row] & Completion.TERMINATED:
            return np.zeros(2)
        is_teammate = (batch.arena_episodes == batch.arena_episodes[row]) & (batch.teams == batch.teams[row])
        is_survivor = is_teammate & (batch.completions == Completion.TRUNCATED) & (batch.arena_completions != 0)
        witnesses = np.flatnonzero(is_survivor).tolist() or [row]
        return np.array([0, GAMMA ** batch.late_ticks[row] * np.mean([next_value(one)[1] for one in witnesses])])

    found = np.zeros((len(batch), 2))
    for life in np.unique(batch.lives):
        advantage = 0
        for row in np.flatnonzero(batch.lives == life)[::-1]:
            after = value_after_death(row) if batch.terminated[row] else next_value(row)
            reward = np.array([batch.rewards[row], batch.team_rewards[row] + batch.late_rewards[row]])
            discount = GAMMA ** batch.ticks[row]
            error = reward + discount * after - value(ppo.situations(batch.take([row])))
            advantage = error + discount * LAMBDA * advantage
            found[row] = advantage
    return found


def test_advantages_equal_a_plain_loop_on_random_lifecycles(server, serve):
    serve(Brawl())
    settings = BehaviorSettings(gamma=GAMMA, gae_lambda=LAMBDA, memory=True, memory_size=4, hidden=[8])
    batches = []
    with bridge.Fleet(server, autoreset_mode="same_step", max_episode_steps=5) as fleet:
        ppos = {one.name: Ppo(fleet.spec, one.name, settings, torch.device("cpu"), 0) for one in fleet.spec.behaviors}
        for ppo in ppos.values():
            torch.nn.init.normal_(ppo.critic.head.weight, generator=torch.Generator().manual_seed(0))
        collector = Collector(fleet, PolicyRouter(fleet), ppos, None)
        collector.reset(0)
        for _ in range(3):
            collector.collect(150, lambda: None)
            for behavior in collector.behaviors.values():
                ppo = behavior.ppo
                batch = behavior.builder.take()
                still_open = behavior.builder.open_decisions()
                _, found = ppo.estimate(batch, still_open, ppo.situations(batch))
                np.testing.assert_allclose(found, plain_advantages(ppo, batch, still_open), atol=1e-4)
                batches.append(batch)
    assert any((batch.ticks > 1).any() for batch in batches)
    assert any(batch.late_rewards.any() for batch in batches)
    assert any((batch.terminated & (batch.arena_completions == Completion.TRUNCATED)).any() for batch in batches)
