"""Policies in Stable-Baselines3's zip files. Loading one unpickles it, which can run any code."""

import inspect
import io
import math
import os
import pickle
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from bridge.advice import advice
from bridge.errors import UsageError
from bridge.extras import needs_extra
from bridge.policies.actor import Policy, misfit
from bridge.policies.formats.sb3_statistics import find_statistics, require_no_statistics, warn_of_missing_statistics
from bridge.policies.keys import leaves_of
from bridge.policies.mismatch import bounds_of, missing_masks, warn_of_other_bounds, warn_of_other_range
from bridge.policies.noise import uniform
from bridge.protocol.layout import Layout
from bridge.protocol.spec import BehaviorSpec
from bridge.protocol.tensors import Array

with needs_extra("sb3", "A Stable-Baselines3 policy"):
    import torch
    from stable_baselines3.common.preprocessing import is_image_space
    from stable_baselines3.common.save_util import load_from_zip_file
    from stable_baselines3.common.vec_env import VecNormalize
    from stable_baselines3.td3.policies import TD3Policy

_NAME = "the Stable-Baselines3 policy"


class Sb3Policy:
    """The policy of any algorithm in Stable-Baselines3 or sb3-contrib.

    `network` is the library's policy object, and `normalizer` its VecNormalize or None.

    Args:
        archive: The contents of the zip.
        statistics: The contents of the file that `VecNormalize.save` wrote.
        samples: Act as the model's `predict(deterministic=False)` does.
        frames: How many observations were stacked in training. Stacking them is the caller's job.
    """

    def __init__(self, archive: bytes, statistics: bytes | None = None, samples: bool = False, frames: int = 1) -> None:
        self._arguments = archive, statistics, samples, frames
        self.network, self._saved = _build_network(archive)
        if statistics is None:
            require_no_statistics(self._saved)
        self.normalizer = None if statistics is None else pickle.loads(statistics)
        self._normalizes_frames = _normalizes_frames(self.normalizer, self.network.observation_space, frames)
        self._samples = samples
        # The algorithms that learn the values of choices, such as DQN, explore outside their policy objects.
        self._exploration_rate = self._saved.get("exploration_rate")
        if samples and isinstance(self.network, TD3Policy):
            raise UsageError("it cannot sample, because the policies of TD3 and DDPG are deterministic")
        self._takes_masks = "action_masks" in inspect.signature(self.network.predict).parameters
        self._missing_masks = missing_masks(_NAME)

    @classmethod
    def read(
        cls,
        path: str | os.PathLike[str],
        statistics: str | os.PathLike[str] | None = None,
        *,
        samples: bool = False,
        frames: int = 1,
    ) -> "Sb3Policy":
        """Load NAME.zip with `statistics`, or else with NAME.vecnormalize.pkl if that is beside it."""
        model = Path(path)
        found = find_statistics(model, statistics)
        policy = cls(model.read_bytes(), None if found is None else _read_statistics(found), samples, frames)
        if statistics is None and policy.normalizer is None:
            warn_of_missing_statistics(model, policy._saved)
        return policy

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments

    def __call__(self, observations: Any, masks: Array | None = None) -> Any:
        """The actions for a batch. A recurrent policy needs `bind`, or it starts afresh in every call."""
        if self._samples:
            raise UsageError("a policy that samples needs more than observations: call its bind(behavior)")
        return self._act(observations, masks, None, None)[0]

    def bind(self, behavior: BehaviorSpec) -> Policy:
        """This policy, if the behavior's spaces fit it."""
        seen = self.network.observation_space
        done = self.network.action_space
        forms = [_outline(behavior.observation_space, transposed=flag) for flag in (False, True)]
        if _outline(seen) not in forms or _outline(done) != _outline(behavior.action_space):
            has = f"maps {seen!r:.400} to {done!r:.400}"
            needs = (
                f"has the observations {behavior.observation_space!r:.400} and actions {behavior.action_space!r:.400}"
            )
            raise misfit(_NAME, behavior, has, needs + self._stacking_advice(behavior))
        self._compare_bounds(behavior)
        return self._sample if self._samples else self._act

    def _stacking_advice(self, behavior: BehaviorSpec) -> str:
        """A zip does not say that its frames were stacked, but then it takes a multiple of the observation."""
        *_, frames = self._arguments
        taken = _size(Layout(self.network.observation_space))
        given = _size(behavior.observations) // frames
        if not given or taken % given or taken // given == frames:
            return ""
        return advice(f". If it was trained on stacked frames, give `frame_stack={taken // given}`")

    def _compare_bounds(self, behavior: BehaviorSpec) -> None:
        (action,) = Layout(self.network.action_space).leaves
        if isinstance(action.space, spaces.Box) and isinstance(behavior.action_space, spaces.Box):
            warn_of_other_bounds(_NAME, bounds_of(action), behavior.actions.leaves[0])
        trained = {leaf.key: leaf for leaf in Layout(self.network.observation_space).leaves}
        for leaf in behavior.observations.leaves:
            own = trained[leaf.key]
            # VecNormalize gives the images that it scales a new space.
            is_rescaled = self.normalizer is not None and is_image_space(leaf.space)
            if isinstance(own.space, spaces.Box) and isinstance(leaf.space, spaces.Box) and not is_rescaled:
                warn_of_other_range(_NAME, own, leaf)

    def prepare_frame(self, observations: Any) -> Any:
        """What was done to observations before they were stacked."""
        return (
            self.normalizer.normalize_obs(observations) if self.normalizer and self._normalizes_frames else observations
        )

    def _act(
        self, observations: Any, masks: Any, episode_starts: Array | None, state: Any, *, deterministic: bool = True
    ) -> tuple[Any, Any]:
        if self.normalizer is not None and not self._normalizes_frames:
            observations = self.normalizer.normalize_obs(observations)
        extras = {}
        if self._takes_masks and masks is None:
            self._missing_masks.give()
        elif self._takes_masks:
            extras["action_masks"] = masks.astype(bool)
        actions, state = self.network.predict(observations, _swap(state), episode_starts, deterministic, **extras)
        return actions, _swap(state)

    def _sample(self, observations: Any, masks: Any, episode_starts: Array, state: Any, seeds: Array) -> Any:
        if self._exploration_rate is not None:
            return self._explore(observations, masks, seeds), None
        results = []
        # Row by row, because torch draws a whole batch from one generator, which a training run may be using too.
        with torch.random.fork_rng(devices=[]):
            for row, seed in enumerate(seeds.tolist()):
                torch.default_generator.manual_seed(seed)
                self._reset_noise()
                arguments = [_row(batch, row) for batch in (observations, masks, episode_starts, state)]
                results.append(self._act(*arguments, deterministic=False))
        actions, states = zip(*results, strict=True)
        if states[0] is None:
            return np.concatenate(actions), None
        return np.concatenate(actions), tuple(np.concatenate(parts) for parts in zip(*states, strict=True))

    def _reset_noise(self) -> None:
        """State-dependent exploration draws its noise ahead of time, and not in `predict`."""
        if self._saved.get("use_sde"):
            with torch.no_grad():
                self.network.reset_noise()

    def _explore(self, observations: Any, masks: Any, seeds: Array) -> Array:
        """The best choice, or any at the rate at which the model explored when it was saved."""
        best, _ = self._act(observations, masks, None, None)
        coin, pick = uniform(seeds, 2).T
        any_choice = (pick * self.network.action_space.n).astype(np.int64)
        return np.asarray(np.where(coin < self._exploration_rate, any_choice, best))


