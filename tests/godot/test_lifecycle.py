"""Steps, resets and rewards in the real engine, against agents whose every value can be predicted."""

from collections import Counter

import numpy as np
import pytest

import bridge
from bridge.client import Completion
from bridge.conformance import check
from bridge.fleet.selection import Selection
from tests.support.godot import counter, json_lines, stage

pytestmark = pytest.mark.heavy

FRAMES, JUDGED, ACTION, DRAW, SECONDS = range(5)
LENGTHS = [5, 8, 11, 14, 23]


def rows_of(update):
    """The last row of each agent, as (observation, reward, completion)."""
    blocks = [zip(r.ids, r.observations, r.rewards, r.completions, strict=True) for r in update.agents()]
    return {int(agent): row for block in blocks for agent, *row in block}


def step(fleet, **arguments):
    return fleet.step({"agent": np.zeros(fleet.capacity(), np.int64)}, **arguments)


@pytest.mark.parametrize("mode", ["next_step", "same_step"])
@pytest.mark.parametrize(("period", "settling"), [(4, 2), (1, 0), (2, 3)])
def test_every_episode_earns_exactly_its_frames(mode, period, settling):
    command = stage(*[counter(length=n) for n in LENGTHS], decision_period=period, settling_frames=settling)
    envs = bridge.VectorEnv(launch=command, autoreset_mode=mode)
    observations, _ = envs.reset()
    assert observations[:, FRAMES].tolist() == [settling] * 5
    returns, episodes = np.zeros(5), np.zeros(5)
    for index in range(60):
        observations, rewards, terminated, truncated, info = envs.step(np.full(5, index))
        returns += rewards
        assert not truncated.any()
        for slot in terminated.nonzero()[0]:
            final = observations[slot] if mode == "next_step" else info["final_obs"][slot]
            assert final[JUDGED] == returns[slot] == LENGTHS[slot]
            returns[slot] = 0
        episodes += terminated
        is_new = observations[:, ACTION] == -1
        assert (observations[is_new, FRAMES] == settling).all()
        assert not observations[is_new, JUDGED].any()
        assert (observations[~is_new & ~terminated, ACTION] == index).all()
    envs.close()
    assert episodes.min() >= 2


@pytest.mark.parametrize("flags", [(), ("--fixed-fps", "60")])
def test_at_full_speed_a_frame_keeps_its_delta_and_its_process_call(flags):
    with bridge.Fleet(launch=stage(counter(), flags=flags, decision_period=5)) as fleet:
        assert fleet.spec.step_duration == pytest.approx(5 / 60)
        fleet.reset()
        blocks = [step(fleet).agents()[0] for _ in range(40)]
        last = step(fleet, truncate=Selection({"agent": [0]})).agents()[0]
    assert last.observations[0, [FRAMES, SECONDS]] == pytest.approx([207, 207 / 60])
    assert last.totals.seconds == pytest.approx([207 / 60], abs=2.01 / 60)
    assert np.diff([rows.info["passes"][0] for rows in blocks[10:]]).min() >= 5


@pytest.mark.parametrize(
    ("mode", "period", "flags"), [("same_step", 4, ()), ("same_step", 4, ("--fixed-fps", "30")), ("next_step", 1, ())]
)
def test_an_action_lasts_the_same_time_whoever_else_resets(mode, period, flags):
    agents = [counter(length=n) for n in range(1, 30)]
    command = stage(*agents, counter(), decision_period=period, flags=flags)
    with bridge.Fleet(launch=command, autoreset_mode=mode) as fleet:
        fleet.reset()
        for count in range(1, 31):
            observation, reward, _ = rows_of(step(fleet))[29]
            frames = 2 + count * period
            assert (observation[FRAMES], reward) == (frames, period)
            assert observation[SECONDS] == pytest.approx(frames / 60)
        assert fleet.episodes().seconds[29] == pytest.approx(30 * period / 60)


