"""The same episodes on one simulator, on several, through a crash, on Ray, and across a network."""

import importlib.util
import json
import shlex
import subprocess
import sys

import numpy as np
import psutil
import pytest
import trustme

import bridge
from bridge.evaluation import read_report
from tests.evaluation.test_journal import episodes_in
from tests.support.ars_policies import FOLDER, TASKS, ars_file, local_returns
from tests.support.namespaces import run_offline
from tests.support.running import ENVBRIDGE, envbridge, require, sim, wait_until
from tests.support.seeded_worlds import rewards_of

pytestmark = pytest.mark.heavy

EPISODES = 6
WORLDS = "tests.support.seeded_worlds"


def returns_in(path):
    return [episode["return"] for episode in json.loads(path.read_text())["episodes"]]


@pytest.mark.parametrize(("name", "env_id"), TASKS)
def test_one_simulator_equals_a_local_loop(tmp_path, name, env_id):
    options = ["--launch", shlex.join(sim(f"gym:{env_id}")), "--episodes", 10, "--seed", 0, "--json", "out.json"]
    result = envbridge("eval", ars_file(name), *options, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert returns_in(tmp_path / "out.json") == local_returns(name, env_id)
    mean = json.loads((tmp_path / "out.json").read_text())["mean_return"]
    assert mean == pytest.approx(np.mean(local_returns(name, env_id)))


@pytest.mark.parametrize(("name", "env_id"), TASKS)
def test_four_simulators_and_one_killed_in_mid_run(server, name, env_id):
    policy, killed = ars_file(name), []
    server.launch(sim(f"gym:{env_id}"), 4)
    calm = bridge.evaluate(policy, server, episodes=EPISODES, simulators=4)
    assert [one.return_ for one in calm.episodes] == local_returns(name, env_id)[:EPISODES]
    assert len({one.simulator for one in calm.episodes}) == 4

    def kill_one(progress):
        if progress.steps_under_way > 400 and not killed:
            killed.append(next(one for one in psutil.Process().children() if f"gym:{env_id}" in one.cmdline()))
            killed[0].kill()

    upset = bridge.evaluate(policy, server, episodes=EPISODES, simulators=4, on_progress=kill_one)
    assert (calm.retries, upset.retries) == (0, 1)
    for one, other in zip(calm.episodes, upset.episodes, strict=True):
        assert {**vars(one), "simulator": "", "retries": 0} == {**vars(other), "simulator": "", "retries": 0}


def without_addresses(report):
    episodes = [{**episode, "simulator": ""} for episode in report["episodes"]]
    return {**report, "created": "", "wall_seconds": 0, "episodes": episodes}


@pytest.mark.timeout(300)
def test_a_run_that_is_killed_at_random_moments_resumes_to_the_unbroken_report(tmp_path):
    launch = shlex.join(sim("gym:CartPole-v1", copies=20))
    arguments = ["eval", "random", "--launch", launch, "--episodes", "80", "--baseline", "random", "--resume", "--out"]
    assert envbridge(*arguments, tmp_path / "unbroken").returncode == 0
    whole = (tmp_path / "unbroken" / "journal.jsonl").stat().st_size
    journal = tmp_path / "killed" / "journal.jsonl"
    slowly = ["--pace", "2"]
    # Each kill comes when the journal has reached a random size, at whatever the run is doing then.
    for size in sorted(np.random.default_rng(0).uniform(0, 0.8 * whole, 4)):
        with subprocess.Popen([*ENVBRIDGE, *arguments, journal.parent, *slowly], stdout=subprocess.DEVNULL) as run:
            before = journal.stat().st_size if journal.exists() else 0
            least = max(size, before)
            wait_until(lambda least=least: journal.exists() and journal.stat().st_size > least)
            run.kill()
        assert run.returncode != 0
    assert envbridge(*arguments, journal.parent).returncode == 0
    found, expected = (read_report(tmp_path / name / "report.json") for name in ("killed", "unbroken"))
    assert without_addresses(found.pop("baseline")) == without_addresses(expected.pop("baseline"))
    assert without_addresses(found) == without_addresses(expected)
    # No episode is there twice.
    assert episodes_in(journal.read_bytes()) == 160


ON_RAY = """
import glob, json, os, shlex, subprocess, sys
import pytest, ray
import bridge
from tests.evaluation.test_journal import episodes_in
from tests.support.running import ENVBRIDGE, sim, wait_until
from tests.support.seeded_worlds import broken, ones

address = ray.init(num_cpus=2, include_dashboard=False).address_info["gcs_address"]
for name, (path, env_id) in json.loads(sys.argv[1]).items():
    options = ["--launch", shlex.join(sim(f"gym:{env_id}")), "--episodes", sys.argv[2], "--json", f"{name}.json"]
    subprocess.run([*ENVBRIDGE, "eval", path, "--ray", address, *options], check=True)

def kills_its_worker_once(observations):
    # Nothing is played until two workers hold episodes.
    open(f"{os.getpid()}.worker", "w").close()
    wait_until(lambda: len(glob.glob("*.worker")) > 1)
    if 2 in observations[:, 0] and not os.path.exists("killed"):
        open("killed", "w").close()
        os._exit(9)
    return ones(observations)

dice = sim("tests.support.seeded_worlds:CrashingDice", copies=2)
found = bridge.evaluate(kills_its_worker_once, launch=dice, ray=address, steps=50, baseline=ones)
bridge.evaluation.write_json(bridge.evaluation.make_report(found), "dice.json")
with pytest.raises(bridge.errors.UsageError, match="the policy raised ValueError"):
    bridge.evaluate(broken, launch=dice, ray=address, episodes=1)

duel = dict(launch=sim("tests.support.seeded_worlds:Duel", copies=2), episodes=3, out="duel", resume=True)
local = bridge.tournament([ones, "random"], **duel)
lines = open("duel/journal.jsonl").readlines()
open("duel/journal.jsonl", "w").write("".join(lines[:3]) + lines[3][:50])
resumed = bridge.tournament([ones, "random"], ray=address, workers=1, **duel)
assert resumed.ratings == local.ratings
for pairing, games in local.games.items():
    assert [one.team_returns for one in resumed.games[pairing]] == [one.team_returns for one in games]
after = open("duel/journal.jsonl").readlines()
assert (after[:3], episodes_in("".join(after).encode())) == (lines[:3], 6)
assert ray.is_initialized()
"""


@pytest.mark.timeout(600)
def test_on_ray(tmp_path):
    require(importlib.util.find_spec("ray"), "ray")
    tasks = {name: (str(FOLDER / f"{name}.npz"), env_id) for name, env_id in TASKS if FOLDER.is_dir()}
    result = run_offline([sys.executable, "-c", ON_RAY, json.dumps(tasks), EPISODES], cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    for name, (_, env_id) in tasks.items():
        assert returns_in(tmp_path / f"{name}.json") == local_returns(name, env_id)[:EPISODES]
    dice = json.loads((tmp_path / "dice.json").read_text())
    assert returns_in(tmp_path / "dice.json") == [sum(rewards_of(seed)) for seed in range(8)]
    assert (dice["episodes"][2]["retries"], dice["baseline"]["pairs"], dice["baseline"]["mean_difference"]) == (1, 8, 0)


# The script runs in one private namespace and makes a second. A veth pair is all that either can reach.
ACROSS_A_NETWORK = """
set -eu
unshare --net sleep 600 &
far=$!
while [ "$(readlink /proc/$far/ns/net)" = "$(readlink /proc/self/ns/net)" ]; do sleep 0.05; done
there="nsenter --net=/proc/$far/ns/net"
ip link add near type veth peer name far netns $far
ip address add 10.77.0.1/24 dev near && ip link set near up
$there ip address add 10.77.0.2/24 dev far && $there ip link set far up

ENVBRIDGE_TOKEN=right "$@" eval $WORLDS:ones --episodes 5 --json out.json --connect-timeout 300 \\
    --listen 10.77.0.1:9630 --tls-cert certificate.pem --tls-key key.pem &
evaluation=$!
play="sim $WORLDS:CrashingDice --connect $ADDRESS --tls-ca ca.pem --connect-timeout 300"
ENVBRIDGE_TOKEN=wrong $there "$@" $play --label guest=wrong 2> refused.txt || echo $? >> refused.txt
ENVBRIDGE_TOKEN=right $there "$@" $play --label guest=right &
wait $evaluation
"""


@pytest.mark.parametrize("address", ["10.77.0.1:9630", "tcp://10.77.0.1:9631"])
def test_a_simulator_in_another_network_namespace_over_tls(tmp_path, address):
    authority = trustme.CA()
    issued = authority.issue_cert("10.77.0.1")
    blobs = {"certificate": issued.cert_chain_pems[0], "key": issued.private_key_pem, "ca": authority.cert_pem}
    for name, blob in blobs.items():
        blob.write_to_path(tmp_path / f"{name}.pem")
    variables = {"ADDRESS": address, "WORLDS": WORLDS}
    result = run_offline(["sh", "-c", ACROSS_A_NETWORK, "sh", *ENVBRIDGE], variables, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    refusal = (tmp_path / "refused.txt").read_text()
    assert "the token is missing or wrong" in refusal
    assert refusal.split()[-1] == "3"
    assert returns_in(tmp_path / "out.json") == [sum(rewards_of(seed)) for seed in range(5)]
    for episode in json.loads((tmp_path / "out.json").read_text())["episodes"]:
        assert episode["labels"] == {"guest": "right"}
        assert "10.77.0.2" in episode["simulator"]
