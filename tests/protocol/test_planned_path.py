"""The planned path is equal to the general one, for seeded simulators of every kind."""

import collections
import copy

import numpy as np
import pytest

from bridge.client.planned_arenas import planned_executor
from bridge.errors import ProtocolError
from bridge.protocol.codec.blocks import table_sizes
from bridge.protocol.codec.commands import CommandDecoder, CommandEncoder
from bridge.protocol.codec.frames import parse
from bridge.protocol.codec.planned_steps import STEP_HEADER, PlannedStepDecoder, PlannedStepEncoder
from bridge.protocol.codec.planned_ticks import PlannedTickDecoder, PlannedTickEncoder
from bridge.protocol.codec.row_blocks import TICK_HEADER
from bridge.protocol.codec.tick_decoder import TickDecoder
from bridge.protocol.codec.tick_encoder import TickEncoder
from bridge.protocol.commands import Actions, Chosen, Reset, Step, Targets
from bridge.protocol.events import AgentsReset, ArenasReset
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.ledger.episode_table import Rules
from bridge.protocol.ledger.ledger import Ledger
from bridge.protocol.ledger.planned_arenas import plan_ledger
from bridge.protocol.limits import Limits
from tests.support.carnival import Carnival, draw
from tests.support.comparing import assert_same, plain

STEPS = 25
NUMBER = 7
DAMAGED_SEEDS = 200


def state_of(ledger):
    """Every column of every table."""
    owners = [owner for table in (*ledger.agents, ledger.arenas) if table for owner in (table, table.episodes)]
    names = [[name for name in dir(owner) if not name.startswith("_")] for owner in owners]
    values = [{name: getattr(owner, name) for name in own} for owner, own in zip(owners, names, strict=True)]
    return [{name: one for name, one in own.items() if isinstance(one, np.ndarray | list)} for own in values]


