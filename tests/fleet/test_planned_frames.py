"""A simulator that takes planned frames and one that does not are the same to every user of a server."""

import contextlib
import copy
import functools
import threading
from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces

import bridge
import bridge.client.executor
import bridge.recording
from bridge.client.describe import describe
from bridge.client.planned import PlannedExecutor
from bridge.errors import InvalidActionError
from bridge.fleet.general import GeneralSender
from bridge.protocol.codec.row_blocks import RESET, TICK_HEADER
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.ledger.planned import PlannedLedger
from bridge.protocol.spec import Capability
from bridge.recording.mcap_file import McapFile
from bridge.server.recorder import COMMANDS, TICKS
from tests.support.carnival import Carnival, draw
from tests.support.comparing import assert_same, plain
from tests.support.recorded import serving, standing_in
from tests.support.saboteur import Client, Teams, Walkers, check_client

STEPS = 30
FLEET_SEEDS = range(8)
# The seeds give agents on their own with a Box of actions, the same with masks, and arenas.
SETUPS = [(1, "tcp", 2), (5, "shm", 1), (17, "grpc", 1)]


@contextlib.contextmanager
def as_older_clients():
    def describe_older(simulator):
        spec = describe(simulator)
        return replace(spec, capabilities=spec.capabilities - {Capability.PLANNED_FRAMES})

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bridge.client.executor, "describe", describe_older)
        yield


def clients(is_planned):
    return contextlib.nullcontext() if is_planned else as_older_clients()


@pytest.fixture
def planned_results(monkeypatch):
    """For each end, whether its planned path took each frame that it was offered."""
    results = {"answer": [], "read": []}

    def watch(owner, name):
        method = getattr(owner, name)

        def noting(*arguments):
            result = method(*arguments)
            results[name].append(bool(result))
            return result

        monkeypatch.setattr(owner, name, noting)

    watch(PlannedExecutor, "answer")
    watch(PlannedLedger, "read")
    return results


