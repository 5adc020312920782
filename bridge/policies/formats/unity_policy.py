"""Policies in the ONNX files that ML-Agents' trainer writes, and that `envbridge export --for unity` does."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bridge.errors import UsageError
from bridge.policies.actions import Action, ChoicesAction, NumbersAction, actions_for, spans
from bridge.policies.actor import Policy, misfit
from bridge.policies.formats import unity_names as names
from bridge.policies.formats.onnx_model import OnnxModel, output_names
from bridge.policies.inputs import inputs_for
from bridge.policies.keys import leaves_of, with_text_keys
from bridge.protocol.spec import BehaviorSpec
from bridge.protocol.tensors import Array

_NAME = "the ML-Agents model"


def is_for_unity(contents: bytes) -> bool:
    """Whether the model has the constants that every version of ML-Agents writes."""
    return {names.VERSION_FIELD, names.MEMORY_SIZE} <= set(output_names(contents))


def has_unity_form(action: Action) -> bool:
    """Whether Unity has such an action: floats, or choices that count from 0."""
    if isinstance(action, ChoicesAction):
        return not action.starts.any()
    return isinstance(action, NumbersAction) and not action.whole


class UnityPolicy:
    """Takes the likeliest action, as Unity does with Deterministic Inference, if the model has that output."""

    def __init__(self, contents: bytes) -> None:
        model = OnnxModel(contents)
        self._model = model
        constants = _constants(model)
        version = constants[names.VERSION_FIELD][0]
        if version != names.VERSION:
            raise UsageError(
                f"it is an ML-Agents model of version {version}, and only version {names.VERSION} can be run. "
                "Export it again with mlagents 0.26 or later"
            )
        self._continuous_size = sum(constants.get(names.CONTINUOUS_SIZE, []))
        self._branches = constants.get(names.DISCRETE_SIZES, [])
        self._memory_size = constants[names.MEMORY_SIZE][0]
        self._outputs = {
            name: names.DETERMINISTIC + name if names.DETERMINISTIC + name in model.outputs else name
            for name in (names.CONTINUOUS, names.DISCRETE, names.MEMORY_OUT)
            if name in model.outputs
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._model.contents,)

    def __call__(self, observations: Any) -> Any:
        """Refuse, since only the spaces say which observation is which sensor's."""
        raise UsageError("an ML-Agents model needs more than observations: call its bind(behavior)")

    def bind(self, behavior: BehaviorSpec) -> Policy:
        """This policy, if the behavior's spaces fit it."""
        sensors = names.sensors_for(inputs_for(behavior.observations))
        actions = actions_for(behavior.actions, masked=False)
        self._check_sensors(sensors, behavior)
        self._check_actions(actions, behavior)

        def act(observations: Any, masks: Any, state: Array | None) -> tuple[Any, Array | None]:
            leaves = leaves_of(with_text_keys(behavior.observations, observations, "the observation"))
            masks = {} if masks is None else leaves_of(with_text_keys(behavior.actions, masks, "the mask"))
            columns, state = self.run(sensors, actions, leaves, masks, state)
            return behavior.actions.nest(columns), state

        return act

    def run(
        self,
        sensors: Sequence[names.Sensor],
        actions: Sequence[Action],
        leaves: Mapping[str, Array],
        masks: Mapping[str, Array],
        state: Array | None,
    ) -> tuple[list[Array], Array | None]:
        """An array for each action, and the memory's next state. With no masks, everything is allowed."""
        numbers = [action for action in actions if isinstance(action, NumbersAction)]
        choices = [action for action in actions if isinstance(action, ChoicesAction)]
        feed = {sensor.name: sensor.values(leaves[sensor.key]) for sensor in sensors}
        rows = len(feed[sensors[0].name])
        feed[names.MASKS] = np.ones((rows, sum(self._branches)))
        if masks:
            feed[names.MASKS] = np.concatenate([masks[action.key] for action in choices], axis=1)
        feed[names.MEMORY_IN] = np.zeros((rows, 1, self._memory_size)) if state is None else state[:, None]
        results = dict(zip(self._outputs, self._model.run(feed, list(self._outputs.values())), strict=True))
        columns = {}
        for action, span in zip(numbers, spans(numbers), strict=True):
            columns[action.key] = results[names.CONTINUOUS][:, span]
        start = 0
        for choice in choices:
            columns[choice.key] = results[names.DISCRETE][:, start : start + len(choice.sizes)]
            start += len(choice.sizes)
        state = results[names.MEMORY_OUT].reshape(rows, -1) if self._memory_size else None
        return [columns[action.key].reshape(rows, *action.shape) for action in actions], state

    def _check_sensors(self, sensors: Sequence[names.Sensor], behavior: BehaviorSpec) -> None:
        inputs = self._model.inputs
        own = {name: tuple(inputs[name].shape[1:]) for name in inputs if name not in (names.MASKS, names.MEMORY_IN)}
        offered = {sensor.name: sensor.shape for sensor in sensors}
        if own != offered:
            raise misfit(_NAME, behavior, f"has the sensors {own}", f"has {offered}")

    def _check_actions(self, actions: Sequence[Action], behavior: BehaviorSpec) -> None:
        size = sum(action.width for action in actions if isinstance(action, NumbersAction))
        branches = [int(size) for action in actions if isinstance(action, ChoicesAction) for size in action.sizes]
        if not all(map(has_unity_form, actions)) or (size, branches) != (self._continuous_size, self._branches):
            has = f"has {self._continuous_size} continuous actions and the discrete branches {self._branches}"
            raise misfit(_NAME, behavior, has, f"takes {behavior.action_space!r:.300}")


def _constants(model: OnnxModel) -> dict[str, list[int]]:
    """The outputs that describe the model, which it gives for any input."""
    wanted = [names.VERSION_FIELD, names.MEMORY_SIZE, names.CONTINUOUS_SIZE, names.DISCRETE_SIZES]
    found = [name for name in wanted if name in model.outputs]
    feed = {name: np.ones((1, *tensor.shape[1:])) for name, tensor in model.inputs.items()}
    values = model.run(feed, found)
    return {name: value.ravel().astype(int).tolist() for name, value in zip(found, values, strict=True)}
