"""The C++ SDK against the real server. Every program here runs under AddressSanitizer and UBSan."""

import json
import random
import runpy
import struct
import subprocess

import numpy as np
import pytest
from gymnasium import spaces

import bridge
from bridge import errors
from bridge.conformance import check
from bridge.fleet.selection import Selection
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.info import info_of_row
from tests.support import cpp, golden
from tests.support.brawl import Brawl
from tests.support.pages import ROOT
from tests.support.running import envbridge, wait_until

pytestmark = pytest.mark.heavy

RESPONSES = [path for path in sorted(golden.FRAMES.glob("*.bin")) if not path.stem.startswith(("hello", "tick"))]


@pytest.mark.parametrize("lane", cpp.LANES)
def test_the_box2d_example_passes_the_check(lane):
    report = check(launch=[str(cpp.build() / "envbridge_lander"), "4", lane], steps=150)
    assert report.passed, str(report)
    assert not report.names("warn"), str(report)


def test_the_box2d_example_learns_to_land(tmp_path):
    game = f"'{cpp.build() / 'envbridge_lander'}' 32"
    options = ["--algo", "ars", "--no-center", "--no-tensorboard", "--steps", 200_000, "--out", tmp_path / "run"]
    trained = envbridge("train", "--launch", game, *options)
    assert trained.returncode == 0, trained.stderr
    result = bridge.evaluate(bridge.load_policy(tmp_path / "run" / "policy.npz"), launch=game, episodes=32, seed=1000)
    assert np.mean([episode.info["is_success"] for episode in result.episodes]) >= 0.75


@pytest.mark.parametrize("arguments", [{"transport": "grpc", "poll": 1}, {"transport": "tcp", "settling": 2}], ids=str)
def test_arenas_masks_and_deaths_pass_the_check(arguments):
    report = check(launch=cpp.program("brawl", **arguments), steps=100)
    assert report.passed, str(report)


def test_the_field_numbers_are_the_schemas():
    script = runpy.run_path(str(ROOT / "scripts" / "cpp_schema.py"))
    assert script["HEADER"].read_text() == script["header"](), "run `make generate`"


