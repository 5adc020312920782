"""Takes a Stable-Baselines3 model apart into inputs, the deterministic path through its network, and an action."""

import io
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bridge.errors import UsageError
from bridge.extras import needs_extra
from bridge.policies.actions import Action, NumbersAction, action_for
from bridge.policies.inputs import LeafInput, NumbersInput, leaf_inputs
from bridge.policies.keys import key_path
from bridge.policies.layers import Layer
from bridge.protocol.layout import Layout
from bridge.protocol.tensors import Shape

with needs_extra("sb3", "Exporting a Stable-Baselines3 model"):
    import torch
    from stable_baselines3.common.preprocessing import is_image_space
    from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor
    from torch import nn

_ACTIVATIONS = {nn.Tanh: "tanh", nn.ReLU: "relu"}
_DOING_NOTHING = (nn.Identity, nn.Dropout)


def take_apart(policy: Any, statistics: Any, *, channels_first: bool) -> tuple[list[LeafInput], "Body", Action]:
    """`policy` is a model's policy object, and `statistics` its VecNormalize or None."""
    extractor, modules = _actor(policy)
    seen = Layout(policy.observation_space)
    inputs = []
    shapes = {}
    for leaf, plain in zip(seen.leaves, leaf_inputs(seen), strict=True):
        # The library's Dicts do not nest, so a leaf has one name, or none.
        name = next(iter(key_path(leaf.key)), None)
        shapes[name] = leaf.shape if isinstance(plain, NumbersInput) else (plain.width,)
        if isinstance(plain, NumbersInput):
            plain = replace(plain, shape=_shape_as_sent(leaf.space, name, statistics, channels_first))
            plain = _normalized(plain, name, statistics, policy.normalize_images and is_image_space(leaf.space))
        inputs.append(plain)
    action = action_for(Layout(policy.action_space), masked="Maskable" in type(policy).__name__)
    if isinstance(action, NumbersAction):
        low = policy.action_space.low.ravel().astype(np.float64)
        high = policy.action_space.high.ravel().astype(np.float64)
        action = replace(action, bounds=(low, high))
        if policy.squash_output:
            modules.append(_stretch(low, high))
    return inputs, Body(inputs, shapes, extractor, modules), action


def _actor(policy: Any) -> tuple[nn.Module, list[nn.Module]]:
    """The features extractor, and what follows it. A squashed action ends in [-1, 1]."""
    actor = getattr(policy, "actor", None)
    if hasattr(policy, "lstm_actor"):
        raise UsageError("a recurrent policy cannot be exported")
    if hasattr(policy, "mlp_extractor"):  # PPO, A2C, MaskablePPO, TRPO
        squash = [nn.Tanh()] if policy.squash_output else []
        return policy.pi_features_extractor, [policy.mlp_extractor.policy_net, policy.action_net, *squash]
    if hasattr(policy, "q_net"):  # DQN
        return policy.q_net.features_extractor, [policy.q_net.q_net]
    if actor is not None and hasattr(actor, "latent_pi"):  # SAC, TQC
        return actor.features_extractor, [actor.latent_pi, actor.mu, nn.Tanh()]
    if actor is not None and hasattr(actor, "mu"):  # TD3, DDPG
        return actor.features_extractor, [actor.mu]
    raise UsageError(f"a {type(policy).__name__} cannot be exported; PPO, MaskablePPO, A2C, DQN, SAC and TD3 can")


def _shape_as_sent(space: Any, name: str | None, statistics: Any, channels_first: bool) -> Shape:
    """The model turns an image to put its channels first, and keeps no record of having done so."""
    if statistics is not None:
        whole = statistics.observation_space
        return tuple((whole if name is None else whole[name]).shape)
    if is_image_space(space) and not channels_first:
        return (*space.shape[1:], space.shape[0])
    return tuple(space.shape)


