"""The adapter against real ROS nodes. test_on_rclpy.py runs these."""

import contextlib
import json
import math
import signal
import subprocess
import sys

import numpy as np
import pytest
from gymnasium import spaces
from std_msgs.msg import Bool, Float64
from std_srvs.srv import Trigger

import bridge
from bridge.client.adapters.ros2.node import RosNode
from bridge.client.adapters.ros2.simulator import Ros2Simulator
from bridge.errors import BridgeError, SimulatorError
from bridge.settings_files import read_yaml
from tests.ros2.rig import FILE, STOP, Rig
from tests.support.pages import ROOT
from tests.support.running import sim, wait_until

SCAN = FILE["observations"]["scan"]


@pytest.fixture
def rig(tmp_path):
    with contextlib.closing(Rig(tmp_path)) as rig:
        yield rig


@pytest.fixture
def connect(rig, server, serve):
    with contextlib.ExitStack() as closing:

        def connect(**changes):
            serve(Ros2Simulator(rig.file(**changes)))
            return closing.enter_context(bridge.GymEnv(server))

        yield connect


def step_until(env, action, condition):
    """Returns the steps so far, once the last one's result meets the condition."""
    steps = []
    wait_until(lambda: steps.append(env.step(action)) or condition(*steps[-1]))
    return steps


def await_stop(rig):
    wait_until(lambda: rig.commands[-1:] == [STOP], "the safe stop")


def await_listeners(rig):
    wait_until(lambda: rig.rewards.get_subscription_count() and rig.endings.get_subscription_count())


def test_an_episode_from_its_reset_to_its_safe_stop(rig, connect):
    env = connect()
    assert env.observation_space == spaces.Dict(scan=spaces.Box(-np.inf, np.inf, (2,)))
    assert env.action_space == spaces.Box(-1, 2, (1,))
    await_listeners(rig)
    rig.rewards.publish(Float64(data=1000.0))
    rig.endings.publish(Bool(data=True))
    assert env.reset()[0]["scan"].tolist() == [1, 0]
    await_stop(rig)
    assert rig.commands == [STOP]

    for _ in range(100):
        rig.rewards.publish(Float64(data=0.25))
    steps = step_until(env, [5.0], lambda observation, *_: observation["scan"][1] == 2)
    rig.rewards.publish(Float64(data=7.0))
    rig.endings.publish(Bool(data=True))
    rig.endings.publish(Bool(data=False))
    steps += step_until(env, [5.0], lambda observation, reward, terminated, *_: terminated)
    assert sum(reward for _, reward, *_ in steps) == 32
    await_stop(rig)
    assert set(rig.commands) == {STOP, 2}
    assert all(rig.stamps)
    assert env.reset()[0]["scan"].tolist() == [2, 0]


def test_a_queue_of_rewards_counts_in_its_own_episode(rig, connect):
    env = connect(reset={"settle": 0})
    await_listeners(rig)
    for _ in range(900):
        rig.rewards.publish(Float64(data=1000.0))
    env.reset()
    for _ in range(900):
        rig.rewards.publish(Float64(data=1.0))
    rig.endings.publish(Bool(data=True))
    steps = step_until(env, [1.0], lambda observation, reward, terminated, *_: terminated)
    assert sum(reward for _, reward, *_ in steps) == 900


def test_an_action_is_repeated_until_it_expires_and_then_the_safe_stop_is_sent(rig, connect):
    env = connect(action_timeout=2)
    env.reset()
    env.step([1.0])
    wait_until(lambda: 1 in rig.commands)
    await_stop(rig)
    assert rig.commands.count(1) > 1
    *_, truncated, info = env.step([2.0])
    assert truncated
    assert info["end_reason"] == "action_expired"
    assert 2 not in rig.commands


@pytest.mark.parametrize("ending", ["trainer killed", signal.SIGTERM, signal.SIGINT])
def test_the_safe_stop_is_sent_when_the_trainer_or_the_adapter_goes(rig, ending):
    code = "import bridge; env = bridge.GymEnv(listen='127.0.0.1:9700'); env.reset(); env.step([1.0]); input()"
    with (
        subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE) as trainer,
        subprocess.Popen(sim(f"ros2:{rig.file(action_timeout=600)}", "--connect", "127.0.0.1:9700")) as adapter,
    ):
        try:
            wait_until(lambda: 1 in rig.commands)
            if ending == "trainer killed":
                trainer.kill()
            else:
                adapter.send_signal(ending)
                adapter.wait()
            await_stop(rig)
        finally:
            trainer.kill()
            adapter.kill()


def test_choices_services_and_a_latched_picture(rig, connect):
    picture = {"topic": "map", "type": "sensor_msgs/Image", "fields": ["data"], "shape": [2, 3], "max_age": None}
    env = connect(
        observations={"map": picture},
        action={"fields": {}, "choices": [{}, {"twist.linear.x": 0.5}]},
        truncated={"service": "out_of_time", "type": "std_srvs/Trigger", "field": "success", "timeout": 20},
        reset={"topic": "again", "type": "std_msgs/Empty"},
        safe_stop={"service": "brake", "type": "std_srvs/SetBool", "values": {"data": True}, "timeout": 20},
    )
    assert env.action_space == spaces.Discrete(2)
    assert env.observation_space["map"] == spaces.Box(0, 255, (2, 3), np.uint8)
    assert env.reset()[0]["map"].tolist() == [[0, 1, 2], [3, 4, 5]]
    steps = step_until(env, 1, lambda observation, *_: observation["scan"].tolist() == [1, 0.5])
    assert not any(truncated for *_, truncated, _ in steps)
    rig.is_out_of_time = True
    *_, terminated, _, _ = step_until(env, 1, lambda *result: result[3])[-1]
    assert not terminated
    assert rig.commands.count(STOP) == 2


