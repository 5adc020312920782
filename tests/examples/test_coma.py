import copy
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import bridge
from bridge.demos.skirmish import EPISODE_STEPS, Skirmish
from bridge.demos.skirmish_rules import BLUE, RED
from bridge.errors import UsageError
from examples import coma

pytestmark = pytest.mark.heavy

SAMPLE = Path(__file__).parent.parent / "samples" / "coma"
SMALL = coma.Settings(arenas=8, hidden_size=8)
QUICK = ["--arenas", "8", "--hidden-size", "8", "--battles", "8", "--test-every", "3"]


@pytest.fixture
def fleet(server, serve):
    serve(Skirmish(SMALL.arenas))
    with bridge.Fleet(server, autoreset_mode="disabled") as fleet:
        yield fleet


@pytest.fixture
def learner(fleet):
    return coma.Learner(fleet, SMALL)


def logged(folder, tag):
    return [(event.step, event.value) for event in EventAccumulator(str(folder)).Reload().Scalars(tag)]


def wins(output):
    return int(re.search(r"under the sparse reward: won (\d+) of 200", output)[1])


def test_the_advantage_compares_an_action_with_the_agents_own_alternatives():
    payoff = np.array([[1.0, 4.0, 0.0], [2.0, -3.0, 5.0], [9.0, 9.0, 9.0]])
    # The first agent takes row 1 and the second column 2. Each one's values hold the other's action fixed.
    values = torch.tensor(np.stack([payoff[:, 2], payoff[1]]))
    policy = torch.tensor([[0.75, 0.25, 0.0], [0.2, 0.3, 0.5]])
    advantages = coma.counterfactual_advantages(values, policy, torch.tensor([1, 2]))
    assert advantages.tolist() == pytest.approx([5 - 1.25, 5 - (0.4 - 0.9 + 2.5)])


def test_an_agents_values_depend_on_the_others_actions_and_not_its_own(fleet, learner):
    episodes = coma.play(fleet, learner.actor, (0,), 1.0)
    before = learner.critic(learner.critic.inputs(episodes, 1))
    episodes.actions[0, :, 1] += 1
    changed = learner.critic(learner.critic.inputs(episodes, 1)) != before
    assert changed.any(dim=-1)[0].tolist() == [[True, False, True]] * SMALL.arenas


def test_td_lambda_against_sums_done_by_hand():
    # Two battles of two steps, padded to three. The first terminates, and the second is cut off.
    rewards = torch.tensor([[1.0, 1.0], [2.0, 2.0], [99.0, 99.0]])
    terminated = torch.tensor([[False, False], [True, False], [False, False]])
    real = torch.tensor([[True, True], [True, True], [False, False]])
    next_values = torch.tensor([[10.0, 10.0], [20.0, 20.0], [99.0, 99.0]])[..., None]
    targets = coma.td_lambda_targets(rewards, terminated, real, next_values, gamma=0.5, td_lambda=0.25)
    assert targets[:2, 0, 0].tolist() == [1 + 0.5 * (7.5 + 0.25 * 2), 2]
    assert targets[:2, 1, 0].tolist() == [1 + 0.5 * (7.5 + 0.25 * 12), 12]


def forward_view(rewards, next_values, gamma, td_lambda):
    """The λ-return as it is defined: a weighted mean of the n-step returns."""
    count = len(rewards)
    returns = [
        sum(gamma**k * rewards[k] for k in range(n)) + gamma**n * next_values[n - 1] for n in range(1, count + 1)
    ]
    weights = [(1 - td_lambda) * td_lambda**n for n in range(count - 1)] + [td_lambda ** (count - 1)]
    return np.dot(weights, returns)


@pytest.mark.parametrize("td_lambda", [0.0, 0.8, 1.0])
def test_td_lambda_equals_the_weighted_mean_of_n_step_returns(td_lambda):
    generator, steps = np.random.default_rng(0), np.arange(6)[:, None]
    lengths, terminates = np.array([1, 1, 4, 4, 6, 6]), np.array([True, False] * 3)
    rewards, values = generator.normal(size=(6, 6)), generator.normal(size=(6, 6, 2))
    terminated, real = (steps == lengths - 1) & terminates, steps < lengths
    targets = coma.td_lambda_targets(*map(torch.tensor, (rewards, terminated, real, values)), 0.9, td_lambda)
    values[terminated] = 0
    for step, battle in np.argwhere(real):
        rest = slice(step, lengths[battle])
        expected = forward_view(rewards[rest, battle], values[rest, battle], 0.9, td_lambda)
        assert targets[step, battle].numpy() == pytest.approx(expected)


