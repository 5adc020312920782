"""A lost simulator costs only its own episodes."""

import subprocess
import weakref

import numpy as np
import pytest

import bridge
from bridge import errors
from tests.support.counting import zeros
from tests.support.raw import RawClient, hello
from tests.support.running import sim
from tests.support.systems import interpreter_of

COUNTER = "tests.support.counting:Counter"


@pytest.mark.parametrize(("mode", "lane"), [("next_step", "grpc"), ("same_step", "tcp"), ("disabled", "shm")])
def test_killing_one_of_four_truncates_only_its_episodes(server, mode, lane):
    programs = server.launch(sim(COUNTER, copies=2, transport=lane), 4)
    envs = bridge.VectorEnv(server, autoreset_mode=mode)
    envs.set_parameters({"length": 6}, simulator=2)
    envs.reset(seed=0)
    for _ in range(3):
        envs.step(zeros(envs))
    interpreter_of(programs[2].pid).kill()
    observations, rewards, terminated, truncated, info = envs.step(zeros(envs))

    lost = np.isin(np.arange(8), [4, 5])
    assert truncated.tolist() == info["_end_reason"].tolist() == lost.tolist()
    assert not terminated.any()
    assert set(info["end_reason"][lost]) == {"simulator_lost"}
    assert rewards.tolist() == (10 * ~lost).tolist()
    finals = np.stack(info["final_obs"][lost]) if mode == "same_step" else observations[lost]
    assert finals.tolist() == [[0, 1, 3], [1, 1, 3]]
    assert observations[~lost, 2].tolist() == [4] * 6

    if mode == "disabled":
        observations, _ = envs.reset(options={"reset_mask": lost})
    elif mode == "next_step":
        observations, rewards, *_ = envs.step(zeros(envs))
        assert rewards.tolist() == (10 * ~lost).tolist()
    assert observations[lost, 2].tolist() == [0, 0]
    # The replacement has the lost one's parameters, and the others were never reset.
    for _ in range(6):
        observations, _, terminated, truncated, _ = envs.step(zeros(envs))
    assert (terminated.nonzero()[0].tolist(), truncated.any()) == ([4], False)
    assert observations[~lost, 1].tolist() == [1] * 6
    assert [program.restarts for program in programs] == [0, 0, 1, 0]


def test_a_gym_env_goes_on_after_a_crash_until_the_restarts_run_out():
    with bridge.GymEnv(launch=sim("tests.support.counting:Failing", "--arg", "how=crash"), max_restarts=1) as env:
        env.reset()
        steps = [env.step(0) for _ in range(3)]
        assert [step[3] for step in steps] == [False, False, True]
        assert steps[-1][4] == {"end_reason": "simulator_lost"}
        env.reset()
        env.step(0), env.step(0)
        with pytest.raises(errors.SimulatorExitedError, match=r"(?s)code 9.*about to crash.*max_restarts"):
            env.step(0)


def test_only_a_simulator_with_the_same_spec_and_labels_takes_a_lost_ones_place(server):
    def start(*options, copies=1):
        return subprocess.Popen(sim(COUNTER, "--connect", server.tcp_address, *options, copies=copies))

    processes = [start("--label", "map=dust")]
    try:
        envs = bridge.VectorEnv(server)
        envs.reset()
        processes += [start("--label", "map=ice"), start("--label", "map=dust", copies=2)]
        others = [bridge.Fleet(server, labels={"map": name}) for name in ("ice", "dust")]
        for fleet in others:
            fleet.close()
        processes[0].kill()
        processes.append(start("--label", "map=dust"))
        assert envs.step(zeros(envs))[3].tolist() == [True]
        assert envs.fleet.members[0].connection.labels == {"map": "dust"}
        assert envs.step(zeros(envs))[0].shape == (1, 3)
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_waiting_for_a_replacement_has_a_deadline():
    with bridge.Server("127.0.0.1:0", connect_timeout=0.3) as server:
        with RawClient(server) as client:
            client.greet(hello())
            fleet = bridge.Fleet(server)
        with pytest.raises(errors.SimulatorLostError, match="No simulator with the same spec and labels"):
            fleet.reset()


@pytest.mark.parametrize("mode", ["disabled", "next_step"])
def test_a_replacement_gets_the_seeds_of_the_step_that_was_lost(server, mode):
    programs = server.launch(sim(COUNTER, "--arg", "length=2", "--expose", "seeds", copies=2), 2)
    with bridge.Fleet(server, autoreset_mode=mode) as fleet:
        fleet.reset(seed=0)
        for _ in range(2):
            fleet.step({"agent": np.zeros(4, np.int64)})
        interpreter_of(programs[1].pid).kill()
        seeds = np.array([70, 72])
        actions = np.zeros(2, np.int64)
        fleet.send({"agent": actions}, reset=bridge.Selection({"agent": [0, 2]}, seeds={"agent": seeds}))
        # Both arrays are the caller's again.
        seeds[:] = 0
        held = weakref.ref(actions)
        del actions
        assert held() is None
        assert fleet.recv().restarted == [1]
        assert fleet.call("seeds") == [[70, 1], [70, 1], [72, None], [72, None]]
