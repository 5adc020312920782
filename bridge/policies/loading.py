"""Finds out what kind of policy a name stands for, and loads it."""

import os
import pkgutil
import re
import sys
from pathlib import Path

from bridge.errors import UsageError, printable
from bridge.extras import MissingExtraError
from bridge.policies.actor import Policy
from bridge.policies.linear import read_linear
from bridge.policies.random_policy import RandomPolicy
from bridge.policies.run_folder import policy_file

_FORMS = "a .npz, .onnx, .zip or .json file, MODULE:NAME, or random"


def load_policy(source: str | os.PathLike[str], *, vec_normalize: str | os.PathLike[str] | None = None) -> Policy:
    """Load a policy: a function from a batch of observations to a batch of actions.

    A `.zip` and MODULE:NAME run code when they are loaded, so use only those that you trust. The others are data.

    Args:
        source: One of these:
            a `.npz` file with a linear policy, from `envbridge train` or the original ARS code;
            an `.onnx` model;
            a `.zip` that Stable-Baselines3 saved;
            a `.json` weights file from `envbridge export`;
            "MODULE:NAME" for a Python callable, or a class that makes one with no arguments;
            "random".
        vec_normalize: The file that `VecNormalize.save` wrote, for a `.zip`. The default for NAME.zip is
            NAME.vecnormalize.pkl, if there is one.
    """
    if os.fspath(source) != "random" and Path(source).is_dir():
        source = policy_file(source)
    text, suffix = os.fspath(source), Path(source).suffix.lower()
    if vec_normalize is not None and suffix != ".zip":
        raise UsageError(f"VecNormalize statistics go with a Stable-Baselines3 .zip, and {text} is not one")
    if text == "random":
        return RandomPolicy()
    is_file = suffix in (".npz", ".onnx", ".zip", ".json")
    if not (is_file or re.fullmatch(r"[\w.]+:[\w.]+", text)):
        raise UsageError(f"{text!r} is not a policy; give {_FORMS}")
    try:
        return _read(Path(source), suffix, vec_normalize) if is_file else _import(text)
    except MissingExtraError:
        raise
    except Exception as error:
        # Each library has errors of its own for a damaged file, and they share no base.
        cause = error if isinstance(error, UsageError | OSError) else f"{type(error).__name__}: {error}"
        raise UsageError(printable(f"cannot load the policy {text}: {cause}", lines=True)) from error


def _read(path: Path, suffix: str, vec_normalize: str | os.PathLike[str] | None) -> Policy:
    path.stat()
    if suffix == ".npz":
        return read_linear(path)
    if suffix == ".onnx":
        from bridge.policies.formats.onnx_policy import OnnxPolicy

        return OnnxPolicy.read(path)
    if suffix == ".zip":
        from bridge.policies.formats.sb3_policy import Sb3Policy

        return Sb3Policy.read(path, vec_normalize)
    from bridge.policies.formats.weights_file import read_weights

    return read_weights(path)


def _import(name: str) -> Policy:
    # The current folder is searched too, as `python -m` would.
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    found = pkgutil.resolve_name(name.replace(".py:", ":"))
    policy: Policy = found() if isinstance(found, type) else found
    if not callable(policy):
        raise UsageError(f"it is a {type(policy).__name__}, which cannot be called")
    return policy
