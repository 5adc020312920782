"""The rules of real time, on a fake clock."""

import numpy as np
import pytest

from bridge.client import Completion, Parameter, Seat, Simulator
from bridge.client.real_time import executor
from bridge.errors import UsageError
from bridge.protocol.commands import Chosen, Release, Render, Reset, SetParameters, Step, Targets
from bridge.protocol.rows import AgentRows, ArenaRows
from bridge.protocol.spec import Capability
from tests.support.fake_time import Bench, Cart


def cart(base=Cart, **attributes):
    return type("Cart", (base,), attributes)()


def started(simulator, **options):
    bench = Bench(simulator, **options)
    bench.reset()
    return bench


class Relay(Cart):
    """Two arenas of two and one cart on its own. A team earns 10 a tick, and a cart may leave and come back."""

    capacity, arena_count = 5, 2
    roster = (Seat("first"), Seat("second"))
    match_length, leaves_every, frame, team_paid = np.inf, None, 0, 0

    def reset_arena(self, arena, seed, options):
        pass

    def advance(self):
        super().advance()
        self.frame += 1
        if self.leaves_every and self.frame % self.leaves_every == 0:
            for agent in (1, 4):
                self.remove_agent(agent, Completion.TERMINATED) if agent in self.agent_ids else self.add_agent(agent)

    def team_rewards(self, arena):
        self.team_paid += 10
        return [10]

    def arena_completion(self, arena):
        return bool(self.state[2 * arena, 1] >= self.match_length + arena)


def test_a_prompt_learner_misses_nothing():
    bench = started(robot := Cart())
    for count in range(1, 20):
        (rows,) = bench.step(0.5)
        assert (rows.observations.tolist(), rows.rewards[0]) == ([[0.5 * (count), count + 1]], 1 + (count == 1))
        assert rows.action_columns[0].tolist() == [[0.5]]
        assert rows.info["missed_ticks"][0] == (count == 1)
        assert rows.info["action_age"][0] == pytest.approx(0.015 if count > 1 else 0.02)
        bench.pause(0.005)
    assert not robot.times("stop")


def test_a_slow_learner_gets_the_newest_observation_and_the_sum_of_the_rewards():
    bench = started(Cart())
    (before,) = bench.step(1)
    bench.pause(0.07)
    (rows,) = bench.step(-1)
    assert (rows.observations - before.observations).tolist() == [[3 - 1, 4]]
    assert (rows.rewards[0], rows.info["missed_ticks"][0], rows.ended[0]) == (4, 3, False)
    assert bench.tick.elapsed == pytest.approx(0.08)
    assert (rows.info["action_age"].dtype, rows.info["missed_ticks"].dtype) == (np.float64, np.int64)


@pytest.mark.parametrize("lateness", [0, 0.001, 0.01, 0.019])
def test_a_pause_of_five_seconds(lateness):
    bench = started(robot := Cart())
    delivered = bench.step()[0].rewards[0]
    bench.pause(lateness)
    sent = bench.now
    delivered += bench.step(0.25)[0].rewards[0]
    bench.pause(5)
    assert np.diff(robot.times("tick")) == pytest.approx(0.02)
    assert len(robot.times("tick")) >= 250
    assert robot.times("stop") == pytest.approx([sent + robot.action_timeout])

    (rows,) = bench.step(-1)
    assert (rows.truncated[0], rows.terminated[0], rows.info["end_reason"][0]) == (True, False, "action_expired")
    assert rows.action_columns[0].tolist() == [[0.25]]
    assert 0.1 <= rows.info["action_age"][0] <= 0.12 + 1e-9
    assert rows.rewards[0] == rows.info["missed_ticks"][0] + 1
    assert delivered + rows.rewards[0] == robot.paid
    assert robot.speeds[0] == 0, "the step that learns of the expiry must not move it"

    (rows,) = bench.step()
    assert (rows.first[0], rows.action_columns[0][0, 0], "end_reason" in rows.info) == (True, 0, False)
    assert bench.step()[0].observations[0, 0] == 1


def test_a_step_that_comes_just_after_the_expiry_is_not_applied():
    bench = started(robot := Cart())
    bench.step()
    bench.pause(0.005)
    bench.step()
    bench.pause(0.09)
    assert len(robot.times("stop")) == 1
    (rows,) = bench.step()
    assert (rows.info["end_reason"][0], len(robot.times("act"))) == ("action_expired", 2)


def test_a_step_that_came_in_time_may_wait_for_its_tick():
    bench = started(robot := Cart())
    bench.step()
    bench.pause(0.005)
    bench.step()
    bench.pause(0.083)
    assert not bench.step()[0].ended[0]
    assert not robot.times("stop")


def test_nothing_expires_before_the_first_action():
    bench = started(robot := Cart())
    bench.pause(5)
    (rows,) = bench.step()
    assert (rows.ended[0], rows.rewards[0]) == (False, robot.paid)


@pytest.mark.parametrize("restart", [False, True])
def test_an_ending_is_held_with_its_own_observation(restart):
    bench = started(robot := cart(lifetime=4))
    bench.step()
    bench.pause(1)
    assert robot.times("stop") == [robot.times("tick")[3]]
    final, *others = bench.step(restart=restart)
    assert (final.terminated[0], final.observations.tolist(), "end_reason" in final.info) == (True, [[3, 4]], False)
    assert [rows.first[0] for rows in others] == [True] * restart