class Session:
    """A simulator and a ledger, with frames between them. The general one never makes a planned frame."""

    def __init__(self, seed, is_planned):
        self.dice = dice = np.random.default_rng(seed)
        is_tolerant = dice.random() < 0.2
        self.world = Carnival(
            seed, is_regular=seed % 2, invalid=0.02 * is_tolerant, meddling=0.01 * (seed % 8 in (0, 1, 2, 4))
        )
        self.executor = planned_executor(self.world)
        self.spec = spec = self.executor.spec
        max_seconds = 0.75 if spec.step_duration and dice.random() < 0.2 else None
        max_steps = 4 if dice.random() < 0.3 else None
        self.restarts = dice.random() < 0.5
        self._ledger = Ledger(
            spec, Rules(max_steps, max_seconds, "truncate" if is_tolerant else "error", self.restarts)
        )
        self.planned_ledger = plan_ledger(self._ledger) if is_planned else None
        self.is_planned = is_planned
        self.planned = collections.Counter()
        self.steps = (PlannedStepEncoder(spec), PlannedStepDecoder(spec))
        self.ticks = (PlannedTickEncoder(spec), PlannedTickDecoder(spec))

    @property
    def ledger(self):
        if self.planned_ledger is not None:
            self.planned_ledger.hand_back()
        return self._ledger

    def planned_rows(self):
        rows = self.planned_ledger.read(*self.answer, NUMBER)
        return rows and self.planned_ledger.as_events(rows)

    def next_command(self):
        dice = self.dice
        reset = self.some() if dice.random() < 0.1 else Targets()
        if reset and dice.random() < 0.3 and not self.world.settling_steps:
            return Reset(False, None, reset)
        if dice.random() < 0.03:
            self.ledger.park(self.some())
        truncate = self.some(seeded=False) if dice.random() < 0.1 else None
        self.is_plain = not (reset or truncate)
        self.ledger.add_ended(reset)
        if self.is_plain and 0 in reset.agents and dice.random() < 0.3:
            self.is_plain = False
            reset.agents[0].seeds = dice.integers(-1, 9, len(reset.agents[0].ids))
        step = Step([], reset or None, truncate or None, self.restarts)
        for index, behavior in enumerate(self.spec.behaviors):
            ids = self.ledger.answerable(index, step.reset)
            columns = behavior.actions.columns(draw(behavior.action_space, len(ids), dice), len(ids), "")
            floats = dice.choice([None, None, np.float32, np.float64])
            columns = [one.astype(floats) if floats and one.dtype.kind == "f" else one for one in columns]
            if len(ids):
                step.actions.append(Actions(index, None if len(ids) == behavior.capacity else ids, columns))
        return step

    def some(self, seeded=True):
        """Some arenas, and some agents that are there and on their own."""

        def choose(ids):
            ids = ids[self.dice.random(len(ids)) < 0.4]
            seeds = self.dice.integers(-1, 9, len(ids)) if seeded and self.dice.random() < 0.5 else None
            return Chosen(ids, seeds) if len(ids) else None

        agents = {}
        for index, table in enumerate(self.ledger.agents):
            present = table.episodes.present.nonzero()[0]
            agents[index] = choose(present[present >= table.seated])
        arenas = choose(np.arange(self.world.arena_count))
        return Targets({index: chosen for index, chosen in agents.items() if chosen}, arenas)

    def note(self, command):
        """Show a command to the ledger. Returns the orders of its step, if the planned path made them."""
        is_plain = self.planned_ledger is not None and type(command) is Step and self.is_plain
        orders = self.planned_ledger.orders(True) if is_plain else None
        if orders is None:
            (self.ledger.step if type(command) is Step else self.ledger.reset)(command)
        else:
            self.planned["orders"] += 1
            self.planned_ledger.note_step()
        return orders

    def carry_out(self, command, orders):
        """Give the simulator a command. It answers through `send` or `send_frame`, as it would on a stream."""
        frame = self.steps[0].encode(NUMBER, command) if self.is_planned and type(command) is Step else None
        if frame is None and orders is None:
            message, parts, _ = CommandEncoder(self.spec).encode(NUMBER, command)
            response, attachment = parse(pb.ExchangeResponse, message, b"".join(parts))
            self.send(self.executor.apply(CommandDecoder(self.spec, Limits()).decode(response.command, attachment)))
            return
        self.planned["steps"] += 1
        attachment = bytearray(joined(frame))
        if orders is not None:
            attachment[STEP_HEADER.size : STEP_HEADER.size + len(orders)] = orders
        if self.executor.has_plan and self.executor.answer(bytes(attachment), self):
            self.planned["answers"] += 1
        else:
            self.send(self.executor.apply(self.steps[1].decode(bytes(attachment))[1]))

    def send(self, tick, is_sorted=True):
        tick.number = tick.command = NUMBER
        frame = self.ticks[0].encode(tick) if self.is_planned else None
        self.send_frame(*(frame or TickEncoder(self.spec).encode(tick)))

    def send_frame(self, *frame):
        self.answer = (frame[0], joined(frame))

    def decoded_answer(self):
        message, attachment = self.answer
        tick = self.ticks[1].decode(message, attachment)
        self.planned["ticks"] += tick is not None
        if tick is None:
            request, attachment = parse(pb.ExchangeRequest, message, attachment)
            tick = TickDecoder(self.spec, Limits()).decode(request.tick, attachment, len(message))
        for event in tick.events:
            # A planned tick does not keep the order of a reset's ids, which means nothing.
            if type(event) is ArenasReset or (type(event) is AgentsReset and event.rewards is None):
                event.ids = np.sort(event.ids)
        return tick

    def exchange(self, command):
        """Sometimes the tables while the command is under way, the tick's events, and the rows made of them."""
        self.carry_out(command, self.note(command))
        # Looking makes the planned path hand back, so it must not happen in every step.
        if self.dice.random() < 0.2:
            yield copy.deepcopy(state_of(self.ledger))
        tick = self.decoded_answer()
        yield plain(tick)
        rows = None
        if self.planned_ledger is not None and type(command) is Step:
            rows = self.planned_rows()
            self.planned["rows"] += rows is not None
            self.planned["rows with resets"] += rows is not None and len(tick.events) > 2
        yield plain(self.ledger.apply(tick) if rows is None else rows)


def joined(frame):
    attachment = b"".join(frame[1])
    assert len(attachment) == frame[2]
    return attachment