def test_exploration_is_spread_over_the_allowed_actions_and_decays():
    logits, allowed = torch.tensor([3.0, 1.0, 1000.0]).log(), torch.tensor([True, True, False])
    assert coma.explore(logits, allowed, 0.2).tolist() == pytest.approx([0.7, 0.3, 0])
    settings = coma.Settings(epsilon_start=0.5, epsilon_end=0.1, epsilon_updates=100)
    assert [settings.epsilon(update) for update in (0, 25, 100, 900)] == pytest.approx([0.5, 0.4, 0.1, 0.1])


def test_the_actor_is_the_same_step_by_step_as_over_a_whole_battle_and_remembers(fleet, learner):
    episodes, memory = coma.play(fleet, learner.actor, (0,), 1.0), None
    whole, _ = learner.actor(episodes, 0, 10)
    for step in range(10):
        logits, memory = learner.actor(episodes, step, step + 1, memory)
        torch.testing.assert_close(logits[0], whole[step])
    assert not torch.allclose(learner.actor(episodes, 9, 10)[0][0], whole[9])


def test_stored_episodes_are_what_the_rules_give_for_their_actions(server, serve):
    class Remembering(Skirmish):
        def reset_arena_batch(self, *arguments):
            super().reset_arena_batch(*arguments)
            self.start = copy.deepcopy(self.battles)

    simulator = serve(Remembering(16, difficulty=0.4))
    with bridge.Fleet(server, autoreset_mode="disabled") as fleet:
        episodes = coma.play(fleet, coma.Learner(fleet, SMALL).actor, (0,), 1.0)
    battles, running, everyone = simulator.start, np.ones(16, bool), np.indices((16, 1, 3)).reshape(3, -1)
    for step in range(EPISODE_STEPS):
        assert episodes.real[step].tolist() == running.tolist()
        red_health = battles.health[:, RED].sum(axis=1)
        battles.fight(np.stack([episodes.actions[step].numpy(), battles.scripted_orders(RED)], axis=1))
        blue, red = battles.standing().T
        reward = (red_health - battles.health[:, RED].sum(axis=1)) / 30 + (blue & ~red)
        assert episodes.rewards[step].numpy() == pytest.approx(reward * running)
        assert episodes.terminated[step].tolist() == (running & ~(blue & red)).tolist()
        assert (episodes.states[step + 1].numpy() == battles.states(np.arange(16)) * running[:, None]).all()
        running &= blue & red
        alive = (running[:, None] & (battles.health[:, BLUE] > 0))[..., None]
        seen = battles.observations(*everyone).reshape(16, 3, -1)
        assert (episodes.observations[step + 1].numpy() == seen * alive).all()
        assert (episodes.allowed[step + 1].numpy() == np.where(alive, battles.masks()[:, BLUE], np.eye(8)[0])).all()
    assert 0 < running.sum() < 16, "some battles must reach the limit, and some end before it"


def test_padding_does_not_reach_the_networks(fleet, learner):
    clean = coma.play(fleet, learner.actor, (0,), 1.0)
    dirty, twin = copy.deepcopy(clean), coma.Learner(fleet, SMALL)
    padding = ~clean.real
    assert len(set(padding.sum(0).tolist())) > 1
    dirty.rewards[padding] = dirty.states[1:][padding] = dirty.observations[1:][padding] = 1000
    for one, episodes in ((learner, clean), (twin, dirty)):
        torch.manual_seed(0)
        one.learn(episodes, 1.0)
    torch.testing.assert_close(twin.actor.state_dict(), learner.actor.state_dict(), rtol=0, atol=0)
    torch.testing.assert_close(twin.critic.state_dict(), learner.critic.state_dict(), rtol=0, atol=0)


