"""A stand-in for a Unity player, which steps its agents in the order that Unity's Academy does.

Run it as `python -m tests.unity.player SCENE --mlagents-port N`. A scene depends only on the
parameters and the actions. Each vector begins with the agent's id, the number of its episode and its decisions so far.
"""

import argparse
import contextlib
import io
import itertools
import math
import struct
import uuid
from dataclasses import dataclass

import numpy as np

from bridge.protocol.generated import mlagents_pb2 as pb
from bridge.transport.grpc.library import grpc

METHOD = "/communicator_objects.UnityToExternalProto/Exchange"
ENGINE = uuid.UUID("e951342c-4f7e-11ea-b238-784f4387d1f7")
PARAMETERS = uuid.UUID("534c891e-810f-11ea-a9d0-822485860400")
STATISTICS = uuid.UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520")
DIALLING = [("grpc.enable_http_proxy", 0), ("grpc.initial_reconnect_backoff_ms", 20)]


def floats(values, kinds=(1,), name=""):
    values = np.asarray(values, "<f4")
    return pb.Observation(shape=values.shape, floats={"data": values.tobytes()}, dimension_kinds=kinds, name=name)


def pngs(pixels, shape, kinds=(1, 2, 2), mapping=()):
    """`pixels` are [height, width, a multiple of 3]."""
    from PIL import Image

    files = io.BytesIO()
    for start in range(0, pixels.shape[2], 3):
        Image.fromarray(pixels[:, :, start : start + 3]).save(files, "PNG")
    return pb.Observation(
        shape=shape, compression=1, pngs=files.getvalue(), dimension_kinds=kinds, channel_mapping=mapping
    )


def side_message(channel, body):
    return channel.bytes_le + struct.pack("<i", len(body)) + body


@dataclass
class Agent:
    """Its episodes last `lengths` decisions in turn. One of 4 or more is truncated."""

    brain: str
    lengths: tuple
    period: int = 2
    continuous: int = 1
    branches: tuple = ()
    group: int = 0
    has_cameras: bool = False
    is_reborn: bool = False
    """After each episode it is destroyed, and comes back later with another id."""
    match: int | None = None
    """After each episode it is switched off, until all in its match are."""
    begins_at: float = 0
    id: int = 0
    episode: int = 0
    decisions: int = 0
    last_action: float = 0.0
    reward: float = 0.0
    group_reward: float = 0.0

    @property
    def length(self):
        return self.lengths[self.episode % len(self.lengths)]

    def row(self, done=False):
        vector = floats([self.id, self.episode, self.decisions, self.last_action], name="state")
        row = pb.Row(agent_id=self.id, reward=self.reward, group_id=self.group, group_reward=self.group_reward)
        row.done = done
        row.is_truncated = done and self.length >= 4
        row.observations.extend([*self.cameras(), vector] if self.has_cameras else [vector])
        if self.branches and self.decisions:
            row.forbidden.extend(choice == self.decisions % size for size in self.branches for choice in range(size))
        self.reward = self.group_reward = 0.0
        return row

    def cameras(self):
        random = np.random.default_rng([self.id, self.episode, self.decisions])
        pixels = random.integers(256, size=(5, 4, 6), dtype=np.uint8)
        buffer = random.normal(size=(3, 2)) * (np.arange(3) < self.decisions)[:, None]
        return [
            pngs(pixels[:, :, :3], (3, 5, 4)),
            pngs(pixels[:, :, :3], (1, 5, 4)),
            pngs(pixels, (4, 5, 4)),
            pngs(pixels, (2, 5, 4), mapping=[0, 0, 0, 1, -1, -1]),
            floats(random.normal(size=(2, 5, 4)), (1, 2, 2)),
            floats(buffer, (4, 1)),
        ]

    def begin(self):
        self.episode += 1
        self.decisions = 0
        self.last_action = 0.0


def balls():
    """As in 3DBall: one behavior, whose agents decide together and end between two decisions."""
    return [Agent("Ball?team=0", lengths) for lengths in [(2, 5), (3,), (7, 1)]]


def zoo():
    """Every feature at once."""
    hybrid = {"continuous": 2, "branches": (3, 2)}
    return [
        Agent("Striker?team=0", (3, 5), group=1, **hybrid),
        Agent("Striker?team=0", (2,), group=1, is_reborn=True, **hybrid),
        Agent("Striker?team=1", (4,), group=2, period=3, **hybrid),
        Agent("Scout?team=0", (3, 4), period=5, continuous=0, branches=(4,), has_cameras=True),
        Agent("Late?team=0", (1, 2), period=1, begins_at=9, is_reborn=True),
    ]


def crowd():
    """An agent joins in every tenth step, and none leaves."""
    return [Agent("Ball?team=0", (1000,), period=1, begins_at=10 * index) for index in range(20)]


