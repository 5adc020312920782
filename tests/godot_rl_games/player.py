"""A stand-in for a game with the Godot RL Agents plugin. It needs only the standard library.

An agent observes [its place, its episode's number, its steps in that episode, its last move, its last jump], and
earns 10 * steps + move. As in real games, the observation that comes with `done` is the next episode's first.
"""

import argparse
import contextlib
import json
import os
import random
import socket
import struct
import sys
import time

OBSERVATIONS = {
    "state": {"space": "box", "size": [5]},
    "camera_2d": {"space": "box", "size": [3, 2, 4]},
    "level": {"space": "discrete", "size": 3},
}
ACTIONS = {"move": {"action_type": "continuous", "size": 2}, "jump": {"action_type": "discrete", "size": 3}}


class Agent:
    def __init__(self, place, lengths):
        self.place = place
        self.lengths = lengths
        self.episode = 0
        self.reward = 0.0
        self.done = False
        self.info = {}
        self.begin()

    def begin(self):
        self.episode += 1
        self.length = random.choice(self.lengths)
        self.steps = self.move = self.jump = 0

    def act(self, action):
        assert type(action["jump"]) is int
        self.move, _ = action["move"]
        self.jump = action["jump"]
        self.steps += 1
        self.reward += 10 * self.steps + self.move
        self.info = {"steps": self.steps}
        if self.steps == self.length:
            self.done = True
            self.begin()

    def observe(self):
        return {
            "state": [self.place, self.episode, self.steps, self.move, self.jump],
            "camera_2d": bytes((self.steps + 10 * pixel) % 256 for pixel in range(24)).hex(),
            "level": self.episode % 3,
        }

    def set_done_false(self):
        self.done = False

    def zero_reward(self):
        self.reward = 0.0


class Game:
    def __init__(self, options):
        self.options = options
        self.agents = [Agent(place, lengths) for place, lengths in enumerate(options.lengths)]

    def handshake(self, message):
        assert (message["major_version"], message["minor_version"]) == ("0", "7")

    def env_info(self, message):
        count = len(self.agents)
        if not self.options.policies:
            return {"type": "env_info", "n_agents": count, "observation_space": OBSERVATIONS, "action_space": ACTIONS}
        lists = {"observation_space": [OBSERVATIONS] * count, "action_space": [ACTIONS] * count}
        return {"type": "env_info", "n_agents": count, "agent_policy_names": self.options.policies, **lists}

    def reset(self, message):
        for agent in self.agents:
            agent.begin()
            agent.info = {}
            if self.options.resets_by_game_over:
                agent.done = True
                agent.reward -= 1000
        note(self.options, lengths=[agent.length for agent in self.agents])
        return {"type": "reset", **self.observed()}

    def action(self, message):
        for agent, action in zip(self.agents, message["action"], strict=True):
            agent.act(action)
        outcome = {"reward": [agent.reward for agent in self.agents], "done": [agent.done for agent in self.agents]}
        for agent in self.agents:
            agent.zero_reward()
            agent.set_done_false()
        return {"type": "step", **self.observed(), **outcome}

    def observed(self):
        infos = {"info": [agent.info for agent in self.agents]} if self.options.policies else {}
        return {"obs": [agent.observe() for agent in self.agents], **infos}

    def call(self, message):
        return {"type": "call", "returns": [getattr(agent, message["method"])() for agent in self.agents]}

    def close(self, message):
        note(self.options, closed=True)
        sys.exit()


def note(options, **facts):
    if options.notes:
        with open(options.notes, "a", encoding="utf-8") as file:
            print(json.dumps(facts), file=file)


def encoded(answer, fault):
    """A fault replaces fields of an answer, or as text the whole of it, or as a list its very bytes."""
    if isinstance(fault, list):
        return bytes(fault)
    if fault == "crash":
        sys.exit("the game fell over")
    text = (fault if isinstance(fault, str) else json.dumps(answer | fault)).encode()
    return struct.pack("<I", len(text)) + text


def dial(port):
    while True:
        with contextlib.suppress(ConnectionRefusedError):
            return socket.create_connection(("127.0.0.1", port))
        time.sleep(0.02)


def main():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--port", type=int)
    parser.add_argument("--env_seed", type=int, default=1)
    parser.add_argument("--lengths", type=json.loads, default=[[2], [3], [5]], help="Each agent's possible ones.")
    parser.add_argument("--policies", type=json.loads, help="With names it speaks the newer dialect.")
    parser.add_argument("--resets_by_game_over", type=json.loads)
    parser.add_argument("--faults", type=json.loads, default={}, help="By the type of the message that is answered.")
    parser.add_argument("--notes", type=json.loads, help="A file for what tests want to know.")
    options, flags = parser.parse_known_args()
    note(options, pid=os.getpid(), seed=options.env_seed, flags=flags, token=os.environ.get("ENVBRIDGE_TOKEN"))
    random.seed(options.env_seed)
    game = Game(options)
    with dial(options.port) as connection, connection.makefile("rb") as incoming:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for header in iter(lambda: incoming.read(4), b""):
            message = json.loads(incoming.read(*struct.unpack("<I", header)))
            answer = getattr(game, message["type"])(message)
            if answer is not None:
                connection.sendall(encoded(answer, options.faults.get(message["type"], {})))
    # Like a game that hangs, it does not leave by itself.
    time.sleep(600)


if __name__ == "__main__":
    main()
