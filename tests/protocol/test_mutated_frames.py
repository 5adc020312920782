"""Whatever bytes come, the only errors are BridgeErrors."""

import contextlib
import random

import numpy as np
import pytest
from google.protobuf.message import Message

from bridge.client import Seat, Simulator
from bridge.client.adapters.gym_envs import GymSimulator
from bridge.client.executor import CommandExecutor
from bridge.errors import BridgeError
from bridge.protocol.codec.commands import CommandDecoder, CommandEncoder
from bridge.protocol.codec.frames import parse
from bridge.protocol.codec.hello import decode_hello, encode_hello
from bridge.protocol.codec.tick_decoder import TickDecoder
from bridge.protocol.codec.tick_encoder import TickEncoder
from bridge.protocol.commands import Actions, Chosen, Render, Reset, SetParameters, Step, Targets
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.ledger.episode_table import Rules
from bridge.protocol.ledger.ledger import Ledger
from bridge.protocol.limits import Limits
from tests.support.counting import Counter
from tests.support.gym_envs import Camera

LIMITS = Limits(2**20, 1000)
ODD_NUMBERS = [0, 1, 2, 3, 13, 255, 2**16, 2**31 - 1, 2**32 - 1, 2**63 - 1, -1, -(2**63), np.nan, np.inf, 0.5]


class Duel(Counter):
    """Arenas, masks, info, pictures, deaths and restarts."""

    arena_count, roster = 2, (Seat("a", team="red"), Seat("b", team="blue"))
    state_space, render_modes = Counter.observation_space, ("rgb_array",)

    def advance(self):
        super().advance()
        if 1 in self.agent_ids:
            self.remove_agent(1, True, 2.0)
        self.restart_agent(4)

    def reset_arena(self, arena, seed, options):
        pass

    def arena_completion(self, arena):
        return arena == 1

    def arena_state(self, arena):
        return [arena, 0, 0]

    def arena_info(self, arena):
        return {"won": [arena, {"by": "luck"}]}

    def mask(self, agent):
        return [1, 0, 1]

    def render(self, mode):
        return np.zeros((8, 8, 3), np.uint8)


SIMULATORS = {"camera": lambda: GymSimulator([Camera(), Camera()]), "duel": lambda: Duel(5)}


def commands_for(simulator: Simulator, spec):
    layout, count = spec.behaviors[0].actions, simulator.capacity
    reset = Reset(True, 3, Targets({0: Chosen(np.array([count - 1]), np.array([7]))}), {"map": ["a", {"b": 1.5}]})
    step = Step([Actions(0, None, layout.zeros(count))], restart=True)
    return [reset, step, *([SetParameters({"length": 2}), Render("rgb_array")] if spec.parameters else [])]


def places(message):
    """Every field that is set, however deep."""
    for field, value in message.ListFields():
        yield message, field
        for part in [value] if isinstance(value, Message) else value if field.message_type else ():
            if isinstance(part, Message):
                yield from places(part)


def change_a_field(message, dice):
    owner, field = dice.choice(list(places(message)))
    value, odd = getattr(owner, field.name), dice.choice([*ODD_NUMBERS, "", "/x", b"", b"\xff" * 9])
    with contextlib.suppress(TypeError, ValueError, AttributeError, OverflowError):
        if dice.random() < 0.2:
            owner.ClearField(field.name)
        elif not hasattr(value, "append"):
            setattr(owner, field.name, odd)
        elif dice.random() < 0.5:
            value.append(dice.choice(value))
        else:
            value[dice.randrange(len(value))] = odd


def change_bytes(data, dice):
    start = dice.randrange(len(data) + 1)
    return data[:start] + dice.randbytes(dice.choice([0, 1, 1, 8])) + data[start + dice.choice([1, 1, 8, 10**6]) :]


def mutated(kind, message, attachment, dice):
    if (chance := dice.random()) < 0.2:
        return change_bytes(message, dice), attachment
    if chance < 0.35:
        return message, change_bytes(attachment, dice)
    envelope = kind.FromString(message)
    for _ in range(dice.randint(1, 3)):
        if envelope.ListFields():
            change_a_field(envelope, dice)
    return envelope.SerializeToString(), attachment


def refusals(attempt, count):
    """How many attempts were refused. Any error that is not a BridgeError fails the test."""
    dice, refused = random.Random(0), 0
    for _ in range(count):
        try:
            attempt(dice)
        except BridgeError:
            refused += 1
    return refused


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", SIMULATORS)
def test_mutated_hellos(name):
    message = pb.ExchangeRequest(hello=encode_hello(CommandExecutor(SIMULATORS[name]()).spec)).SerializeToString()

    def attempt(dice):
        request, attachment = parse(pb.ExchangeRequest, *mutated(pb.ExchangeRequest, message, b"", dice))
        Ledger(decode_hello(request.hello, attachment, LIMITS), Rules())

    assert 100 < refusals(attempt, 1500) < 1500


@pytest.mark.parametrize("on_invalid", ["error", "truncate"])
@pytest.mark.parametrize("name", SIMULATORS)
def test_mutated_ticks(name, on_invalid):
    world = CommandExecutor(SIMULATORS[name]())
    encoder, frames = TickEncoder(world.spec, compress=on_invalid == "error"), []
    for command in commands_for(world.simulator, world.spec):
        message, parts, _ = encoder.encode(world.apply(command))
        frames.append((message, b"".join(parts)))
    decoder = TickDecoder(world.spec, LIMITS)

    def attempt(dice):
        ledger, spoiled = Ledger(world.spec, Rules(on_invalid=on_invalid)), dice.choice([0, 1, 1, len(frames) - 1])
        ledger.reset(Reset())
        for index, frame in enumerate(frames):
            message, attachment = mutated(pb.ExchangeRequest, *frame, dice) if index == spoiled else frame
            request, attachment = parse(pb.ExchangeRequest, message, attachment)
            for rows in ledger.apply(decoder.decode(request.tick, attachment, len(message))):
                assert isinstance(rows.info, dict)
                assert np.isfinite(getattr(rows, "total_rewards", rows.team_rewards)).all()
            ledger.step(Step())

    assert 100 < refusals(attempt, 1000) < 1000


@pytest.mark.parametrize("name", SIMULATORS)
def test_mutated_commands(name):
    spec = CommandExecutor(simulator := SIMULATORS[name]()).spec
    frames = [CommandEncoder(spec).encode(1, command) for command in commands_for(simulator, spec)]
    decoder = CommandDecoder(spec, LIMITS)

    def attempt(dice):
        message, parts, _ = dice.choice(frames)
        message, attachment = mutated(pb.ExchangeResponse, message, b"".join(parts), dice)
        response, attachment = parse(pb.ExchangeResponse, message, attachment)
        decoder.decode(response.command, attachment)

    assert 100 < refusals(attempt, 1500) < 1500
