"""Points to sampling when a policy does far worse with its likeliest actions than it did in training.

Training draws each action. A policy can come to rely on that, as to get free of a wall that it cannot see.
"""

import logging
import os
from pathlib import Path

from bridge.advice import setting
from bridge.errors import UsageError
from bridge.evaluation.results import Evaluation
from bridge.training.checkpoint import CHECKPOINT_FILE, read_checkpoint

# A gap of less than this share of the training's return is not worth a warning.
_LEAST_GAP = 0.25

_log = logging.getLogger("bridge.training")


def advise_sampling(sampled_return: float | None, likeliest: Evaluation, option: str) -> bool:
    """Warn if an evaluation is shown to be far below the training's return, and say whether it is."""
    interval = likeliest.returns.interval
    if sampled_return is None or interval is None:
        return False
    is_far_below = interval[1] < sampled_return - _LEAST_GAP * abs(sampled_return)
    if is_far_below:
        _log.warning(
            "The policy returns %s with its likeliest actions, but %s in training, where they are drawn at random. "
            "If the task is the same, it may rely on that. Try %s.",
            f"{likeliest.mean_return:,.2f}",
            f"{sampled_return:,.2f}",
            setting(option),
        )
    return is_far_below


def advise_sampling_of_run(policy: str, likeliest: Evaluation) -> None:
    """The same, if `policy` names a run's folder."""
    if not os.path.isfile(os.path.join(policy, CHECKPOINT_FILE)) or policy == "random":
        return
    try:
        state = read_checkpoint(Path(policy))
    except UsageError:
        # The evaluation did not need the checkpoint, so its damage is no reason to fail.
        return
    advise_sampling(state.sampled_return, likeliest, "sample")
