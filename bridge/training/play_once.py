"""Plays one episode in every slot of a VectorEnv."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from bridge.envs.vector_env import VectorEnv
from bridge.protocol.rows import EndReason
from bridge.protocol.tensors import Array


class Episodes(NamedTuple):
    """One episode for each slot."""

    returns: Array
    lengths: Array
    is_spoiled: bool
    """A lost simulator cut some of them short, so their returns say nothing about the policy."""


def play_once(
    envs: VectorEnv,
    policy: Callable[..., Any],
    seeds: Sequence[int],
    on_step: Callable[[Array], None] = lambda playing: None,
) -> Episodes:
    """One episode in every slot. After each step, `on_step` is told which slots were still in theirs."""
    observations, _ = envs.reset(seed=seeds)
    returns = np.zeros(envs.num_envs)
    lengths = np.zeros(envs.num_envs, np.int64)
    playing = np.ones(envs.num_envs, np.bool_)
    is_spoiled = False
    while playing.any():
        actions = policy(observations, envs.action_masks()) if envs.behavior.has_masks else policy(observations)
        observations, rewards, terminated, truncated, _ = envs.step(actions)
        returns += rewards * playing
        lengths += playing
        on_step(playing)
        if envs.latest is not None and envs.latest.end_reasons is not None:
            is_spoiled |= bool((envs.latest.end_reasons[playing] == EndReason.SIMULATOR_LOST.value).any())
        playing &= ~(terminated | truncated)
    return Episodes(returns, lengths, is_spoiled)
