"""The policy's network. It sees only what its agent does, so it can be exported and run alone."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from bridge.policies.layers import Gru, Layer
from bridge.policies.network import Network
from bridge.protocol.spec import BehaviorSpec
from bridge.training.mappo.distributions import Distribution
from bridge.training.mappo.encoders.observation import Encoder
from bridge.training.mappo.settings import BehaviorSettings
from bridge.training.mappo.tensors import Dense, linear, to_array


class ActorNetwork(nn.Module):
    """An encoder, dense layers, a GRU if it has memory, and one layer of outputs for the distribution."""

    def __init__(self, behavior: BehaviorSpec, settings: BehaviorSettings) -> None:
        super().__init__()
        self.memory_size = settings.memory_size if settings.memory else 0
        self.encoder = Encoder(behavior.observations, settings.normalize)
        self.dense = Dense(self.encoder.width, settings.hidden, "tanh")
        self.gru = nn.GRU(self.dense.width, self.memory_size, batch_first=True) if settings.memory else None
        self.distribution = Distribution(behavior, settings.initial_std)
        # Small, so that every action is about as likely as any other at first.
        self.head = linear(self.memory_size or self.dense.width, self.distribution.width, gain=0.01)

    def forward(
        self, observations: Sequence[Tensor], memories: Tensor, runs: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The outputs for each row, and the memory after it. Without a GRU, a memory has no columns.

        Args:
            observations: A tensor for each leaf.
            memories: For each row, the memory before it.
            runs: If rows follow each other in time: a row of flags for each run, as many true as it has rows.
                Then only the memory before each run's first row is read.
        """
        features = self.dense.forward(self.encoder.forward(observations))
        if self.gru is None:
            return self.head.forward(features), memories
        if runs is None:
            memories = self.gru(features[:, None], memories[None])[0][:, 0]
        else:
            padded = features.new_zeros(*runs.shape, features.shape[1])
            padded[runs] = features
            lengths = runs.sum(1)
            first_rows = lengths.cumsum(0) - lengths
            memories = self.gru(padded, memories[first_rows][None])[0][runs]
        return self.head.forward(memories), memories

    @torch.no_grad()
    def export(self) -> Network:
        """A copy that runs with no torch, and that the weights format holds."""
        inputs, factors = self.encoder.export()
        first, *others = self.dense.export()
        layers: list[Layer | Gru] = [replace(first, weights=first.weights * factors), *others]
        if self.gru is not None:
            names = ("weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0")
            layers.append(Gru(*(to_array(self.gru.get_parameter(name)) for name in names)))
        actions, scales, offsets = self.distribution.export()
        layers.append(Layer(to_array(self.head.weight) * scales[:, None], to_array(self.head.bias) * scales + offsets))
        return Network(inputs, layers, actions)
