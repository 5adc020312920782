"""The policies published with the ARS paper, where they lie beside the checkout, and a plain loop to run them."""

import functools
from pathlib import Path

import gymnasium
import numpy as np
import pytest

FOLDER = Path(__file__).resolve().parents[3] / "shared" / "ars"
TASKS = [("halfcheetah", "HalfCheetah-v5"), ("swimmer", "Swimmer-v5")]


def ars_file(name):
    if not FOLDER.is_dir():
        pytest.skip("the published ARS policies are not beside the checkout")
    return FOLDER / f"{name}.npz"


@functools.cache
def local_returns(name, env_id, episodes=10):
    """With no part of envbridge: NumPy's own unpickling, and `weights @ x`."""
    with np.load(ars_file(name), allow_pickle=True, encoding="latin1") as archive:
        weights, mean, std = archive["arr_0"]
    env, returns = gymnasium.make(env_id), []
    for seed in range(episodes):
        (observation, _), total, is_over = env.reset(seed=seed), 0.0, False
        while not is_over:
            observation, reward, terminated, truncated, _ = env.step(weights @ ((observation - mean) / std))
            total, is_over = total + reward, terminated or truncated
        returns.append(float(total))
    return returns
