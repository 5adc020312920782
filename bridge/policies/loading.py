"""Finds out what kind of policy a name stands for, and loads it."""

import numbers
import os
import pkgutil
import re
import sys
from dataclasses import replace
from pathlib import Path

from bridge.errors import UsageError, printable
from bridge.extras import MissingExtraError
from bridge.policies.actor import Policy
from bridge.policies.by_behavior import BehaviorPolicies
from bridge.policies.formats.weights_file import parse_weights
from bridge.policies.frame_stack import StackedFrames
from bridge.policies.linear import read_linear
from bridge.policies.network import Network
from bridge.policies.random_policy import RandomPolicy
from bridge.policies.run_folder import policy_file

MAX_FRAMES = 1024

_SUFFIXES = (".npz", ".onnx", ".zip", ".json")
_FORMS = "a .npz, .onnx, .zip or .json file, a run's folder, MODULE:NAME, or random"


def load_policy(
    source: str | os.PathLike[str],
    *,
    vec_normalize: str | os.PathLike[str] | None = None,
    sample: bool = False,
    frame_stack: int = 1,
) -> Policy:
    """Load a policy: a function from a batch of observations to a batch of actions.

    A `.zip` and MODULE:NAME run code when they are loaded, so use only those that you trust. The others are data.

    Args:
        source: One of these:
            the folder of a run of `envbridge train`, which stands for its latest policy;
            a `.npz` file with a linear policy, from `envbridge train` or the original ARS code;
            an `.onnx` model;
            a `.zip` that Stable-Baselines3 saved;
            a `.json` weights file from `envbridge train` or `envbridge export`;
            "MODULE:NAME" for a Python callable, or a class that makes one with no arguments;
            "random".
        vec_normalize: The file that `VecNormalize.save` wrote, for a `.zip`, or "none" if it needs none. The default
            for NAME.zip is NAME.vecnormalize.pkl, if there is one.
        sample: Draw each action from the policy's distribution, instead of taking the likeliest.
            For a `.zip` or a weights file.
        frame_stack: Show the policy this many of the latest observations, as `VecFrameStack` does.
    """
    if not (isinstance(frame_stack, numbers.Integral) and 1 <= frame_stack <= MAX_FRAMES):
        raise UsageError(f"the number of stacked frames must be from 1 to {MAX_FRAMES}, not {frame_stack!r:.100}")
    name = os.fspath(source)
    if name and name != "random" and os.path.isdir(name):
        name = os.fspath(policy_file(name))
    suffix = Path(name).suffix.lower()
    if vec_normalize is not None and suffix != ".zip":
        raise UsageError(f"VecNormalize statistics go with a Stable-Baselines3 .zip, and {name} is not one")
    if name == "random":
        return RandomPolicy()
    if suffix not in _SUFFIXES and not re.fullmatch(r"[\w.]+:[\w.]+", name):
        raise UsageError(f"{name!r} is not a policy; give {_FORMS}")
    try:
        if suffix == ".zip":
            return _read_sb3(Path(name), vec_normalize, sample, frame_stack)
        policy = _read(Path(name), suffix) if suffix in _SUFFIXES else _import(name)
        if sample:
            policy = _sampling(policy)
        return policy if frame_stack == 1 else StackedFrames(policy, frame_stack)
    except MissingExtraError:
        raise
    except Exception as error:
        # Each library has errors of its own for a damaged file, and they share no base.
        cause = error if isinstance(error, UsageError | OSError) else f"{type(error).__name__}: {error}"
        raise UsageError(printable(f"cannot load the policy {name}: {cause}", lines=True)) from error


def _read_sb3(path: Path, vec_normalize: str | os.PathLike[str] | None, sample: bool, frames: int) -> Policy:
    # A wrong name is reported before torch takes seconds to load.
    path.stat()
    from bridge.policies.formats.sb3_policy import Sb3Policy

    policy = Sb3Policy.read(path, vec_normalize, samples=sample, frames=frames)
    return policy if frames == 1 else StackedFrames(policy, frames, policy.prepare_frame)


def _read(path: Path, suffix: str) -> Policy:
    path.stat()
    if suffix == ".npz":
        return read_linear(path)
    if suffix == ".json":
        return parse_weights(path.read_bytes())
    from bridge.policies.formats.onnx_model import read_model
    from bridge.policies.formats.onnx_policy import OnnxPolicy
    from bridge.policies.formats.unity_policy import UnityPolicy, is_for_unity

    contents = read_model(path)
    return UnityPolicy(contents) if is_for_unity(contents) else OnnxPolicy(contents)


def _import(name: str) -> Policy:
    # The current folder is searched too, as `python -m` would.
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    found = pkgutil.resolve_name(name.replace(".py:", ":"))
    policy: Policy = found() if isinstance(found, type) else found
    if not callable(policy):
        raise UsageError(f"it is a {type(policy).__name__}, which cannot be called")
    return policy


def _sampling(policy: Policy) -> Policy:
    if isinstance(policy, Network):
        return replace(policy, samples=True)
    if isinstance(policy, BehaviorPolicies):
        return BehaviorPolicies({name: replace(network, samples=True) for name, network in policy.networks.items()})
    raise UsageError("it has no distribution to sample from, as a Stable-Baselines3 .zip or a weights file has")
