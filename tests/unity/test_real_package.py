"""One stand-in player gives the same trajectories to ML-Agents' own Python package and to envbridge."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

import bridge
from benchmarks.others.programs import BRIDGES, install
from tests.support.namespaces import run_offline
from tests.support.running import sim
from tests.unity.scripted import scripted_actions

pytestmark = pytest.mark.heavy

ROUNDS = 150
BEHAVIORS = {
    "Striker": ("Striker?team=0", 2, (3, 2)),
    "Striker.team1": ("Striker?team=1", 2, (3, 2)),
    "Scout": ("Scout?team=0", 0, (4,)),
    "Late": ("Late?team=0", 1, ()),
}


def act(requests):
    _, continuous_size, branches = BEHAVIORS[requests.behavior.name]
    continuous, discrete = scripted_actions(requests.columns[-1], continuous_size, branches)
    if continuous_size and branches:
        return {"continuous": continuous, "discrete": discrete}
    return continuous if continuous_size else discrete[:, 0]


def with_envbridge(game):
    """Each row with its position in its block, and the sum of the game's statistic."""
    found = []
    endings = 0
    launch = sim(f"mlagents:{game}", "--arg", "parameters.wage=1", "--arg", "no_graphics=true")
    with bridge.Fleet(launch=launch, autoreset_mode="same_step", parameters={"wage": 2.5}) as fleet:
        update = fleet.reset()
        for _ in range(ROUNDS):
            found += [(rows, row) for rows in update.events for row in range(len(rows))]
            endings += update.events[0].own_info(0).get("stats", {}).get("endings", 0)
            asking = filter(len, map(fleet.requests, BEHAVIORS))
            update = fleet.step({requests.behavior.name: act(requests) for requests in asking})
    return found, endings


def assert_same_row(rows, row, theirs):
    assert BEHAVIORS[rows.behavior.name][0] == theirs["behavior"]
    assert (rows.ended[row], rows.truncated[row]) == (theirs["is_final"], theirs["is_truncated"])
    info = rows.own_info(row)
    assert info.get("group_id", 0) == theirs["group_id"]
    # Their trainer, too, leaves out what comes with a first row.
    if not rows.first[row]:
        assert rows.rewards[row] == theirs["reward"] + theirs["group_reward"]
        assert info.get("group_reward", 0) == theirs["group_reward"]
    if not theirs["is_final"]:
        forbidden = [(~mask[row]).tolist() for mask in rows.mask_columns]
        assert forbidden == ([theirs["forbidden"]] if theirs["forbidden"] else [])
    leaves = zip(rows.behavior.observations.leaves, rows.columns, strict=True)
    columns = [column for leaf, column in leaves if not leaf.key.endswith("/length")]
    for column, wanted in zip(columns, theirs["observations"], strict=True):
        ours = np.moveaxis(column[row], 2, 0) if column.ndim == 4 else column[row]
        if column.dtype == np.uint8:
            # A mean of three colours is rounded to a whole level.
            np.testing.assert_allclose(ours, 255 * np.array(wanted), atol=0.334)
        else:
            assert ours.tolist() == wanted


def test_trajectories_agree(tmp_path):
    python = install(next(program for program in BRIDGES if program.module == "ml_agents"))
    game = tmp_path / "my game.x86_64"
    game.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m tests.unity.player zoo "$@"\n', encoding="utf-8")
    game.chmod(0o755)
    # Their package listens on every interface.
    result = run_offline([python, Path(__file__).with_name("real_package.py"), game, 5005, ROUNDS])
    assert result.returncode == 0, result.stderr
    theirs = json.loads(result.stdout.splitlines()[-1])
    ours, endings = with_envbridge(game)

    # An agent's id, its episode's number and its step name a row.
    by_name = {tuple(row["observations"][-1][:3]): row for row in theirs["rows"]}
    assert sorted(tuple(rows.columns[-1][row, :3].tolist()) for rows, row in ours) == sorted(by_name)
    assert len(ours) == len(theirs["rows"]) > 300
    for rows, row in ours:
        assert_same_row(rows, row, by_name[tuple(rows.columns[-1][row, :3].tolist())])
    assert endings == theirs["endings"] > 50
