"""What a checkpoint holds of a run of `--algo mappo`: JSON, weights files and plain arrays. There are no pickles."""

import json
import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch

from bridge.errors import UsageError, printable
from bridge.policies.by_behavior import BehaviorPolicies
from bridge.policies.formats.weights_file import read_weights, write_weights
from bridge.policies.network import Network
from bridge.protocol.spec import SimulatorSpec
from bridge.training.mappo.ppo import Ppo
from bridge.training.mappo.self_play import Pool, sampling
from bridge.training.mappo.tensors import to_array

VERSION = 1
POLICY_FILE = "policy.json"

_PROGRESS_FILE = "mappo.json"
_ARRAYS_FILE = "mappo.npz"
_ADAM_STATE = ("step", "exp_avg", "exp_avg_sq")

_log = logging.getLogger("bridge.training")


@dataclass
class Progress:
    """What a run remembers apart from its networks."""

    behaviors: list[str] = field(default_factory=list)
    """Those that have networks. Arrays are named for a behavior's position here, since a name may be any text."""
    lesson: int = 0
    lesson_begun_at: int = 0
    pool: Pool = field(default_factory=Pool)


def write_policy(path: Path, spec: SimulatorSpec, ppos: Mapping[str, Ppo]) -> None:
    """Write the actors as one weights file."""
    networks = {name: ppo.actor.export() for name, ppo in ppos.items()}
    write_weights(networks[spec.behavior().name] if len(spec.behaviors) == 1 else BehaviorPolicies(networks), path)


def write_progress(folder: Path, progress: Progress, ppos: Mapping[str, Ppo]) -> None:
    """Write all that resuming needs, apart from the policy."""
    pool = progress.pool
    document = {
        "version": VERSION,
        "behaviors": list(ppos),
        "lesson": progress.lesson,
        "lesson_begun_at": progress.lesson_begun_at,
        "selves": list(pool.selves),
        "games": [[*game, count] for game, count in pool.games.items()],
        "ratings": list(pool.ratings.items()),
        "self_added_at": pool.added_at,
    }
    (folder / _PROGRESS_FILE).write_text(json.dumps(document), encoding="utf-8")
    for number, past in pool.selves.items():
        write_weights(past, folder / f"self-{number}.json")
    arrays = {}
    for position, ppo in enumerate(ppos.values()):
        for part, network in (("actor", ppo.actor), ("critic", ppo.critic)):
            for name, tensor in network.state_dict().items():
                arrays[f"{position}.{part}.{name}"] = to_array(tensor)
            for name, parameter in network.named_parameters():
                for moment, tensor in ppo.optimizer.state.get(parameter, {}).items():
                    arrays[f"{position}.{part}.{name}.{moment}"] = to_array(tensor)
    np.savez(folder / _ARRAYS_FILE, **arrays)  # type: ignore[arg-type]


def read_progress(folder: Path, spec: SimulatorSpec) -> Progress:
    """What `write_progress` wrote, if the policy beside it fits the simulator."""
    document = json.loads((folder / _PROGRESS_FILE).read_bytes())
    if document["version"] > VERSION:
        raise UsageError(
            f"the checkpoint has version {document['version']} of mappo's files, "
            f"and this envbridge reads up to {VERSION}. Upgrade envbridge"
        )
    policy = read_weights(folder / POLICY_FILE)
    known = [behavior.name for behavior in spec.behaviors]
    for name in document["behaviors"]:
        if name not in known:
            raise UsageError(printable(f"the checkpoint has the behavior {name!r}, but the simulator has {known}"))
        policy.bind(spec.behavior(name))
    pool = Pool(
        {int(number): sampling(_networks(folder / f"self-{int(number)}.json")) for number in document["selves"]},
        Counter({(int(one), int(other), float(score)): int(count) for one, other, score, count in document["games"]}),
        {int(number): float(rating) for number, rating in document["ratings"]},
        int(document["self_added_at"]),
    )
    return Progress(document["behaviors"], int(document["lesson"]), int(document["lesson_begun_at"]), pool)


def restore(folder: Path, position: int, ppo: Ppo) -> None:
    """Give a behavior the networks and the optimiser that were written at this position."""
    with np.load(folder / _ARRAYS_FILE) as archive:
        saved = {name: torch.from_numpy(archive[name]) for name in archive if name.startswith(f"{position}.")}
    adam = {}
    number = 0
    for part, network in (("actor", ppo.actor), ("critic", ppo.critic)):
        prefix = f"{position}.{part}."
        wanted = network.state_dict()
        fits = all(prefix + name in saved and saved[prefix + name].shape == wanted[name].shape for name in wanted)
        if fits:
            network.load_state_dict({name: saved[prefix + name] for name in wanted})
        elif part == "actor":
            raise UsageError(printable(f"the checkpoint is of a simulator with other spaces for {ppo.behavior.name!r}"))
        else:
            # As when a policy that beat a script goes on to self-play.
            _log.warning(
                "The critic of %r sees other seats or states than before, and starts afresh.", ppo.behavior.name
            )
        for name, _ in network.named_parameters():
            if fits and f"{prefix}{name}.step" in saved:
                adam[number] = {moment: saved[f"{prefix}{name}.{moment}"] for moment in _ADAM_STATE}
            number += 1
    ppo.optimizer.load_state_dict({**ppo.optimizer.state_dict(), "state": adam})


def _networks(path: Path) -> Mapping[str, Network]:
    policy = read_weights(path)
    if not isinstance(policy, BehaviorPolicies):
        raise ValueError(f"{path.name} does not name its behaviors")
    return policy.networks
