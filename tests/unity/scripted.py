"""A policy that needs only NumPy, so that it runs in any package's environment."""

import numpy as np


def scripted_actions(vectors, continuous_size, branches):
    """Continuous and discrete actions that differ for each agent, episode and step."""
    number = (vectors[:, :3] @ [5, 3, 1]).astype(np.int32)[:, None]
    continuous = ((number + np.arange(continuous_size)) % 9 - 4) / 4
    return continuous.astype(np.float32), number % np.array(branches, np.int32)
