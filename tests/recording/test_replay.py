import threading

import gymnasium
import numpy as np
import pytest

import bridge
from bridge.errors import BridgeError, SimulatorError, UsageError
from bridge.launching.commands import join_command
from bridge.recording import Difference, Recording, compare, stand_in
from tests.support.counting import Counter
from tests.support.recorded import busy_yard, cheetahs, count, play_yard, serving, standing_in
from tests.support.running import ENVBRIDGE, envbridge, sim


def record_counter(path, counter=None, **options):
    with serving(counter or Counter(2, length=3), record=path) as server:
        return count(server, **options)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.mcap"


@pytest.mark.slow
def test_half_cheetah_repeats_and_changed_physics_is_caught_at_its_tick(path):
    with serving(cheetahs(), record=path) as server, bridge.VectorEnv(server) as envs:
        envs.reset(seed=0)
        for actions in np.random.default_rng(0).uniform(-1, 1, (100, 3, 6)):
            envs.step(actions)
    launch = sim("tests.support.recorded:cheetahs")
    same = envbridge("replay", path, "--launch", join_command(launch))
    assert (same.returncode, same.stdout) == (0, "No difference in 101 ticks.\n"), same.stderr
    changed = envbridge("replay", path, "--launch", join_command([*launch, "--arg", "changed_step=57"]))
    assert changed.returncode == 1
    # The reset takes one tick, and so does the autoreset after step 40.
    assert changed.stdout.startswith("Simulator 0 differs in tick 59, agent 2 of behavior 'agent', observation[")


class Changed(Counter):
    """Agent 1 is different in the fifth advance."""

    def __init__(self, what=None):
        super().__init__(2, length=6)
        self.what = what

    def _is(self, what, agent=1):
        return self.what == what and agent == 1 and self.advances == 5

    def observe(self, agent):
        return np.add(super().observe(agent), [0, 1e-9 * self._is("observation", agent), 0])

    def reward(self, agent):
        return super().reward(agent) + self._is("reward", agent)

    def completion(self, agent):
        return super().completion(agent) or self._is("completion", agent)

    def info(self, agent):
        extra = {"extra": "word"} if self._is("key", agent) else {}
        return {"clock": {"now": 1.0 * self._is("info", agent)}, "hole": np.nan, "list": [1, "a", None], **extra}

    def advance(self):
        super().advance()
        if self._is("failure"):
            raise RuntimeError("the wheels came off")
        if self._is("event"):
            self.remove_agent(1)
        return 2.0 if self._is("elapsed") else None


@pytest.fixture(scope="module")
def unchanged(tmp_path_factory):
    record_counter(path := tmp_path_factory.mktemp("replay") / "run.mcap", Changed())
    return path


def difference(path, simulator, **options):
    with serving(simulator) as server:
        return compare(path, server, **options).difference


@pytest.mark.parametrize(
    ("what", "field", "recorded", "live"),
    [
        ("observation", "observation[1]", 1.0, 1 + 1e-9),
        ("reward", "reward", 12.0, 13.0),
        ("completion", "completion", 0, 1),
        ("info", "info 'clock.now'", 0.0, 1.0),
    ],
)
def test_the_tick_agent_and_field_are_named(unchanged, what, field, recorded, live):
    assert difference(unchanged, Changed(what)) == Difference(0, 7, field, recorded, live, "agent", 1)


@pytest.mark.parametrize(
    ("what", "words"),
    [
        ("key", "agent 1 of behavior 'agent', info 'extra': recorded nothing, live 'word'"),
        ("elapsed", "elapsed: recorded 0.5, live 2.0"),
        ("event", "AgentsRemoved of 'agent' with the ids [1]"),
        ("failure", "failure: recorded None, live 'RuntimeError: the wheels came off'"),
    ],
)
def test_other_differences_are_named(unchanged, what, words):
    found = difference(unchanged, Changed(what))
    assert found.tick == 7
    assert words in str(found)


def test_tolerance_and_ignored_fields(unchanged):
    assert difference(unchanged, Changed()) is None
    assert difference(unchanged, Changed("observation"), tolerance=1e-6) is None
    assert difference(unchanged, Changed("info"), ignore=["info.clock"]) is None
    assert difference(unchanged, Changed("key"), ignore=["info.clock"]) is not None
    with pytest.raises(UsageError, match="what can be ignored"):
        compare(unchanged, ignore=["reward"])


def test_an_evaluation_repeats_from_its_seeds_on(path):
    def carts():
        return [gymnasium.make("CartPole-v1") for _ in range(4)]

    with serving(carts(), record=path) as server:
        evaluation = bridge.evaluate("random", server, episodes=3, seed=11)
    found = {episode.seed: episode.return_ for episode in Recording(path).episodes()}
    assert found == {episode.seed: episode.return_ for episode in evaluation.episodes}
    with serving(carts()) as server:
        comparison = compare(path, server)
    assert comparison.difference is None
    assert "rows that came before their seed" in str(comparison)
    (heavier := carts())[1].unwrapped.gravity = 9.81
    assert difference(path, heavier).agent == 1