def overwrite(value):
    """What a learner may do to the arrays that it is given."""
    if isinstance(value, dict | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            overwrite(part)
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        value[...] = 1


def play(server, mode, *, overwrites=False, **options):
    """All that a VectorEnv gives, with the last observations that its fleet keeps."""
    dice = np.random.default_rng(0)
    seen = []
    with bridge.VectorEnv(server, len(server.pool.connections), autoreset_mode=mode, **options) as envs:
        envs.reset(seed=0)
        for _ in range(STEPS):
            result = envs.step(draw(envs.single_action_space, envs.num_envs, dice))
            ended = result[2] | result[3]
            seen.append(copy.deepcopy(result) if overwrites else result)
            if overwrites:
                overwrite(result)
            # Not in every step, since looking makes the planned path bring the tables up to date.
            if dice.random() < 0.3:
                seen.append([envs.fleet.snapshot().columns, plain(envs.fleet.episodes())])
            if mode == "disabled" and ended.any():
                seen.append(envs.reset(options={"reset_mask": ended}))
    return seen


def steps_of_a_fleet(server, mode, limit):
    """Every update of a fleet, and now and then where its episodes stand, also while a step is under way."""
    dice = np.random.default_rng(0)
    seen = []
    with bridge.Fleet(server, autoreset_mode=mode, max_episode_steps=limit) as fleet:
        fleet.reset(seed=0)
        for _ in range(2 * STEPS):
            requests = fleet.requests()
            fleet.send({"clown": draw(requests.behavior.action_space, len(requests), dice)} if len(requests) else {})
            if dice.random() < 0.1:
                seen.append(plain(fleet.episodes()))
            seen.append(plain(fleet.recv().events))
            if dice.random() < 0.3:
                seen.append(plain(fleet.episodes()))
            if fleet.arena_count and dice.random() < 0.1:
                seen.append(plain(fleet.arena_episodes()))
    return seen


@pytest.mark.parametrize("mode", ["next_step", "same_step"])
def test_a_fleet_gives_the_same_as_steps_pass_to_and_fro_between_the_paths(planned_results, mode):
    for seed in FLEET_SEEDS:
        runs = []
        for is_planned in (False, True):
            world = Carnival(seed, is_regular=True, meddling=0.004 * (seed % 2))
            with clients(is_planned), serving(world) as server:
                runs.append([steps_of_a_fleet(server, mode, None if seed % 3 else 6), world.log])
        assert_same(*runs, f"seed {seed}")
    for results in planned_results.values():
        assert 0.5 * len(results) < sum(results) < len(results)


@pytest.mark.parametrize("mode", ["next_step", "same_step", "disabled"])
@pytest.mark.parametrize(("seed", "lane", "count"), SETUPS)
def test_a_vector_env_gives_the_same_and_its_arrays_are_the_users(planned_results, mode, seed, lane, count):
    runs = []
    for is_planned, overwrites in ((False, False), (True, False), (True, True)):
        worlds = [Carnival(seed, is_regular=True) for _ in range(count)]
        with clients(is_planned), serving(*worlds, transport=lane) as server:
            runs.append([play(server, mode, overwrites=overwrites, max_episode_steps=9), worlds[-1].log])
    assert_same(runs[1], runs[0])
    assert_same(runs[2], runs[0])
    for results in planned_results.values():
        assert sum(results) > STEPS * count / 2


@pytest.mark.parametrize("seed", [setup[0] for setup in SETUPS])
def test_a_row_for_each_request_reaches_the_same_agents(seed):
    logs = []
    for is_planned in (False, True):
        dice = np.random.default_rng(0)
        worlds = [Carnival(seed, is_regular=True), Carnival(seed, is_regular=True)]
        worlds[1].dice.random()
        with clients(is_planned), serving(*worlds) as server, bridge.Fleet(server, 2) as fleet:
            fleet.reset(seed=0)
            for _ in range(STEPS):
                requests = fleet.requests()
                fleet.step({"clown": draw(requests.behavior.action_space, len(requests), dice)})
        logs.append([world.log for world in worlds])
    assert_same(*logs)


@pytest.mark.parametrize("mode", ["disabled", "next_step"])
def test_resets_and_their_seeds_reach_the_same_agents(mode):
    logs = []
    for is_planned in (False, True):
        dice = np.random.default_rng(0)
        worlds = [Carnival(1, is_regular=True), Carnival(1, is_regular=True)]
        worlds[1].dice.random()
        with clients(is_planned), serving(*worlds) as server, bridge.Fleet(server, 2, autoreset_mode=mode) as fleet:
            fleet.reset(seed=0)
            for step in range(2 * STEPS):
                # Mostly the ended agents, but now and then one more or one fewer.
                ids = np.flatnonzero(fleet.episodes().live == (dice.random(fleet.capacity()) < 0.05))
                picks = dice.integers(3 + step % 2, size=len(ids))
                seeds = {"clown": [[0, 5, 2**63 - 1, None][pick] for pick in picks]}
                reset = bridge.Selection({"clown": ids}, seeds=seeds if step % 3 else {})
                requests = fleet.requests()
                fleet.step({"clown": draw(requests.behavior.action_space, len(requests), dice)}, reset=reset)
        logs.append([world.log for world in worlds])
    assert_same(*logs)


@pytest.mark.parametrize("mode", ["disabled", "next_step"])
@pytest.mark.parametrize("busy", [0, 1, 2])
def test_a_step_leaves_out_a_simulator_that_is_busy(monkeypatch, mode, busy):
    logs = []
    for is_planned in (False, True):
        dice = np.random.default_rng(0)
        worlds = [Carnival(1, is_regular=True) for _ in range(3)]
        released = threading.Event()
        worlds[busy].advance = functools.partial(released.wait, 60)
        worlds[-1].dice.random()
        with clients(is_planned), serving(*worlds) as server, bridge.Fleet(server, 3, autoreset_mode=mode) as fleet:
            fleet.reset(seed=0)
            for step in range(STEPS):
                # The first step after a reset is always a general one.
                if is_planned and step == 1:
                    monkeypatch.delattr(GeneralSender, "send")
                ended = fleet.ended().agents
                seeds = {name: dice.integers(99, size=len(ids)) for name, ids in ended.items()}
                reset = bridge.Selection(ended, seeds=seeds) if ended else None
                requests = fleet.requests()
                fleet.send({"clown": draw(requests.behavior.action_space, len(requests), dice)}, reset=reset)
                fleet.recv(2 * worlds[0].behaviors[0].capacity)
            released.set()
            fleet.recv()
        logs.append([world.log for world in worlds])
    assert_same(*logs)


@pytest.mark.parametrize(
    ("seed", "wrong", "words"),
    [(1, np.nan, "holds NaN"), (5, 0, "is not in Discrete"), (5, 4, "is not in Discrete")],
)
def test_a_wrong_action_is_refused_and_nothing_is_sent(server, serve, seed, wrong, words):
    world = serve(Carnival(seed, is_regular=True))
    with bridge.VectorEnv(server, autoreset_mode="same_step") as envs:
        envs.reset(seed=0)
        actions = draw(envs.single_action_space, envs.num_envs, np.random.default_rng(0))
        envs.step(actions)
        actions[-1] = wrong
        with pytest.raises(InvalidActionError, match=words):
            envs.step(actions)
    assert world.log.count("advance") == 1


def test_a_masked_action_is_refused_and_nothing_is_sent(server, serve):
    world = Carnival(0, is_regular=True)
    (clowns,) = world.behaviors
    clowns.action_space = spaces.Discrete(3)
    clowns.mask_batch = lambda agents: np.arange(3) != agents[:, None]
    serve(world)
    with bridge.VectorEnv(server, autoreset_mode="same_step") as envs:
        envs.reset(seed=0)
        for _ in range(2):
            envs.step(np.array([1, 0]))
        with pytest.raises(InvalidActionError, match=r"agent 1 .* is masked"):
            envs.step(np.array([1, 1]))
    assert world.log.count("advance") == 2


def test_one_fleet_holds_both_kinds(server, serve):
    serve(Carnival(SETUPS[0][0], is_regular=True))
    with as_older_clients():
        serve(Carnival(SETUPS[0][0], is_regular=True))
    with serving(*(Carnival(SETUPS[0][0], is_regular=True) for _ in range(2))) as planned:
        assert_same(play(server, "next_step"), play(planned, "next_step"))


@pytest.mark.parametrize("is_planned", [True, False])
@pytest.mark.parametrize("seed", [SETUPS[0][0], SETUPS[-1][0]])
def test_a_recording_holds_ordinary_frames_and_replays_on_the_other_path(tmp_path, seed, is_planned):
    path = tmp_path / "run.mcap"
    with clients(is_planned), serving(Carnival(seed, is_regular=True), record=path) as server:
        recorded = play(server, "same_step")
    envelopes = {COMMANDS: pb.ExchangeResponse, TICKS: pb.ExchangeRequest}
    entries = [entry for entry in McapFile(path).entries() if entry.kind in envelopes]
    kinds = {envelopes[entry.kind].FromString(entry.data).WhichOneof("kind") for entry in entries}
    assert kinds == {"hello", "command", "tick"}
    with clients(not is_planned), serving(Carnival(seed, is_regular=True)) as server:
        comparison = bridge.recording.compare(path, server)
    assert (comparison.difference, comparison.ticks >= STEPS) == (None, True)
    with standing_in(path) as server:
        assert_same(play(server, "same_step"), recorded)


class PlannedClient(Client):
    """Sends planned ticks, which `spoil` may change."""

    planned_ticks = 0

    def spoil(self, attachment):
        pass

    def receive(self):
        stream = self.stream
        if "send" not in vars(stream):
            stream.send = functools.partial(stream.send, is_sorted=True)
            stream.send_frame = functools.partial(self.send_frame, stream.send_frame)
        return super().receive()

    def send_frame(self, send, message, parts, size, timeout):
        attachment = bytearray(b"".join(parts))
        if not pb.ExchangeRequest.FromString(message).HasField("tick"):
            self.planned_ticks += 1
            self.spoil(attachment)
        send(message, [attachment], len(attachment), timeout)


@pytest.mark.parametrize("simulator", [Walkers, Teams])
def test_check_passes_a_client_that_sends_planned_ticks(simulator):
    client = PlannedClient()
    client.simulator = simulator
    assert check_client(client).passed
    assert client.planned_ticks > 60


def without_resets(attachment):
    statuses = slice(TICK_HEADER.size, TICK_HEADER.size + Walkers.capacity)
    attachment[statuses] = bytes(status & ~RESET for status in attachment[statuses])


@pytest.mark.parametrize(
    ("spoil", "words"),
    [(bytearray.pop, "its layout takes"), (without_resets, "has no reset event")],
)
def test_check_fails_a_client_whose_planned_ticks_are_wrong(spoil, words):
    client = PlannedClient()
    client.spoil = spoil
    report = check_client(client)
    assert not report.passed
    assert words in str(report)
