"""The policy's distribution over any action: one independent part for each leaf of the space.

A *draw* is an action as it was sampled: a flat row of floats, with numbers unclipped and choices counted from 0.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from bridge.policies.actions import Action, ChoicesAction, FlagsAction, NumbersAction, actions_for, spans
from bridge.protocol.layout import Leaf
from bridge.protocol.spec import BehaviorSpec
from bridge.protocol.tensors import Array
from bridge.training.mappo.tensors import to_array

FORBIDDEN = -1e9
"""The logit of a masked choice. It is finite, so that its share of the entropy is 0 and not NaN."""

# Bounds that are further apart than this stand for "no limit".
_WIDEST_RANGE = 1e6
_LOG_SQRT_TAU = math.log(math.tau) / 2


class Part(nn.Module):
    """The distribution over one leaf, given its share of the network's outputs."""

    def sample(self, outputs: Tensor, mask: Tensor | None, random: torch.Generator) -> Tensor:
        """A draw for each row."""
        raise NotImplementedError

    def score(self, outputs: Tensor, mask: Tensor | None, draws: Tensor) -> tuple[Tensor, Tensor]:
        """Each draw's log-probability, and each row's entropy."""
        raise NotImplementedError

    def actions_of(self, draws: Array) -> Array:
        """Draws as flat actions."""
        return draws

    def draws_of(self, actions: Array) -> Array:
        """Flat actions as draws."""
        return actions

    def export(self) -> tuple[Action, Array | float, Array | float]:
        """The same with no torch, and the scale and offset that turn outputs into the ones that it takes."""
        raise NotImplementedError


class Gaussian(Part):
    """A Box. It is learned with its bounds at -1 and 1, so that one deviation suits every scale."""

    def __init__(self, blank: NumbersAction, leaf: Leaf, std: float) -> None:
        super().__init__()
        assert isinstance(leaf.space, spaces.Box)
        low = leaf.space.low.ravel().astype(np.float64)
        high = leaf.space.high.ravel().astype(np.float64)
        with np.errstate(over="ignore", invalid="ignore"):
            is_bounded = (low < high) & (high - low <= _WIDEST_RANGE)
            self._scale = np.where(is_bounded, (high - low) / 2, 1)
            self._centre = np.where(is_bounded, (high + low) / 2, np.clip(0, low, high))
        self._action = replace(blank, bounds=(low, high))
        self.log_std = nn.Parameter(torch.full((blank.width,), math.log(std)))

    def sample(self, outputs: Tensor, mask: Tensor | None, random: torch.Generator) -> Tensor:
        """A draw for each row."""
        return outputs + self.log_std.exp() * torch.empty_like(outputs).normal_(generator=random)

    def score(self, outputs: Tensor, mask: Tensor | None, draws: Tensor) -> tuple[Tensor, Tensor]:
        """Each draw's log-probability, and each row's entropy."""
        size = len(self.log_std)
        distances = ((draws - outputs) / self.log_std.exp()).square().sum(1)
        log_chances = -0.5 * distances - self.log_std.sum() - size * _LOG_SQRT_TAU
        # A deviation past the bounds only adds draws that are clipped. A bonus for it would raise it without end.
        entropy = self.log_std.clamp(max=0).sum() + size * (_LOG_SQRT_TAU + 0.5)
        return log_chances, entropy.expand(len(outputs))

    def actions_of(self, draws: Array) -> Array:
        """Draws in the Box's own units and bounds."""
        return self._action.decode(self._centre + self._scale * draws, None)

    def draws_of(self, actions: Array) -> Array:
        """Flat actions as draws."""
        return np.asarray((actions - self._centre) / self._scale)

    def export(self) -> tuple[Action, Array | float, Array | float]:
        """The same with no torch, and the scale and offset that turn outputs into the ones that it takes."""
        return replace(self._action, std=self._scale * to_array(self.log_std.exp())), self._scale, self._centre


class Categorical(Part):
    """A Discrete or MultiDiscrete."""

    places: Tensor
    is_choice: Tensor

    def __init__(self, blank: ChoicesAction) -> None:
        super().__init__()
        self._action = blank
        # Elements may have different numbers of choices. Each gets a row of a table, padded with forbidden ones.
        choices = np.arange(blank.sizes.max())
        is_choice = choices < blank.sizes[:, None]
        offsets = blank.sizes.cumsum() - blank.sizes
        self._is_padded = not is_choice.all()
        self.register_buffer("places", torch.tensor((offsets[:, None] + choices) * is_choice), persistent=False)
        self.register_buffer("is_choice", torch.tensor(is_choice), persistent=False)

    def sample(self, outputs: Tensor, mask: Tensor | None, random: torch.Generator) -> Tensor:
        """With Gumbel noise added, the largest logit follows their softmax."""
        logits = self._logits(outputs, mask)
        # Unclamped, a zero would become infinite noise, which lifts even a forbidden choice.
        exponentials = torch.empty_like(logits).exponential_(generator=random).clamp(min=1e-30)
        return (logits - exponentials.log()).argmax(2).float()

    def score(self, outputs: Tensor, mask: Tensor | None, draws: Tensor) -> tuple[Tensor, Tensor]:
        """Each draw's log-probability, and each row's entropy."""
        log_chances = self._logits(outputs, mask).log_softmax(2)
        chosen = log_chances.gather(2, draws.long()[..., None])
        return chosen.sum((1, 2)), -(log_chances.exp() * log_chances).sum((1, 2))

    def actions_of(self, draws: Array) -> Array:
        """Draws as the space counts its choices."""
        return np.asarray(draws.astype(np.int64) + self._action.starts)

    def draws_of(self, actions: Array) -> Array:
        """Flat actions as draws."""
        return np.asarray(actions - self._action.starts)

    def export(self) -> tuple[Action, Array | float, Array | float]:
        """The same with no torch. It takes the outputs as they are."""
        return self._action, 1.0, 0.0

    def _logits(self, outputs: Tensor, mask: Tensor | None) -> Tensor:
        if mask is not None:
            outputs = outputs.where(mask, FORBIDDEN)
        if self._is_padded:
            # Below the masked ones, so that padding loses even where a mask allows nothing.
            return outputs[:, self.places].where(self.is_choice, 2 * FORBIDDEN)
        return outputs.reshape(len(outputs), *self.places.shape)