@pytest.mark.parametrize("seeds", [range(start, start + 20) for start in range(0, 60, 20)], ids=str)
def test_both_paths_give_the_same_calls_events_rows_and_state(seeds):
    used = collections.Counter()
    for seed in seeds:
        planned, general = sessions = [Session(seed, is_planned) for is_planned in (True, False)]
        for step in range(STEPS):
            exchanges = [one.exchange(one.next_command() if step else Reset(seed=0)) for one in sessions]
            for ours, theirs in zip(*exchanges, strict=True):
                assert_same(ours, theirs, f"seed {seed}, step {step}")
            assert_same(state_of(planned.ledger), state_of(general.ledger), f"seed {seed}, step {step}, state")
        assert_same(planned.world.log, general.world.log, f"seed {seed}, callbacks")
        used += planned.planned
    assert min(used["steps"], used["ticks"]) > 0.6 * STEPS * len(seeds)
    assert min(used["orders"], used["answers"], used["rows"]) > 0.15 * STEPS * len(seeds), used
    assert used["rows with resets"] > 10


def outcome(session, command, damage, *, only_general):
    """The rows and state that a damaged tick leads to, or its error."""
    try:
        session.carry_out(command, session.note(command))
        session.answer = damage(*session.answer)
        rows = None if only_general else session.planned_rows()
        if rows is None:
            tick = session.decoded_answer()
            if tick.number != NUMBER:
                return "out of turn"
            rows = session.ledger.apply(tick)
    except ProtocolError as error:
        return str(error)
    return [plain(rows), state_of(session.ledger)]


def damage_from(seed, statuses):
    """Gives a slot another status, or a value all of whose bits are set: a NaN, or a flag that is neither 0 nor 1."""

    def damage(message, attachment):
        dice = np.random.default_rng(seed)
        damaged = bytearray(attachment)
        if pb.ExchangeRequest.FromString(message).HasField("tick"):
            return message, attachment
        if dice.random() < 0.6:
            damaged[TICK_HEADER.size + dice.integers(statuses)] ^= dice.choice([1, 2, 8, 8, 32, 64, 128])
        else:
            start = dice.integers(len(damaged))
            damaged[start : start + 8] = bytes([dice.choice([0, 255, 255])]) * len(damaged[start : start + 8])
        return message, bytes(damaged)

    return damage


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_both_paths_make_the_same_of_a_damaged_tick():
    outcomes = collections.Counter()
    for seed in range(1, DAMAGED_SEEDS, 2):
        sessions = [Session(seed, True) for _ in range(2)]
        if sessions[0].planned_ledger is None:
            continue
        damage = damage_from(seed, sum(table_sizes(sessions[0].spec)))
        found = []
        for session, only_general in zip(sessions, (False, True), strict=True):
            for step in range(1 + seed % 7):
                list(session.exchange(session.next_command() if step else Reset()))
            command = session.next_command()
            found.append(outcome(session, command, damage, only_general=only_general or type(command) is not Step))
        assert_same(*found, f"seed {seed}")
        outcomes[type(found[0])] += 1
    assert min(outcomes[str], outcomes[list]) > 10


def test_a_damaged_planned_frame_is_a_protocol_error_or_another_sound_one():
    dice = np.random.default_rng(0)
    outcomes = collections.Counter()
    for seed in range(40):
        session = Session(seed, True)
        list(session.exchange(Reset()))
        step = session.next_command()
        tick_frame = session.ticks[0].encode(session.executor.apply(step))
        step_frame = session.steps[0].encode(1, step) if type(step) is Step else None
        for frame in filter(None, [tick_frame, step_frame] * 8):
            message, attachment = bytearray(frame[0]), bytearray(joined(frame))
            damaged = message if message and dice.random() < 0.4 else attachment
            place = dice.integers(min(len(damaged), 40))
            damaged[place : place + dice.choice([1, 1, 2, 999])] = dice.bytes(1)
            try:
                if frame is tick_frame:
                    session.ticks[1].decode(bytes(message), bytes(attachment))
                else:
                    session.steps[1].decode(bytes(attachment))
                outcomes["sound"] += 1
            except ProtocolError:
                outcomes["refused"] += 1
    assert min(outcomes["sound"], outcomes["refused"]) > 50
