"""Ctrl-C can come between any two lines. The environment then asks for a reset, and that reset works."""

import contextlib
import threading

import pytest

import bridge
from bridge import errors
from tests.support import flaky
from tests.support.counting import Counter, zeros
from tests.support.interrupts import interrupted, lines_of
from tests.support.running import sim, wait_until


def interrupt_after(owner, name):
    """The next call that returns something loses it to a Ctrl-C."""
    usual = getattr(owner, name)

    def interrupted(*arguments):
        if usual(*arguments) is not None:
            delattr(owner, name)
            raise KeyboardInterrupt

    setattr(owner, name, interrupted)


@pytest.mark.parametrize("lane", ["grpc", "shm"])
def test_a_tick_that_is_lost_to_an_interrupt_is_not_waited_for(lane):
    launch = sim("tests.support.counting:Counter", transport=lane)
    with bridge.VectorEnv(launch=launch, reset_timeout=None, max_restarts=0, parameters={"length": 1}) as envs:
        envs.reset()
        interrupt_after(envs.fleet.members[0].connection.link, "receive")
        with pytest.raises(KeyboardInterrupt):
            envs.step(zeros(envs))
        assert envs.reset()[0][:, 2].tolist() == [0]
        assert envs.step(zeros(envs))[2].tolist() == [True]


@pytest.mark.parametrize("kind", [bridge.GymEnv, bridge.VectorEnv])
def test_an_env_does_not_step_on_when_it_lost_a_step_that_the_fleet_finished(server, serve, kind):
    serve(Counter())
    env = kind(server)
    env.reset()
    interrupt_after(env.fleet, "step_as_slot_rows")
    with pytest.raises(KeyboardInterrupt):
        env.step(zeros(env))
    with pytest.raises(errors.UsageError, match=r"KeyboardInterrupt; call reset\(\)"):
        env.step(zeros(env))
    env.reset()
    assert env.step(zeros(env))[1] == 10


def test_parameters_outlast_an_interrupted_attempt_to_send_them(server, serve):
    simulator = serve(Counter())
    fleet = bridge.Fleet(server)
    fleet.reset()
    fleet.send({"agent": [0]})
    fleet.set_parameters({"length": 7})
    interrupt_after(fleet.members[0].connection, "receive")
    with pytest.raises(KeyboardInterrupt):
        fleet.reset()
    fleet.reset()
    assert simulator.parameter("length") == 7


CORE = ["fleet", "server"]


def test_after_ctrl_c_at_any_line_of_a_step_no_reward_is_dropped_silently(server, serve):
    server.pool.max_restarts = 0
    serve(Counter(), redial=True, connect_timeout=0)
    fleet = bridge.Fleet(server)
    fleet.reset()

    def step():
        return fleet.step({"agent": [0]})

    for place in lines_of(step, CORE):
        fleet.reset()
        if interrupted(step, place.__eq__, CORE):
            with contextlib.suppress(errors.UsageError):
                # Unless it asks for a reset, the interrupted step was never taken.
                assert step().agents()[0].observations[0, 2] == 1, place


@pytest.mark.slow
def test_after_ctrl_c_at_any_line_of_a_fleets_life_its_simulator_is_free(server, serve):
    server.pool.max_restarts = 0
    simulator = serve(Counter(), redial=True, connect_timeout=0)
    fleets = []

    def live():
        fleets.append(bridge.Fleet(server, parameters={"length": 5}))
        fleets[0].reset()
        fleets[0].set_parameters({"length": 7})
        fleets[0].send({"agent": [0]})
        # Ctrl-C before the first line of `close` leaves it to the garbage collector.
        fleets.pop().close()

    for place in lines_of(live, CORE):
        interrupted(live, place.__eq__, CORE)
        if fleets:
            fleets.pop().close()
        with bridge.Fleet(server) as fleet:
            fleet.reset()
            assert simulator.parameter("length") == 1000, place


@pytest.mark.slow
def test_after_ctrl_c_at_any_line_of_a_replacement_a_reset_works(server, serve):
    server.pool.max_restarts = 10**6
    serve(Counter(), redial=True, connect_timeout=0)
    fleet = bridge.Fleet(server, parameters={"length": 1})
    fleet.reset()
    usual = lines_of(lambda: fleet.step({"agent": [0]}), CORE)

    def lose():
        fleet.reset()
        fleet.members[0].connection.link.close()

    lose()
    for place in lines_of(lambda: fleet.step({"agent": [0]}), CORE):
        if place not in usual:
            restarts = fleet.simulators[0].restarts
            lose()
            interrupted(lambda: fleet.step({"agent": [0]}), place.__eq__, CORE)
            fleet.reset()
            assert fleet.step({"agent": [0]}).agents()[0].terminated.all(), place
            assert fleet.simulators[0].restarts <= restarts + 1, place


def test_ctrl_c_uses_up_no_restart_of_a_launched_simulator(server, tmp_path):
    server.pool.max_restarts = 0
    (program,) = server.launch(flaky.command_for(tmp_path))
    for _ in range(3):
        with bridge.Fleet(server) as fleet:
            interrupt_after(fleet.members[0].connection.link, "receive")
            with pytest.raises(KeyboardInterrupt):
                fleet.reset()
    assert (program.restarts, server.stats().restarts) == (0, 0)


def test_launched_simulators_do_not_pile_up_on_a_shared_server(server, tmp_path):
    def run_cell():
        bridge.Fleet(server, launch=flaky.command_for(tmp_path)).close()

    def running():
        return [program for program in server.pool.launcher.programs if not program.has_exited]

    for _ in range(2):
        run_cell()
    assert len(running()) == 1
    for place in lines_of(run_cell, ["launching/launcher.py"])[::4]:
        interrupted(run_cell, place.__eq__, CORE)
        assert len(running()) <= 1, place


@pytest.mark.parametrize("lane", ["grpc", "shm"])
def test_closing_from_another_thread_ends_the_wait_and_frees_the_simulator(server, serve, lane):
    gate = threading.Event()
    simulator = serve(Counter(), lane)
    fleet = bridge.Fleet(server)
    fleet.reset()
    simulator.act = lambda agent, action: gate.wait()
    closer = threading.Thread(target=lambda: wait_until(lambda: fleet.simulators[0].is_busy) and fleet.close())
    closer.start()
    with pytest.raises(errors.UsageError, match="the environment is closed"):
        fleet.step({"agent": [0]})
    closer.join()
    gate.set()
    assert bridge.Fleet(server).reset().agents()[0].observations.tolist() == [[0, 2, 0]]


def test_closing_from_another_thread_ends_the_wait_for_a_replacement(server, serve):
    serve(Counter())
    fleet = bridge.Fleet(server)
    fleet.members[0].connection.link.close()
    closer = threading.Thread(target=lambda: wait_until(lambda: fleet.simulators[0].is_lost) and fleet.close())
    closer.start()
    with pytest.raises(errors.UsageError, match="the environment is closed"):
        fleet.reset()
    closer.join()
