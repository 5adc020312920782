"""Where a training run's folder keeps its policies."""

import os
from pathlib import Path

from bridge.errors import UsageError

_POLICY_FILES = ("policy.json", "policy.npz", "policy.zip")
_CHECKPOINTS = "checkpoints"


def policy_file(run: str | os.PathLike[str]) -> Path:
    """The file with a run's latest policy."""
    found = [name for name in _POLICY_FILES if Path(run, name).exists()]
    if not found:
        raise UsageError(f"the folder {run} is not a training run's: it has none of {', '.join(_POLICY_FILES)}")
    if len(found) > 1:
        raise UsageError(f"the folder {run} has {' and '.join(found)}; name the one to use")
    return Path(run, found[0])


def checkpoint_path(run: str | os.PathLike[str], steps: int) -> Path:
    """Where a run keeps the policy that it had after this many agent steps."""
    return Path(run, _CHECKPOINTS, f"{steps:012d}.json")


def checkpoints(run: str | os.PathLike[str]) -> list[Path]:
    """The files of a run's past policies, oldest first."""
    numbered = [path for path in Path(run, _CHECKPOINTS).glob("*.json") if path.stem.isdecimal()]
    return sorted(numbered, key=lambda path: int(path.stem))
