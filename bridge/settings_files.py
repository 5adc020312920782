"""Reads a YAML file of settings and checks it. It imports optional packages, so import it under `needs_extra`."""

import difflib
import io
import reprlib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import pydantic

# It reads YAML 1.2, in which 3e-4 is a number, and it refuses a key that is given twice.
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from bridge.errors import UsageError, printable

MAX_BYTES = 2**18

_Model = TypeVar("_Model", bound=pydantic.BaseModel)


def _not_a_flag(value: Any) -> Any:
    """Python counts true as 1, and so would pydantic."""
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    return value


Number = Annotated[float, pydantic.BeforeValidator(_not_a_flag)]
Whole = Annotated[int, pydantic.BeforeValidator(_not_a_flag)]
Count = Annotated[Whole, pydantic.Field(ge=1)]
Positive = Annotated[Number, pydantic.Field(gt=0)]


class Section(pydantic.BaseModel):
    """A mapping in a config file, which refuses the keys that it does not know."""

    model_config = pydantic.ConfigDict(frozen=True, allow_inf_nan=False)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(unknown("key", key, list(cls.model_fields)))
        return given


def read_yaml(path: Path) -> Any:
    """A file's plain data. An empty file is an empty mapping."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise UsageError(f"{path} is longer than the {MAX_BYTES:,} bytes that a config file may have")
    stream = io.BytesIO(data)
    stream.name = path.name
    try:
        document = YAML(typ="safe", pure=True).load(stream)
    except (YAMLError, ValueError, TypeError, AssertionError, RecursionError) as error:
        raise UsageError(printable(f"{path} is not valid YAML: {str(error).strip():.500}", lines=True)) from None
    return {} if document is None else document


def parse(model: type[_Model], given: Any, source: str) -> _Model:
    """Plain data as settings, or a UsageError that names `source` and the place of the first fault."""
    try:
        return model.model_validate(given)
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
    parts = [f"item {part + 1}" if isinstance(part, int) else part for part in fault["loc"]]
    place = ": ".join([source, *(part for part in parts if part.strip())])
    problem = "Input should be a mapping" if fault["type"] == "model_type" else fault["msg"]
    problem = problem.removeprefix("Value error, ")
    if problem.startswith("Input "):
        problem = f"{problem.removeprefix('Input ')}, not {reprlib.repr(fault['input'])}"
    raise UsageError(printable(f"{place}: {problem}"))


def unknown(kind: str, name: Any, known: list[str]) -> str:
    """Says that there is nothing of this name, and gives the nearest."""
    nearest = difflib.get_close_matches(str(name)[:100], known, n=1, cutoff=0)
    advice = f"; the nearest is {nearest[0]!r}" if nearest else ""
    return f"there is no {kind} {reprlib.repr(name)}{advice}"
