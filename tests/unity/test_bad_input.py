import contextlib
import socket
import sys

import numpy as np
import pytest

from bridge.client.adapters.mlagents import communicator
from bridge.client.adapters.mlagents.brain import Brain
from bridge.client.adapters.mlagents.game import Game
from bridge.client.adapters.mlagents.sensors import Sensor
from bridge.demos.catalogue import build_target
from bridge.errors import BridgeError, ListenError, ProtocolError, UsageError
from bridge.launching.commands import join_command
from bridge.protocol.generated import mlagents_pb2 as pb
from tests.unity import player as stand_in
from tests.unity.player import Player, floats, pngs

PIXELS = np.arange(5 * 4 * 3, dtype=np.uint8).reshape(5, 4, 3)


def edited(change):
    def edit(message):
        change(message)
        return message.SerializeToString()

    return edit


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda message: b"\xff\xff\xff", "malformed message"),
        (lambda message: bytes(20_000), "past 10,000 bytes"),
        (edited(lambda message: setattr(message.header, "status", 400)), "the game quit"),
        (edited(lambda message: message.output.ClearField("announcement")), "never announced"),
        (edited(lambda message: message.output.ClearField("report")), "second game"),
        (edited(lambda message: setattr(message.output.report, "side_channels", b"short")), "malformed side channel"),
    ],
)
def test_a_bad_message_is_named(connect, monkeypatch, edit, message):
    monkeypatch.setattr(communicator, "MAX_MESSAGE_BYTES", 10_000)
    player = Player("one")
    player.edit = edit
    with pytest.raises(BridgeError, match=message):
        connect(player)


@pytest.mark.parametrize("version", ["2.0.0", "1.0.0", ""])
def test_another_version_is_named(connect, version):
    with pytest.raises(ProtocolError, match=f"version '{version}' of ML-Agents' API"):
        connect(Player("one", version))


def test_another_service_is_named(connect, monkeypatch):
    monkeypatch.setattr(stand_in, "METHOD", "/other.Service/Call")
    with pytest.raises(BridgeError, match=r"called /other\.Service/Call"):
        connect(Player("one"))


@pytest.mark.parametrize(
    ("slots", "message"), [(2, "3 agents at once, and only 2 slots"), ({"Bal": 4}, r"found only \['Ball'\]")]
)
def test_slots_must_fit_the_game(connect, slots, message):
    with pytest.raises(UsageError, match=message):
        connect(Player("balls"), slots=slots)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"slots": 0}, "--arg slots must be at least 1"),
        ({"slots.Ball": "many"}, "--arg slots must be a whole number"),
        ({"slots": 1, "slots.Ball": 2}, "not both"),
        ({"parameters.g": "low"}, "--arg parameters.g must be a finite number"),
        ({"parameters.é": 1}, "ASCII"),
        ({"time_scale": 0}, "--arg time_scale must be at least 1"),
        ({"width": 2**40}, "--arg width must be at most"),
        ({"gravity": 1}, "no argument 'gravity'"),
        ({}, "missing_game"),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(UsageError, match=message):
        build_target("mlagents:./missing_game", 1, arguments)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("print('no game here')", "(?s)did not connect as an ML-Agents game does.*no game here"),
        ("import time; time.sleep(60)", r"did not connect as an ML-Agents game does in 0\.2 s"),
    ],
)
def test_a_program_that_is_no_game_is_named(code, message):
    timeout = 0.2 if "sleep" in code else 60
    with pytest.raises(BridgeError, match=message):
        build_target(f"mlagents:{join_command([sys.executable, '-c', code])}", 1, {"start_timeout": timeout})


ONLY_ENDINGS = """
import sys
from tests.unity.player import Player

player = Player("one")

def step():
    player.pending = [(player.agents[0], player.agents[0].row(done=True))]
    player.obey(player.call(player.message().SerializeToString()))

player.step = step
player.play(sys.argv[-1])
"""


def test_a_game_whose_agents_only_end_is_named():
    program = join_command([sys.executable, "-c", ONLY_ENDINGS])
    game = Game(program, [], 0)
    with contextlib.closing(game):
        game.greet(seed=0, areas=1, seconds=None)
        with pytest.raises(BridgeError, match=r"did not ask for a decision in 0\.2 s"):
            game.reset(0.2)


def test_a_program_may_be_in_the_home_folder(monkeypatch, tmp_path):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    (tmp_path / "my game").touch()
    with pytest.raises(UsageError, match="cannot start") as refusal:
        build_target("mlagents:~/my game", 1, {})
    assert str(tmp_path / "my game") in str(refusal.value)


def test_a_port_that_is_taken_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(ListenError, match=f"127.0.0.1:{port}"):
            build_target("mlagents:", 1, {"port": port})


@pytest.mark.parametrize(
    ("first", "later", "message"),
    [
        (floats([1, 2]), floats([1, 2, 3]), r"changed its shape from \[2\] to \[3\]"),
        (floats([1, 2]), pb.Observation(shape=[2]), "sent 0 floats"),
        (pb.Observation(shape=[0]), None, "lengths above 0"),
        (pb.Observation(shape=[3, 99_999, 99_999], compression=1), None, "the limit is"),
        (pb.Observation(shape=[3, 5, 4], compression=2), None, "compression 2"),
        (pb.Observation(shape=[3, 5, 4], compression=1, pngs=b"JFIF"), None, "damaged PNG"),
        (pb.Observation(shape=[3, 5, 4], compression=1, pngs=pngs(PIXELS, ()).pngs[:50]), None, "damaged PNG"),
        (pngs(PIXELS, (3, 4, 5)), None, "a PNG 5 high and 4 wide"),
        (pngs(PIXELS, (6, 5, 4)), None, "has 6 channels, but sent PNGs with 3"),
        (pngs(PIXELS, (2, 5, 4), mapping=[0, 0, 5]), None, "the mapping"),
    ],
)
def test_a_bad_observation_is_named(first, later, message):
    with pytest.raises(ProtocolError, match=message):
        Sensor(first, "the sensor", "3.0.0").read(later or first)


@pytest.mark.parametrize(("kinds", "version"), [((2, 2, 1), "2.0.1"), ((0, 0, 0), "2.3.0-exp.1")])
def test_an_older_package_has_its_channels_last(kinds, version):
    for sent in (pngs(PIXELS, (5, 4, 3), kinds), floats(PIXELS, kinds)):
        np.testing.assert_array_equal(Sensor(sent, "the sensor", version).read(sent), PIXELS)


def test_a_row_must_fit_its_behavior():
    row = pb.Row(observations=[floats([1])], forbidden=[True])
    with pytest.raises(ProtocolError, match="nothing can act for it"):
        Brain(pb.Brain(name="Ball"), row, "3.0.0")
    brain = Brain(pb.Brain(name="Ball", actions={"branches": [3]}), row, "3.0.0")
    with pytest.raises(ProtocolError, match="3 discrete choices, but sent a mask of 1"):
        brain.mask(row)
    with pytest.raises(ProtocolError, match="has 1 sensors, but its agent 0 sent 0"):
        brain.observation(pb.Row())
