"""The columnar builder gives what a plain loop over agents gives."""

from collections import Counter, defaultdict

import numpy as np
import pytest

import bridge
from bridge.errors import UsageError
from bridge.protocol.events import Completion
from bridge.protocol.rows import AgentRows
from tests.support.brawl import Brawl
from tests.support.yard import Yard

DISCOUNT = 0.5
COMPARED = (
    *("ids", "arenas", "teams", "seats", "steps", "observations", "masks", "actions", "states", "earlier_rewards"),
    *("rewards", "team_rewards", "ticks", "completions", "end_reasons", "lost", "next_observations", "next_masks"),
    *("next_states", "arena_completions", "late_rewards", "late_ticks"),
)


class PlainLoop:
    """One dict for each decision of Brawl's knights, filled in row by row."""

    def __init__(self, fleet, credits_the_dead):
        self.fleet, self.credits_the_dead = fleet, credits_the_dead
        self.decisions, self.open, self.dead = [], {}, []
        self.lives, self.returns = {}, {}
        self.states = defaultdict(lambda: [0])
        self.arena_episodes = defaultdict(object)
        self.clock = Counter()
        self.false_starts = 0

    def decide(self, requests, actions):
        for row, slot in enumerate(requests.ids.tolist()):
            simulator, own_slot = divmod(slot, 9)
            arena = 2 * simulator + own_slot // 2 if own_slot < 4 else -1
            seat = own_slot % 2 if own_slot < 4 else -1
            self.open[slot] = {
                "ids": slot,
                "arenas": arena,
                "teams": seat,
                "seats": seat,
                "steps": requests.steps[row],
                "observations": requests.observations[row],
                "masks": requests.masks[row],
                "actions": actions[row],
                "states": self.states[arena],
                "rewards": 0,
                "team_rewards": 0,
                "late_rewards": 0,
                "late_ticks": 0,
                "earlier_rewards": 0 if requests.steps[row] else self.returns[slot],
                "life": self.lives[slot],
                "arena_episode": self.arena_episodes[arena],
                "at": self.clock[simulator],
            }
            self.decisions.append(self.open[slot])

    def drop_arena(self, arena):
        for one in [one for one in self.dead if one["arenas"] == arena]:
            self.settle(one, self.states[arena], Completion.TRUNCATED)
        self.begin_arena(arena)

    def begin_arena(self, arena):
        self.states.pop(arena, None)
        self.arena_episodes.pop(arena, None)

    def settle(self, decision, state, completion):
        decision.update(next_states=state, arena_completions=completion)
        self.dead = [one for one in self.dead if one is not decision]

    def add(self, update):
        endings, closed = {}, []
        for rows in update.events:
            for row in range(len(rows)):
                if not isinstance(rows, AgentRows):
                    self.add_arena(rows, row, endings)
                elif rows.behavior.name == "knight":
                    closed += self.add_agent(rows, row, endings)
        requests = self.fleet.requests("knight", update.simulators)
        for row, slot in enumerate(requests.ids.tolist()):
            if slot in self.open and self.open[slot]["at"] < self.clock[slot // 9]:
                closed.append(self.close(slot, requests, row, Completion.RUNNING, None))
        for one in closed:
            self.settle(one, *endings.get(one["arenas"], (self.states[one["arenas"]], Completion.RUNNING)))

    def add_arena(self, rows, row, endings):
        arena = int(rows.ids[row])
        self.states[arena] = rows.states[row]
        for one in [one for one in self.dead if one["arenas"] == arena]:
            if rows.end_reason(row) != "simulator_lost":
                one["late_ticks"] = self.clock[rows.simulator] - one["at"] - one["ticks"]
                one["late_rewards"] += DISCOUNT ** one["late_ticks"] * rows.team_rewards[row, one["teams"]]
            if rows.ended[row]:
                self.settle(one, rows.states[row], rows.completions[row])
        if rows.ended[row]:
            endings.setdefault(arena, (rows.states[row], rows.completions[row]))
            self.begin_arena(arena)

    def add_agent(self, rows, row, endings):
        slot = int(rows.ids[row])
        if rows.first[row]:
            self.open.pop(slot, None)
            self.lives[slot], self.returns[slot] = object(), 0
        self.returns[slot] += rows.total_rewards[row]
        self.false_starts += bool(rows.ended[row] and rows.totals.steps[row] == 0)
        if slot not in self.open:
            return []
        self.open[slot]["rewards"] += rows.rewards[row]
        self.open[slot]["team_rewards"] += rows.team_rewards[row]
        if not rows.ended[row]:
            return []
        one = self.close(slot, rows, row, rows.completions[row], rows.end_reason(row))
        if self.credits_the_dead and rows.terminated[row] and one["arenas"] >= 0 and one["arenas"] not in endings:
            self.dead.append(one)
            return []
        return [one]

    def close(self, slot, rows, row, completion, reason):
        one = self.open.pop(slot)
        one.update(next_observations=rows.observations[row], next_masks=rows.masks[row], completions=completion)
        one.update(end_reasons=reason, lost=reason == "simulator_lost", ticks=self.clock[slot // 9] - one["at"])
        return one


class Fragile(Brawl):
    """Its connection breaks in a chosen step."""

    def __init__(self, breaks_at=None):
        super().__init__()
        self.breaks_at, self.advances = breaks_at, 0

    def advance(self):
        self.advances += 1
        if self.advances == self.breaks_at:
            raise SystemExit
        super().advance()


def allowed(requests, random):
    return (requests.masks * random.uniform(0.1, 1, requests.masks.shape)).argmax(axis=1)


def same_partition(numbers, objects):
    return len(set(numbers)) == len(set(objects)) == len(set(zip(numbers, objects, strict=True)))


CASES = [("next_step", False), ("same_step", True), ("disabled", True)]


@pytest.mark.parametrize(("mode", "credits_the_dead"), CASES)
def test_random_lifecycles_give_what_a_plain_loop_gives(server, serve, mode, credits_the_dead):
    seed = CASES.index((mode, credits_the_dead))
    random = np.random.default_rng(seed)
    serve(Fragile(breaks_at=25 + seed))
    serve(Brawl())
    fleet = bridge.Fleet(server, 2, autoreset_mode=mode)
    serve(Brawl())
    options = {"credit_after_death": credits_the_dead, "discount": DISCOUNT}
    builders = [bridge.TransitionBuilder(fleet, "knight", keep_lost=keep, **options) for keep in (True, False)]
    plain = PlainLoop(fleet, credits_the_dead)
    taken = [[], []]

    def add(update):
        for one in (plain, *builders):
            one.add(update)

    add(fleet.reset(seed=seed))
    for step in range(100):
        if step == 70:
            serve(Brawl())
            fleet.add_simulators()
            add(fleet.recv())
        idle = [simulator.index for simulator in fleet.simulators if not simulator.is_busy]
        if random.random() < 0.1:
            arena = int(random.choice(fleet.simulators[idle[0]].arenas))
            plain.drop_arena(arena)
            add(fleet.reset_only(bridge.Selection(arenas=[arena])))
        requests = fleet.requests("knight")
        actions = allowed(requests, random)
        shown = np.flatnonzero(random.random(len(requests)) < 0.9)
        tags = len(plain.decisions) + np.arange(len(shown))
        plain.decide(requests.take(shown), actions[shown])
        for builder in builders:
            builder.decide(requests.take(shown), actions[shown], {"tag": tags})
        resets = fleet.ended() if mode == "disabled" else None
        fleet.send({"knight": actions, "archer": allowed(fleet.requests("archer"), random)}, reset=resets)
        plain.clock.update(idle)
        add(fleet.recv(min_agents=1 if step % 3 else None))
        if random.random() < 0.1:
            for builder, parts in zip(builders, taken, strict=True):
                ready = len(builder)
                parts.append(builder.take())
                assert len(parts[-1]) == ready
                assert (np.diff(parts[-1].extras.get("tag", [])) > 0).all()

    for one in list(plain.dead):
        plain.settle(one, plain.states[one["arenas"]], Completion.RUNNING)
    everything, kept = (
        bridge.Transitions.join([*parts, builder.take(release_dead=True)])
        for builder, parts in zip(builders, taken, strict=True)
    )
    tags = everything.extras["tag"].tolist()
    assert sorted(tags) == [tag for tag, one in enumerate(plain.decisions) if "next_states" in one]
    expected = [plain.decisions[tag] for tag in tags]
    for name in COMPARED:
        np.testing.assert_array_equal(getattr(everything, name), [one[name] for one in expected], name)
    assert same_partition(everything.lives.tolist(), [one["life"] for one in expected])
    assert same_partition(everything.arena_episodes.tolist(), [one["arena_episode"] for one in expected])
    row_of = {(one["life"], one["steps"]): row for row, one in enumerate(expected)}
    assert everything.following().tolist() == [row_of.get((one["life"], one["steps"] + 1), -1) for one in expected]

    assert kept.extras["tag"].tolist() == everything.extras["tag"][~everything.lost].tolist()
    assert builders[1].lost_decisions == everything.lost.sum() > 0
    assert builders[0].false_starts == plain.false_starts > 0
    live = fleet.episodes("knight").live
    assert sorted(builders[0].open_decisions().ids) == sorted(slot for slot in plain.open if live[slot])
    # The run had what it is meant to test.
    assert (everything.ticks > 1).any()
    assert everything.late_rewards.any() == credits_the_dead
    assert {"removed", "reset_by_simulator", "simulator_lost"} <= set(everything.end_reasons)


def play_yard(fleet, builder, steps):
    builder.add(fleet.reset())
    for _ in range(steps):
        requests = fleet.requests("soldier")
        actions = requests.masks.argmax(axis=1)
        builder.decide(requests, actions)
        builder.add(fleet.step({"soldier": actions, "tower": np.zeros((len(fleet.requests("tower")), 2))}))


@pytest.mark.parametrize(
    ("max_late_ticks", "late_reward", "state", "completion"),
    [(None, 300 / 2 + 400 / 4, [0, 4], Completion.TERMINATED), (1, 300 / 2, [0, 3], Completion.RUNNING)],
)
def test_the_dead_are_credited_with_what_their_team_earns_later(
    server, serve, max_late_ticks, late_reward, state, completion
):
    serve(Yard(deaths={2: [1]}))
    fleet = bridge.Fleet(server)
    options = {"credit_after_death": True, "discount": 0.5, "max_late_ticks": max_late_ticks}
    builder = bridge.TransitionBuilder(fleet, "soldier", **options)
    play_yard(fleet, builder, 4)
    transitions = builder.take()
    last = transitions.take((transitions.ids == 1) & transitions.terminated)
    assert (last.seats.item(), last.steps.item(), last.team_rewards.item()) == (2, 1, 200)
    assert (last.late_rewards.item(), last.late_ticks.item()) == (late_reward, state[1] - 2)
    assert (last.next_states.tolist(), last.arena_completions.item()) == ([state], completion)
    assert np.count_nonzero(transitions.late_rewards) == 1


def test_a_slow_deciders_decision_stays_open_until_it_asks_again(server, serve):
    serve(Yard(periods=(1, 3, 1)))
    fleet = bridge.Fleet(server)
    builder = bridge.TransitionBuilder(fleet, "soldier")
    assert len(builder.take()) == len(builder.open_decisions()) == 0
    play_yard(fleet, builder, 2)
    assert builder.take().ids.tolist() == [0, 0]
    assert builder.open_decisions().observations.tolist() == [[2, 0, -1]]
    builder.add(fleet.step({"soldier": [0], "tower": np.zeros((1, 2))}))
    slow = builder.take()
    assert (slow.ids.item(), slow.ticks.item(), slow.rewards.item(), slow.team_rewards.item()) == (1, 3, 6, 600)


def test_misuse_is_refused_and_changes_nothing(server, serve):
    serve(Yard())
    fleet = bridge.Fleet(server)
    builder = bridge.TransitionBuilder(fleet, "soldier")
    update = fleet.reset()
    requests = fleet.requests("soldier")
    with pytest.raises(UsageError, match="missed an update"):
        builder.decide(requests, [1, 1])
    builder.add(update)
    with pytest.raises(UsageError, match="is for 'soldier', not 'tower'"):
        builder.decide(fleet.requests("tower"), np.zeros((1, 2)))
    with pytest.raises(UsageError, match="1 actions for 2 requests"):
        builder.decide(requests, [1])
    with pytest.raises(UsageError, match=r"'value' has shape \(3,\)"):
        builder.decide(requests, [1, 1], {"value": np.zeros(3)})
    values = np.zeros(2)
    builder.decide(requests, [0, 0], {"value": values})
    with pytest.raises(UsageError, match="earlier ones had"):
        builder.decide(requests, [1, 1])
    builder.decide(requests, [1, 2], {"value": values})
    values += 1
    builder.add(fleet.step({"soldier": [1, 2], "tower": np.zeros((1, 2))}))
    transitions = builder.take()
    assert (transitions.actions.tolist(), transitions.extras["value"].tolist()) == ([1, 2], [0, 0])
    fleet.step({"soldier": [0, 0], "tower": np.zeros((1, 2))})
    with pytest.raises(UsageError, match="missed an update"):
        builder.decide(fleet.requests("soldier"), [0, 0], {"value": values})
