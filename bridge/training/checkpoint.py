"""A run's folder: one checkpoint file that is all that resuming reads, and the policies beside it."""

import dataclasses
import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bridge.errors import UsageError
from bridge.policies.atomic import replacing

FORMAT = "envbridge-checkpoint"
VERSION = 1
CHECKPOINT_FILE = "checkpoint.zip"

_STATE_FILE = "run.json"


@dataclass
class RunState:
    """What a run remembers, apart from its learner's files."""

    algo: str
    seed: int = 0
    settings: dict[str, Any] = field(default_factory=dict)
    """The hyperparameters that were given."""
    task: dict[str, Any] = field(default_factory=dict)
    """The environment's options that were given, such as `parameters`."""
    steps: int = 0
    best_return: float | None = None
    evaluation: dict[str, Any] | None = None
    """The episodes and parameters of the latest evaluations, on which `best_return` was earned."""


def files_in(folder: Path) -> dict[str, bytes]:
    """The contents of a folder's files, by name."""
    return {path.name: path.read_bytes() for path in sorted(folder.iterdir())}


def write_checkpoint(folder: Path, state: RunState, files: Mapping[str, bytes]) -> None:
    """Replace a run's checkpoint with one of this state and the learner's files."""
    with replacing(folder / CHECKPOINT_FILE) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_STATE_FILE, json.dumps({"format": FORMAT, "version": VERSION, **dataclasses.asdict(state)}))
        for name, data in files.items():
            archive.writestr(name, data)


def publish_policy(folder: Path, stem: str, files: Mapping[str, bytes]) -> None:
    """Write a learner's `policy.*` files under another stem. In sorted order, a zip follows its statistics."""
    for name in sorted(files):
        if name.startswith("policy."):
            with replacing(folder / name.replace("policy", stem, 1)) as file:
                file.write(files[name])


def read_checkpoint(folder: Path, unpack_into: Path) -> RunState:
    """The state in a run's checkpoint. The learner's files go into another folder."""
    path = folder / CHECKPOINT_FILE
    if not path.exists():
        raise UsageError(f"there is no run to resume: {path} does not exist")
    try:
        with zipfile.ZipFile(path) as archive:
            state = _state(json.loads(archive.read(_STATE_FILE)))
            archive.extractall(unpack_into)
    except (OSError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise UsageError(f"cannot resume from {path}: {error}") from None
    return state


def _state(document: dict[str, Any]) -> RunState:
    if document["format"] != FORMAT:
        raise ValueError("it is not a checkpoint of envbridge train")
    version = document["version"]
    if version > VERSION:
        raise ValueError(f"it has version {version}, and this envbridge reads up to {VERSION}. Upgrade envbridge")
    document.setdefault("evaluation", None)
    return RunState(**{one.name: document[one.name] for one in dataclasses.fields(RunState)})
