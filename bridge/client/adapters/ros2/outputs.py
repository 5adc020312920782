"""What the adapter sends to a robot: actions, and the fixed messages and requests that reset and stop it."""

from typing import Any

import numpy as np
from gymnasium import spaces

from bridge.client.adapters.ros2.messages import Values, build_message, find_type, flatten
from bridge.client.adapters.ros2.node import RosNode
from bridge.client.adapters.ros2.robot_file import Action, Endpoint
from bridge.errors import BridgeError
from bridge.protocol.spaces import Space


class Publisher:
    """Publishes on a topic that somebody listens to."""

    def __init__(self, node: RosNode, topic: str, message_type: Any) -> None:
        self._node = node
        self._publisher = node.publisher(topic, message_type)

    def publish(self, message: Any) -> None:
        """Send a message, stamped with the time if it has a header."""
        if hasattr(message, "header"):
            message.header.stamp = self._node.stamp()
        self._publisher.publish(message)

    def require_subscriber(self) -> None:
        """Raise if a message would go nowhere."""
        if not self._publisher.get_subscription_count():
            raise BridgeError(f"the topic {self._publisher.topic_name} has lost its subscriber")


class Service:
    """Calls a service, always with the same request."""

    def __init__(self, node: RosNode, settings: Endpoint) -> None:
        assert settings.service is not None
        service_type = find_type(settings.type, "srv")
        self.response_type = service_type.Response
        self._node = node
        self._settings = settings
        self._request = build_message(service_type.Request, flatten(settings.values))
        self._client = node.client(settings.service, service_type)

    def call(self) -> Any:
        """The response."""
        settings = self._settings
        future = self._client.call_async(self._request)
        self._node.wait_for(future.done, settings.timeout, f"the service {settings.service} did not answer")
        return future.result()


class TopicCommand:
    """A reset or a safe stop that is a message."""

    def __init__(self, node: RosNode, settings: Endpoint) -> None:
        assert settings.topic is not None
        message_type = find_type(settings.type, "msg")
        self._message = build_message(message_type, flatten(settings.values))
        self._publisher = Publisher(node, settings.topic, message_type)

    def send(self) -> None:
        """Publish it."""
        self._publisher.publish(self._message)
        self._publisher.require_subscriber()


class ServiceCommand(Service):
    """A reset or a safe stop that is a call."""

    def send(self) -> None:
        """Call it, and raise if the response's `success` is false."""
        response = self.call()
        if not getattr(response, "success", True):
            raise BridgeError(f"the service {self._settings.service} failed: {getattr(response, 'message', '')!r:.500}")


def command(node: RosNode, settings: Endpoint) -> TopicCommand | ServiceCommand:
    """Whichever kind the file gives."""
    return ServiceCommand(node, settings) if settings.topic is None else TopicCommand(node, settings)


class ActionTopic:
    """Turns actions into messages, and repeats the one in force."""

    def __init__(self, node: RosNode, settings: Action) -> None:
        self._type = find_type(settings.type, "msg")
        self._values = flatten(settings.values)
        self._choices = [flatten(choice) for choice in settings.choices]
        self._paths = [tuple(path.split(".")) for path in settings.fields]
        self._low, self._high = np.array(list(settings.fields.values())).reshape(-1, 2).T
        self.space: Space
        if self._choices:
            self.space = spaces.Discrete(len(self._choices))
        else:
            self.space = spaces.Box(self._low.astype(np.float32), self._high.astype(np.float32))
        # Built now, so that a wrong field is found before anything moves.
        for action in range(len(self._choices)) or (self._low, self._high):
            self._build(action)
        self._publisher = Publisher(node, settings.topic, self._type)
        self._in_force: Any = None

    def _build(self, action: Any) -> Any:
        chosen: Values
        if self._choices:
            chosen = self._choices[action]
        else:
            # The bounds are the robot's limits, and a policy's noise knows nothing of them.
            chosen = dict(zip(self._paths, np.clip(action, self._low, self._high), strict=True))
        return build_message(self._type, self._values | chosen)

    def set(self, action: Any) -> None:
        """Put an action in force."""
        self._in_force = self._build(action)

    def cancel(self) -> None:
        """Send nothing more until the next action."""
        self._in_force = None

    def repeat(self) -> None:
        """Publish the action in force. Drivers stop a robot whose commands pause."""
        if self._in_force is not None:
            self._publisher.require_subscriber()
            self._publisher.publish(self._in_force)
