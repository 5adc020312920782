"""Runs a real-time simulator's own loop on a fake clock, and puts its ticks through the server's ledger."""

import numpy as np
from gymnasium import spaces

from bridge.client import Simulator
from bridge.client.real_time.executor import RealTimeExecutor
from bridge.client.real_time.loop import Loop
from bridge.client.real_time.network_thread import PendingCommand
from bridge.protocol.codec.tick_decoder import TickDecoder
from bridge.protocol.codec.tick_encoder import TickEncoder
from bridge.protocol.commands import Actions, Reset, Step, Targets
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.ledger.episode_table import Rules
from bridge.protocol.ledger.ledger import Ledger
from bridge.protocol.limits import Limits


class Cart(Simulator):
    """Moves at the speed that it was last given, observes its place and age in ticks, and earns 1 a tick."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = spaces.Box(-1, 1, (1,), np.float32)
    step_duration = 0.02
    action_timeout = 0.1
    lifetime = np.inf

    def __init__(self):
        self.state, self.speeds = np.zeros((self.capacity, 2)), np.zeros(self.capacity)
        self.calls, self.paid = [], 0

    def note(self, what):
        self.calls.append((what, self.clock.perf_counter()))

    def times(self, what):
        return [time for name, time in self.calls if name == what]

    def reset(self, agent, seed, options):
        self.note("reset")
        self.state[agent] = 0

    def act(self, agent, action):
        self.note("act")
        self.speeds[agent] = action[0]

    def safe_stop(self):
        self.note("stop")
        self.speeds[:] = 0

    def advance(self):
        self.note("tick")
        self.state[:, 0] += self.speeds
        self.state[:, 1] += 1

    def observe_batch(self, agents):
        return self.state if len(agents) == self.capacity else self.state[agents]

    def reward(self, agent):
        self.paid += 1
        return 1

    def completion(self, agent):
        return bool(self.state[agent, 1] >= self.lifetime)


class Bench:
    """The clock, the network and the server."""

    def __init__(self, simulator, max_steps=None):
        self.now, self._until, self._pending = 0.0, np.inf, []
        self.simulator, simulator.clock = simulator, self
        self.world = RealTimeExecutor(simulator, self)
        self.ledger = Ledger(self.world.spec, Rules(max_steps))
        self._loop = Loop(self.world, self._take)

    def perf_counter(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds

    def _take(self, timeout):
        if self._pending:
            return self._pending.pop(0)
        self.now = min(self.now + timeout + 1e-12, self._until)
        return None

    def pause(self, seconds):
        self._until = self.now + seconds
        while self.now < self._until:
            self._loop.turn()
        self._until = np.inf

    def post(self, command):
        self._pending.append(pending := PendingCommand(command))
        return pending

    def call(self, command):
        pending = self.post(command)
        while not pending.reply.done():
            self._loop.turn()
        self.tick = pending.reply.result()
        return self.tick

    def reset(self):
        self.ledger.reset(command := Reset())
        return self._deliver(command)

    def step(self, speed=1.0, **fields):
        step = Step(**fields)
        self.ledger.add_ended(reset := step.reset or Targets())
        step.reset = reset or None
        if len(ids := self.ledger.answerable(0, step.reset)):
            step.actions.append(Actions(0, ids, [np.full((len(ids), 1), speed, np.float32)]))
        self.ledger.step(step)
        return self._deliver(step)

    def _deliver(self, command):
        assert self.call(command).error is None, self.tick.error
        message, parts, _ = TickEncoder(self.world.spec).encode(self.tick)
        sent = pb.ExchangeRequest.FromString(message).tick
        attachment = b"".join(part.tobytes() for part in parts)
        return self.ledger.apply(TickDecoder(self.world.spec, Limits()).decode(sent, attachment, len(message)))
