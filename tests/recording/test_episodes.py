import collections
import time
from pathlib import Path

import numpy as np
import pytest

import bridge
from bridge.client import Completion
from bridge.errors import UsageError
from bridge.recording import Recording, compare, demonstrate, summarize
from tests.support.brawl import Brawl
from tests.support.counting import Counter
from tests.support.fake_time import Cart
from tests.support.recorded import Played, busy_yard, count, play_yard, serving
from tests.support.running import envbridge, sim

SAMPLE = Path(__file__).parent.parent / "samples/recording/format-1.mcap"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.mcap"


@pytest.mark.parametrize("mode", ["next_step", "same_step"])
def test_episodes_hold_every_value_of_several_simulators(path, mode):
    with serving(Counter(2, length=3), Counter(1, length=9), record=path) as server:
        count(server, 12, simulators=2, autoreset_mode=mode, max_episode_steps=5)
    episodes = list(Recording(path).episodes())
    lengths, pause = {(0, 0): 3, (0, 1): 4, (1, 0): 5}, mode == "next_step"
    for slot, (place, length) in enumerate(lengths.items()):
        own = [episode for episode in episodes if (episode.simulator, episode.agent) == place]
        assert len(own) == (12 + pause) // (length + pause)
        for number, episode in enumerate(own):
            actions = (number * (length + pause) + np.arange(length) + slot) % 3
            assert episode.observations.tolist() == [[place[1], number + 1, step] for step in range(length + 1)]
            assert episode.actions.tolist() == actions.tolist()
            assert episode.rewards.tolist() == (10 + actions).tolist()
            assert (episode.terminated, episode.truncated, episode.end_reason) == (length < 5, length == 5, None)
            assert episode.seed == (None if number else 7 + slot)
    assert {episode.simulator for episode in Recording(path).episodes(simulator=1)} == {1}


def test_what_the_trainer_abandoned_is_unfinished(path):
    with serving(Counter(3), record=path) as server, bridge.Fleet(server) as fleet:
        fleet.reset()
        fleet.step({"agent": [1, 1, 1]})
        fleet.park(bridge.Selection({"agent": [0]}))
        fleet.step({"agent": [1, 1, 1]})
        fleet.reset_only(bridge.Selection({"agent": [1]}))
        fleet.step({"agent": [1, 1, 1]})
        fleet.reset()
    assert list(Recording(path).episodes()) == []
    episodes = list(Recording(path).episodes(unfinished=True))
    assert sorted((episode.agent, len(episode)) for episode in episodes) == [(0, 1), (1, 1), (1, 2), (2, 3)]
    assert {(one.terminated, one.truncated, one.end_reason) for one in episodes} == {(False, True, "unfinished")}


def test_an_invalid_value_never_reaches_a_dataset(path):
    class Poisoned(Counter):
        def reward(self, agent):
            return np.nan if self.step[agent] == 2 else 1

    with serving(Poisoned(), record=path) as server:
        count(server, 5, on_invalid="truncate")
    found = [(episode.rewards.tolist(), episode.end_reason) for episode in Recording(path).episodes()]
    assert found == [([1, 0], "invalid_value")] * 2


def check_yard(recording):
    episodes = list(recording.episodes())
    tower = next(episode for episode in episodes if episode.behavior == "tower")
    assert (tower.arena, tower.arena_episode, tower.seat.team, tower.seed) == (0, 0, "blue", 3)
    assert tower.observations["time"].tolist() == [0, 3, 4]
    assert tower.actions.tolist() == [[0, 0], [1.5, 1.5]]
    assert tower.rewards.tolist() == [-600, -400]
    assert tower.states.tolist() == [[0, 0], [0, 3], [0, 4]]
    fallen = episodes[0]
    assert (fallen.seat.name, fallen.terminated, fallen.actions.tolist()) == ("red_0", True, [1, 0])
    assert fallen.masks[:2].tolist() == [[0, 1, 1], [1, 0, 1]]
    assert {(one.arena, one.arena_episode) for one in recording.episodes("tower")} >= {(0, 0), (0, 1), (1, 0), (1, 1)}
    return episodes


def test_arenas_with_deaths_births_and_rates_add_up_as_the_server_counted(path):
    with serving(busy_yard(), record=path) as server:
        totals = play_yard(server)
    episodes = check_yard(Recording(path))
    found = [(episode.behavior, episode.agent, len(episode), episode.return_) for episode in episodes]
    assert found == [total for total in totals if total[2]]
    with pytest.raises(UsageError, match=r"no behavior 'ghost'; it has \['soldier', 'tower'\]"):
        Recording(path).episodes("ghost")
    with pytest.raises(UsageError, match=r"no simulator 4; it has \[0\]"):
        Recording(path).episodes(simulator=4)


