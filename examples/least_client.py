"""The least that a client must do, with stubs generated from the schema and nothing from envbridge.

python -m grpc_tools.protoc -Iproto --python_out=. --grpc_python_out=. envbridge/v1/bridge.proto
"""

import os
import queue
import struct

import grpc
from envbridge.v1 import bridge_pb2 as pb
from envbridge.v1.bridge_pb2_grpc import BridgeServiceStub


def row(position: float, reward: float) -> pb.Event:
    observation = pb.Tensor(dtype=pb.DTYPE_FLOAT32, shape=[1, 1], data=struct.pack("<f", position))
    rewards = pb.Tensor(dtype=pb.DTYPE_FLOAT64, shape=[1], data=struct.pack("<d", reward))
    completions = pb.Tensor(dtype=pb.DTYPE_UINT8, shape=[1], data=bytes([position >= 3]))
    columns = [pb.Column(tensor=observation)]
    return pb.Event(batch=pb.Batch(count=1, observations=columns, rewards=rewards, completions=completions))


walker = pb.Behavior(
    name="walker",
    capacity=1,
    observation_space=pb.Space(box=pb.BoxSpace(dtype=pb.DTYPE_FLOAT32, shape=[1])),
    action_space=pb.Space(discrete=pb.DiscreteSpace(n=2)),
)
hello = pb.Hello(protocol_version=1, name="least", behaviors=[walker])
if "ENVBRIDGE_INDEX" in os.environ:
    hello.launch_index = int(os.environ["ENVBRIDGE_INDEX"])
outbox = queue.SimpleQueue()
outbox.put(pb.ExchangeRequest(hello=hello))
address = os.environ.get("ENVBRIDGE_ADDRESS", "127.0.0.1:9630")
stub = BridgeServiceStub(grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]))
token = [("authorization", "Bearer " + os.environ.get("ENVBRIDGE_TOKEN", ""))]

position = 0
for message in stub.Exchange(iter(outbox.get, None), metadata=token):
    command, events = message.command, []
    if message.HasField("welcome"):
        continue
    if message.HasField("refusal") or command.HasField("quit"):
        raise SystemExit(message.refusal.reason or 0)
    if command.HasField("reset"):
        position = 0
        events = [pb.Event(agents_added=pb.AgentsAdded(ids=[0])), row(position, 0)]
    elif command.step.reset.agents:
        position = 0
        events = [pb.Event(agents_reset=pb.AgentsReset(ids=[0])), row(position, 0)]
    elif command.step.actions:
        (action,) = struct.unpack("<q", command.step.actions[0].actions[0].tensor.data)
        position += action
        events = [row(position, action - 0.5)]
    outbox.put(pb.ExchangeRequest(tick=pb.Tick(number=command.number, command=command.number, events=events)))
