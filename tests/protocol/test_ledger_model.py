"""The ledger's columns against a plain model with one object for each episode."""

from dataclasses import dataclass, field

import numpy as np
from gymnasium import spaces
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from bridge.protocol import events
from bridge.protocol.codec.frames import parse
from bridge.protocol.codec.tick_decoder import TickDecoder
from bridge.protocol.codec.tick_encoder import TickEncoder
from bridge.protocol.commands import Reset, Step, Targets
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.info import info_of_row
from bridge.protocol.ledger.episode_table import Rules
from bridge.protocol.ledger.ledger import Ledger
from bridge.protocol.limits import Limits
from bridge.protocol.rows import AgentRows
from bridge.protocol.spec import ArenaSpec, BehaviorSpec, Seat, SimulatorSpec

RUNNING, TERMINATED, TRUNCATED = 0, 1, 2
SLOTS = 6

slots = st.integers(0, SLOTS - 1)
rewards = st.integers(-3, 3).map(float)
completions = st.sampled_from([RUNNING, RUNNING, RUNNING, TERMINATED, TRUNCATED])


def strongest(*given):
    return TERMINATED if TERMINATED in given else max(given)


@dataclass
class Episode:
    live: bool = True
    seen: bool = False
    asking: bool = False
    had_member: bool = False
    imposed: int = RUNNING
    observation: int = 0
    steps: int = 0
    seconds: float = 0.0
    total: float = 0.0
    team_owed: float = 0.0
    team_totals: list = field(default_factory=lambda: [0.0, 0.0])