def test_a_restart_settles_inside_its_step_if_there_is_time_and_otherwise_in_no_time():
    command = stage(*[counter(length=n) for n in (1, 2, 3, 4)], counter())
    with bridge.VectorEnv(launch=command, autoreset_mode="same_step") as envs:
        envs.reset()
        observations, rewards, terminated, _, info = envs.step([0] * 5)
    assert terminated.tolist() == [True] * 4 + [False]
    assert [final[JUDGED] for final in info["final_obs"][:4]] == rewards[:4].tolist() == [1, 2, 3, 4]
    assert observations[:, FRAMES].tolist() == [2, 2, 2, 2, 6]
    assert observations[:, SECONDS] * 60 == pytest.approx([2, 2, 0, 0, 6], abs=1e-3)


def test_an_invalid_value_can_truncate_one_episode_while_the_others_stand_still():
    command = stage(counter(flaw="nan"), counter())
    with bridge.VectorEnv(launch=command, autoreset_mode="same_step", on_invalid="truncate") as envs:
        envs.reset()
        observations, _, _, truncated, _ = envs.step([1, 1])
    assert (truncated.tolist(), observations[:, FRAMES].tolist()) == ([True, False], [2, 6])


def test_seeds_limits_rates_options_and_parameters():
    command = stage(counter(), counter(rate=3), decision_period=2, settling_frames=0, max_episode_steps=4)
    with bridge.Fleet(launch=command, autoreset_mode="disabled") as fleet:
        draws = [fleet.reset(seed=seed).agents()[0].observations[:, DRAW].tolist() for seed in (0, 1, 0, None)]
        assert draws[0] == draws[2] != draws[3]
        assert draws[0][1] == draws[1][0] != draws[0][0]

        steps = [rows_of(step(fleet)) for _ in range(4)]
        assert [rows[0][1:] for rows in steps] == [[2, 0], [2, 0], [2, 0], [2, 2]]
        assert [rows[1][1] if 1 in rows else None for rows in steps] == [None, None, 6, None]

        options = {"level": -3, "route": [1.5, "é", None], "deep": {"on": True}}
        fleet.set_parameters({"lives": -2, "map": "forêt"})
        (rows,) = fleet.reset_only(Selection({"agent": [0]}), options=options).agents()
        assert rows.ids.tolist() == [0]
        assert [rows.info["options"][key][0] for key in ("level", "route")] == [-3, options["route"]]
        assert rows.info["options"]["deep"]["on"][0]
        assert (rows.info["stage"]["lives"][0], rows.info["stage"]["map"][0]) == (-2, "forêt")
        declared = {name: (p.default, p.low, p.high, p.choices) for name, p in fleet.spec.parameters.items()}
    assert declared == {
        "fog": (False, None, None, ()),
        "lives": (3, -5, 500, ()),
        "wind": (0.5, 0, None, ()),
        "map": ("desert", None, None, ("desert", "forêt")),
        "weather": (0, None, None, (0, 4, 5)),
    }


def test_a_time_limit_does_not_wait_for_the_next_decision():
    command = stage(counter(rate=50), decision_period=6, settling_frames=0)
    with bridge.Fleet(launch=command, max_episode_seconds=0.3) as fleet:
        fleet.reset()
        steps = [rows_of(step(fleet)) for _ in range(3)]
    assert [rows[0][1:] if rows else None for rows in steps] == [None, None, [18, Completion.TRUNCATED]]


def test_an_agent_freed_in_mid_frame_keeps_its_last_reward_and_completion():
    with bridge.Fleet(launch=stage(counter(flaw="dies"), counter())) as fleet:
        fleet.reset()
        steps = [rows_of(step(fleet)) for _ in range(3)]
        assert list(rows_of(fleet.reset())) == [1]
    assert [rows[0][1:] if 0 in rows else None for rows in steps] == [[4, 0], [3, 1], None]


