"""A simulated differential-drive robot in a square room, which has to reach a goal. It knows nothing of envbridge.

It drives by /cmd_vel, and publishes /pose, /goal (as the robot sees it), /reward and /done. /reset begins anew.
"""

import contextlib
import math
import random

import rclpy
from geometry_msgs.msg import PointStamped, PoseStamped, Twist
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from std_msgs.msg import Bool, Float32
from std_srvs.srv import Trigger

WALL = 2.0  # Metres from the middle of the room.
RADIUS = 0.15
AXLE = 0.3
TOP_WHEEL_SPEED = 1.0
PERIOD = 0.02


class Robot(Node):
    def __init__(self):
        super().__init__("robot")
        self.poses = self.create_publisher(PoseStamped, "pose", 1)
        self.goals = self.create_publisher(PointStamped, "goal", 1)
        self.rewards = self.create_publisher(Float32, "reward", 100)
        self.endings = self.create_publisher(Bool, "done", 100)
        self.create_subscription(Twist, "cmd_vel", self.drive, 1)
        self.create_service(Trigger, "reset", self.reset)
        self.create_timer(PERIOD, self.tick)
        self.reset(None, Trigger.Response())

    def reset(self, request, response):
        self.x = self.y = self.left = self.right = 0.0
        self.heading = random.uniform(-math.pi, math.pi)
        bearing = random.uniform(-math.pi, math.pi)
        self.goal = (math.cos(bearing), math.sin(bearing))
        self.is_done = False
        response.success = True
        return response

    def drive(self, twist):
        turn = twist.angular.z * AXLE / 2
        self.left = max(-TOP_WHEEL_SPEED, min(twist.linear.x - turn, TOP_WHEEL_SPEED))
        self.right = max(-TOP_WHEEL_SPEED, min(twist.linear.x + turn, TOP_WHEEL_SPEED))

    def tick(self):
        reward = 0.0 if self.is_done else self.move()
        self.publish_place()
        self.rewards.publish(Float32(data=reward))
        self.endings.publish(Bool(data=self.is_done))

    def move(self):
        """Returns the reward: the progress towards the goal, 1 for reaching it, and -1 for hitting a wall."""
        before = math.dist((self.x, self.y), self.goal)
        self.heading += (self.right - self.left) / AXLE * PERIOD
        self.x += (self.left + self.right) / 2 * math.cos(self.heading) * PERIOD
        self.y += (self.left + self.right) / 2 * math.sin(self.heading) * PERIOD
        after = math.dist((self.x, self.y), self.goal)
        has_arrived = after < RADIUS
        has_crashed = max(abs(self.x), abs(self.y)) > WALL - RADIUS
        self.is_done = has_arrived or has_crashed
        return before - after + has_arrived - has_crashed

    def publish_place(self):
        pose = PoseStamped()
        pose.header.stamp = self.get_clock().now().to_msg()
        pose.pose.position.x = self.x
        pose.pose.position.y = self.y
        pose.pose.orientation.z = math.sin(self.heading / 2)
        pose.pose.orientation.w = math.cos(self.heading / 2)
        self.poses.publish(pose)
        east = self.goal[0] - self.x
        north = self.goal[1] - self.y
        goal = PointStamped(header=pose.header)
        goal.point.x = east * math.cos(self.heading) + north * math.sin(self.heading)
        goal.point.y = north * math.cos(self.heading) - east * math.sin(self.heading)
        self.goals.publish(goal)


if __name__ == "__main__":
    rclpy.init()
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(Robot())
