"""Fields of real ROS messages, by path. test_on_rclpy.py runs these."""

import numpy as np
import pytest
from rclpy.serialization import deserialize_message, serialize_message

from bridge.client.adapters.ros2.messages import build_message, find_type, flatten, read_numbers
from bridge.errors import UsageError


def built(name, values):
    """After a trip through ROS's own serializer, which aborts on a field of the wrong type."""
    kind = find_type(name, "msg")
    return deserialize_message(serialize_message(build_message(kind, flatten(values))), kind)


@pytest.mark.parametrize(
    ("name", "values", "path", "numbers"),
    [
        ("geometry_msgs/Twist", {"linear.x": 1, "angular": {"z": 2.5}}, "angular", [0, 0, 2.5]),
        ("std_msgs/msg/Float64MultiArray", {"data": [1, 2], "data.1": 5}, "data", [1, 5]),
        ("std_msgs/msg/Float64MultiArray", {"data": []}, "data", []),
        ("sensor_msgs/msg/Imu", {"orientation_covariance": list(range(9))}, "orientation_covariance.4", [4]),
        ("geometry_msgs/msg/Polygon", {"points": [{"x": 1}, {"y": 2}]}, "points", [1, 0, 0, 0, 2, 0]),
        ("sensor_msgs/msg/JointState", {"name": ["a"], "position": [3]}, "position", [3]),
        ("std_msgs/msg/Int16", {"data": np.float64(-6.7)}, "data", [-7]),
        ("std_msgs/msg/Bool", {"data": True}, "data", [True]),
    ],
)
def test_what_is_written_is_read(name, values, path, numbers):
    assert read_numbers(built(name, values), path).tolist() == numbers


@pytest.mark.parametrize(
    ("name", "values", "words"),
    [
        ("Twist", {}, "must be written PACKAGE/msg/Name"),
        ("geometry_msgs/msg/Twst", {}, "cannot find the type"),
        ("geometry_msgs/msg/Twist", {"linear.w": 1}, "Vector3 has no field 'w'; it has x, y, z"),
        ("geometry_msgs/msg/Twist", {"linear": 1}, "'linear' has several parts"),
        ("geometry_msgs/msg/Twist", {"linear.x.y": 1}, "'linear.x' is one double"),
        ("geometry_msgs/msg/Twist", {"linear.x": "fast"}, "'linear.x' has the type double"),
        ("geometry_msgs/msg/Twist", {"linear.x": float("nan")}, "cannot be nan"),
        ("std_msgs/msg/UInt8", {"data": 256}, "cannot be 256"),
        ("std_msgs/msg/UInt8", {"data": 1.5}, "cannot be 1.5"),
        ("std_msgs/msg/Bool", {"data": 1}, "has the type boolean"),
        ("std_msgs/msg/Float64MultiArray", {"data.1": 1}, "must count from 0 with no gap"),
        ("sensor_msgs/msg/Imu", {"orientation_covariance": [1]}, "must have 9 to 9 items"),
        ("std_msgs/msg/Float64MultiArray", {"data": [[[0] * 1000] * 1000] * 1000}, "at most 100,000 values"),
    ],
)
def test_a_wrong_value_is_refused(name, values, words):
    with pytest.raises(UsageError, match=words):
        built(name, values)


@pytest.mark.parametrize(("path", "words"), [("name", "only numbers"), ("position.1", "has no '1'"), ("x", "no field")])
def test_a_wrong_path_is_refused(path, words):
    with pytest.raises(UsageError, match=words):
        read_numbers(built("sensor_msgs/msg/JointState", {"name": ["a"], "position": [3]}), path)