def test_agents_that_are_spawned_on_resetting_get_their_slots_and_seeds():
    with bridge.Fleet(launch=stage({"script": "respawner"})) as fleet:
        (first,) = fleet.reset(seed=0).agents()
        assert [list(rows_of(step(fleet))) for _ in range(3)][-1] == [1]
        (again,) = fleet.reset(seed=0).agents()
    assert again.ids.tolist() == [0, 1]
    assert again.observations.tolist() == first.observations.tolist()


def test_callbacks_may_share_a_buffer_and_change_their_action():
    with bridge.Fleet(launch=stage(*[{"script": "thrifty"}] * 3)) as fleet:
        fleet.reset()
        (rows,) = fleet.demonstrate().agents()
    found = rows.observations, rows.info["at"]["slot"], rows.action_columns[0]
    assert [column.ravel().tolist() for column in found] == [[0, 1, 2], [0, 1, 2], [0.5] * 3]


def test_a_successor_takes_the_slot_and_settles_before_its_first_row():
    with bridge.Fleet(launch=stage(counter(flaw="replaced"))) as fleet:
        fleet.reset()
        step(fleet)
        final, first = step(fleet).agents()
    assert (final.truncated[0], final.info["end_reason"][0]) == (True, "removed")
    assert (first.first[0], first.ids[0], first.observations[0, ACTION]) == (True, 0, -1)
    assert first.observations[0, FRAMES] >= 2


def test_paused_frames_do_not_count():
    with bridge.Fleet(launch=stage(counter(flaw="pauses"))) as fleet:
        fleet.reset()
        steps = [rows_of(step(fleet))[0] for _ in range(2)]
    assert [(observation[FRAMES], reward) for observation, reward, _ in steps] == [(6, 4), (10, 4)]


@pytest.mark.parametrize(("mode", "settling"), [("next_step", 2), ("same_step", 2), ("same_step", 0)])
def test_no_reward_or_ending_is_lost_while_agents_come_and_go(mode, settling, tmp_path):
    log = tmp_path / "endings"
    command = stage({"script": "churn", "log_path": str(log)}, decision_period=3, settling_frames=settling)
    delivered, earned = Counter(), np.zeros(12)
    with bridge.Fleet(launch=command, autoreset_mode=mode, max_episode_steps=7) as fleet:
        for index in range(400):
            update = step(fleet) if index else fleet.reset(seed=0)
            for rows in update.agents():
                earned[rows.ids] = earned[rows.ids] * ~rows.first + rows.rewards
                for row in rows.ended.nonzero()[0]:
                    delivered["agent", rows.totals.steps[row], earned[rows.ids[row]]] += 1
            for rows in update.arenas():
                for row in rows.ended.nonzero()[0]:
                    delivered["arena", rows.totals.steps[row], rows.totals.returns[row].sum()] += 1
        lines = [line.split() for line in log.read_text().splitlines()]
    # One that ended before its first decision taught nothing, and may have joined an arena that was over.
    happened = Counter((kind, int(steps), int(total)) for kind, steps, total in lines if steps != "0")
    assert Counter({ending: count for ending, count in delivered.items() if ending[1]}) == happened
    assert sum(kind == "arena" for kind, _, _ in happened) > 50
    assert len(happened) > 400


def test_with_no_trainer_an_arena_whose_members_have_ended_reaches_its_limit():
    command = stage({"script": "deserted"}, flags=("--fixed-fps", "60", "--quit-after", "500"), max_episode_steps=5)
    assert json_lines(command) == [{"steps": 5, "completion": Completion.TRUNCATED}] * 2


@pytest.mark.parametrize("settling", [0, 2])
def test_it_passes_the_check_of_partial_resets(settling):
    report = check(launch=stage(counter(length=9), counter(length=30, rate=2), settling_frames=settling), steps=50)
    assert report.passed, str(report)
    assert "partial_reset" in report.names("pass")
