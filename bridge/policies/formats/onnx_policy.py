"""Policies in ONNX files, run by onnxruntime."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bridge.errors import UsageError
from bridge.extras import needs_extra
from bridge.policies.actor import Policy, misfit
from bridge.protocol.layout import Layout, Leaf
from bridge.protocol.spec import BehaviorSpec
from bridge.protocol.tensors import Array

with needs_extra("onnx", "An ONNX policy"):
    import onnx
    import onnxruntime

_STATE_IN, _STATE_OUT = "state_in", "state_out"


class OnnxPolicy:
    """A model whose inputs and outputs each have a row for every agent.

    Inputs: `observation` plus each leaf's key, and optionally `action_mask`, `episode_start` and any number of
    `state_in*`. Outputs: `action` plus each leaf's key, and a `state_out*` for each `state_in*`. Where a space has
    one leaf and the model has one candidate for it, any name will do.
    """

    def __init__(self, model: bytes) -> None:
        options = onnxruntime.SessionOptions()
        # Its idle threads would spin on the cores that the simulators need.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._model = model
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self._inputs = {one.name: one for one in self._session.get_inputs()}
        self._outputs = {one.name: one for one in self._session.get_outputs()}
        self._dtypes = {name: _dtype(one.type) for name, one in self._inputs.items()}
        self._states = {name: name.replace(_STATE_IN, _STATE_OUT, 1) for name in self._inputs if _is_state(name)}
        self._takes_one_row = any(one.shape[:1] == [1] for one in self._inputs.values())
        for name, output in self._states.items():
            if output not in self._outputs or not all(type(size) is int for size in self._inputs[name].shape[1:]):
                raise UsageError(f"the input {name!r} needs a fixed shape after its rows, and an output {output!r}")

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "OnnxPolicy":
        """Load a file, with any weights that it keeps in files beside it."""
        return cls(onnx.load(os.fspath(path)).SerializeToString())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._model,)

    def __call__(self, observations: Any, masks: Array | None = None) -> Any:
        """The first output for a batch. A recurrent model, or one with several actions, needs `bind`."""
        names = [name for name in self._inputs if not _is_extra(name)]
        feed = dict(_named_leaves("observation", observations))
        feed = dict(zip(names, feed.values(), strict=True)) if len(names) == len(feed) == 1 else feed
        if "action_mask" in self._inputs:
            rows = len(next(iter(feed.values())))
            feed["action_mask"] = np.ones((rows, self._inputs["action_mask"].shape[1])) if masks is None else masks
        return self._run(feed, ["action" if "action" in self._outputs else next(iter(self._outputs))])[0]

    def bind(self, behavior: BehaviorSpec) -> Policy:
        inputs = {name: one for name, one in self._inputs.items() if not _is_extra(name)}
        outputs = {name: one for name, one in self._outputs.items() if name not in self._states.values()}
        seen = _match("observation", inputs, behavior.observations, behavior)
        done = _match("action", outputs, behavior.actions, behavior)
        self._check_rest(behavior, [name for name in inputs if name not in seen], done)

        def act(observations: Any, masks: Any, episode_starts: Array, state: tuple[Array, ...] | None) -> Any:
            rows = len(episode_starts)
            feed = dict(zip(seen, behavior.observations.split(observations, "the observation"), strict=True))
            feed.update(zip(self._states, state or self._zero_state(rows), strict=True))
            feed["episode_start"] = episode_starts
            if "action_mask" in self._inputs:
                feed["action_mask"] = _flat_masks(behavior.actions, masks, rows)
            results = self._run(feed, [*done, *self._states.values()])
            return behavior.actions.nest(results[: len(done)]), tuple(results[len(done) :]) or None

        return act

    def _check_rest(self, behavior: BehaviorSpec, unknown: Sequence[str], actions: Sequence[str]) -> None:
        if unknown:
            raise misfit("the ONNX model", behavior, f"has the input {unknown[0]!r}", "has nothing of that name")
        choices = sum(leaf.mask_size for leaf in behavior.actions.maskable)
        if (mask := self._inputs.get("action_mask")) and not _fits(mask.shape, (choices,)):
            raise misfit("the ONNX model", behavior, f"takes masks of shape {mask.shape}", f"has {choices} choices")
        for name, leaf in zip(actions, behavior.actions.leaves, strict=True):
            if leaf.choices is not None and _dtype(self._outputs[name].type).kind == "f":
                raise misfit("the ONNX model", behavior, f"gives {name!r} as floats", f"takes {leaf.space}")

    def _zero_state(self, rows: int) -> list[Array]:
        return [np.zeros((rows, *self._inputs[name].shape[1:])) for name in self._states]

    def _run(self, feed: Mapping[str, Any], outputs: list[str]) -> list[Array]:
        typed = {name: np.asarray(feed[name], dtype) for name, dtype in self._dtypes.items()}
        if not self._takes_one_row:
            return list(self._session.run(outputs, typed))
        rows = range(len(next(iter(typed.values()))))
        results = [self._session.run(outputs, {name: one[[row]] for name, one in typed.items()}) for row in rows]
        return [np.concatenate(parts) for parts in zip(*results, strict=True)]


def _is_state(name: str) -> bool:
    return name.startswith(_STATE_IN)


def _is_extra(name: str) -> bool:
    return name in ("action_mask", "episode_start") or _is_state(name)


def _dtype(onnx_type: str) -> np.dtype[Any]:
    name = onnx_type.removeprefix("tensor(").removesuffix(")").upper()
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.DataType.Value(name)))


def _named_leaves(name: str, value: Any) -> list[tuple[str, Any]]:
    if not isinstance(value, Mapping | tuple):
        return [(name, value)]
    parts = value.items() if isinstance(value, Mapping) else enumerate(value)
    escaped = [(str(key).replace("~", "~0").replace("/", "~1"), part) for key, part in parts]
    return [leaf for key, part in escaped for leaf in _named_leaves(f"{name}/{key}", part)]


def _fits(declared: Sequence[Any], shape: tuple[int, ...]) -> bool:
    """Sizes that the model leaves open fit anything, and so does a tensor that declares no shape."""
    pairs = zip(declared[1:], shape, strict=False)
    return not declared or (len(declared) == len(shape) + 1 and all(type(a) is not int or a == b for a, b in pairs))


def _match(what: str, tensors: Mapping[str, Any], layout: Layout, behavior: BehaviorSpec) -> list[str]:
    """The name of the model's tensor for each leaf."""
    names = [what + leaf.key for leaf in layout.leaves]
    names = list(tensors) if len(tensors) == len(names) == 1 else names
    pairs: list[tuple[str, Leaf]] = list(zip(names, layout.leaves, strict=True))
    if not all(name in tensors and _fits(tensors[name].shape, leaf.shape) for name, leaf in pairs):
        has = ", ".join(f"{name!r} of shape {tuple(one.shape[1:])}" for name, one in tensors.items())
        needs = ", ".join(f"{what + leaf.key!r} of shape {leaf.shape}" for leaf in layout.leaves)
        raise misfit("the ONNX model", behavior, f"has {has}", f"has {needs}")
    return names


def _flat_masks(layout: Layout, masks: Any, rows: int) -> Array:
    if masks is None:
        return np.ones((rows, sum(leaf.mask_size for leaf in layout.maskable)), np.int8)
    return np.concatenate([mask for mask in layout.split(masks, "the mask") if mask is not None], axis=1)
