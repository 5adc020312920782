"""A ROS node that a test can look into and break, and the file that describes it."""

import itertools
import json
import threading

import rclpy
from geometry_msgs.msg import TwistStamped
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import Image, LaserScan
from std_msgs.msg import Bool, Empty, Float64
from std_srvs.srv import SetBool, Trigger

FILE = {
    "rate": 50,
    "action_timeout": 20,
    "start_timeout": 20,
    "observations": {"scan": {"topic": "scan", "type": "sensor_msgs/LaserScan", "fields": ["ranges"], "max_age": 20}},
    "action": {"topic": "drive", "type": "geometry_msgs/TwistStamped", "fields": {"twist.linear.x": [-1, 2]}},
    "reward": {"topic": "reward", "type": "std_msgs/Float64", "max_age": None},
    "terminated": {"topic": "done", "type": "std_msgs/Bool", "max_age": None},
    "reset": {"service": "reset", "type": "std_srvs/Trigger", "settle": 0.05},
    "safe_stop": {"topic": "drive", "type": "geometry_msgs/TwistStamped", "values": {"twist.angular.z": 9}},
}
STOP = "stop"

_numbers = itertools.count()


class Rig:
    """Its scan is [how often it was reset, the speed that it was last given]. Each rig has its own namespace."""

    def __init__(self, folder):
        self.commands = []
        self.stamps = []
        self.resets = 0
        self.speed = 0.0
        self.more_ranges = []
        self.is_scanning = self.can_reset = True
        self.frozen_stamp = None
        self.is_out_of_time = False
        self._path = folder / "rig.yaml"
        self._context = rclpy.Context()
        rclpy.init(args=[], context=self._context)
        self.node = node = rclpy.create_node("rig", namespace=f"/rig{next(_numbers)}", context=self._context)
        self.scans = node.create_publisher(LaserScan, "scan", qos_profile_sensor_data)
        self.rewards = node.create_publisher(Float64, "reward", 1000)
        self.endings = node.create_publisher(Bool, "done", 10)
        self.drive = node.create_subscription(TwistStamped, "drive", self._take, 100)
        node.create_subscription(Empty, "again", lambda message: self._reset(None, Trigger.Response()), 1)
        node.create_service(Trigger, "reset", self._reset)
        node.create_service(Trigger, "out_of_time", lambda *_: Trigger.Response(success=self.is_out_of_time))
        node.create_service(SetBool, "brake", self._brake)
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        node.create_publisher(Image, "map", latched).publish(Image(data=range(6)))
        node.create_timer(0.01, self._scan)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(node)
        self._is_closing = False
        self._thread = threading.Thread(target=self._spin, daemon=True)
        self._thread.start()

    def file(self, **changes):
        """A change to a mapping is merged into it, unless it has a `type` of its own."""
        document = FILE | {"ros_args": ["-r", f"__ns:={self.node.get_namespace()}"]}
        for key, change in changes.items():
            is_merged = isinstance(change, dict) and "type" not in change
            document[key] = document[key] | change if is_merged else change
        self._path.write_text(json.dumps(document), encoding="utf-8")
        return str(self._path)

    def _spin(self):
        while not self._is_closing:
            self._executor.spin_once(0.05)

    def _scan(self):
        if self.is_scanning:
            scan = LaserScan(ranges=[float(self.resets), self.speed, *self.more_ranges])
            scan.header.stamp = self.frozen_stamp or self.node.get_clock().now().to_msg()
            self.scans.publish(scan)

    def _take(self, message):
        self.speed = message.twist.linear.x
        self.stamps.append(message.header.stamp.sec)
        self.commands.append(STOP if message.twist.angular.z == 9 else self.speed)

    def _reset(self, request, response):
        self.resets += 1
        return Trigger.Response(success=self.can_reset, message="a wheel is stuck")

    def _brake(self, request, response):
        self.commands.append(STOP if request.data else None)
        return SetBool.Response(success=True)

    def close(self):
        self._is_closing = True
        self._thread.join()
        self._executor.shutdown()
        self.node.destroy_node()
        self._context.shutdown()
