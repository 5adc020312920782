"""Exact comparison of what environments return."""

import dataclasses

import numpy as np
from gymnasium.vector import AutoresetMode


def assert_same(ours, theirs, where="value"):
    """The same structure, dtypes and bits."""
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys(), where
        for key in theirs:
            assert_same(ours[key], theirs[key], f"{where}[{key!r}]")
    elif isinstance(theirs, tuple | list) or getattr(theirs, "dtype", None) == np.dtype(object):
        assert len(ours) == len(theirs), where
        for index, (mine, other) in enumerate(zip(ours, theirs, strict=True)):
            assert_same(mine, other, f"{where}[{index}]")
    elif theirs is None or isinstance(theirs, str):
        assert ours == theirs, where
    else:
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), where
        assert ours.tobytes() == theirs.tobytes(), f"{where}: {ours!s:.300} != {theirs!s:.300}"


def without_prob(info):
    """FrozenLake's is an int at reset, so SyncVectorEnv rounds other slots' floats in the same step down."""
    return {key: without_prob(v) if isinstance(v, dict) else v for key, v in info.items() if key != "prob"}


def compare_runs(bridged, local, steps=80):
    assert bridged.single_observation_space == local.single_observation_space
    assert bridged.action_space == local.action_space
    local.action_space.seed(1)
    ours, theirs, endings = bridged.reset(seed=0), local.reset(seed=0), 0
    for step in range(steps):
        assert_same((*ours[:-1], without_prob(ours[-1])), (*theirs[:-1], without_prob(theirs[-1])), f"step {step}")
        ended = theirs[2] | theirs[3] if len(theirs) == 5 else np.zeros(local.num_envs, bool)
        endings += ended.sum()
        if local.metadata["autoreset_mode"] is AutoresetMode.DISABLED and ended.any():
            seed = step if step % 2 else None
            ours, theirs = (envs.reset(seed=seed, options={"reset_mask": ended.copy()}) for envs in (bridged, local))
            continue
        actions = local.action_space.sample()
        if step % 2 and isinstance(actions, np.ndarray) and actions.dtype == np.float32:
            actions = actions.astype(np.float64) * 1.7
        ours, theirs = bridged.step(actions), local.step(actions)
    assert endings >= local.num_envs


def plain(value):
    """Dataclasses and tables as dicts, for `assert_same`. Specs are left out."""
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        left_out = ("behavior", "arenas") if "completions" in fields and "first" in fields else ()
        return {"type": type(value).__name__, **{key: plain(one) for key, one in fields.items() if key not in left_out}}
    if isinstance(value, dict):
        return {key: plain(one) for key, one in value.items()}
    return [plain(one) for one in value] if isinstance(value, list) else value
