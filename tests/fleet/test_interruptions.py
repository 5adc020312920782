"""Ctrl-C can come between any two lines. The environment then asks for a reset, and that reset works."""

import pytest

import bridge
from bridge import errors
from tests.support.counting import Counter, zeros
from tests.support.running import sim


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
    interrupt_after(env.fleet, "step_every_slot")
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
