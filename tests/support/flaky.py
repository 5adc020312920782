"""A simulator that starts in a moment, since it needs no NumPy, and that fails where a folder's script says.

Each line of the file `script` is "HOW PHASE". Launch index 1 carries out the first line when it reaches that phase,
and moves the line to the file `fired`. Its agent observes (the parameter p, the step of its episode).
"""

import os
import socket
import struct
import sys
import time
from pathlib import Path

from bridge.protocol.generated import bridge_pb2 as pb

INDEX = int(os.environ.get("ENVBRIDGE_INDEX", "0"))


def fault_at(phase, folder):
    """Die or hang if the script says so. Returns whether to report an error."""
    lines = (folder / "script").read_text().splitlines() if INDEX == 1 else []
    if not lines or lines[0].split()[1] != phase:
        return False
    (folder / "next").write_text("\n".join(lines[1:]))
    (folder / "next").replace(folder / "script")
    with (folder / "fired").open("a") as fired:
        print(lines[0], file=fired)
    how = lines[0].split()[0]
    if how == "hang":
        # On Windows, the process that was launched is the parent.
        for process_id in (os.getpid(), os.getppid()):
            (folder / f"hung-{process_id}").touch()
        time.sleep(600)
    if how == "die":
        os._exit(9)
    return True


def hello():
    behavior = pb.Behavior(
        name="agent",
        capacity=1,
        observation_space=pb.Space(box=pb.BoxSpace(dtype=pb.DTYPE_INT64, shape=[2])),
        action_space=pb.Space(discrete=pb.DiscreteSpace(n=2)),
    )
    parameter = pb.Parameter(name="p", default_value=pb.Value(integer=0))
    return pb.Hello(protocol_version=1, name="flaky", launch_index=INDEX, behaviors=[behavior], parameters=[parameter])


def row(p, step):
    observation = pb.Tensor(dtype=pb.DTYPE_INT64, shape=[1, 2], data=struct.pack("<qq", p, step))
    batch = pb.Batch(
        count=1,
        observations=[pb.Column(tensor=observation)],
        rewards=pb.Tensor(dtype=pb.DTYPE_FLOAT64, shape=[1], data=struct.pack("<d", step)),
        completions=pb.Tensor(dtype=pb.DTYPE_UINT8, shape=[1], data=bytes(1)),
    )
    return pb.Event(batch=batch)


def serve(folder):
    fault_at("start", folder)
    host, _, port = os.environ["ENVBRIDGE_TCP_ADDRESS"].removeprefix("tcp://").rpartition(":")
    link = socket.create_connection((host, int(port)))
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    incoming = link.makefile("rb")

    def send(**kind):
        message = pb.ExchangeRequest(**kind).SerializeToString()
        link.sendall(struct.pack("<II", len(message), 0) + message)

    link.sendall(struct.pack("<8sBH", b"ENVBRDG1", 0, 0))
    incoming.read(11)
    send(hello=hello())
    p = -1
    step = 0
    for header in iter(lambda: incoming.read(8), b""):
        command = pb.ExchangeResponse.FromString(incoming.read(struct.unpack("<II", header)[0])).command
        kind = command.WhichOneof("kind")
        tick = pb.Tick(number=command.number, command=command.number)
        if kind == "quit":
            return
        if fault_at(kind, folder):
            tick.error.message = "out of video memory"
        elif kind == "set_parameters":
            p = command.set_parameters.values[0].value.integer
        elif kind == "reset":
            step = 0
            tick.events.extend([pb.Event(agents_added=pb.AgentsAdded(ids=[0])), row(p, step)])
        elif kind == "step":
            step += 1
            tick.events.append(row(p, step))
        if kind is not None:
            send(tick=tick)


def command_for(folder):
    """Make the folder's files, and return the command that runs a simulator on them."""
    (folder / "script").touch()
    (folder / "fired").touch()
    return [sys.executable, __file__, str(folder)]


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