def test_a_recording_with_no_seed_is_compared_whole(path):
    record_counter(path, Changed(), seed=None)
    with serving(Changed("reward")) as server:
        comparison = compare(path, server)
    assert comparison.difference.tick == 7
    assert "No reset of simulator 0 had a seed" in str(comparison)


def test_another_spec_is_a_difference_and_hardware_is_not_moved(unchanged):
    found = difference(unchanged, Counter(3))
    assert (found.tick, found.field) == (0, "behaviors")
    with pytest.raises(UsageError, match="--allow-hardware"):
        difference(unchanged, robot := Counter(2, hardware=True))
    assert not robot.episode.any()


def test_another_episode_limit_is_a_difference(unchanged):
    (shorter := Changed()).max_episode_steps = 2
    assert difference(unchanged, shorter) == Difference(0, 0, "max_episode_steps", None, 2)


class Mortal(Counter):
    exit_code = 1

    def advance(self):
        super().advance()
        if self.advances == 3:
            raise SystemExit(self.exit_code)


def test_the_command_that_crashed_the_simulator_is_replayed(path):
    with serving(Mortal(), record=path, max_restarts=0) as server, pytest.raises(BridgeError, match="was lost"):
        count(server)
    with serving(Mortal()) as server:
        comparison = compare(path, server)
    assert comparison.difference is None
    assert "failed in tick 5 of both runs" in str(comparison)
    mended = difference(path, Counter())
    assert (mended.tick, mended.field, mended.live) == (5, "failure", None)


def test_a_goodbye_is_no_crash(path):
    with (
        serving(Mortal(exit_code=0), record=path, max_restarts=0) as server,
        pytest.raises(BridgeError, match="goodbye"),
    ):
        count(server)
    assert difference(path, Counter()) is None


def test_a_step_that_the_trainer_did_not_wait_for_is_no_crash(path):
    closed = threading.Event()
    with serving(Counter(advance=lambda: closed.wait(60) and None), record=path) as server:
        (fleet := bridge.Fleet(server)).reset(seed=0)
        fleet.send({"agent": [0]})
        server.close()
        closed.set()
    assert difference(path, Counter()) is None


def test_arenas_repeat_and_a_changed_state_names_its_arena(path):
    with serving(busy_yard(), record=path) as server:
        totals = play_yard(server)
    assert difference(path, busy_yard()) is None
    yard = busy_yard()
    yard.arena_state = lambda arena: [arena, yard.time[arena] + (arena == 1 and yard.time[arena] == 2)]
    assert difference(path, yard) == Difference(0, 4, "state[1]", 2.0, 3.0, arena=1)
    with standing_in(path) as server:
        assert play_yard(server) == totals


@pytest.mark.parametrize("mode", ["next_step", "same_step"])
def test_a_stand_in_gives_a_trainer_the_same_run_again_and_again(path, mode):
    seen = record_counter(path, autoreset_mode=mode)
    with standing_in(path) as server:
        assert count(server, 4, autoreset_mode=mode) == seen[:5]
        assert count(server, autoreset_mode=mode) == seen
        with pytest.raises(SimulatorError, match=r"ends here \(the server is closed\)"):
            count(server, 11, autoreset_mode=mode)


def test_a_stand_in_says_where_the_trainer_left_the_recording(path):
    seen = record_counter(path)
    with standing_in(path) as server:
        with pytest.raises(SimulatorError, match=r"tick 2: \['seed'\] was 7 and is 8"):
            count(server, seed=8)
        with pytest.raises(SimulatorError, match=r"\['length'\] was 3 and is 4"):
            count(server, parameters={"length": 4})
        with bridge.VectorEnv(server) as envs:
            envs.reset(seed=7)
            with pytest.raises(SimulatorError, match=r"tick 3: \['actions'\].*was 1 and is 2.*--any-actions"):
                envs.step([0, 2])
    with standing_in(path, any_actions=True) as server:
        with bridge.VectorEnv(server) as envs:
            envs.reset(seed=8)
            assert envs.step([2, 2])[1].tolist() == seen[1][1]
        with pytest.raises(SimulatorError, match="autoreset mode"):
            count(server, autoreset_mode="same_step")


def test_launched_stand_ins_each_play_their_own_simulator(path):
    with serving(Counter(2, length=3), Counter(1, length=4), record=path) as server:
        seen = count(server, simulators=2)
    assert count(None, simulators=2, launch=[*ENVBRIDGE, "replay", str(path), "--serve"]) == seen
    with pytest.raises(UsageError, match=r"has the simulators \[0, 1\]; choose one"):
        stand_in(path, server.tcp_address)


def test_the_command_summarises_and_refuses_mixed_modes(unchanged):
    assert "2 episodes, mean return 71.50, mean length 6.5; 2 unfinished" in envbridge("replay", unchanged).stdout
    mixed = envbridge("replay", unchanged, "--any-actions")
    assert (mixed.returncode, mixed.stderr) == (2, "error: --any-actions goes with --serve\n")
    empty = envbridge("replay", unchanged, "--launch", "")
    assert (empty.returncode, empty.stderr) == (2, "error: the command to launch is empty\n")
