"""A simulated laser scanner on robot.py's robot. For each /pose, it publishes the /scan of the room's walls."""

import contextlib
import math

import rclpy
from geometry_msgs.msg import PoseStamped
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from robot import WALL
from sensor_msgs.msg import LaserScan

BEAMS = 12
REACH = 2.5


class Laser(Node):
    def __init__(self):
        super().__init__("laser")
        self.scans = self.create_publisher(LaserScan, "scan", qos_profile_sensor_data)
        self.create_subscription(PoseStamped, "pose", self.scan, 1)

    def scan(self, message):
        pose = message.pose
        heading = 2 * math.atan2(pose.orientation.z, pose.orientation.w)
        spacing = math.tau / BEAMS
        scan = LaserScan(header=message.header, angle_max=math.tau - spacing, angle_increment=spacing, range_max=REACH)
        scan.ranges = [to_wall(pose.position, heading + beam * spacing) for beam in range(BEAMS)]
        self.scans.publish(scan)


def to_wall(position, angle):
    """Infinite if the wall is out of reach, as real scanners report it."""
    axes = [(position.x, math.cos(angle)), (position.y, math.sin(angle))]
    distance = min((math.copysign(WALL, slope) - place) / slope for place, slope in axes if slope)
    return distance if distance <= REACH else math.inf


if __name__ == "__main__":
    rclpy.init()
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(Laser())