def test_battles_that_a_crash_cut_short_are_played_again(monkeypatch):
    others = psutil.Process().children(recursive=True)
    with coma.launch(SMALL) as fleet:
        actor, step = coma.Learner(fleet, SMALL).actor, fleet.step
        undisturbed = coma.play(fleet, actor, (0,), 0.5)
        launched = [child for child in psutil.Process().children(recursive=True) if child not in others]
        (simulator,) = (child for child in launched if "demo:skirmish" in child.cmdline())

        def crash_once(actions):
            monkeypatch.undo()
            simulator.kill()
            return step(actions)

        monkeypatch.setattr(fleet, "step", crash_once)
        torch.testing.assert_close(vars(coma.play(fleet, actor, (0,), 0.5)), vars(undisturbed))
        assert fleet.members[0].restarts == 1


def test_a_restored_run_goes_on_exactly_as_an_unbroken_one(tmp_path):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    coma.main([str(whole), "--updates", "6", *QUICK])
    coma.main([str(broken), "--updates", "3", *QUICK])
    coma.main([str(broken), "--updates", "6", "--resume", "--battles", "8", "--test-every", "3"])
    expected, found = (coma.read_checkpoint(folder / "checkpoint.pt") for folder in (whole, broken))
    assert found.pop("settings") == expected.pop("settings")
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
    for tag, count in (("train/critic_loss", 6), ("train/epsilon", 6), ("test/win_rate", 2)):
        assert logged(broken, tag) == logged(whole, tag)
        assert len(logged(whole, tag)) == count


def test_the_frozen_checkpoint_is_tested_untouched_and_trains_on(tmp_path, capsys):
    folder = shutil.copytree(SAMPLE, tmp_path / "run")
    coma.main([str(folder), "--test-only", "--battles", "6", "--difficulty", "10"])
    assert "won 0 of 6 test battles (0.0%), mean return -1.000" in capsys.readouterr().out
    assert [path.read_bytes() for path in folder.iterdir()] == [(SAMPLE / "checkpoint.pt").read_bytes()]
    coma.main([str(folder), "--resume", "--updates", "3", "--battles", "4"])
    assert coma.read_checkpoint(folder / "checkpoint.pt")["critic_optimiser"]["state"][0]["step"] == 3 * 4


@pytest.mark.parametrize(
    ("write", "options", "message"),
    [
        (lambda path: None, ["--resume"], "cannot read the checkpoint"),
        (lambda path: path.write_text("hello"), ["--test-only"], "is damaged"),
        (lambda path: path.write_bytes((SAMPLE / path.name).read_bytes()[:9000]), ["--resume"], "is damaged"),
        (lambda path: torch.save(torch.zeros(2), path), ["--resume"], "not a checkpoint of this script"),
        (lambda path: torch.save({"version": 2}, path), ["--resume"], "has format 2; this script reads up to 1"),
        (lambda path: shutil.copy(SAMPLE / path.name, path), [], "add --resume"),
        (lambda path: shutil.copy(SAMPLE / path.name, path), ["--resume", "--team-size", "3"], "needs --team-size 2"),
    ],
)
def test_an_unusable_checkpoint_is_explained(tmp_path, write, options, message):
    write(tmp_path / "checkpoint.pt")
    with pytest.raises(UsageError, match=message):
        coma.main([str(tmp_path), *options])


@pytest.mark.parametrize("option", [["--updates", "0"], ["--td-lambda", "1.5"], ["--gamma", "nan"]], ids=" ".join)
def test_an_option_out_of_range_is_named(option, capsys):
    with pytest.raises(SystemExit):
        coma.parse(option)
    assert f"argument {option[0]}: must be from" in capsys.readouterr().err


def test_a_short_run_wins_most_battles_where_random_play_wins_few(tmp_path, capsys):
    command = [sys.executable, coma.__file__, str(tmp_path), "--updates", "100"]
    trained = subprocess.run(command, capture_output=True, text=True, check=False)
    assert trained.returncode == 0, trained.stderr
    assert wins(trained.stdout) > 120
    assert len(logged(tmp_path, "test/win_rate")) == 2
    coma.main([str(tmp_path), "--test-only"])
    assert wins(capsys.readouterr().out) == wins(trained.stdout)
    coma.main([str(tmp_path), "--random"])
    assert wins(capsys.readouterr().out) < 20
