"""A sound simulator that uses most of the protocol, and a client through which any part of it can be broken."""

import contextlib
import threading
from dataclasses import replace

import numpy as np
from gymnasium import spaces

import bridge
from bridge.client import Parameter, Seat, Simulator
from bridge.client.executor import CommandExecutor
from bridge.client.route import dial, find_route
from bridge.client.stream import Stream
from bridge.conformance import check
from bridge.protocol.commands import Quit
from bridge.protocol.events import Tick


class Walkers(Simulator):
    """Each walks from a random place until it is 2 from the middle. It may not sprint while it is on the right."""

    capacity = 3
    step_duration = 0.1
    render_modes = ("ansi",)
    observation_space = spaces.Dict(
        camera=spaces.Box(0, 255, (2, 2, 3), np.uint8), place=spaces.Box(-9, 9, (1,)), side=spaces.Discrete(2, start=1)
    )
    action_space = spaces.Dict(gait=spaces.Discrete(2), push=spaces.Box(-1, 1, (1,)))

    def __init__(self):
        self.parameters = {"drift": Parameter(0.0, -0.5, 0.5)}
        self.places, self.speeds = np.zeros(self.capacity), np.zeros(self.capacity)
        self.generators = [np.random.default_rng(agent) for agent in range(self.capacity)]
        self.resets = self.acts = 0

    def reset(self, agent, seed, options):
        if seed is not None:
            self.generators[agent] = np.random.default_rng(seed)
        self.places[agent], self.speeds[agent] = self.generators[agent].uniform(-0.3, 0.3), 0
        self.resets += 1

    def act(self, agent, action):
        self.speeds[agent] = 0.4 * (1 + action["gait"]) * action["push"][0]
        self.acts += 1

    def advance(self):
        self.places += self.speeds + self.parameter("drift")

    def observe(self, agent):
        place = self.places[agent]
        return {"camera": np.full((2, 2, 3), int(128 + 10 * place)), "place": [place], "side": 1 + (place > 0)}

    def mask(self, agent):
        return {"gait": [True, self.places[agent] <= 0], "push": None}

    def reward(self, agent):
        return self.places[agent]

    def completion(self, agent):
        return bool(abs(self.places[agent]) > 2)

    def render(self, mode):
        return str(self.places)


class Teams(Walkers):
    """Two arenas of two, which end when a member would, and a fifth walker on its own."""

    capacity = 5
    arena_count = 2
    roster = (Seat("left", team="a"), Seat("right", team="b"))
    state_space = spaces.Box(-9, 9, (2,))

    def reset_arena(self, arena, seed, options):
        pass

    def arena_state(self, arena):
        return self.places[2 * arena : 2 * arena + 2]

    def arena_completion(self, arena):
        return bool(np.abs(self.arena_state(arena)).max() > 2)


class Client:
    """The Python client's main loop, in steps that a subclass can spoil."""

    simulator = Walkers

    def declare(self, spec):
        return spec

    def receive(self):
        return self.stream.receive()

    def answer(self, command):
        return self.world.apply(command)

    def run(self, address):
        self.world = CommandExecutor(self.simulator())
        route = find_route(address, "tcp", None, None, None, None, False)
        with contextlib.suppress(bridge.BridgeError), contextlib.closing(dial(*route.lanes[0], route.settings)) as link:
            self.stream = Stream(link, self.declare(self.world.spec))
            while not isinstance(command := self.receive(), Quit):
                if command is not None and (tick := self._answer_or_report(command)) is not None:
                    self.stream.send(tick)

    def _answer_or_report(self, command):
        try:
            return self.answer(command)
        except RuntimeError as error:
            return Tick(error=str(error))


def client_for(simulator, **declared):
    methods = {"simulator": simulator, "declare": lambda self, spec: replace(spec, **declared)}
    return type("Client", (Client,), methods)()


def check_client(client, steps=60, **options):
    with bridge.Server("127.0.0.1:0", step_timeout=options.pop("step_timeout", 60)) as server:
        thread = threading.Thread(target=client.run, args=(server.tcp_address,), daemon=True)
        thread.start()
        report = check(server, steps=steps, **options)
    thread.join(30)
    return report
