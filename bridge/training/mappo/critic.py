"""The value network. It is used only in training, so it may see more than the agent does."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from bridge.protocol.spec import SimulatorSpec
from bridge.training.mappo.encoders.entities import pool
from bridge.training.mappo.encoders.observation import Encoder
from bridge.training.mappo.settings import BehaviorSettings
from bridge.training.mappo.standardizer import Standardizer
from bridge.training.mappo.teammates import has_readable_state, teammate_behaviors
from bridge.training.mappo.tensors import Dense, linear

OWN = 0
TEAM = 1
"""The columns of rewards and values. They are kept apart because the dead go on earning only the team's."""

_TEAMMATE_WIDTH = 32


@dataclass(frozen=True)
class Situations:
    """All that the critic is shown, with a row for each decision."""

    observations: list[Tensor]
    memories: Tensor
    """The actor's, before it saw the observation."""
    seats: Tensor
    """The position in the roster, or -1 for an agent on its own."""
    states: list[Tensor]
    teammates: list[list[Tensor]]
    """For each of `Critic.teammate_behaviors`, who is there, and then each leaf of what they see."""

    def take(self, rows: Tensor) -> "Situations":
        """Some of the rows."""
        return Situations(
            [column[rows] for column in self.observations],
            self.memories[rows],
            self.seats[rows],
            [column[rows] for column in self.states],
            [[column[rows] for column in columns] for columns in self.teammates],
        )


class Critic(nn.Module):
    """Estimates an agent's own return and its team's. It learns them normalised, so rewards may have any scale."""

    def __init__(self, spec: SimulatorSpec, behavior: str, settings: BehaviorSettings) -> None:
        super().__init__()
        is_central = settings.central_critic and bool(spec.seats(behavior))
        self.encoder = Encoder(spec.behavior(behavior).observations, settings.normalize)
        width = self.encoder.width + (settings.memory_size if settings.memory else 0)

        # A state is the same for every agent of an arena, so the critic must be told which of them it is valuing.
        self._seat_count = len(spec.arenas.roster) if is_central and spec.arenas else 0
        width += self._seat_count

        self.state_encoder = None
        if is_central and has_readable_state(spec):
            assert spec.arenas is not None
            assert spec.arenas.states is not None
            self.state_encoder = Encoder(spec.arenas.states, settings.normalize)
            width += self.state_encoder.width

        self.teammate_behaviors = teammate_behaviors(spec, behavior) if is_central else []
        self._teammate_encoders = [Encoder(one.observations, settings.normalize) for one in self.teammate_behaviors]
        self._teammate_layers = [Dense(one.width, [_TEAMMATE_WIDTH], "relu") for one in self._teammate_encoders]
        self.teammates = nn.ModuleList([*self._teammate_encoders, *self._teammate_layers])
        width += 3 * _TEAMMATE_WIDTH * len(self.teammate_behaviors)

        self.dense = Dense(width, settings.hidden, "tanh")
        # From zero, so that a kind of reward that is never paid is valued at exactly nothing.
        self.head = linear(self.dense.width, 2, gain=0)
        self.returns = Standardizer(2)

    def forward(self, situations: Situations) -> Tensor:
        """The normalised values."""
        features = [self.encoder.forward(situations.observations), situations.memories]
        if self._seat_count:
            seats = torch.arange(self._seat_count, device=situations.seats.device)
            features.append((situations.seats[:, None] == seats).float())
        if self.state_encoder is not None:
            features.append(self.state_encoder.forward(situations.states))
        for encoder, layers, (is_there, *columns) in zip(
            self._teammate_encoders, self._teammate_layers, situations.teammates, strict=True
        ):
            seen = encoder.forward([column[is_there] for column in columns])
            features.append(pool(layers.forward(seen), is_there))
        return self.head.forward(self.dense.forward(torch.cat(features, dim=1)))

    @torch.no_grad()
    def values(self, situations: Situations, batch_size: int) -> Tensor:
        """The values in the rewards' own units, worked out a batch at a time to bound the memory."""
        rows = torch.arange(len(situations.seats), device=situations.seats.device)
        normalized = torch.cat([self.forward(situations.take(part)) for part in torch.split(rows, batch_size)])
        return normalized * self.returns.std + self.returns.mean

    def adapt(self, situations: Situations) -> None:
        """Bring the normalisation of the inputs up to date."""
        self.encoder.adapt(situations.observations)
        if self.state_encoder is not None:
            self.state_encoder.adapt(situations.states)
        for encoder, (is_there, *columns) in zip(self._teammate_encoders, situations.teammates, strict=True):
            encoder.adapt([column[is_there] for column in columns])
