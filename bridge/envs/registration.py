"""Puts a simulator in Gymnasium's registry."""

from typing import Any

import gymnasium


def register(
    env_id: str, *, max_episode_steps: int | None = None, nondeterministic: bool = False, **options: Any
) -> None:
    """Make `gymnasium.make(env_id)` give a `GymEnv`, and `gymnasium.make_vec(env_id, n)` a `VectorEnv`.

    Args:
        env_id: The name, such as "MyGame-v0".
        max_episode_steps: Truncate episodes after this many steps. With `make`, a shorter limit of the
            simulator's own still holds.
        nondeterministic: True if the same seed does not give the same episode, so `check_env` expects none.
        options: The environments' arguments, such as `launch`, `listen` and `parameters`.
    """
    gymnasium.register(
        env_id,
        entry_point="bridge.envs.gym_env:GymEnv",
        vector_entry_point="bridge.envs.vector_env:VectorEnv",
        max_episode_steps=max_episode_steps,
        nondeterministic=nondeterministic,
        kwargs=options,
    )
