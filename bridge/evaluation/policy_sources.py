"""Loads the policies of a run, and describes each so that it can be told from any other."""

import contextlib
import hashlib
import inspect
import os
import pickle
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bridge.errors import UsageError
from bridge.evaluation.provenance import Description
from bridge.policies.actor import Policy
from bridge.policies.loading import load_policy
from bridge.policies.run_folder import policy_file
from bridge.rollout.router import PolicySource

_BLOCK_BYTES = 2**20


@dataclass(frozen=True)
class LoadedPolicy:
    """A policy, and where it came from."""

    policy: Policy
    source: str
    """As it was given; for a callable, its module and name."""
    file: Path | None = None
    sha256: str | None = None
    is_data: bool = False
    """Whether the file is the whole policy, as opposed to a module that defines it."""
    statistics: Path | None = None
    sample: bool = False
    frame_stack: int = 1

    def describe(self, role: str, name: str | None = None) -> Description:
        """Its entry in a report's `provenance`. `name` is the side that it plays, or its own in a tournament."""
        return {
            "role": role,
            "name": name,
            "source": self.source,
            "file": self.file and os.fspath(self.file),
            "is_data": self.is_data,
            "sha256": self.sha256,
            "vec_normalize_sha256": _file_hash(self.statistics),
            "sample": self.sample,
            "frame_stack": self.frame_stack,
        }


def data_file(source: PolicySource | None) -> Path | None:
    """The file that `load_policy` would read, if the source names one."""
    if not isinstance(source, str | os.PathLike) or os.fspath(source) in ("", "random"):
        return None
    if os.path.isdir(source):
        return policy_file(source)
    return Path(source) if os.path.isfile(source) else None


def load_source(
    source: PolicySource,
    *,
    vec_normalize: str | os.PathLike[str] | None = None,
    sample: bool = False,
    frame_stack: int = 1,
) -> LoadedPolicy:
    """Load what `load_policy` takes, with its options, or take a callable as it is."""
    if not isinstance(source, str | os.PathLike):
        if not callable(source):
            raise UsageError(f"a policy must be callable, or a name for load_policy, and {source!r:.200} is neither")
        if vec_normalize is not None or sample or frame_stack != 1:
            raise UsageError("vec_normalize, sample and frame_stack are for a policy that is given by its file or name")
        named = source if hasattr(source, "__qualname__") else type(source)
        return LoadedPolicy(source, f"{named.__module__}:{named.__qualname__}", sha256=_callable_hash(source))
    name = os.fspath(source)
    file = data_file(source)
    # A training run may replace the file at any moment, and the hash must be that of what was loaded.
    while True:
        sha256 = _file_hash(file)
        policy = load_policy(source, vec_normalize=vec_normalize, sample=sample, frame_stack=frame_stack)
        if sha256 == _file_hash(file):
            break
    if file is not None:
        return LoadedPolicy(policy, name, file, sha256, True, _statistics(file, vec_normalize), sample, frame_stack)
    module = _module_file(name)
    return LoadedPolicy(policy, name, module, _file_hash(module), sample=sample, frame_stack=frame_stack)


def _statistics(file: Path, vec_normalize: str | os.PathLike[str] | None) -> Path | None:
    if file.suffix.lower() != ".zip" or str(vec_normalize) == "none":
        return None
    return Path(vec_normalize or file.with_suffix(".vecnormalize.pkl"))


def _module_file(name: str) -> Path | None:
    """The file of the module in a MODULE:NAME that has been loaded."""
    module, colon, _ = name.replace(".py:", ":").partition(":")
    file = getattr(sys.modules.get(module), "__file__", None)
    return Path(file) if colon and file else None


def _file_hash(path: Path | None) -> str | None:
    """None if it cannot be read. Loading it says why."""
    if path is None:
        return None
    digest = hashlib.sha256()
    try:
        with path.open("rb") as file:
            for block in iter(lambda: file.read(_BLOCK_BYTES), b""):
                digest.update(block)
    except OSError:
        return None
    return digest.hexdigest()


def _callable_hash(policy: Any) -> str | None:
    """The hash of a function's source, or of an object's pickle, which holds its weights. None if it has neither."""
    # Pickling runs the object's own code, which may raise anything.
    with contextlib.suppress(Exception):
        contents = inspect.getsource(policy).encode() if inspect.isfunction(policy) else pickle.dumps(policy, 4)
        return hashlib.sha256(contents).hexdigest()
    return None
