"""Which parameters the simulators get: fixed or drawn at random, and changed by each lesson of a curriculum."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from bridge.errors import UsageError, printable
from bridge.protocol.parameters import Parameter
from bridge.training.mappo.settings import Draw, Lesson, Settings, unknown


def with_fixed_parameters(settings: Settings, fixed: Mapping[str, Any]) -> Settings:
    """Settings in which `--param` wins over both the file's parameters and its lessons."""
    lessons = []
    for lesson in settings.curriculum:
        kept = {name: value for name, value in lesson.parameters.items() if name not in fixed}
        lessons.append(lesson.model_copy(update={"parameters": kept}))
    return settings.model_copy(update={"parameters": {**settings.parameters, **fixed}, "curriculum": lessons})


class Curriculum:
    """Without lessons it is one lesson that never ends.

    Args:
        settings: The run's.
        declared: The simulator's parameters. Every lesson is checked against them now, not when it begins.
        lesson: The lesson to be in, counted from 0.
        begun_at: The agent steps at which that lesson began.
    """

    def __init__(
        self, settings: Settings, declared: Mapping[str, Parameter], lesson: int = 0, begun_at: int = 0
    ) -> None:
        self._lessons = settings.curriculum or [Lesson()]
        self._declared = declared
        self._parameters: list[dict[str, Any]] = []
        in_force = dict(settings.parameters)
        for one in self._lessons:
            in_force = {**in_force, **one.parameters}
            self._parameters.append(in_force)
            for name, setting in in_force.items():
                self._check(name, setting)
        # A resumed run may have been given a shorter curriculum.
        self.lesson = min(lesson, len(self._lessons) - 1)
        self.begun_at = begun_at

    @property
    def is_last(self) -> bool:
        """Whether this is the last lesson."""
        return self.lesson == len(self._lessons) - 1

    @property
    def is_random(self) -> bool:
        """Whether this lesson draws any parameter at random."""
        return any(isinstance(setting, Draw) for setting in self._parameters[self.lesson].values())

    @property
    def final_parameters(self) -> dict[str, Any]:
        """Those that the last lesson fixes: the task that the run is meant to master."""
        return {name: value for name, value in self._parameters[-1].items() if not isinstance(value, Draw)}

    def draw(self, random: np.random.Generator) -> dict[str, Any]:
        """Values for one simulator in this lesson."""
        return {
            name: _drawn(setting, self._declared[name], random) if isinstance(setting, Draw) else setting
            for name, setting in self._parameters[self.lesson].items()
        }

    def move_on(self, steps: int, mean_return: float | None, rating: float | None) -> bool:
        """Begin the next lesson if this one's threshold is met, and say whether it was."""
        until = self._lessons[self.lesson].until
        if until is None:
            return False
        pairs = [(until.steps, steps - self.begun_at), (until.mean_return, mean_return), (until.rating, rating)]
        for wanted, found in pairs:
            if wanted is not None and (found is None or found < wanted):
                return False
        self.lesson += 1
        self.begun_at = steps
        return True

    def _check(self, name: str, setting: Any) -> None:
        if name not in self._declared:
            raise UsageError(printable(f"in the simulator, {unknown('parameter', name, list(self._declared))}"))
        parameter = self._declared[name]
        values: Any = [setting]
        if isinstance(setting, Draw):
            values = setting.choice or setting.uniform or setting.log_uniform
            if setting.choice is None and parameter.choices:
                raise UsageError(f"the parameter {name!r} is one of {list(parameter.choices)}, so draw it by choice")
        for value in values:
            parameter.check(value, f"the parameter {name!r}")


def _drawn(draw: Draw, parameter: Parameter, random: np.random.Generator) -> Any:
    if draw.choice is not None:
        return draw.choice[random.integers(len(draw.choice))]
    bounds = draw.uniform or draw.log_uniform
    assert bounds is not None
    low, high = bounds
    is_whole = isinstance(parameter.default, int)
    # Rounding down from one past the top gives the top its full share.
    top = high + 1 if is_whole else high
    value = random.uniform(low, top) if draw.uniform else math.exp(random.uniform(math.log(low), math.log(top)))
    value = min(max(value, low), high)
    return math.floor(value) if is_whole else value
