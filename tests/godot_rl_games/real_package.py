"""Drives a game with Godot RL Agents' own package, in that package's environment.

usage: real_package.py PORT ACTIONS.json RESULT.json
"""

import json
import sys
from pathlib import Path

import numpy as np
from godot_rl.core.godot_env import GodotEnv

port, actions_file, result_file = sys.argv[1:]
env = GodotEnv(port=int(port))
result = {
    "policies": env.agent_policy_names,
    "action_spaces": [{key: repr(leaf) for key, leaf in space.items()} for space in env.action_spaces],
    "start": env.reset()[0],
    "steps": [],
}
for actions in json.loads(Path(actions_file).read_text(encoding="utf-8")):
    observations, rewards, done, _, infos = env.step([np.array(actions[key]) for key in env.action_spaces[0]])
    result["steps"].append({"observations": observations, "rewards": rewards, "done": done, "infos": infos})
env.close()
Path(result_file).write_text(json.dumps(result, default=np.ndarray.tolist), encoding="utf-8")