def matches():
    """Two matches of two against two. Members decide at their own rates, and whoever is out waits for the next."""
    seats = [(0, (2,), 2), (0, (3, 5), 2), (1, (1, 2), 3), (1, (2,), 2)]
    return [
        Agent(f"Squad?team={team}", lengths[::order], period, group=1 + team + 2 * match, match=match)
        for match, order in enumerate([1, -1])
        for team, lengths, period in seats
    ]


SCENES = {"matches": matches, "balls": balls, "zoo": zoo, "crowd": crowd, "one": lambda: balls()[:1]}


class Player:
    def __init__(self, scene, version="1.5.0"):
        self.make_agents = SCENES[scene]
        self.version = version
        self.welcome = None
        self.engine = {}
        self.parameters = {}
        self.was_told_to_quit = False
        self.edit = lambda message: message.SerializeToString()
        """Makes the bytes of each message that has rows."""

    def play(self, port):
        with grpc.insecure_channel(f"127.0.0.1:{port}", DIALLING) as channel, contextlib.suppress(grpc.RpcError):
            self.call = channel.unary_unary(METHOD, response_deserializer=pb.TrainerMessage.FromString)
            hello = pb.GameMessage(header={"status": 200})
            hello.output.announcement.api_version = self.version
            hello.output.announcement.package_version = "3.0.0"
            self.welcome = self.call(hello.SerializeToString(), wait_for_ready=True, timeout=60).input.welcome
            self.announced = set()
            self.pending = []
            self.obey(self.call(pb.GameMessage(header={"status": 200}).SerializeToString()))
            while not self.was_told_to_quit:
                self.step()

    def obey(self, answer):
        self.was_told_to_quit = answer.header.status != 200
        data = answer.input.orders.side_channels
        while data:
            channel, (length,) = uuid.UUID(bytes_le=data[:16]), struct.unpack_from("<i", data, 16)
            body, data = data[20 : 20 + length], data[20 + length :]
            if channel == PARAMETERS:
                self.parameters[body[4:-8].decode()] = struct.unpack("<f", body[-4:])[0]
            elif channel == ENGINE:
                self.engine[body[0]] = body[4:]
        if answer.input.orders.command == 1:
            self.time = 0
            self.ids = itertools.count(10)
            self.agents = self.make_agents()
            for agent in self.agents:
                agent.id = next(self.ids)
                # Unity does not clear what an agent had earned before a reset.
                agent.reward = 99.0

    def step(self):
        present = [agent for agent in self.agents if agent.begins_at <= self.time]
        asking = [agent for agent in present if self.time % agent.period == 0]
        self.pending += [(agent, agent.row()) for agent in asking]
        self.time += 1
        if not self.pending:
            return
        answer = self.call(self.edit(self.message()))
        self.obey(answer)
        if self.was_told_to_quit or answer.input.orders.command == 1:
            return
        actions = {brain: iter(listed.actions) for brain, listed in answer.input.orders.actions.items()}
        for agent in asking:
            self.act(agent, next(actions[agent.brain]), present)
        for agent in asking:
            if agent.decisions == agent.length:
                self.end(agent)

    def message(self):
        message = pb.GameMessage(header={"status": 200})
        for agent, row in self.pending:
            message.output.report.rows[agent.brain].rows.append(row)
            if agent.brain not in self.announced:
                self.announced.add(agent.brain)
                sizes = {
                    "continuous": agent.continuous,
                    "branches": agent.branches,
                    "branch_count": len(agent.branches),
                }
                message.output.announcement.brains.add(name=agent.brain, actions=sizes)
        endings = [struct.pack("<i7sfi", 7, b"endings", 1, 2) for _, row in self.pending if row.done]
        statistics = b"".join(side_message(STATISTICS, body) for body in endings)
        message.output.report.side_channels = side_message(uuid.UUID(int=7), b"the game's own") + statistics
        self.pending = []
        return message

    def act(self, agent, action, present):
        assert (len(action.continuous), len(action.discrete)) == (agent.continuous, len(agent.branches))
        weighted = [(place + 1) * value for place, value in enumerate([*action.continuous, *action.discrete])]
        agent.last_action = sum(weighted)
        agent.decisions += 1
        agent.reward += self.parameters.get("wage", 1.0) + agent.last_action
        for other in present:
            if agent.group and other.group == agent.group:
                other.group_reward += 0.25

    def end(self, agent):
        self.pending.append((agent, agent.row(done=True)))
        agent.begin()
        if agent.is_reborn:
            agent.id = next(self.ids)
            agent.begins_at = self.time + 3
        if agent.match is not None:
            agent.begins_at = math.inf
            mates = [other for other in self.agents if other.match == agent.match]
            if all(mate.begins_at == math.inf for mate in mates):
                for mate in mates:
                    mate.id = next(self.ids)
                    mate.begins_at = 6 * math.ceil(self.time / 6)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("scene", choices=SCENES)
    parser.add_argument("--mlagents-port", type=int, required=True)
    parser.add_argument("-nographics", action="store_true")
    parser.add_argument("-batchmode", action="store_true")
    arguments = parser.parse_args()
    Player(arguments.scene).play(arguments.mlagents_port)
