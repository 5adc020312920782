"""RLMesh's client, with all agents in one tensor, against its own server with an env that does no work."""

import os
import tempfile
from typing import Any

import gymnasium
import numpy as np
from rlmesh import EnvServer
from rlmesh.numpy import RemoteEnv

from benchmarks.others.serving import chosen_workload, spawning, start_stand_in, take_turns
from benchmarks.workloads import Workload


class IdleEnv(gymnasium.Env):
    """The whole batch is one observation."""

    def __init__(self, work: Workload) -> None:
        self._batch = work.observations()
        bounds = (0, 255) if work.is_image else (-np.inf, np.inf)
        self.observation_space = gymnasium.spaces.Box(*bounds, self._batch.shape, self._batch.dtype)
        self.action_space = gymnasium.spaces.Box(-1, 1, (work.agents, work.action_size))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, ...]:
        return self._batch, {}

    def step(self, action: np.ndarray) -> tuple[Any, ...]:
        return self._batch, 1.0, False, False, {}


def serve(addresses: Any, work: Workload, path: str) -> None:
    """On a Unix socket, its fastest: over loopback TCP, its larger frames stall for tens of milliseconds."""
    server = EnvServer(IdleEnv(work), path=path)
    addresses.put(server.address)
    server.serve()


def main() -> None:
    os.environ["RLMESH_WORKFLOW_EDITION"] = "2026.06"
    work = chosen_workload()
    actions = work.actions()
    addresses = spawning.Queue()
    with tempfile.TemporaryDirectory() as folder:
        start_stand_in(serve, addresses, work, os.path.join(folder, "socket"))
        env = RemoteEnv(addresses.get())
        env.reset(seed=0)
        np.testing.assert_array_equal(env.step(actions)[0], work.observations())
        take_turns(lambda: env.step(actions), env.close)


if __name__ == "__main__":
    main()
