"""Linear policies, as Augmented Random Search trains them."""

from dataclasses import dataclass

import numpy as np

from bridge.protocol.tensors import Array


@dataclass
class LinearPolicy:
    """`weights @ ((observation - mean) / std)`, in float64 and unclipped.

    `weights` is [actions, observations], or [agents, actions, observations] to give each agent its own.
    """

    weights: Array
    mean: Array
    std: Array

    def __call__(self, observations: Array) -> Array:
        inputs = (observations.reshape(len(observations), -1) - self.mean) / self.std
        # One matrix-vector product for each row, so that a row's bits do not depend on the batch's size.
        actions: Array = np.matmul(self.weights, inputs[..., None])[..., 0]
        return actions
