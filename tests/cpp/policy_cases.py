"""Describes spaces and steps to clients/cpp/tests/run_policies.cpp, and reads what its PolicyRunner chose."""

import json
import subprocess
from dataclasses import dataclass, field

import numpy as np
from gymnasium import spaces

import bridge
from bridge.protocol.tensors import encode_dtype
from tests.support import cpp
from tests.support.wine import under_wine


@dataclass
class Outcome:
    actions: list = field(default_factory=list)
    """For each step, flat lists by key."""
    warnings: list = field(default_factory=list)
    error: str = ""


def describe(space):
    if isinstance(space, bridge.EntityList):
        return {"kind": "list", "item": describe(space.item_space), "shape": [space.max_length]}
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        return {"kind": "dict", "parts": {key: describe(part) for key, part in parts}}
    if isinstance(space, spaces.MultiBinary):
        return {"kind": "flags", "shape": space.shape}
    if isinstance(space, spaces.Box):
        bounds = {"low": space.low.ravel(), "high": space.high.ravel()}
        return {"kind": "box", "shape": space.shape, "dtype": encode_dtype(space.dtype), **bounds}
    sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return {"kind": "choices", "sizes": np.ravel(sizes), "starts": np.ravel(space.start)}


def step(observation, masks=None, seed="", begins=False):
    """From one agent's leaves by key. A list's padding and length are left to the SDK."""
    leaves = {key: np.ravel(leaf) for key, leaf in observation.items()}
    if "/enemies/length" in leaves:
        (length,) = leaves.pop("/enemies/length")
        leaves["/enemies/items/kind"] = leaves["/enemies/items/kind"][:length]
        leaves["/enemies/items/place"] = leaves["/enemies/items/place"][: 2 * length]
    return {"observation": leaves, "masks": masks or {}, "seed": str(seed), "begins": begins}


def case(policy, behavior, steps=()):
    """The policy is a file's path, its text, or its JSON as a dict."""
    if isinstance(policy, dict):
        policy = json.dumps(policy)
    return {
        **({"contents": policy} if isinstance(policy, str) else {"path": str(policy)}),
        "behavior": behavior.name,
        "observation_space": describe(behavior.observation_space),
        "action_space": describe(behavior.action_space),
        "has_masks": behavior.has_masks,
        "steps": list(steps),
    }


def run(folder, cases, on_windows=False):
    text = json.dumps(cases, default=lambda array: array.tolist())
    (folder / "cases.json").write_text(text.replace("Infinity]", "1e999]").replace("Infinity,", "1e999,"))
    if on_windows:
        result = under_wine(cpp.build_for_windows(), "run_policies", "cases=cases.json", cwd=folder)
    else:
        command = cpp.program("run_policies", cases="cases.json")
        result = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", errors="replace")
    assert result.returncode == 0, result.stderr
    outcomes = []
    for line in result.stdout.strip("\n").split("\n"):
        kind, *parts = line.split("\t")
        if kind == "case":
            outcomes.append(Outcome())
        elif kind == "step":
            outcomes[-1].actions.append({})
        elif kind == "action":
            outcomes[-1].actions[-1][parts[0]] = list(map(float, parts[1:]))
        elif kind == "warning":
            outcomes[-1].warnings += parts
        else:
            (outcomes[-1].error,) = parts
    assert len(outcomes) == len(cases)
    return outcomes


def assert_same_actions(outcome, expected):
    assert not outcome.error
    for found, wanted in zip(outcome.actions, expected, strict=True):
        assert found.keys() == wanted.keys()
        for key, values in wanted.items():
            np.testing.assert_allclose(found[key], np.ravel(values), rtol=0, atol=1e-5, err_msg=key)