def _size(layout: Layout) -> int:
    return sum(math.prod(leaf.shape) for leaf in layout.leaves)


def _row(batch: Any, row: int) -> Any:
    """One row of an array, or of a dict or tuple of arrays, as a batch."""
    if isinstance(batch, dict):
        return {name: _row(part, row) for name, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(_row(part, row) for part in batch)
    return None if batch is None else batch[row : row + 1]


def _swap(state: tuple[Array, ...] | None) -> tuple[Array, ...] | None:
    """An LSTM's state has its layers first, and ours its agents."""
    return state and tuple(np.ascontiguousarray(part.swapaxes(0, 1)) for part in state)


def _read_statistics(path: Path) -> bytes:
    """The contents of a file, once they are seen to be a VecNormalize. Unlike that, they can be pickled again."""
    contents = path.read_bytes()
    try:
        normalizer = pickle.loads(contents)
    except Exception as error:
        # A damaged pickle can raise anything.
        raise UsageError(f"{path} is damaged: {type(error).__name__}: {error}") from None
    if not isinstance(normalizer, VecNormalize):
        raise UsageError(f"its statistics in {path} are a {type(normalizer).__name__}, not a VecNormalize")
    return contents


def _normalizes_frames(normalizer: VecNormalize | None, seen: spaces.Space[Any], frames: int) -> bool:
    """Whether VecNormalize came before VecFrameStack, as in the RL Zoo. The size of its statistics tells."""
    if normalizer is None or not normalizer.norm_obs:
        return False
    sizes = {leaf.key: math.prod(leaf.shape) for leaf in Layout(seen).leaves}
    own = {key: moments.mean.size for key, moments in leaves_of(normalizer.obs_rms).items()}
    if all(size == sizes.get(key) for key, size in own.items()):
        return False
    if all(size * frames == sizes.get(key) for key, size in own.items()):
        return True
    raise UsageError(
        f"its statistics are of {normalizer.observation_space!r:.300}, but it takes {seen!r:.300}. "
        "They are another model's, or the number of stacked frames is not the one that it was trained with"
    )


def _build_network(archive: bytes) -> tuple[Any, dict[str, Any]]:
    """The policy object, and the attributes of the model that it was saved with."""
    # Schedules are often lambdas, which another version of Python cannot unpickle, and acting needs none.
    unused = dict.fromkeys(("learning_rate", "lr_schedule", "clip_range", "clip_range_vf", "exploration_schedule"))
    # Building a network draws random weights, which must not disturb a training run in this process.
    with torch.random.fork_rng(devices=[]):
        saved, parameters, _ = load_from_zip_file(io.BytesIO(archive), custom_objects=unused, device="cpu")
        if not saved or "policy_class" not in saved:
            raise UsageError("it is not a model that Stable-Baselines3 saved")
        network = saved["policy_class"](saved["observation_space"], saved["action_space"], **_policy_arguments(saved))
    network.load_state_dict(parameters["policy"])
    return network, saved


def _policy_arguments(saved: dict[str, Any]) -> dict[str, Any]:
    """What the algorithm would give its policy class, besides the spaces. Not every class takes all of it."""
    offered = {"lr_schedule": lambda _: 0.0, "use_sde": saved.get("use_sde", False)}
    wanted = inspect.signature(saved["policy_class"]).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in wanted.values())
    arguments = {name: value for name, value in offered.items() if name in wanted or (takes_any and value)}
    return {**arguments, **saved["policy_kwargs"]}


def _outline(space: spaces.Space[Any], *, transposed: bool = False) -> dict[str, Any]:
    """Each leaf's shape and choices. The library moves an image's channels to the front."""
    found = {}
    for leaf in Layout(space).leaves:
        is_moved = transposed and is_image_space(leaf.space)
        shape = (leaf.shape[2], *leaf.shape[:2]) if is_moved else leaf.shape
        found[leaf.key] = shape, leaf.choices and leaf.choices[1].tolist()
    return found