def test_a_dataset_has_every_life_of_a_parallel_env_that_made_a_decision(path):
    lives = []
    with serving(Brawl(settling=1), record=path) as server, bridge.ParallelEnv(server, arenas=1) as env:
        for seed in range(60):
            env.reset(seed=seed)
            decisions, returns = collections.Counter(), collections.Counter()
            while env.agents:
                decisions.update(env.deciding)
                returns.update(env.step(dict.fromkeys(env.deciding, 0))[1])
            lives += [(env.seat(name).name, decisions[name], returns[name]) for name in returns]
    found = [(one.seat.name, len(one), one.return_) for one in Recording(path).episodes() if one.arena == 0]
    assert sorted(found) == sorted(life for life in lives if life[1])
    assert 100 < len(found) < len(lives)


def test_the_frozen_sample_of_format_1_opens():
    check_yard(Recording(SAMPLE))
    assert "Simulator 0, 'Yard': 16 ticks, 14 steps, 2 arenas" in summarize(SAMPLE)


def test_a_simulators_text_stays_text_in_the_summary(path):
    with serving(Counter(name="\x1b[2Jgame", behavior_name="a\nb"), record=path) as server:
        count(server, 1)
    assert "\x1b" not in summarize(path)
    assert "a\\nb" in summarize(path)


def test_a_demonstration_holds_the_players_actions_and_replays(path):
    with serving(Played(2, length=3), record=path) as server:
        with bridge.Fleet(server) as fleet:
            played = demonstrate(fleet, episodes=4, seed=0, pace=None)
        with bridge.Fleet(server) as fleet:
            assert not fleet.reset().agents()[0].action_columns
            assert not fleet.step({"agent": [0, 0]}).agents()[0].action_columns
    episodes = list(Recording(path).episodes())
    assert [episode.actions.tolist() for episode in episodes] == [[0, 1, 2], [1, 0]] * 2
    assert [episode.return_ for episode in episodes] == played.returns == [33, 42] * 2
    with serving(Played(2, length=3)) as server:
        comparison = compare(path, server)
    assert (comparison.difference, comparison.notes) == (None, ())


def test_a_robot_can_be_driven_by_its_player_in_real_time(path):
    class Robot(Cart):
        clock, step_duration, action_timeout = time, 0.005, 60.0

        def player_action(self, agent):
            return [(1 + self.episode_steps(agent)) / 8]

    with serving(robot := Robot(), record=path) as server, bridge.Fleet(server, max_episode_steps=4) as fleet:
        demonstrate(fleet, episodes=1)
        assert server.stats().agent_steps == len(robot.times("act")) == 4
    (episode,) = Recording(path).episodes()
    assert episode.actions.ravel().tolist() == [1 / 8, 2 / 8, 3 / 8, 4 / 8]
    with pytest.raises(UsageError, match="ran in real time"):
        compare(path, launch="never started")


def test_an_action_that_no_row_reports_is_not_invented(path):
    class Fatal(Played):
        def advance(self):
            super().advance()
            if self.advances == 3:
                self.remove_agent(0, Completion.TERMINATED)

    with serving(Fatal(), record=path) as server, bridge.Fleet(server) as fleet:
        demonstrate(fleet, episodes=1, pace=None)
    (episode,) = Recording(path).episodes(unfinished=True)
    assert (episode.actions.tolist(), episode.end_reason, episode.terminated) == ([0, 1], "unfinished", False)
    with serving(Fatal()) as server:
        assert "compared only in part" in str(compare(path, server))


def test_a_demonstration_needs_a_player(serve, server):
    serve(Counter())
    with bridge.Fleet(server) as fleet, pytest.raises(UsageError, match="DEMONSTRATION"):
        demonstrate(fleet)
    yard = busy_yard()
    yard.soldiers.player_action = lambda agent: 0
    with pytest.raises(UsageError, match="Towers must define player_action"):
        serve(yard)


def test_the_record_command_ends_when_the_player_quits(path, monkeypatch):
    monkeypatch.setenv("HOME", str(path.parent))
    launch = " ".join(sim("tests.support.recorded:Quitter"))
    run = envbridge("record", f"~/{path.name}", "--launch", launch, "--param", "length=3", "--pace", 0)
    assert run.returncode == 0, run.stderr
    assert "8 steps by a player" in run.stdout
    assert "2 episodes, mean return 33.00" in run.stdout
    assert "it said goodbye" in run.stdout
