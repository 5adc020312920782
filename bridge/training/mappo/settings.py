"""Every setting of `--algo mappo`, as a config file and the flags give them. Nothing here needs torch."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from bridge.extras import needs_extra

with needs_extra("mappo", "--algo mappo"):
    import pydantic
    from pydantic import Field

    from bridge.settings_files import Count, Number, Positive, Section, Whole
    from bridge.settings_files import parse as parse
    from bridge.settings_files import unknown as unknown

FIXED_FOR_A_RUN = ("hidden", "normalize", "memory", "memory_size")
"""The settings that shape the networks, and so cannot change when a run is resumed."""


_Width = Annotated[Whole, Field(ge=1, le=8192)]
_Weight = Annotated[Number, Field(ge=0)]
_Share = Annotated[Number, Field(ge=0, le=1)]


def _plain_value(value: Any) -> Any:
    if not isinstance(value, bool | int | float | str):
        raise ValueError("Input should be a number, true, false or text")
    return value


_Value = Annotated[Any, pydantic.AfterValidator(_plain_value)]


class Draw(Section):
    """A parameter that is drawn at random, in exactly one of these ways."""

    uniform: tuple[Number, Number] | None = None
    """From the first to the second. For a parameter that is a whole number, both are included."""
    log_uniform: tuple[Positive, Positive] | None = None
    choice: Annotated[list[_Value], Field(min_length=1)] | None = None

    @pydantic.model_validator(mode="after")
    def _check(self) -> "Draw":
        if sum(way is not None for way in (self.uniform, self.log_uniform, self.choice)) != 1:
            raise ValueError("give exactly one of uniform, log_uniform and choice")
        bounds = self.uniform or self.log_uniform
        if bounds and bounds[0] > bounds[1]:
            raise ValueError("the lower bound must come first")
        return self


_ParameterSetting = Annotated[
    Annotated[Draw, pydantic.Tag("")] | Annotated[_Value, pydantic.Tag(" ")],
    pydantic.Discriminator(lambda value: "" if isinstance(value, Mapping | Draw) else " "),
]


class Threshold(Section):
    """When a lesson is over: as soon as all that is given here holds."""

    mean_return: Number | None = None
    rating: Number | None = None
    steps: Count | None = None
    """Agent steps in this lesson."""

    @pydantic.model_validator(mode="after")
    def _check(self) -> "Threshold":
        if (self.mean_return, self.rating, self.steps) == (None, None, None):
            raise ValueError("give at least one of mean_return, rating and steps")
        return self


class Lesson(Section):
    """A stage of a curriculum. Its parameters hold until a later lesson changes them."""

    parameters: dict[str, _ParameterSetting] = {}
    until: Threshold | None = None


class BehaviorSettings(Section):
    """What each behavior can have for itself. docs/reference/training.md explains each."""

    learning_rate: Positive = 5e-3
    anneal: bool = False
    batch_size: Annotated[Whole, Field(ge=2)] | None = None
    epochs: Count = 4
    gamma: _Share = 0.99
    gae_lambda: _Share = 0.95
    clip_range: Positive = 0.2
    max_kl: Positive = 0.05
    entropy: _Weight = 0.01
    max_gradient_norm: Positive = 0.5
    initial_std: Positive = 0.5
    hidden: Annotated[list[_Width], Field(min_length=1, max_length=32)] = [64, 64]
    normalize: bool = True
    memory: bool = False
    memory_size: _Width = 64
    sequence_length: Count = 16
    central_critic: bool = True
    credit_after_death: bool = True
    demonstrations: str | None = None
    cloning_weight: _Weight = 0.5
    cloning_steps: Count | None = None


class Settings(BehaviorSettings):
    """The settings of the whole run. Those that it shares with `BehaviorSettings` are every behavior's defaults."""

    rollout_steps: Count | None = None
    device: str = "cpu"
    threads: Annotated[Count, Field(le=1024)] = 1
    keep_every: Count | None = None
    clone_only: bool = False
    self_play: bool = False
    snapshot_every: Count = 20_000
    pool_size: Annotated[Count, Field(le=100)] = 10
    mirror_share: Annotated[Number, Field(ge=0, lt=1)] = 0.5
    behaviors: dict[str, BehaviorSettings] = {}
    parameters: dict[str, _ParameterSetting] = {}
    curriculum: list[Lesson] = []

    @pydantic.field_validator("behaviors", mode="before")
    @classmethod
    def _refuse_keys_of_the_run(cls, given: Any) -> Any:
        for name, section in given.items() if isinstance(given, Mapping) else ():
            for key in section if isinstance(section, Mapping) else ():
                if key in Config.model_fields and key not in BehaviorSettings.model_fields:
                    raise ValueError(f"{name}: {key!r} is for the whole run, so give it at the top of the file")
        return given

    @pydantic.model_validator(mode="after")
    def _check(self) -> "Settings":
        for number, lesson in enumerate(self.curriculum, 1):
            is_last = number == len(self.curriculum)
            if lesson.until is None and not is_last:
                raise ValueError(f"lesson {number} of the curriculum needs `until`, since another follows it")
            if lesson.until is not None and is_last:
                raise ValueError("the last lesson of the curriculum never ends, so it takes no `until`")
            if lesson.until is not None and lesson.until.rating is not None and not self.self_play:
                raise ValueError(f"lesson {number} of the curriculum waits for a rating, which needs self_play")
        return self

    def of(self, behavior: str | None) -> BehaviorSettings:
        """A behavior's settings: those of its own section, and the run's for the rest."""
        shared = {name: getattr(self, name) for name in BehaviorSettings.model_fields}
        own = self.behaviors.get(behavior or "", BehaviorSettings())
        return BehaviorSettings(**{**shared, **own.model_dump(exclude_unset=True)})


class Config(Settings):
    """A whole config file, which can also give what these flags do."""

    steps: Count | None = None
    seed: Annotated[Whole, Field(ge=0, lt=2**31)] | None = None
    target_return: Number | None = None
    max_episode_steps: Count | None = None
    on_invalid: Literal["error", "truncate"] | None = None


def override(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    """Settings as plain data, with some replaced. One given for the whole run replaces each behavior's too."""
    behaviors = {
        name: {key: value for key, value in section.items() if key not in later}
        for name, section in earlier.get("behaviors", {}).items()
    }
    for name, section in later.get("behaviors", {}).items():
        behaviors[name] = {**behaviors.get(name, {}), **section}
    merged = {**earlier, **later}
    if behaviors:
        merged["behaviors"] = behaviors
    return merged