class Bernoulli(Part):
    """A MultiBinary."""

    def __init__(self, blank: FlagsAction) -> None:
        super().__init__()
        self._action = blank

    def sample(self, outputs: Tensor, mask: Tensor | None, random: torch.Generator) -> Tensor:
        """A draw for each row."""
        return (torch.empty_like(outputs).uniform_(generator=random) < outputs.sigmoid()).float()

    def score(self, outputs: Tensor, mask: Tensor | None, draws: Tensor) -> tuple[Tensor, Tensor]:
        """Each draw's log-probability, and each row's entropy."""
        normalizers = nn.functional.softplus(outputs)
        return (draws * outputs - normalizers).sum(1), (normalizers - outputs.sigmoid() * outputs).sum(1)

    def export(self) -> tuple[Action, Array | float, Array | float]:
        """The same with no torch. It takes the outputs as they are."""
        return self._action, 1.0, 0.0


class Distribution(nn.Module):
    """A behavior's whole action. `masks` is always a list with a tensor for each leaf that has one."""

    def __init__(self, behavior: BehaviorSpec, std: float) -> None:
        super().__init__()
        self._leaves = behavior.actions.leaves
        blanks = actions_for(behavior.actions, masked=behavior.has_masks)
        self._parts = [_part(blank, leaf, std) for blank, leaf in zip(blanks, self._leaves, strict=True)]
        self.parts = nn.ModuleList(self._parts)
        self.width = sum(blank.width for blank in blanks)
        """The number of outputs that it takes."""
        self._output_spans = spans(blanks)
        ends = np.cumsum([math.prod(leaf.shape) for leaf in self._leaves]).tolist()
        self._draw_spans = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]

    def sample(self, outputs: Tensor, masks: Sequence[Tensor], random: torch.Generator) -> Tensor:
        """A draw for each row."""
        return torch.cat([part.sample(own, mask, random) for part, own, mask in self._divide(outputs, masks)], dim=1)

    def score(self, outputs: Tensor, masks: Sequence[Tensor], draws: Tensor) -> tuple[Tensor, Tensor]:
        """Each draw's log-probability, and each row's entropy."""
        parts = zip(self._divide(outputs, masks), self._draw_spans, strict=True)
        scores = [part.score(own, mask, draws[:, span]) for (part, own, mask), span in parts]
        log_chances, entropies = zip(*scores, strict=True)
        return sum(log_chances[1:], log_chances[0]), sum(entropies[1:], entropies[0])

    def actions_of(self, draws: Array) -> list[Array]:
        """Draws as a column for each leaf of the action space."""
        return [
            part.actions_of(draws[:, span]).astype(leaf.dtype).reshape(len(draws), *leaf.shape)
            for part, leaf, span in zip(self._parts, self._leaves, self._draw_spans, strict=True)
        ]

    def draws_of(self, columns: Sequence[Array]) -> Array:
        """The draws that stand for these actions."""
        pairs = zip(self._parts, columns, strict=True)
        return np.concatenate(
            [part.draws_of(column.reshape(len(column), -1)) for part, column in pairs], axis=1, dtype=np.float32
        )

    def export(self) -> tuple[list[Action], Array, Array]:
        """The same with no torch, and the scales and offsets that turn outputs into the ones that it takes."""
        actions = []
        scales = np.ones(self.width)
        offsets = np.zeros(self.width)
        for part, span in zip(self._parts, self._output_spans, strict=True):
            action, scales[span], offsets[span] = part.export()
            actions.append(action)
        return actions, scales, offsets

    def _divide(self, outputs: Tensor, masks: Sequence[Tensor]) -> list[tuple[Part, Tensor, Tensor | None]]:
        remaining = iter(masks)
        return [
            (part, outputs[:, span], next(remaining, None) if isinstance(part, Categorical) else None)
            for part, span in zip(self._parts, self._output_spans, strict=True)
        ]


def _part(blank: Action, leaf: Leaf, std: float) -> Part:
    if isinstance(blank, NumbersAction):
        return Gaussian(blank, leaf, std)
    return Categorical(blank) if isinstance(blank, ChoicesAction) else Bernoulli(blank)