def decode(frames, **arguments):
    result = subprocess.run(cpp.program("decode_frames", **arguments), input=b"".join(frames), capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout.decode().splitlines()


def with_every_seed(fields):
    """The SDK reads an empty list of seeds as no seed for each id."""
    for seeds, ids in (("seeds", "ids"), ("arena_seeds", "arenas")):
        if fields.get(seeds) == []:
            fields[seeds] = ["-1"] * len(fields[ids])
    return fields


def test_the_golden_frames_decode_the_same():
    decoded = decode(path.read_bytes() for path in RESPONSES)
    assert len(RESPONSES) >= 19
    for path, line in zip(RESPONSES, decoded, strict=True):
        expected = json.loads(path.with_suffix(".json").read_bytes(), object_hook=with_every_seed)
        assert json.loads(line) == expected, path.name


def test_the_golden_simulator_says_the_golden_hello(server):
    with cpp.connected(server, "golden_simulator"), bridge.Fleet(server) as fleet:
        said = golden.plain_spec(fleet.spec)
    expected = json.loads((golden.FRAMES / "hello.json").read_bytes())
    assert said == {**expected, "instance_id": said["instance_id"], "launch_index": None, "capabilities": [1, 2, 4, 11]}


def test_damaged_frames_never_make_the_decoder_misread_memory():
    chance, frames = random.Random(0), []
    for path in RESPONSES * 150:
        frame = bytearray(path.read_bytes())
        size, attached = struct.unpack_from("<II", frame)
        frame[8 + chance.randrange(size)] = chance.choice([0, 0x7F, 0x80, 0xFF, chance.randrange(256)])
        cut = chance.choice([0, 0, chance.randrange(size + attached)])
        message, attachment = frame[8 : len(frame) - cut][:size], frame[8 : len(frame) - cut][size:]
        frames.append(struct.pack("<II", len(message), len(attachment)) + message + attachment)
    verdicts = decode(frames, sound=1)
    assert len(verdicts) == len(frames)
    assert {"sound", "its bytes are not a protobuf message", "a tensor points past the end of the attachment"} <= {
        *verdicts
    }


def histories(update):
    """Each agent's and arena's rows, in order. How rows are grouped into events is up to the client."""
    found = {}
    for rows in update.events:
        is_agents = hasattr(rows, "behavior")
        arrays = [*rows.columns, rows.completions, rows.first]
        arrays += (
            [rows.rewards, rows.total_rewards, rows.asking, *rows.mask_columns] if is_agents else [rows.team_rewards]
        )
        for row, number in enumerate(rows.ids.tolist()):
            owner = (rows.behavior.name if is_agents else "arena", number)
            found.setdefault(owner, []).append(
                [*(one[row].tolist() for one in arrays), info_of_row(rows.info_columns, row)]
            )
    return found


def frames_received(server, monkeypatch):
    """A list that gets the message and the attachment's size of each frame that the one simulator sends from now on."""
    link = wait_until(lambda: server.pool.connections, "a connection")[0].link
    receive = link.receive
    frames = []

    def listening(timeout):
        frame = receive(timeout)
        if frame is not None:
            frames.append((frame[0], len(frame[1])))
        return frame

    monkeypatch.setattr(link, "receive", listening)
    return frames


def is_planned(message):
    return not pb.ExchangeRequest.FromString(message).HasField("tick")


def play_brawl(server, mode):
    chance = np.random.default_rng(0)
    with bridge.Fleet(server, autoreset_mode=mode, parameters={"prize": 3}, on_masked="pass") as fleet:
        told = [histories(fleet.reset(seed=0))]
        for step in range(200):
            actions = {name: chance.integers(3, size=fleet.capacity(name)) for name in ("knight", "archer")}
            alone = [agent for agent in range(4, 9) if fleet.snapshot("knight").live[agent]]
            chosen = Selection({"knight": alone[:1]}, [step % 2])
            seeded = Selection(chosen.agents, chosen.arenas, {"knight": [0] * len(alone[:1])}, [step])
            extra = {3: {"truncate": chosen}, 8: {"reset": seeded}}.get(step % 11, {})
            told.append(histories(fleet.step(actions, **extra)))
            if mode == "disabled" and step % 3 == 0 and ((ended := fleet.ended()).agents or ended.arenas):
                told.append(histories(fleet.reset_only(ended)))
            if step % 70 == 69:
                told.append(histories(fleet.reset(seed=step if step < 100 else None)))
    return told


@pytest.mark.parametrize(
    ("mode", "settling", "lane"),
    [
        ("next_step", 0, "shm"),
        ("same_step", 0, "grpc"),
        ("disabled", 0, "tcp"),
        ("next_step", 2, "tcp"),
        ("same_step", 2, "shm"),
    ],
)
def test_the_lifecycle_equals_the_python_clients(server, serve, monkeypatch, mode, settling, lane):
    serve(Brawl(settling))
    expected = play_brawl(server, mode)
    other = bridge.Server("127.0.0.1:0")
    with cpp.connected(other, "brawl", lane, settling=settling):
        frames = frames_received(other, monkeypatch)
        found = play_brawl(other, mode)
    assert {is_planned(message) for message, _ in frames} == {True, False}
    for number, (one, reference) in enumerate(zip(found, expected, strict=True)):
        assert one == reference, f"update {number}"
    reasons = {row[-1].get("end_reason") for update in found for rows in update.values() for row in rows}
    assert reasons == {None, "removed", "reset_by_simulator"}


def echo_actions(envs):
    envs.action_space.seed(0)
    return {**envs.action_space.sample(), "real": np.array([[0.1, -1 / 3], [1e-7, 70000], [2049.0, -0.0]])}


@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
@pytest.mark.parametrize(
    ("lane", "side", "options"),
    [*[(lane, 800, {"no_text": no_text}) for lane in cpp.LANES for no_text in (0, 1)], ("tcp", 2, {"poll": 1})],
)
def test_every_kind_of_space_goes_there_and_back(server, monkeypatch, lane, side, options):
    with cpp.connected(server, "echo", lane, side=side, **options), bridge.VectorEnv(server) as envs:
        assert next(iter(server.pool.connections)).link.lane == lane
        space = envs.single_observation_space
        assert space["action"] == envs.single_action_space
        assert space["single"] == spaces.Box(np.float32([-1, -2]), np.float32([1, np.inf]))
        assert space["half"] == spaces.Box(-1.5, 65504, (2,), np.float16)
        assert space["huge"] == spaces.Box(0, 2**64 - 1, (), np.uint64)
        frames = frames_received(server, monkeypatch)
        envs.reset(options={"echo": 7})
        actions = echo_actions(envs)
        seen, rewards, *_, info = envs.step(actions)
    assert is_planned(frames[1][0]) == bool(options.get("no_text"))
    np.testing.assert_equal(seen["action"], actions)
    for name, dtype in (("single", np.float32), ("half", np.float16)):
        assert seen[name].tobytes() == actions["real"].astype(dtype).tobytes()
    assert seen["huge"].tolist() == [2**64 - 1, 2**64 - 2, 2**64 - 3]
    pixels = seen["camera"].reshape(3, -1)
    assert ([1, 11, 21] + actions["a/b"][0] == pixels[:, :-1].T).all()
    assert (pixels[:, -1] == 255).all()
    np.testing.assert_equal((rewards, info["real"]), (actions["real"][:, 0], actions["real"]))


@pytest.mark.parametrize("lane", cpp.LANES)
def test_images_are_compressed_without_loss(server, lane, monkeypatch):
    with cpp.connected(server, "echo", lane, side=100, compress=1), bridge.VectorEnv(server) as envs:
        frames = frames_received(server, monkeypatch)
        seen, _ = envs.reset()
    assert seen["camera"].reshape(3, -1).tolist() == [[shade] * 29999 + [255] for shade in (1, 11, 21)]
    assert seen["huge"][0] == 2**64 - 1
    assert 0 < max(size for _, size in frames) < 2000


def test_a_planned_tick_says_which_rows_have_an_info_key(server, monkeypatch):
    with cpp.connected(server, "echo", "shm", no_text=1), bridge.VectorEnv(server) as envs:
        envs.reset(options={"echo": 7})
        frames = frames_received(server, monkeypatch)
        *_, info = envs.step(envs.action_space.sample())
    assert is_planned(frames[0][0])
    assert (info["options"][0], info["_options"].tolist()) == (7, [True, False, False])
    assert (info["fog"].tolist(), info["wind"].tolist()) == ([False] * 3, [0.5] * 3)


def test_parameters_options_labels_pictures_and_release(server):
    with cpp.connected(server, "echo", label="lab"):
        with bridge.Fleet(
            server, labels={"site": "lab", "kind": "echo"}, parameters={"fog": True, "map": "moor"}
        ) as fleet:
            sent = [1, -2.5, "é", None, {"deep": [True]}, np.arange(4, dtype=np.int16).reshape(2, 2)]
            (rows,) = fleet.reset(options={"echo": sent, "unknown": 1}).agents()
            np.testing.assert_equal(rows.info["options"][0], sent)
            assert rows.info["_options"].tolist() == [True, False, False]
            assert [rows.info[key][0] for key in ("fog", "wind", "map", "releases")] == [True, 0.5, "moor", 0]
            assert fleet.render("ansi") == ["one", "two", "three"]
            assert fleet.render("rgb_array")[0].tolist() == [[[1, 2, 3], [4, 5, 6]]]
        with bridge.Fleet(server) as fleet:
            (rows,) = fleet.reset().agents()
            assert [rows.info[key][0] for key in ("fog", "map", "releases")] == [False, "desert", 1]


def test_an_info_key_that_a_learner_acts_on_keeps_its_meaning(server):
    rules = {"autoreset_mode": "same_step", "max_episode_steps": 1}
    with cpp.connected(server, "faulty", fault="own_keys"), bridge.VectorEnv(server, **rules) as envs:
        envs.reset()
        with pytest.warns(UserWarning, match="so it is 'simulator_final_obs'"):
            *_, info = envs.step(np.zeros((2, 2)))
    assert info["final_obs"][1]["place"].tolist() == [1, 1]
    assert info["simulator_final_obs"].tolist() == [1, 1]


MISTAKES = {
    "nan": "the reward of agent 1 of behavior 'agent' is -?nan",
    "infinite": "the reward of agent 1 .* is inf",
    "flt_max": "the reward of agent 1 .* is -3.4",
    "unset_reward": "the reward of agent 1 .* must be set",
    "last_reward": "the last reward of agent 0 .* is -?nan",
    "completion": "for agent 0 is not a Completion",
    "uneven": "'place' in the observation of behavior 'agent' takes 2 values, but agent 0 wrote 3",
    "short_batch": "takes 2 rows of 2 values, but the batch wrote 3 values",
    "long_batch": "but the batch wrote 100000 values",
    "overflow": "a value that uint8 cannot hold",
    "fraction": "a value that uint8 cannot hold",
    "reserve": "is uint8, but was written as float64",
    "key": "has no key '/place'; it has 'place'",
    "action_type": "the action of behavior 'agent' is float32, but was read as float64",
    "no_act": "must override act or act_batch",
    "tensor": r"a tensor of float32 \[3\] has 1 bytes",
    "huge_tick": "is past the limit of 65536",
    "full": "no slot is free",
    "absent": "agent 5 of behavior 'agent' is not there",
    "parameter": "there is no parameter 'gravity'",
    "seconds": "given -1 as the seconds",
    "extra_step": "with no step asked for",
    "poll_inside": "a callback called the Client",
    "fail": "the level did not load",
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_reported_and_not_sent(mistake):
    server = bridge.Server("127.0.0.1:0", max_frame_bytes=2**16)
    with cpp.connected(server, "faulty", "shm", cpp.FAILED, fault=mistake), bridge.VectorEnv(server) as envs:
        envs.reset()
        assert envs.step(np.zeros((2, 2)))[0]["place"].tolist() == [[0, 1], [1, 1]]
        with pytest.raises(errors.SimulatorError, match=MISTAKES[mistake]):
            envs.step(np.zeros((2, 2)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"fault": "no_space"}, "the observation of behavior 'agent' has no space"),
        ({"fault": "no_capacity"}, "the capacity of behavior 'agent' is 0"),
        ({"fault": "bounds"}, "one of each for every element"),
        ({"fault": "roster"}, "each seat names one behavior"),
        ({"fault": "same_names"}, "the server refused this simulator: Hello is not valid: two behaviors"),
        ({"transport": "pigeon"}, "the transport must be auto, grpc, tcp or shm"),
        ({"transport": "grpc"}, "is an address of the tcp lane"),
        ({"address": "127.0.0.1"}, "is not an address"),
        ({"address": "tcp://127.0.0.1:65536"}, "is not an address"),
        ({"token": "é"}, "printable ASCII"),
        ({"tls_ca": "missing.pem"}, "cannot read the TLS certificates in missing.pem"),
    ],
    ids=str,
)
def test_a_bad_declaration_or_option_is_named(server, arguments, message):
    with cpp.running(cpp.program("faulty", **{"address": server.tcp_address, **arguments}), cpp.FAILED) as process:
        pass
    assert message in process.output