class LedgerMachine(RuleBasedStateMachine):
    """Each rule but `finish_tick` adds events to one tick, and notes the rows that must come of them."""

    @initialize(arenas=st.sampled_from([0, 2]), max_steps=st.sampled_from([None, 2, 4]))
    def connect(self, arenas, max_steps):
        behavior = BehaviorSpec("agent", spaces.Discrete(10**6), spaces.Discrete(2), SLOTS)
        roster = (Seat("a", team="red"), Seat("b", team="blue"))
        spec = SimulatorSpec("model", (behavior,), ArenaSpec(arenas, roster) if arenas else None)
        self.ledger, self.max_steps = Ledger(spec, Rules(max_steps)), max_steps
        self.encoder, self.decoder = TickEncoder(spec), TickDecoder(spec, Limits())
        self.agents, self.arenas = {}, [Episode() for _ in range(arenas)]
        self.tick, self.expected, self.observations = events.Tick(), [], 0
        self.sent = self.received = 0.0
        self.ledger.reset(Reset())
        for slot in range(SLOTS):
            self.add(slot)

    def home(self, slot):
        return self.arenas[slot // 2] if slot < 2 * len(self.arenas) else None

    def members(self, arena):
        return [slot for slot in (2 * arena, 2 * arena + 1) if slot in self.agents]

    def begin(self, slot):
        self.agents[slot] = Episode(live=self.home(slot) is None or self.home(slot).live)

    def expect_row(self, slot, reward, completion, deciding=False, reason=None):
        episode = self.agents[slot]
        episode.total += reward + episode.team_owed
        self.sent += reward
        totals = (episode.steps, episode.seconds, episode.total) if completion else None
        row = (episode.observation, reward + episode.team_owed, completion, not episode.seen, reason, totals)
        self.expected.append(("agent", slot, *row))
        episode.seen, episode.team_owed = True, 0.0
        episode.live, episode.asking = not completion, deciding and not completion

    def cut(self, slot, reason, reward=0.0, own=RUNNING):
        episode = self.agents[slot]
        if episode.live and (episode.seen or reward or own or episode.team_owed):
            completion = strongest(own, episode.imposed)
            self.expect_row(slot, reward, completion or TRUNCATED, reason=None if completion else reason)

    def expect_arena_row(self, arena, team_rewards, completion):
        episode = self.arenas[arena]
        episode.team_totals = [sum(pair) for pair in zip(episode.team_totals, team_rewards, strict=True)]
        totals = (episode.steps, episode.seconds, episode.team_totals) if completion else None
        self.expected.append(("arena", arena, team_rewards, completion, not episode.seen, totals))
        episode.seen, episode.live = True, not completion

    @rule(slot=slots)
    def add(self, slot):
        if slot not in self.agents:
            self.tick.events.append(events.AgentsAdded(0, np.array([slot])))
            self.begin(slot)

    @rule(slot=slots, reward=rewards, completion=completions)
    def remove(self, slot, reward, completion):
        if slot in self.agents:
            self.tick.events.append(
                events.AgentsRemoved(0, np.array([slot]), np.array([reward]), np.uint8([completion]))
            )
            self.cut(slot, "removed", reward, completion)
            del self.agents[slot]

    @rule(slot=slots, reward=rewards)
    def reset(self, slot, reward):
        if slot in self.agents:
            self.tick.events.append(events.AgentsReset(0, np.array([slot]), np.array([reward])))
            self.cut(slot, "reset_by_simulator", reward)
            self.begin(slot)

    @rule(rows=st.dictionaries(slots, st.tuples(rewards, completions, st.booleans())))
    def report(self, rows):
        rows = {slot: row for slot, row in rows.items() if slot in self.agents and self.agents[slot].live}
        if not rows:
            return
        for slot, (reward, completion, deciding) in rows.items():
            self.agents[slot].observation = self.observations = self.observations + 1
            self.expect_row(slot, reward, strongest(completion, self.agents[slot].imposed), deciding)
        earned, ends, deciding = zip(*rows.values(), strict=True)
        batch = events.Batch(
            0,
            None if list(rows) == list(range(len(rows))) else np.array(list(rows)),
            [np.array([self.agents[slot].observation for slot in rows])],
            np.array(earned),
            np.uint8(ends),
            None if all(deciding) else np.array(deciding),
        )
        self.tick.events.append(batch)

    @rule(reward=rewards)
    def report_everyone(self, reward):
        self.report(dict.fromkeys(range(SLOTS), (reward, RUNNING, True)))

    @rule(arena=st.integers(0, 1), team_rewards=st.lists(rewards, min_size=2, max_size=2), own=completions)
    def report_arena(self, arena, team_rewards, own):
        if not (self.arenas and self.arenas[arena].live):
            return
        self.tick.events.append(events.ArenaBatch(np.array([arena]), [], np.array([team_rewards]), np.uint8([own])))
        self.expect_arena_row(arena, team_rewards, completion := strongest(own, self.arenas[arena].imposed))
        for slot in self.members(arena):
            if self.agents[slot].live:
                self.agents[slot].team_owed += team_rewards[slot % 2]
                self.agents[slot].imposed = completion
        if completion:
            self.report(dict.fromkeys(self.members(arena), (1.0, RUNNING, True)))

    @rule(arena=st.integers(0, 1))
    def reset_arena(self, arena):
        if not self.arenas:
            return
        self.tick.events.append(events.ArenasReset(np.array([arena])))
        if (old := self.arenas[arena]).live and (old.seen or old.steps):
            self.expect_arena_row(arena, [0.0, 0.0], TRUNCATED)
        self.arenas[arena] = Episode()
        for slot in self.members(arena):
            self.cut(slot, "reset_by_simulator")
            self.begin(slot)

    @rule(elapsed=st.sampled_from([0.0, 0.25]), autoreset=st.booleans())
    def finish_tick(self, elapsed, autoreset):
        for arena, episode in enumerate(self.arenas):
            if episode.imposed:
                self.report_arena(arena, [1.0, -1.0], RUNNING)
        message, parts, _ = self.encoder.encode(self.tick)
        request, attachment = parse(pb.ExchangeRequest, message, b"".join(parts))
        found = self.ledger.apply(self.decoder.decode(request.tick, attachment, len(message)))
        assert [row for rows in found for row in self.flatten(rows)] == self.expected
        assert self.received == self.sent
        asking = sorted(slot for slot, episode in self.agents.items() if episode.asking)
        assert self.ledger.answerable(0, None).tolist() == asking
        self.tick, self.expected = events.Tick(elapsed=elapsed), []
        self.step(elapsed, autoreset)

    def flatten(self, rows):
        for row, slot in enumerate(rows.ids.tolist()):
            completion, first, totals = rows.completions[row], rows.first[row], None
            if completion:
                totals = (rows.totals.steps[row], rows.totals.seconds[row], rows.totals.returns[row].tolist())
            if isinstance(rows, AgentRows):
                self.received += rows.rewards[row]
                reason = info_of_row(rows.info_columns, row).get("end_reason")
                yield "agent", slot, rows.observations[row], rows.total_rewards[row], completion, first, reason, totals
            else:
                yield "arena", slot, rows.team_rewards[row].tolist(), completion, first, totals

    def step(self, elapsed, autoreset):
        lone = {slot: episode for slot, episode in sorted(self.agents.items()) if self.home(slot) is None}
        ended = [slot for slot, episode in lone.items() if autoreset and not episode.live]
        over = [arena for arena, episode in enumerate(self.arenas) if autoreset and not episode.live]
        targets = Targets()
        if autoreset:
            self.ledger.add_ended(targets)
        assert (targets.agents[0].ids.tolist() if targets.agents else []) == ended
        assert (targets.arenas.ids.tolist() if targets.arenas else []) == over
        self.ledger.step(Step(reset=targets))
        for arena, episode in enumerate(self.arenas):
            living = [self.agents[slot] for slot in self.members(arena) if self.agents[slot].live]
            episode.asking = any(member.asking for member in living) or (episode.had_member and not living)
            episode.had_member |= bool(living)
        for episode in (*self.agents.values(), *self.arenas):
            episode.steps, episode.asking = episode.steps + episode.asking, False
            episode.seconds += elapsed
        for episode in (*lone.values(), *self.arenas):
            if self.max_steps and episode.steps >= self.max_steps:
                episode.imposed = TRUNCATED
        for slot in ended:
            self.reset(slot, 0.0)
        for arena in over:
            self.reset_arena(arena)

    def teardown(self):
        if not hasattr(self, "ledger"):
            return
        self.finish_tick(0.0, False)
        for episode in self.agents.values():
            episode.imposed = RUNNING
        for slot in sorted(self.agents):
            self.cut(slot, "simulator_lost")
        lost = [row for rows in self.ledger.lose() if isinstance(rows, AgentRows) for row in self.flatten(rows)]
        assert lost == self.expected


TestLedger = LedgerMachine.TestCase
TestLedger.settings = settings(max_examples=120, stateful_step_count=50)
