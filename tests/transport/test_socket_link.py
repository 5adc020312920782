"""Frames on the tcp and shm lanes arrive as they were sent, and each is checked."""

import random
import socket
import threading

import numpy as np
import pytest

import bridge
from bridge import errors
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.transport import byte_stream
from bridge.transport.shared_memory import SharedMemory
from bridge.transport.socket_link import SocketLink
from tests.support.counting import Counter, zeros
from tests.support.raw import RawClient, added, batch, hello


def test_steady_steps_stay_right_as_their_numbers_grow_longer(server, serve):
    serve(Counter(2), "shm")
    envs = bridge.VectorEnv(server)
    envs.reset()
    for step in range(1, 300):
        observations, rewards, *_ = envs.step(zeros(envs) + step % 3)
        assert (observations[1].tolist(), rewards[1]) == ([1, 1, step], 10 + step % 3)


@pytest.mark.parametrize(
    ("number", "attachment", "problem"),
    [
        (3, np.zeros(2), "both must be 4"),
        (4, np.zeros(1), "past the end of the attachment"),
        (4, np.array([0, np.nan]), "the reward is nan"),
    ],
)
def test_a_message_that_comes_again_is_still_checked(server, number, attachment, problem):
    event = batch(rewards=pb.Tensor(dtype=pb.DTYPE_FLOAT64, shape=[2], length=16))

    def step(number, rewards):
        fleet.send({"agent": [0, 0]})
        client.receive()
        message = pb.ExchangeRequest(tick=pb.Tick(number=number, command=number, events=[event]))
        client.link.send(message.SerializeToString(), [rewards], rewards.nbytes)
        return fleet.recv().agents()[0].rewards.tolist()

    with RawClient(server) as client:
        client.greet(hello())
        fleet = bridge.Fleet(server)
        threading.Thread(target=client.answer, args=(added(0, 1), batch()), daemon=True).start()
        fleet.reset()
        assert [step(2, np.ones(2)), step(3, np.arange(2.0))] == [[1, 1], [0, 1]]
        with pytest.raises(errors.ProtocolError, match=problem):
            step(number, attachment)


def test_every_frame_arrives_once_and_whole_whether_the_reader_spins_sleeps_or_only_looks(monkeypatch):
    monkeypatch.setattr(byte_stream, "SPIN_SECONDS", 0.05)
    memory, offer = SharedMemory.create(2**17)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        sockets = [socket.create_connection(listener.getsockname()), listener.accept()[0]]
    for sock in sockets:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    ends = [
        SocketLink(sock, "", 2**18, None, one)
        for sock, one in zip(sockets, (memory, SharedMemory.attach(offer)), strict=True)
    ]
    dice = random.Random(0)
    for _ in range(1000):
        sender, receiver = dice.sample(ends, 2)
        sizes = [dice.choice([1, 50, 9000, 20_000]) for _ in range(dice.choice([1, 1, 2]))]
        frames = [
            (dice.randbytes(size), dice.randbytes(dice.choice([0, 100] + [50_000] * (len(sizes) == 1))))
            for size in sizes
        ]
        for message, attachment in frames:
            sender.send(message, [np.frombuffer(attachment, np.uint8)], len(attachment))
        receiver.may_spin = dice.random() < 0.8
        for frame in frames:
            while (found := receiver.receive(dice.choice([0, 0.1, 0.1]))) is None:
                pass
            assert found == frame
    for end in ends:
        assert end.receive(0) is None
    for end in ends:
        end.close()
