"""Augmented Random Search (Mania, Guy and Recht, 2018) for linear policies, in NumPy alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from gymnasium import spaces

from bridge.envs.vector_env import VectorEnv
from bridge.errors import UsageError
from bridge.policies.linear import LinearPolicy
from bridge.protocol.tensors import Array

_MIN_STD = 1e-7


@dataclass(frozen=True)
class ArsSettings:
    directions: int = 32
    top_directions: int = 16
    step_size: float = 0.03
    noise: float = 0.05
    center: bool = True
    """Subtract the observations' mean. That acts as a bias, which only hurts where zero is the goal."""


class Moments:
    """The running mean and standard deviation of observations."""

    def __init__(self, size: int) -> None:
        self.count, self.mean, self._squares = 0, np.zeros(size), np.zeros(size)

    def add(self, rows: Array) -> None:
        if not len(rows):
            return
        rows = rows.reshape(len(rows), -1).astype(np.float64)
        shift, total = rows.mean(axis=0) - self.mean, self.count + len(rows)
        self._squares = self._squares + rows.var(axis=0) * len(rows) + shift**2 * self.count * len(rows) / total
        self.count, self.mean = total, self.mean + shift * len(rows) / total

    @property
    def std(self) -> Array:
        std = np.sqrt(self._squares / max(self.count, 1))
        return np.where(std < _MIN_STD, 1.0, std)


def play_once(envs: VectorEnv, policy: LinearPolicy, seeds: Sequence[int]) -> tuple[Array, Array]:
    """One episode in every slot. Returns each one's return, and all the observations that were acted on."""
    observations, _ = envs.reset(seed=seeds)
    returns, playing, seen = np.zeros(envs.num_envs), np.ones(envs.num_envs, np.bool_), []
    while playing.any():
        seen.append(observations[playing])
        observations, rewards, terminated, truncated, _ = envs.step(policy(observations))
        returns += rewards * playing
        playing &= ~(terminated | truncated)
    return returns, np.concatenate(seen)


class Ars:
    """Tries the policy nudged both ways along random directions, and moves towards the better ones."""

    def __init__(self, envs: VectorEnv, settings: ArsSettings, seed: int) -> None:
        observation, action = envs.single_observation_space, envs.single_action_space
        if not (isinstance(observation, spaces.Box) and isinstance(action, spaces.Box) and len(action.shape) == 1):
            raise UsageError(f"ARS needs Box observations and a flat Box action, not {observation} and {action}")
        inputs = math.prod(observation.shape)
        self.policy = LinearPolicy(np.zeros((action.shape[0], inputs)), np.zeros(inputs), np.ones(inputs))
        self.steps = 0
        self._envs, self._settings = envs, settings
        self._moments = Moments(inputs)
        self._random = np.random.default_rng(seed)

    def improve(self) -> float:
        """One iteration. Returns the mean return of the episodes that it tried."""
        settings, policy = self._settings, self.policy
        directions = self._random.standard_normal((settings.directions, *policy.weights.shape))
        candidates = policy.weights + settings.noise * np.concatenate([directions, -directions])
        # Both ways along a direction start alike, so that they differ only by the nudge.
        seeds = np.tile(self._random.integers(2**31, size=settings.directions), 2)
        returns = self._try(candidates, seeds).reshape(2, -1)
        best = np.argsort(-returns.max(axis=0))[: settings.top_directions]
        if (spread := returns[:, best].std()) > 0:
            gradient = np.tensordot(returns[0, best] - returns[1, best], directions[best], axes=1)
            policy.weights = policy.weights + settings.step_size / (len(best) * spread) * gradient
        policy.mean, policy.std = self._moments.mean * settings.center, self._moments.std
        return float(returns.mean())

    def _try(self, candidates: Array, seeds: Array) -> Array:
        slots, returns = self._envs.num_envs, []
        for start in range(0, len(candidates), slots):
            chosen = np.arange(start, start + slots) % len(candidates)
            trial = LinearPolicy(candidates[chosen], self.policy.mean, self.policy.std)
            found, seen = play_once(self._envs, trial, seeds[chosen].tolist())
            returns.append(found)
            self._moments.add(seen)
            self.steps += len(seen)
        return np.concatenate(returns)[: len(candidates)]
