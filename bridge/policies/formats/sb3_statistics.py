"""Finds a Stable-Baselines3 zip's VecNormalize statistics, and tells whether it needs any."""

import glob
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bridge.advice import advice
from bridge.errors import UsageError
from bridge.policies.keys import leaves_of
from bridge.protocol.tensors import Array

log = logging.getLogger("bridge")

NEEDS_STATISTICS = "envbridge_needs_statistics"
"""An attribute that `envbridge train` saves in a model: whether its observations were normalised."""
NO_STATISTICS = "none"
"""Given in place of a file, it says that the model needs none."""

_ANY_STATISTICS = "*vec*normalize*.pkl"


def find_statistics(model: Path, named: str | os.PathLike[str] | None) -> Path | None:
    """The named file, or else NAME.vecnormalize.pkl if that is beside NAME.zip."""
    if named is not None:
        return None if os.fspath(named) == NO_STATISTICS else Path(named)
    beside = model.with_suffix(".vecnormalize.pkl")
    return beside if beside.exists() else None


def require_no_statistics(saved: Mapping[str, Any]) -> None:
    """Refuse a model that says that it needs statistics. `saved` is the attributes in its zip."""
    if saved.get(NEEDS_STATISTICS):
        raise UsageError(
            "it was trained on normalised observations, and its statistics are missing. "
            "Keep NAME.vecnormalize.pkl beside NAME.zip"
        )


def warn_of_missing_statistics(model: Path, saved: Mapping[str, Any]) -> None:
    """Warn about a model that is loaded with no statistics, unless it surely needs none."""
    patterns = [_ANY_STATISTICS, f"{glob.escape(model.stem)}/{_ANY_STATISTICS}"]
    nearby = [found for pattern in patterns for found in model.parent.glob(pattern)]
    was_normalized = _was_normalized(saved)
    if nearby:
        log.warning("%s is loaded with no VecNormalize statistics. If %s is its own, name that file.", model, nearby[0])
    elif was_normalized:
        log.warning("%s was trained under VecNormalize, but is loaded with no statistics.", model)
    elif was_normalized is None:
        log.warning(
            "%s is loaded with no VecNormalize statistics, and does not record whether it was trained with any.%s",
            model,
            advice(' Name their file, or give `vec_normalize="none"` if there is none.'),
        )


def _was_normalized(saved: Mapping[str, Any]) -> bool | None:
    """None if the zip does not tell.

    A zip keeps the last observation of training twice: as the model saw it, and, under VecNormalize, as it was raw.
    Without VecNormalize, an off-policy algorithm keeps the observation before it in the raw one's place.
    """
    if NEEDS_STATISTICS in saved:
        return bool(saved[NEEDS_STATISTICS])
    if saved.get("_last_original_obs") is None:
        return False
    is_on_policy = "gae_lambda" in saved
    if saved.get("_last_obs") is None:
        return True if is_on_policy else None
    seen = leaves_of(saved["_last_obs"])
    raw = leaves_of(saved["_last_original_obs"])
    # VecNormalize may have scaled only the rewards, or only some leaves. What it does scale, it makes float32.
    changed = [key for key in seen if seen[key].dtype == np.float32 and not np.array_equal(seen[key], raw[key])]
    if not changed:
        return False
    if is_on_policy or any(raw[key].dtype != np.float32 or raw[key].shape != seen[key].shape for key in changed):
        return True
    if all(_keeps_order(raw[key], seen[key]) for key in changed):
        return None
    return False


def _keeps_order(raw: Array, seen: Array) -> bool:
    """Whether each feature ranks the training envs alike in both, as it must if one is the other normalised."""
    order = np.lexsort((seen, raw), axis=0)
    return bool((np.diff(np.take_along_axis(seen, order, axis=0), axis=0) >= 0).all())
