"""Behavioral cloning: makes the actions in a recording likelier."""

import numpy as np
import torch
from torch import Tensor

from bridge.errors import UsageError, printable
from bridge.protocol.spec import BehaviorSpec
from bridge.protocol.tensors import Array
from bridge.recording.episode import Episode
from bridge.recording.recording import Recording
from bridge.training.mappo.actor import ActorNetwork
from bridge.training.mappo.batches import Choices, Shuffler
from bridge.training.mappo.distributions import FORBIDDEN
from bridge.training.mappo.tensors import to_tensor, to_tensors

BATCH_SIZE = 256


def read_episodes(path: str, behavior: BehaviorSpec) -> list[Episode]:
    """A recording's episodes of a behavior; none if it has no behavior of that name."""
    recording = Recording(path)
    specs = [simulator.spec for simulator in recording.simulators]
    recorded = [one for spec in specs for one in spec.behaviors if one.name == behavior.name]
    for one in recorded:
        for what in ("observation_space", "action_space", "has_masks"):
            theirs = getattr(one, what)
            ours = getattr(behavior, what)
            if theirs != ours:
                problem = f"has the {what} {theirs!r:.300} for {behavior.name!r}, but the simulator has {ours!r:.300}"
                raise UsageError(printable(f"{path} {problem}"))
    return list(recording.episodes(behavior.name, unfinished=True)) if recorded else []


class Demonstrations:
    """One behavior's recorded decisions, dealt out a minibatch at a time, again and again."""

    def __init__(
        self,
        episodes: list[Episode],
        behavior: BehaviorSpec,
        actor: ActorNetwork,
        run_length: int | None,
        random: np.random.Generator,
    ) -> None:
        device = actor.head.weight.device
        # An episode has one more observation and mask than it has actions.
        seen = [
            [leaf[:-1] for leaf in behavior.observations.split(one.observations, "observation")] for one in episodes
        ]
        done = [behavior.actions.split(one.actions, "action") for one in episodes]
        allowed = [_masks(one, behavior) for one in episodes]
        ends = np.cumsum([len(one) for one in episodes])
        self._choices = Choices(
            to_tensors(_joined(seen), device),
            to_tensors(_joined(allowed), device),
            torch.zeros(ends[-1], actor.memory_size, device=device),
            to_tensor(actor.distribution.draws_of(_joined(done)), device),
        )
        following = np.arange(1, ends[-1] + 1)
        following[ends - 1] = -1
        self._following = to_tensor(following, device)
        self._actor = actor
        self._minibatches = Shuffler(following, BATCH_SIZE, run_length, device).epochs(random, None)
        self.rows_dealt = 0

    @property
    def observations(self) -> list[Tensor]:
        """All of them, a tensor for each leaf."""
        return self._choices.observations

    def loss(self) -> Tensor:
        """How unlikely the actor finds the next minibatch's actions."""
        minibatch = next(self._minibatches)
        self.rows_dealt += len(minibatch.rows)
        log_chances, _, memories = self._choices.score(self._actor, minibatch)
        # A recording holds no memories. Each run leaves its own behind, for the run after it to start from.
        following = self._following[minibatch.rows]
        self._choices.memories[following[following >= 0]] = memories.detach()[following >= 0]
        # A player may have pressed what the mask forbade, which the policy can never do.
        return -log_chances.where(log_chances > FORBIDDEN / 2, 0).mean()


def _masks(episode: Episode, behavior: BehaviorSpec) -> list[Array]:
    if episode.masks is None:
        return []
    return [mask[:-1] != 0 for mask in behavior.actions.split(episode.masks, "mask") if mask is not None]


def _joined(episodes: list[list[Array]]) -> list[Array]:
    return [np.concatenate(parts) for parts in zip(*episodes, strict=True)]
