"""Writes a recording's episodes as a Minari dataset."""

import itertools
import re
import shutil
import warnings
from typing import Any

import numpy as np

from bridge.errors import UsageError
from bridge.extras import needs_extra
from bridge.protocol.spec import BehaviorSpec
from bridge.recording.episode import Episode
from bridge.recording.minari_spaces import stored_batch, stored_space
from bridge.recording.recording import Recording, Source, opened
from bridge.server.recorder import RecordingError

_DATASET_ID = re.compile(r"([-\w]{2,}/)*[-\w]+-v\d+")


def export_minari(
    recording: Source,
    dataset_id: str,
    *,
    behavior: str | None = None,
    simulator: int | None = None,
    unfinished: bool = False,
    **metadata: Any,
) -> Any:
    """Make a local Minari dataset of one behavior's episodes, and return it. Images are kept without loss.

    Args:
        recording: A file, or a `Recording`.
        dataset_id: Such as "mygame/expert-v0". Minari keeps it under MINARI_DATASETS_PATH, or ~/.minari/datasets.
        behavior: Needed if there are several.
        simulator: Only this one's episodes.
        unfinished: Include episodes that have no ending, as truncated.
        metadata: For `minari.create_dataset_from_buffers`, such as `author` and `description`.
    """
    with needs_extra("minari", "Exporting to Minari"):
        import h5py  # type: ignore[import-untyped]  # noqa: F401
        import minari
        from minari.data_collector import EpisodeBuffer
        from minari.storage import get_dataset_path
    if not _DATASET_ID.fullmatch(dataset_id):
        raise UsageError(
            f"a Minari dataset's id is [NAMESPACE/]NAME-vVERSION, such as game/play-v0, not {dataset_id!r}"
        )
    recording = opened(recording)
    spec = _one_behavior(recording, behavior, simulator)
    episodes = recording.episodes(spec.name, simulator=simulator, unfinished=unfinished)
    first = next(episodes, None)
    if first is None:
        raise UsageError(f"{recording.path} has no episode that ended; --unfinished includes any that were under way")
    folder = get_dataset_path(dataset_id)
    if folder.exists():
        raise UsageError(f"the Minari dataset {dataset_id} exists, in {folder}; choose another name or version")
    buffers: Any = (EpisodeBuffer(**_fields(episode, spec)) for episode in itertools.chain([first], episodes))
    spaces = {
        "observation_space": stored_space(spec.observation_space),
        "action_space": stored_space(spec.action_space),
    }
    try:
        with warnings.catch_warnings():
            # Minari warns of each optional fact that is left out.
            warnings.filterwarnings("ignore", r"`?\w+`? is (set to )?None", UserWarning)
            return minari.create_dataset_from_buffers(dataset_id, buffers, jpeg_encoding=False, **spaces, **metadata)
    except BaseException as error:
        shutil.rmtree(folder, ignore_errors=True)
        if isinstance(error, OSError):
            raise RecordingError(f"cannot write the Minari dataset in {folder}: {error}") from None
        raise


def _one_behavior(recording: Recording, name: str | None, simulator: int | None) -> BehaviorSpec:
    chosen = recording.simulators if simulator is None else [recording.simulator(simulator)]
    behaviors = [behavior for found in chosen for behavior in found.spec.behaviors]
    fitting = [behavior for behavior in behaviors if name in (None, behavior.name)]
    if len({behavior.name for behavior in fitting}) != 1:
        names = sorted({behavior.name for behavior in behaviors})
        raise UsageError(f"a dataset holds one behavior, and {recording.path} has {names}; choose with --behavior")
    spaces = [(behavior.observation_space, behavior.action_space) for behavior in fitting]
    if any(pair != spaces[0] for pair in spaces):
        raise UsageError(f"the simulators of {recording.path} have different spaces; choose one with --simulator")
    return fitting[0]


def _fields(episode: Episode, spec: BehaviorSpec) -> dict[str, Any]:
    is_last = np.arange(len(episode)) == len(episode) - 1
    return {
        "seed": episode.seed,
        "observations": stored_batch(spec.observation_space, episode.observations),
        "actions": stored_batch(spec.action_space, episode.actions),
        "rewards": episode.rewards,
        "terminations": is_last & episode.terminated,
        "truncations": is_last & episode.truncated,
        "infos": {} if episode.masks is None else {"action_mask": stored_batch(spec.action_space, episode.masks)},
    }
