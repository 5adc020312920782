"""The behaviors of a run, each with its networks: made or restored, given demonstrations, and saved."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from bridge.errors import UsageError, printable
from bridge.policies.run_folder import checkpoint_path, checkpoints
from bridge.protocol.spec import SimulatorSpec
from bridge.training.checkpoint import resuming
from bridge.training.learner import Start
from bridge.training.mappo import storage
from bridge.training.mappo.config_file import RESOLVED_FILE, write_resolved
from bridge.training.mappo.demonstrations import Demonstrations, read_episodes
from bridge.training.mappo.ppo import Ppo
from bridge.training.mappo.settings import Settings, unknown

_KEPT_POLICIES = 20

_log = logging.getLogger("bridge.training")


class Trainees:
    """The networks of the behaviors in `names`, and of any that an earlier part of the run trained."""

    def __init__(self, start: Start, settings: Settings, spec: SimulatorSpec, names: Sequence[str]) -> None:
        known = [behavior.name for behavior in spec.behaviors]
        for name in settings.behaviors:
            if name not in known:
                raise UsageError(printable(f"in the simulator, {unknown('behavior', name, known)}"))
        torch.set_num_threads(settings.threads)
        device = _device(settings.device)
        # A resumed run must not replay the first run's episodes and noise.
        self.random = np.random.default_rng([start.seed, start.steps])
        self._start = start
        self._settings = settings
        self._spec = spec
        self._keep_every = settings.keep_every or max(start.total_steps // _KEPT_POLICIES, 1)
        self._kept_at: int | None = None

        self.progress = storage.Progress()
        if start.saved is not None:
            with resuming(start.folder):
                self.progress = storage.read_progress(start.saved, spec)
        self.ppos = {
            name: Ppo(spec, name, settings.of(name), device, int(self.random.integers(2**63)))
            for name in dict.fromkeys([*self.progress.behaviors, *names])
        }
        if start.saved is not None:
            with resuming(start.folder):
                for position, name in enumerate(self.progress.behaviors):
                    storage.restore(start.saved, position, self.ppos[name])
        self._add_demonstrations(names)

    def _add_demonstrations(self, names: Sequence[str]) -> None:
        """A file may leave out some of the behaviors that it is given for, but not all."""
        is_used: dict[str, bool] = {}
        for name in names:
            ppo = self.ppos[name]
            path = ppo.settings.demonstrations
            has_faded = not (
                self._settings.clone_only or ppo.cloning_weight(self._start.steps, self._start.total_steps)
            )
            if not path or has_faded:
                continue
            episodes = read_episodes(path, ppo.behavior)
            is_used[path] = is_used.get(path, False) or bool(episodes)
            if episodes:
                ppo.demonstrations = Demonstrations(episodes, ppo.behavior, ppo.actor, ppo.run_length, ppo.random)
                if name not in self.progress.behaviors:
                    ppo.actor.encoder.adapt(ppo.demonstrations.observations)
        for path, used in is_used.items():
            if not used:
                wanting = [name for name in names if self.ppos[name].settings.demonstrations == path]
                raise UsageError(printable(f"{path} holds no decisions of the behaviors {wanting}"))

    def prepare_folder(self) -> None:
        """Leave the resolved settings in the run's folder, and clear away what a run that crashed left there."""
        start = self._start
        unresumable = [path for path in checkpoints(start.folder) if int(path.stem) > start.steps]
        if unresumable and start.saved is None and not (start.folder / RESOLVED_FILE).exists():
            raise UsageError(f"training could overwrite {unresumable[0]}; choose another --out")
        flags = {"steps": start.total_steps, "seed": start.seed, "target_return": start.target_return}
        flags |= {name: start.env_options.get(name) for name in ("max_episode_steps", "on_invalid")}
        write_resolved(start.folder, self._settings, list(self.ppos), flags)
        # They came after the last checkpoint, so they are no ancestors of the policy that is trained now.
        for path in unresumable:
            path.unlink()

    def keep_policy_if_due(self, steps: int) -> None:
        """Now and then, leave the policy in the run's `checkpoints` folder, to be compared with later ones."""
        if self._kept_at is None or steps // self._keep_every > self._kept_at // self._keep_every:
            try:
                storage.write_policy(checkpoint_path(self._start.folder, steps), self._spec, self.ppos)
            except UsageError as error:
                _log.warning("A save failed, and training goes on: %s", error)
            self._kept_at = steps

    def save_policy(self, folder: Path) -> Path:
        """Write only the policy, and return its path."""
        storage.write_policy(folder / storage.POLICY_FILE, self._spec, self.ppos)
        return folder / storage.POLICY_FILE

    def save(self, folder: Path) -> Path:
        """Write the policy and all that resuming needs. Returns the policy's path."""
        storage.write_progress(folder, self.progress, self.ppos)
        return self.save_policy(folder)


def _device(name: str) -> torch.device:
    try:
        device = torch.device(name)
        torch.ones(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UsageError(
            printable(f"torch cannot use the device {name!r}: {str(error).splitlines()[0]:.300}")
        ) from None
    return device