def _normalized(plain: NumbersInput, name: str | None, statistics: Any, is_image: bool) -> NumbersInput:
    moments = statistics.obs_rms if statistics is not None and statistics.norm_obs else None
    if isinstance(moments, dict):
        moments = moments.get(name)
    if moments is not None:
        std = np.sqrt(moments.var + statistics.epsilon)
        return replace(plain, mean=np.ravel(moments.mean), std=np.ravel(std), clip=float(statistics.clip_obs))
    return replace(plain, std=255 * plain.std) if is_image else plain


def _stretch(low: Any, high: Any) -> nn.Linear:
    """From [-1, 1] to the action's bounds."""
    layer = nn.Linear(len(low), len(low))
    layer.weight.data = torch.tensor(np.diag((high - low) / 2), dtype=torch.float32)
    layer.bias.data = torch.tensor((high + low) / 2, dtype=torch.float32)
    return layer


class Body(nn.Module):
    """From the encoded inputs, side by side, to the outputs that the action is decoded from."""

    def __init__(
        self, inputs: Sequence[LeafInput], shapes: dict[str | None, Shape], extractor: nn.Module, rest: list[nn.Module]
    ) -> None:
        super().__init__()
        self._inputs = inputs
        self._shapes = shapes
        self.extractor = extractor
        self.rest = nn.Sequential(*rest)
        self.eval()

    def forward(self, encoded: torch.Tensor) -> Any:
        """Give the extractor each leaf in the shape that it was trained on, and run the rest."""
        parts = {}
        start = 0
        for one, (name, shape) in zip(self._inputs, self._shapes.items(), strict=True):
            part = encoded[:, start : start + one.width]
            start += one.width
            if self._is_turned(one, shape):
                parts[name] = part.reshape(-1, *one.shape).permute(0, 3, 1, 2)
            else:
                parts[name] = part.reshape(-1, *shape)
        # An observation that is one array has no name, and is given as it is.
        return self.rest(self.extractor(parts.get(None, parts)))

    @staticmethod
    def _is_turned(one: LeafInput, shape: Shape) -> bool:
        return len(shape) == 3 and one.shape != shape

    def obstacle(self) -> str | None:
        """What keeps this from being a multilayer perceptron that a weights file can hold."""
        if any(self._is_turned(*pair) for pair in zip(self._inputs, self._shapes.values(), strict=True)):
            return "an image"
        parts = [self.extractor]
        if type(self.extractor) is CombinedExtractor:
            parts = list(self.extractor.extractors.values())
        others = [one for one in parts if type(one) not in (FlattenExtractor, nn.Flatten)]
        others += [one for one in _steps(self.rest) if type(one) not in (nn.Linear, *_ACTIVATIONS)]
        return type(others[0]).__name__ if others else None

    def layers(self) -> list[Layer]:
        """The same function, if there is no obstacle."""
        layers: list[Layer] = []
        for step in _steps(self.rest):
            if isinstance(step, nn.Linear):
                weights = step.weight.detach().double().numpy()
                biases = np.zeros(len(weights)) if step.bias is None else step.bias.detach().double().numpy()
                layers.append(Layer(weights, biases))
            else:
                layers[-1] = replace(layers[-1], activation=_ACTIVATIONS[type(step)])
        return layers

    def traced(self, opset: int) -> bytes:
        """The same function as an ONNX model, whatever it is made of."""
        example = torch.zeros(2, sum(one.width for one in self._inputs))
        model = io.BytesIO()
        with warnings.catch_warnings():
            # The newer exporter needs one more package, and takes many times as long.
            warnings.simplefilter("ignore", DeprecationWarning)
            options: dict[str, Any] = {"input_names": ["encoded"], "dynamic_axes": {"encoded": {0: "batch"}}}
            torch.onnx.export(self, (example,), model, dynamo=False, opset_version=opset, **options)  # type: ignore[arg-type]
        return model.getvalue()


def _steps(module: nn.Module) -> Iterator[nn.Module]:
    if type(module) is nn.Sequential:
        for child in module:
            yield from _steps(child)
    elif not isinstance(module, _DOING_NOTHING):
        yield module
