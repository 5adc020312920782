"""Augmented Random Search (Mania, Guy and Recht, 2018) for linear policies, in NumPy alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium import spaces

from bridge.envs.vector_env import VectorEnv
from bridge.errors import UsageError
from bridge.policies.actions import NumbersAction, action_for, decode
from bridge.policies.inputs import encode, leaf_inputs
from bridge.policies.layers import Layer
from bridge.policies.linear import LinearPolicy
from bridge.policies.network import Network
from bridge.protocol.spec import BehaviorSpec
from bridge.protocol.tensors import Array
from bridge.rollout.unsupported import UnsupportedTaskError
from bridge.training.moments import Moments
from bridge.training.play_once import Episodes, play_once


@dataclass(frozen=True)
class ArsSettings:
    """The flags of `--algo ars`."""

    directions: int = 32
    top_directions: int = 16
    step_size: float = 0.02
    noise: float = 0.03
    center: bool = True
    """Subtract the observations' mean. That acts as a bias, which only hurts where zero is the goal."""
    alive_bonus: float = 0.0
    """Taken off each step's reward while searching, so that standing still does not look good."""
    clip_actions: bool = False


class _Trial:
    """Gives each slot its own weights, and keeps what the slots saw while their episodes ran."""

    def __init__(self, blank: Network, linear: LinearPolicy, biases: Array | float) -> None:
        self._blank = blank
        self._linear = linear
        self._biases = biases
        self._latest = np.empty(0)
        self.seen: list[Array] = []

    def __call__(self, observations: Any, masks: Array | None = None) -> Array:
        self._latest = encode(self._blank.inputs, observations)
        if not np.isfinite(self._latest).all():
            self._refuse_infinite(observations)
        return decode(self._blank.actions, self._linear(self._latest) + self._biases, masks)[0]

    def _refuse_infinite(self, observations: Any) -> None:
        """One infinity would make every action NaN, and then the actions would be blamed."""
        key = next(one.key for one in self._blank.inputs if not np.isfinite(encode([one], observations)).all())
        raise UnsupportedTaskError(
            f"the observation{f' {key!r}' if key else ''} holds inf, which a linear policy cannot weigh. "
            "Clip it in the simulator, for instance to the sensor's range"
        )

    def keep(self, playing: Array) -> None:
        """Keep the latest observations of the slots that were still in their episodes."""
        self.seen.append(self._latest[playing])


class Ars:
    """Tries the policy nudged both ways along random directions, and moves towards the better ones."""

    def __init__(
        self, envs: VectorEnv, settings: ArsSettings, seed: int | Sequence[int], behavior: str | None = None
    ) -> None:
        self._blank = _blank_network(envs.fleet.spec.behavior(behavior or envs.behavior.name), settings)
        self._width = sum(one.width for one in self._blank.inputs)
        # Without a bias, a choice would have to flip wherever the observation crosses its mean.
        self._has_biases = not isinstance(self._blank.actions[0], NumbersAction)
        self.weights = np.zeros((self._blank.actions[0].width, self._width + self._has_biases))
        self.moments = Moments(self._width)
        self.steps = 0
        self.latest_lengths = np.zeros(0, np.int64)
        self._envs = envs
        self._settings = settings
        self._random = np.random.default_rng(seed)
        self._freeze_moments()

    @property
    def policy(self) -> LinearPolicy | Network:
        """A LinearPolicy from a flat Box to an unclipped flat Box, and otherwise a network of one layer."""
        linear, biases = self._split(self.weights)
        (action,) = self._blank.actions
        is_flat = isinstance(action, NumbersAction) and len(action.shape) == 1 and action.bounds is None
        seen = self._envs.single_observation_space
        if is_flat and isinstance(seen, spaces.Box) and len(seen.shape) == 1:
            return linear
        scaled = linear.weights / linear.std
        return replace(self._blank, layers=[Layer(scaled, biases - scaled @ linear.mean)])

    def restore(self, weights: Array, moments: Moments, steps: int) -> None:
        """Go on from a checkpoint."""
        self.weights = weights
        self.moments = moments
        self.steps = steps
        self._freeze_moments()

    def improve(self, on_step: Callable[[], None] = lambda: None) -> float:
        """One iteration. Returns the mean return of the episodes that it tried."""
        settings = self._settings
        directions = self._random.standard_normal((settings.directions, *self.weights.shape))
        candidates = self.weights + settings.noise * np.concatenate([directions, -directions])
        # Both ways along a direction start alike, so that they differ only by the nudge.
        seeds = np.tile(self._random.integers(2**31, size=settings.directions), 2)
        returns, self.latest_lengths = self._try(candidates, seeds, on_step)
        scores = (returns - settings.alive_bonus * self.latest_lengths).reshape(2, -1)
        best = np.argsort(-scores.max(axis=0))[: settings.top_directions]
        spread = scores[:, best].std()
        if spread > 0:
            gradient = np.tensordot(scores[0, best] - scores[1, best], directions[best], axes=1)
            self.weights = self.weights + settings.step_size / (len(best) * spread) * gradient
        self._freeze_moments()
        return float(returns.mean())

    def _freeze_moments(self) -> None:
        """All of an iteration's candidates are normalised alike, though the moments move meanwhile."""
        self._mean = self.moments.mean * self._settings.center
        self._std = self.moments.std

    def _split(self, weights: Array) -> tuple[LinearPolicy, Array | float]:
        linear = LinearPolicy(weights[..., : self._width], self._mean, self._std)
        return linear, weights[..., -1] if self._has_biases else 0.0

    def _try(self, candidates: Array, seeds: Array, on_step: Callable[[], None]) -> tuple[Array, Array]:
        slots = self._envs.num_envs
        count = len(candidates)
        rounds = [np.arange(start, start + slots) % count for start in range(0, count, slots)]
        played = [self._play(candidates[chosen], seeds[chosen].tolist(), on_step) for chosen in rounds]
        returns, lengths, _ = zip(*played, strict=True)
        return np.concatenate(returns)[:count], np.concatenate(lengths)[:count]

    def _play(self, candidates: Array, seeds: Sequence[int], on_step: Callable[[], None]) -> Episodes:
        trial = _Trial(self._blank, *self._split(candidates))

        def count(playing: Array) -> None:
            trial.keep(playing)
            self.steps += len(trial.seen[-1])
            on_step()

        episodes = play_once(self._envs, trial, seeds, count)
        # This ends, because the server bounds the restarts of each simulator.
        while episodes.is_spoiled:
            trial.seen.clear()
            episodes = play_once(self._envs, trial, seeds, count)
        self.moments.add(np.concatenate(trial.seen))
        return episodes


def _blank_network(behavior: BehaviorSpec, settings: ArsSettings) -> Network:
    """How observations become numbers and outputs become actions, with no layer between them yet."""
    space = behavior.action_space
    try:
        action = action_for(behavior.actions, masked=behavior.has_masks)
    except UsageError as error:
        raise UnsupportedTaskError(str(error)) from None
    if settings.clip_actions and isinstance(space, spaces.Box):
        action = NumbersAction(space.shape, (np.nan_to_num(space.low.ravel()), np.nan_to_num(space.high.ravel())))
    return Network(leaf_inputs(behavior.observations), [], [action])
