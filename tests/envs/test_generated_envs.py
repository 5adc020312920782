"""Environments with any spaces, infos, options and masks give the same data bridged as they do locally."""

import itertools

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import assume, given, seed
from hypothesis import strategies as st

import bridge
from tests.support.comparing import assert_same
from tests.support.generated_envs import Generated, assert_identical, examples, recipes

LANES = ["tcp", "shm", "grpc"]
MODES = [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP]
labels = ({"run": str(number)} for number in itertools.count())


def assert_same_calls(served, local):
    assert_identical(served.options, local.options, "options")
    assert_same(served.actions, local.actions, "actions")


@pytest.mark.parametrize("lane", LANES)
def test_one_environment_equals_itself_run_directly(server, serve, lane):
    @seed(LANES.index(lane))
    @examples(20)
    @given(recipes(values_per_key=3))
    def check(recipe):
        label = next(labels)
        served = serve(Generated(recipe), lane, labels=label)
        local = Generated(recipe)
        local.action_space.seed(0)
        with bridge.GymEnv(server, labels=label) as env:
            ours = env.reset(seed=1, options=recipe.options)
            theirs = local.reset(seed=1, options=recipe.options)
            for step in range(6):
                if recipe.masks and not any(theirs[2:-1]):
                    assert env.action_masks().tolist() == local.mask.tolist()
                assert_same(ours[:-1], theirs[:-1], f"step {step}")
                assert_identical(ours[-1], theirs[-1], f"info {step}")
                if any(theirs[2:-1]):
                    ours = env.reset()
                    theirs = local.reset()
                else:
                    action = local.action_space.sample()
                    ours = env.step(action)
                    theirs = local.step(action)
        assert_same_calls(served, local)

    check()


def can_be_batched(info):
    """SyncVectorEnv gives the keys 0 and "0" the same flags."""
    if not isinstance(info, dict):
        return True
    return len(set(map(str, info))) == len(info) and all(map(can_be_batched, info.values()))


def present_only(info):
    """A vector info as lists, with None where a copy lacks the key, since what fills those places means nothing."""
    found = {}
    for key, values in info.items():
        if f"_{key}" not in info:
            continue
        flags = info[f"_{key}"].tolist()
        rows = present_only(values) if isinstance(values, dict) else [v if f else None for v, f in zip(values, flags)]  # noqa: B905
        found[key] = (flags, rows)
    return found


@pytest.mark.parametrize("lane", LANES)
def test_copies_equal_sync_vector_env(server, serve, lane):
    @seed(LANES.index(lane))
    @examples(15)
    @given(recipes(values_per_key=1), st.sampled_from(MODES), st.booleans())
    def check(recipe, mode, as_vector):
        assume(can_be_batched({key: values[0] for key, values in recipe.infos.items()}))
        label = next(labels)
        served = [Generated(recipe) for _ in range(3)]
        if as_vector:
            serve(SyncVectorEnv([lambda env=env: env for env in served], autoreset_mode=mode), lane, labels=label)
        else:
            serve(served, lane, labels=label)
        local = SyncVectorEnv([lambda: Generated(recipe)] * 3, autoreset_mode=mode)
        local.action_space.seed(0)
        with bridge.VectorEnv(server, labels=label, autoreset_mode=mode) as envs:
            ours = envs.reset(seed=1, options=recipe.options)
            theirs = local.reset(seed=1, options=recipe.options)
            for step in range(5):
                if recipe.masks:
                    running = ~(theirs[2] | theirs[3]) if step else np.ones(3, bool)
                    masks = np.array([env.mask for env in local.envs])
                    assert np.array_equal(envs.action_masks()[running], masks[running])
                assert_same(ours[:-1], theirs[:-1], f"step {step}")
                our_info = present_only(ours[-1])
                their_info = present_only(theirs[-1])
                assert_same(our_info.pop("final_obs", None), their_info.pop("final_obs", None), f"final_obs {step}")
                assert_identical(our_info, their_info, f"info {step}")
                actions = local.action_space.sample()
                ours = envs.step(actions)
                theirs = local.step(actions)
        for one, other in zip(served, local.envs, strict=True):
            assert_same_calls(one, other)

    check()