def test_clip_and_nan_replace_what_a_scanner_could_not_measure(rig, connect):
    rig.more_ranges = [math.inf, -math.inf, math.nan]
    env = connect(observations={"scan": SCAN | {"clip": [0, 8], "nan": 3}})
    assert env.reset()[0]["scan"].tolist() == [1, 0, 8, 0, 3]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda rig: setattr(rig, "is_scanning", False), "the topic scan is stale: it has had no message"),
        (lambda rig: setattr(rig, "frozen_stamp", rig.node.get_clock().now().to_msg()), "repeated one header stamp"),
        (lambda rig: setattr(rig, "more_ranges", []), "the topic scan gives 2 numbers, and gave 3"),
        (lambda rig: setattr(rig, "more_ranges", [math.inf]), "the topic scan gives inf; give it bounds in `clip`"),
        (lambda rig: rig.node.destroy_publisher(rig.rewards), "the topic reward has lost its publisher"),
    ],
)
def test_a_topic_that_goes_wrong_is_named_and_the_robot_stops(rig, connect, fault, words):
    rig.more_ranges = [1.0]
    env = connect(observations={"scan": SCAN | {"max_age": 3}})
    env.reset()
    step_until(env, [1.0], lambda *_: 1 in rig.commands)
    fault(rig)
    with pytest.raises(SimulatorError, match=words):
        step_until(env, [1.0], lambda *_: False)
    await_stop(rig)


def test_a_fault_between_two_steps_stops_the_robot_and_is_told_in_the_next(rig, connect):
    env = connect(action_timeout=600)
    env.reset()
    step_until(env, [1.0], lambda *_: 1 in rig.commands)
    rig.node.destroy_publisher(rig.rewards)
    await_stop(rig)
    with pytest.raises(SimulatorError, match="the topic reward has lost its publisher"):
        env.step([2.0])
    assert 2 not in rig.commands


def test_a_robot_that_no_longer_listens_is_an_error(rig, connect):
    env = connect()
    env.reset()
    rig.node.destroy_subscription(rig.drive)
    with pytest.raises(SimulatorError, match="/drive has lost its subscriber"):
        step_until(env, [1.0], lambda *_: False)


def test_a_reset_that_fails_is_an_error(rig, connect):
    rig.can_reset = False
    with pytest.raises(SimulatorError, match="the service reset failed: 'a wheel is stuck'"):
        connect().reset()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (
            {"safe_stop": {"topic": "driv"}, "start_timeout": 0.2},
            r"safe_stop: no subscriber of the topic /rig\d+/driv ",
        ),
        ({"reward": {"topic": "no spaces"}}, "reward: cannot use the topic 'no spaces'"),
        ({"reward": {"topic": "done"}}, "/done has the type std_msgs/msg/Bool, not std_msgs/msg/Float64"),
        ({"reward": {"field": "value"}}, "reward: Float64 has no field 'value'; it has data"),
        ({"action": {"fields": {"linear.x": [0, 1]}}}, "action: TwistStamped has no field 'linear'"),
        ({"observations": {"scan": SCAN | {"fields": ["range"]}}}, "observations: scan: .* no field 'range'"),
        ({"observations": {"scan": SCAN | {"shape": [3]}}}, r"gives 2 numbers, for the shape \[3\]"),
        ({"ros_args": ["--wrong"]}, "cannot start ROS with these ros_args"),
    ],
)
def test_a_file_that_does_not_fit_the_robot(rig, changes, words):
    with pytest.raises(BridgeError, match=words):
        Ros2Simulator(rig.file(**changes))


def test_a_missing_topic_or_service_is_named():
    with contextlib.closing(RosNode([], start_timeout=0.1)) as node:
        with pytest.raises(BridgeError, match="no publisher of the topic /prize was found"):
            node.subscribe("prize", Float64, print, keeps_all=True)
        with pytest.raises(BridgeError, match="the service rest of the type std_srvs/srv/Trigger was not found"):
            node.client("rest", Trigger)


def steer(observations):
    ahead, left = observations["goal"].T
    bearing = np.arctan2(left, ahead)
    return np.stack([0.5 * (abs(bearing) < 0.5), 3 * bearing], axis=1)


def test_the_example_robot_reaches_its_goal(tmp_path):
    folder = ROOT / "examples" / "ros2"
    # A busy test machine may stall for longer than a robot should.
    file = read_yaml(folder / "robot.yaml") | {"action_timeout": 20, "max_episode_seconds": 60, "start_timeout": 60}
    file["reset"]["settle"] = 2
    for source in (*file["observations"].values(), file["reward"], file["terminated"]):
        source["max_age"] = 20
    (tmp_path / "robot.yaml").write_text(json.dumps(file), encoding="utf-8")
    with contextlib.ExitStack() as closing:
        for name in ("robot.py", "laser.py"):
            closing.callback(closing.enter_context(subprocess.Popen([sys.executable, folder / name])).kill)
        result = bridge.evaluate(steer, launch=sim(f"ros2:{tmp_path / 'robot.yaml'}"), episodes=2, trajectories=True)
    for episode in result.episodes:
        assert episode.ending == "terminated"
        # From 1 m away to within 0.15 m, and the prize.
        assert episode.return_ == pytest.approx(1.855, abs=0.01)
        (trajectory,) = episode.trajectories.values()
        # In the middle of the room, no wall is nearer than 2 m, and the corners are out of reach.
        assert 2 <= trajectory.observations["/scan"][0].min() < 2.1
        assert trajectory.observations["/scan"].max() == 2.5