def test_other_commands_leave_what_is_held_alone():
    robot = cart(lifetime=4, parameters={"load": Parameter(1)}, render_modes=["ansi"], render=lambda *_: "o=o")
    bench = started(robot)
    bench.step()
    bench.pause(1)
    for command in (SetParameters({"load": 2}), Render("ansi")):
        assert (bench.call(command).events, bench.tick.elapsed) == ([], 0)
    assert bench.step()[0].terminated[0]
    assert bench.tick.elapsed == pytest.approx(1, abs=0.03)


def test_an_answer_does_not_change_as_the_world_moves_on():
    bench = started(Cart())
    bench.step()
    before = bench.tick.events[0].observations[0].tolist()
    bench.pause(0.05)
    assert bench.tick.events[0].observations[0].tolist() == before


def test_after_a_release_it_ticks_on_but_moves_only_after_a_reset():
    bench = started(robot := Cart())
    bench.step()
    released = bench.now
    bench.call(Release())
    assert robot.times("stop") == [released]
    bench.pause(1.001)
    assert len(robot.times("tick")) == 52
    assert "only after a reset" in bench.call(Step()).error
    assert len(robot.times("act")) == 1
    bench.reset()
    assert bench.step()[0].observations[0, 0] == 1


def test_a_command_whose_trainer_has_gone_is_not_carried_out():
    bench = Bench(robot := Cart())
    bench.post(Reset()).reply.cancel()
    bench.pause(0.1)
    assert not robot.times("reset")


@pytest.mark.parametrize("how", ["everything", "in a step", "restart"])
def test_it_stops_before_a_slow_reset_and_does_not_rush_afterwards(how):
    class NeedsAPerson(Cart):
        def reset(self, agent, seed, options):
            assert not self.speeds.any()
            self.clock.sleep(90)
            super().reset(agent, seed, options)

    bench, chosen = started(robot := NeedsAPerson()), Targets({0: Chosen(np.array([0]))})
    bench.step()
    if how == "everything":
        bench.reset()
    else:
        bench.step(reset=chosen) if how == "in a step" else bench.step(truncate=chosen, restart=True)
    bench.pause(0.2)
    assert len(robot.times("reset")) == 2
    assert np.diff(robot.times("tick")).min() == pytest.approx(0.02)
    assert not bench.step()[0].ended[0]


def test_settling_steps_keep_to_the_clock():
    bench = started(robot := cart(settling_steps=3))
    bench.step()
    assert np.diff(robot.times("tick")) == pytest.approx([0.02] * 3)


def test_an_expiry_ends_arenas_and_agents_that_were_not_asking():
    bench = started(cart(Relay, deciding=lambda self, agent: agent != 3))
    bench.step()
    bench.pause(1)
    found = bench.step()
    for kind, count in ((ArenaRows, 2), (AgentRows, 5)):
        (rows,) = [rows for rows in found if isinstance(rows, kind)]
        assert rows.truncated.tolist() == [True] * count
        assert rows.info["end_reason"].tolist() == ["action_expired"] * count


def test_what_is_held_does_not_grow_with_the_pause():
    bench = started(robot := Relay())
    bench.pause(20)
    arenas, _ = bench.step()
    assert len(bench.tick.events) == 2
    assert arenas.team_rewards.sum() == robot.team_paid > 20_000


def test_endless_comings_and_goings_end_in_an_error_and_not_in_a_full_memory(monkeypatch):
    monkeypatch.setattr(executor, "MAX_HELD_EVENTS", 50)
    bench = started(robot := cart(Relay, leaves_every=1))
    bench.pause(5)
    assert not bench.world._tick.events
    assert not robot._population.changes
    assert "piled up" in bench.call(Step()).error
    assert bench.reset()
    assert bench.step()


@pytest.mark.parametrize("settling_steps", [0, 2])
@pytest.mark.parametrize("leaves_every", [None, 2, 7])
@pytest.mark.parametrize("max_steps", [None, 3])
@pytest.mark.parametrize("restart", [False, True])
def test_rewards_delivered_equal_rewards_sent(restart, max_steps, leaves_every, settling_steps):
    robot = cart(Relay, lifetime=11, match_length=9, leaves_every=leaves_every, settling_steps=settling_steps)
    bench = Bench(robot, max_steps)
    found = bench.reset()
    for pause in np.random.default_rng(0).choice([0, 0, 0.01, 0.03, 0.07, 0.095, 0.3], 25):
        bench.pause(pause)
        found += bench.step(restart=restart)
    assert sum(rows.rewards.sum() for rows in found if isinstance(rows, AgentRows)) == robot.paid
    assert sum(rows.team_rewards.sum() for rows in found if isinstance(rows, ArenaRows)) == robot.team_paid


def test_a_reset_meant_for_an_agent_that_has_left_spares_its_successor():
    bench = started(robot := cart(Relay, leaves_every=7))
    bench.pause(0.35)
    found = bench.step(reset=Targets({0: Chosen(np.array([4]))}))
    assert (found[-1].ids[-1], found[-1].first[-1], found[-1].rewards[-1]) == (4, True, robot.frame - 14)


def test_it_declares_real_time_and_no_partial_reset():
    spec = Bench(Cart()).world.spec
    assert spec.action_timeout == 0.1
    assert Capability.PARTIAL_RESET not in spec.capabilities


@pytest.mark.parametrize(
    ("attributes", "words"),
    [
        ({"safe_stop": Simulator.safe_stop}, "must define safe_stop"),
        ({"step_duration": 0}, "step_duration must be above 0"),
        ({"action_timeout": 0.02}, "action_timeout above that"),
        ({"action_timeout": float("nan")}, "action_timeout above that"),
        ({"action_timeout": float("inf")}, "must be finite"),
    ],
)
def test_a_bad_declaration_is_refused(attributes, words):
    with pytest.raises(UsageError, match=words):
        Bench(cart(**attributes))
