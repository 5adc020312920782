"""A client that sends exactly the messages that a test gives it, right or wrong."""

import numpy as np

from bridge.client.route import dial
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.tensors import write_inline
from bridge.transport.address import Address
from bridge.transport.link import DialSettings
from tests.support.running import wait_until

FLOATS = pb.Space(box=pb.BoxSpace(dtype=pb.DTYPE_FLOAT32, shape=[2]))


def hello(capacity=2, observation_space=FLOATS, **fields):
    behavior = pb.Behavior(
        name="agent",
        capacity=capacity,
        observation_space=observation_space,
        action_space=pb.Space(discrete=pb.DiscreteSpace(n=2)),
    )
    return pb.Hello(**{"protocol_version": 1, "name": "raw", "behaviors": [behavior], **fields})


def tensor(values, dtype):
    write_inline(message := pb.Tensor(), np.asarray(values, dtype))
    return message


def batch(count=2, **fields):
    usual = {
        "observations": [pb.Column(tensor=tensor(np.zeros((count, 2)), np.float32))],
        "rewards": tensor(np.zeros(count), np.float64),
        "completions": tensor(np.zeros(count), np.uint8),
    }
    return pb.Event(batch=pb.Batch(count=count, **{**usual, **fields}))


def added(*ids):
    return pb.Event(agents_added=pb.AgentsAdded(ids=ids))


class RawClient:
    def __init__(self, server, lane="tcp", **settings):
        address = server.address if lane == "grpc" else server.tcp_address
        self.link = dial(lane, Address.parse(address), DialSettings(**settings))

    def send(self, **kind):
        self.link.send(pb.ExchangeRequest(**kind).SerializeToString(), (), 0)

    def receive(self):
        return pb.ExchangeResponse.FromString(wait_until(lambda: self.link.receive(0.1), "a message")[0])

    def greet(self, message):
        self.send(hello=message)
        return self.receive()

    def answer(self, *events, **fields):
        """Wait for a command, and answer it with these events."""
        number = self.receive().command.number
        self.send(tick=pb.Tick(**{"number": number, "command": number, "events": events, **fields}))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.link.close()
