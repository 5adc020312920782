"""Rows to learn from, as tensors, and their division into minibatches."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bridge.protocol.tensors import Array
from bridge.training.mappo.actor import ActorNetwork
from bridge.training.mappo.advantages import sequences
from bridge.training.mappo.tensors import to_tensor


@dataclass(frozen=True)
class Minibatch:
    """Some rows of a batch."""

    rows: Tensor
    runs: Tensor | None
    """For a policy with memory: how the rows form runs in time, as `ActorNetwork.forward` takes it."""


@dataclass(frozen=True)
class Choices:
    """What agents saw and did, with a row for each decision."""

    observations: list[Tensor]
    masks: list[Tensor]
    memories: Tensor
    """The actor's, before it saw the observation."""
    draws: Tensor

    def score(self, actor: ActorNetwork, minibatch: Minibatch) -> tuple[Tensor, Tensor, Tensor]:
        """Under the actor as it is now: these draws' log-probabilities, the entropies, and the memories after."""
        rows = minibatch.rows
        observations = [column[rows] for column in self.observations]
        outputs, memories = actor.forward(observations, self.memories[rows], minibatch.runs)
        masks = [mask[rows] for mask in self.masks]
        log_chances, entropies = actor.distribution.score(outputs, masks, self.draws[rows])
        return log_chances, entropies, memories


class Shuffler:
    """Deals rows into minibatches of about `size`. With a `run_length`, rows that follow each other stay together."""

    def __init__(self, following: Array, size: int, run_length: int | None, device: torch.device) -> None:
        self._runs = np.arange(len(following))[:, None] if run_length is None else sequences(following, run_length)
        self._count = min(max(round(len(following) / size), 1), len(self._runs))
        self._keeps_runs = run_length is not None
        self._device = device

    def epochs(self, random: np.random.Generator, count: int | None) -> Iterator[Minibatch]:
        """Every row, this many times over; with None, for ever."""
        for _ in itertools.count() if count is None else range(count):
            for runs in np.array_split(self._runs[random.permutation(len(self._runs))], self._count):
                is_row = runs >= 0
                flags = to_tensor(is_row, self._device) if self._keeps_runs else None
                yield Minibatch(to_tensor(runs[is_row], self._device), flags)
