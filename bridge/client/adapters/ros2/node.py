"""The adapter's ROS node, on the user's own rclpy. A thread of its own takes in messages as they come."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from bridge.client.adapters.ros2.messages import full_name
from bridge.errors import BridgeError, SimulatorTimeoutError, UsageError

_POLL_SECONDS = 0.002
_SPIN_SECONDS = 0.1
_DELIVERY_SECONDS = 0.3
_QUEUE_DEPTH = 1000


class RosNode:
    """Its publishers, subscriptions and clients are returned only once their other ends are there.

    Args:
        ros_args: What follows `--ros-args` in a ROS command.
        start_timeout: Seconds to wait for each of those other ends.
    """

    def __init__(self, ros_args: Sequence[str], start_timeout: float) -> None:
        try:
            import rclpy
            from rclpy.executors import SingleThreadedExecutor
            from rclpy.signals import SignalHandlerOptions
        except ImportError as error:
            raise UsageError(
                f"ros2: needs your ROS 2 installation's rclpy ({error}). Source its setup file, and run envbridge on "
                "the same version of Python"
            ) from None
        self.start_timeout = start_timeout
        self._context = rclpy.Context()
        # Its own handlers would shut ROS down on Ctrl-C, before the safe stop could be sent.
        options = SignalHandlerOptions.NO
        with _as_usage_error("cannot start ROS with these ros_args"):
            rclpy.init(args=["--ros-args", *ros_args], context=self._context, signal_handler_options=options)
        self._node = rclpy.create_node(f"envbridge_{os.getpid()}", context=self._context)
        self._queued_messages_taken = 0
        self._has_ended_round = threading.Event()
        self._end_of_round = self._node.create_guard_condition(self._has_ended_round.set)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self._node)
        self._publishers: list[Any] = []
        self._is_closing = False
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._spin, name="envbridge-ros", daemon=True)
        self._thread.start()

    def _spin(self) -> None:
        try:
            while not self._is_closing:
                self._executor.spin_once(_SPIN_SECONDS)
        except Exception as error:
            self._failure = error

    def check(self) -> None:
        """Raise if messages are no longer taken in."""
        if self._failure is not None:
            raise BridgeError(f"ROS stopped delivering messages: {self._failure!r}")

    def wait_for(self, condition: Callable[[], Any], seconds: float, problem: str) -> None:
        """Wait until the condition holds. `problem` says what is wrong if it never does."""
        deadline = time.monotonic() + seconds
        while not condition():
            self.check()
            if time.monotonic() > deadline:
                raise SimulatorTimeoutError(f"{problem} in {seconds:g} s")
            time.sleep(_POLL_SECONDS)

    def catch_up(self) -> None:
        """Wait until no message is left in the queue of a subscription that keeps all.

        A round of the executor takes one message of each topic, so a quiet topic overtakes a busy one.
        """
        # A topic that never pauses has given all that it held after this many rounds.
        for _ in range(_QUEUE_DEPTH):
            taken = self._queued_messages_taken
            self._has_ended_round.clear()
            # Within a round, guard conditions come after subscriptions.
            self._end_of_round.trigger()
            while not self._has_ended_round.wait(_SPIN_SECONDS):
                self.check()
            if self._queued_messages_taken == taken:
                return

    def stamp(self) -> Any:
        """The time on the node's clock, for a header."""
        return self._node.get_clock().now().to_msg()

    def subscribe(self, topic: str, message_type: Any, take: Callable[[Any], None], *, keeps_all: bool) -> Any:
        """Subscribe with the best quality of service that every publisher offers, since a higher one gets nothing."""
        from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

        publishers = self._other_ends(topic, message_type, self._node.get_publishers_info_by_topic, "publisher")
        offers = [publisher.qos_profile for publisher in publishers]
        quality = QoSProfile(depth=_QUEUE_DEPTH if keeps_all else 1)
        if any(offer.reliability != ReliabilityPolicy.RELIABLE for offer in offers):
            quality.reliability = ReliabilityPolicy.BEST_EFFORT
        if all(offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers):
            quality.durability = DurabilityPolicy.TRANSIENT_LOCAL

        def count_and_take(message: Any) -> None:
            self._queued_messages_taken += keeps_all
            take(message)

        subscription = self._node.create_subscription(message_type, topic, count_and_take, quality)
        self._executor.wake()
        return subscription

    def has_publisher(self, subscription: Any) -> bool:
        """Whether any node still publishes a subscription's topic."""
        return bool(self._node.count_publishers(subscription.topic_name))

    def publisher(self, topic: str, message_type: Any) -> Any:
        """A publisher. There is one for each topic, so that a safe stop cannot overtake the action before it."""
        self._other_ends(topic, message_type, self._node.get_subscriptions_info_by_topic, "subscriber")
        for publisher in self._publishers:
            if publisher.topic_name == self._node.resolve_topic_name(topic):
                return publisher
        # A longer queue would deliver old commands after a delay.
        publisher = self._node.create_publisher(message_type, topic, 1)
        self._publishers.append(publisher)
        problem = f"no subscriber of the topic {topic} accepted a reliable, volatile publisher"
        self.wait_for(publisher.get_subscription_count, self.start_timeout, problem)
        return publisher

    def client(self, service: str, service_type: Any) -> Any:
        """A service's client."""
        with _as_usage_error(f"cannot use the service {service!r:.200}"):
            client = self._node.create_client(service_type, service)
        self._executor.wake()
        problem = f"the service {service} of the type {full_name(service_type)} was not found"
        self.wait_for(client.service_is_ready, self.start_timeout, problem)
        return client

    def _other_ends(self, topic: str, message_type: Any, find: Callable[[str], list[Any]], role: str) -> list[Any]:
        with _as_usage_error(f"cannot use the topic {topic!r:.200}"):
            name = self._node.resolve_topic_name(topic)
        self.wait_for(lambda: find(name), self.start_timeout, f"no {role} of the topic {name} was found")
        ends = find(name)
        for end in ends:
            if end.topic_type != full_name(message_type):
                raise UsageError(f"the topic {name} has the type {end.topic_type}, not {full_name(message_type)}")
        return ends

    def close(self) -> None:
        """Let the last messages arrive, since one is the safe stop, and leave ROS."""
        from rclpy.duration import Duration

        for publisher in self._publishers:
            publisher.wait_for_all_acked(Duration(seconds=_DELIVERY_SECONDS))
        self._is_closing = True
        self._executor.wake()
        self._thread.join()
        self._executor.shutdown()
        self._node.destroy_node()
        self._context.try_shutdown()


@contextlib.contextmanager
def _as_usage_error(problem: str) -> Iterator[None]:
    """rclpy's errors share no base class."""
    try:
        yield
    except Exception as error:
        raise UsageError(f"{problem}: {str(error).strip():.300}") from None
