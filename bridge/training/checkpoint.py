"""A run's folder: one checkpoint file that is all that resuming reads, and the policies beside it."""

import contextlib
import dataclasses
import json
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bridge.errors import BridgeError, UsageError, WriteError, printable
from bridge.policies.atomic import replacing

FORMAT = "envbridge-checkpoint"
VERSION = 1
CHECKPOINT_FILE = "checkpoint.zip"

_STATE_FILE = "run.json"
# Checkpoints are written with no compression. This leaves room for one that a user has packed again.
_MAX_GROWTH = 100
_FIELD_TYPES: dict[str, Any] = {
    "algo": str,
    "seed": int,
    "settings": dict,
    "task": dict,
    "steps": int,
    "best_return": int | float | None,
    "evaluation": dict | None,
    "total_steps": int | None,
    "sampled_return": int | float | None,
}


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
    total_steps: int | None = None
    """At which the run was to stop."""
    sampled_return: float | None = None
    """The learner's at this checkpoint."""


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder for a learner's files. If it is full, the error names it."""
    place = "a temporary folder"
    try:
        # On Windows, a virus scanner may still have a file open.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            place = f"the temporary folder {folder}"
            yield Path(folder)
    except OSError as error:
        raise WriteError(f"cannot write in {place}: {error.strerror}") from None


@contextlib.contextmanager
def resuming(folder: Path) -> Iterator[None]:
    """Wrap the reading of a run's checkpoint or of the files in it, so that damage gives an error that names it."""
    try:
        yield
    except Exception as error:
        # Damaged bytes can make zipfile, zlib, NumPy and pickle raise nearly anything.
        problem = str(error) if isinstance(error, BridgeError) else f"it is damaged ({error!r:.300})"
        raise UsageError(printable(f"cannot resume from {folder / CHECKPOINT_FILE}: {problem}")) from None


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


def read_checkpoint(folder: Path, unpack_into: Path | None = None) -> RunState:
    """The state in a run's checkpoint. The learner's files are checked, and go into `unpack_into` if it is given."""
    path = folder / CHECKPOINT_FILE
    if not path.exists():
        raise UsageError(f"there is no run to resume: {path} does not exist")
    with resuming(folder), zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > _MAX_GROWTH * path.stat().st_size:
            raise ValueError("its files are far larger than the archive")
        state = _state(json.loads(archive.read(_STATE_FILE)))
        files = {Path(entry.filename).name: archive.read(entry) for entry in archive.infolist()}
    if unpack_into is not None:
        for name, data in files.items():
            with replacing(unpack_into / name) as file:
                file.write(data)
    return state


def _state(document: dict[str, Any]) -> RunState:
    if document["format"] != FORMAT:
        raise UsageError("it is not a checkpoint of envbridge train")
    version = document["version"]
    if version > VERSION:
        raise UsageError(f"it has version {version}, and this envbridge reads up to {VERSION}. Upgrade envbridge")
    # Earlier releases did not write these.
    document = {"evaluation": None, "total_steps": None, "sampled_return": None, **document}
    for name, kind in _FIELD_TYPES.items():
        if not isinstance(document[name], kind):
            raise ValueError(f"{name} is {document[name]!r:.100}")
    return RunState(**{name: document[name] for name in _FIELD_TYPES})
