"""What the adapter reads from a robot: observations, and the signals for rewards and endings."""

import math
import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from bridge.client.adapters.ros2.messages import find_type, read_numbers
from bridge.client.adapters.ros2.node import RosNode
from bridge.client.adapters.ros2.outputs import Service
from bridge.client.adapters.ros2.robot_file import Observation, Signal
from bridge.errors import BridgeError, UsageError
from bridge.protocol.tensors import UINT8, Array


class Topic:
    """A subscription that knows when its newest message came.

    Args:
        node: Its node.
        settings: The topic, its type, and `max_age`.
        take: If given, called with every message, on the node's thread.
    """

    def __init__(self, node: RosNode, settings: Observation | Signal, take: Callable[[Any], None] | None) -> None:
        assert settings.topic is not None
        self.name = settings.topic
        self.newest: Any = None
        self._node = node
        self._max_age = settings.max_age
        self._take = take
        self._arrival = -math.inf
        self._is_repeating = False
        message_type = find_type(settings.type, "msg")
        self._subscription = node.subscribe(self.name, message_type, self._receive, keeps_all=take is not None)

    def _receive(self, message: Any) -> None:
        if self._take is not None:
            self._take(message)
        # A driver whose sensor has frozen may go on sending its last reading.
        stamp = _stamp(message)
        self._is_repeating = stamp is not None and stamp == _stamp(self.newest)
        self.newest = message
        if not self._is_repeating:
            self._arrival = time.monotonic()

    def await_message(self, since: float) -> None:
        """Wait for a message that came after this moment. A topic with no `max_age` need not send another."""
        if self._max_age is not None:
            self._wait_for(lambda: self._arrival > since)

    def await_first(self) -> None:
        """Wait until there is a message at all."""
        self._wait_for(lambda: self.newest is not None)

    def _wait_for(self, condition: Callable[[], bool]) -> None:
        self._node.wait_for(condition, self._node.start_timeout, f"the topic {self.name} had no new message")

    def require_fresh(self) -> None:
        """Raise if what it last sent can no longer be trusted."""
        self._node.check()
        if self._max_age is None:
            if not self._node.has_publisher(self._subscription):
                raise BridgeError(f"the topic {self.name} has lost its publisher")
            return
        age = time.monotonic() - self._arrival
        if age > self._max_age:
            cause = "has repeated one header stamp" if self._is_repeating else "has had no message"
            raise BridgeError(
                f"the topic {self.name} is stale: it {cause} for {age:.2f} s, and its max_age is {self._max_age:g}"
            )


def _stamp(message: Any) -> tuple[int, int] | None:
    """None if it has no header, or leaves the stamp at zero."""
    stamp = getattr(getattr(message, "header", None), "stamp", None)
    return None if stamp is None or not (stamp.sec or stamp.nanosec) else (stamp.sec, stamp.nanosec)


class ObservedTopic:
    """One key of the observation. Its size is that of the first message."""

    def __init__(self, node: RosNode, settings: Observation) -> None:
        self._settings = settings
        self.topic = Topic(node, settings, None)
        self.topic.await_first()
        first = self._numbers()
        shape = tuple(settings.shape or first.shape)
        if not first.size or math.prod(shape) != first.size:
            raise UsageError(f"the topic {settings.topic} gives {first.size:,} numbers, for the shape {list(shape)}")
        if first.dtype == UINT8 and settings.clip is None:
            self.space = spaces.Box(0, 255, shape, np.uint8)
        else:
            self.space = spaces.Box(*(settings.clip or (-np.inf, np.inf)), shape, np.float32)
        self._size = first.size

    def _numbers(self) -> Array:
        message = self.topic.newest
        try:
            return np.concatenate([read_numbers(message, path) for path in self._settings.fields])
        except UsageError as error:
            raise UsageError(f"in the topic {self.topic.name}, {error}") from None

    def read(self) -> Array:
        """The newest value."""
        settings = self._settings
        self.topic.require_fresh()
        numbers = self._numbers().astype(self.space.dtype)
        if numbers.size != self._size:
            raise BridgeError(f"the topic {settings.topic} gives {numbers.size:,} numbers, and gave {self._size:,}")
        if settings.nan is not None:
            numbers[np.isnan(numbers)] = settings.nan
        if settings.clip is not None:
            numbers = numbers.clip(*settings.clip)
        if not np.isfinite(numbers).all():
            advice = "give it a number in `nan`" if np.isnan(numbers).any() else "give it bounds in `clip`"
            raise BridgeError(f"the topic {settings.topic} gives {numbers[~np.isfinite(numbers)][0]}; {advice}")
        return numbers.reshape(self.space.shape)


class TopicSignal:
    """Counts each of a topic's messages once, however many come in a tick."""

    def __init__(self, node: RosNode, settings: Signal) -> None:
        self._field = settings.field
        self._lock = threading.Lock()
        self._total = 0.0
        self._fault: UsageError | None = None
        _check_field(find_type(settings.type, "msg"), settings.field)
        self._topic = Topic(node, settings, self._add)
        self._topic.await_message(-math.inf)

    def _add(self, message: Any) -> None:
        try:
            number = _one_number(message, self._field)
        except UsageError as error:
            self._fault = error
            return
        with self._lock:
            self._total += number

    def take(self) -> float:
        """The sum since the last call."""
        self._topic.require_fresh()
        if self._fault is not None:
            raise UsageError(f"in the topic {self._topic.name}, {self._fault}")
        return self._take_total()

    def _take_total(self) -> float:
        with self._lock:
            total = self._total
            self._total = 0.0
        return total

    def await_message(self, since: float) -> None:
        """Wait until it has been heard from after this moment."""
        self._topic.await_message(since)

    def forget(self) -> None:
        """Drop what an earlier episode left."""
        self._take_total()


class ServiceSignal:
    """Asks a service in every tick."""

    def __init__(self, node: RosNode, settings: Signal) -> None:
        self._field = settings.field
        self._service = Service(node, settings)
        _check_field(self._service.response_type, settings.field)

    def take(self) -> float:
        """The field of a new response."""
        return _one_number(self._service.call(), self._field)

    def await_message(self, since: float) -> None:
        """A call is never stale."""

    def forget(self) -> None:
        """It keeps nothing."""


def signal(node: RosNode, settings: Signal) -> TopicSignal | ServiceSignal:
    """Whichever kind the file gives."""
    return ServiceSignal(node, settings) if settings.topic is None else TopicSignal(node, settings)


def _check_field(message_type: Any, path: str) -> None:
    # An empty message has no item to try a position on.
    if not any(part.isdecimal() for part in path.split(".")):
        _one_number(message_type(), path)


def _one_number(message: Any, path: str) -> float:
    numbers = read_numbers(message, path)
    if numbers.size != 1:
        raise UsageError(f"the field {path!r} must be one number or flag, but has {numbers.size:,}")
    return float(numbers[0])
