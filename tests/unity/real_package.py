"""Drives a game with ML-Agents' own Python package, and prints its rows as JSON. It runs in that package's environment.

The arguments are the game, a port, and how many rounds of decisions to play.
"""

import json
import sys

import numpy as np
from mlagents_envs.base_env import ActionTuple
from mlagents_envs.environment import UnityEnvironment
from mlagents_envs.side_channel.environment_parameters_channel import EnvironmentParametersChannel
from mlagents_envs.side_channel.stats_side_channel import StatsSideChannel

from tests.unity.scripted import scripted_actions


def rows_of(name, steps, is_final):
    for row in range(len(steps)):
        masks = None if is_final else steps.action_mask
        yield {
            "behavior": name,
            "observations": [column[row].tolist() for column in steps.obs],
            "reward": float(steps.reward[row]),
            "group_id": int(steps.group_id[row]),
            "group_reward": float(steps.group_reward[row]),
            "is_final": is_final,
            "is_truncated": is_final and bool(steps.interrupted[row]),
            "forbidden": masks and np.hstack(masks)[row].tolist(),
        }


def main():
    game, port, rounds = sys.argv[1:]
    parameters = EnvironmentParametersChannel()
    parameters.set_float_parameter("wage", 2.5)
    statistics = StatsSideChannel()
    env = UnityEnvironment(game, base_port=int(port), no_graphics=True, side_channels=[parameters, statistics])
    env.reset()
    rows = []
    rounds = int(rounds)
    while True:
        is_anyone_asking = False
        for name, spec in env.behavior_specs.items():
            asking, ended = env.get_steps(name)
            rows += [*rows_of(name, ended, True), *rows_of(name, asking, False)]
            is_anyone_asking |= len(asking) > 0
            sizes = spec.action_spec
            actions = scripted_actions(asking.obs[-1], sizes.continuous_size, sizes.discrete_branches)
            env.set_actions(name, ActionTuple(*actions))
        rounds -= is_anyone_asking
        if not rounds:
            break
        env.step()
    endings = sum(value for value, _ in statistics.get_and_reset_stats()["endings"])
    env.close()
    print(json.dumps({"rows": rows, "endings": endings}))


if __name__ == "__main__":
    main()
