"""A report says what was played, and gives away no secret."""

import hashlib
import inspect
import shlex
from pathlib import Path

import pytest

import bridge
from bridge.client import Parameter
from bridge.evaluation import make_report, redaction
from bridge.evaluation.redaction import command_without_secrets
from tests.support import seeded_worlds
from tests.support.running import sim
from tests.support.seeded_worlds import Dice, Duel, ones


def test_a_report_names_every_policy_and_simulator(server, serve):
    for _ in range(2):
        serve(Duel(2), labels={"host": "a"})
    opponent = "tests.support.seeded_worlds:zeros"
    evaluation = bridge.evaluate(ones, server, episodes=1, policies={"blue": opponent}, baseline="random")
    played = make_report(evaluation)["provenance"]
    assert [(one["role"], one["name"], one["source"], one["sha256"]) for one in played["policies"]] == [
        ("policy", None, "tests.support.seeded_worlds:ones", sha256(inspect.getsource(ones).encode())),
        ("opponent", "blue", opponent, sha256(Path(seeded_worlds.__file__).read_bytes())),
        ("baseline", None, "random", None),
    ]
    (simulator,) = played["simulators"]
    assert (simulator["name"], simulator["labels"], simulator["arenas"]["count"]) == ("Duel", {"host": "a"}, 2)
    assert simulator["behaviors"][0]["action_space"] == "Discrete(3)"
    assert (played["envbridge_version"], played["launch"]) == (bridge.__version__, None)


def sha256(contents):
    return hashlib.sha256(contents).hexdigest()


def licensed(copies=1, api_key="", level=0):
    world = Dice(copies)
    world.parameters = {"api_key": Parameter(api_key), "level": Parameter(level), **world.parameters}
    return world


def test_no_file_holds_a_secret_of_the_launch_command(tmp_path):
    launch = sim(f"{__name__}:licensed", "--arg", "api_key=hunter two", "--arg", "level=3", "--label", "token=hunter")
    evaluation = bridge.evaluate(ones, launch=launch, episodes=1, out=tmp_path)
    assert "--arg api_key=*** --arg level=3" in evaluation.provenance["launch"]
    assert evaluation.provenance["simulators"][0]["parameters"]["level"] == 3
    assert [b"hunter" in path.read_bytes() for path in tmp_path.iterdir()] == [False] * 3


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("game --token hunter2 --fast", "game --token *** --fast"),
        ("game '--db-password=hunter 2'", "game --db-password=***"),
        ("game -apiKey 'hunter 2'", "game -apiKey ***"),
        ("env AWS_SECRET_ACCESS_KEY=hunter2 game", "env AWS_SECRET_ACCESS_KEY=*** game"),
        ("game https://me:hunter2@example.org/a", "game 'https://***@example.org/a'"),
        ("game 'url=https://example.org/?a=1&sig=hunter2&b=2'", "game 'url=https://example.org/?a=1&sig=***&b=2'"),
        ("sh -c 'TOKEN=hunter2 game --secret \"a b\" -v'", "sh -c 'TOKEN=*** game --secret *** -v'"),
        ("""game '{"password": "hunter2", "n": 1}'""", """game '{"password": ***, "n": 1}'"""),
        ("game -H 'Authorization: Bearer hunter2'", "game -H 'Authorization: ***'"),
        ("game the-servers-own", "game '***'"),
        ("game --max-tokens 5 has_key=true monkey=a --auth --fast", None),
    ],
)
def test_secrets_are_hidden_in_a_command(monkeypatch, typed, shown):
    monkeypatch.setattr(redaction, "join_command", shlex.join)
    assert command_without_secrets(shlex.split(typed), ["the-servers-own"]) == (shown or typed)
