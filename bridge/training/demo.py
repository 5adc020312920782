"""The demo's run: launch the drones, train on them over gRPC, and score the policy before and after."""

import sys
from collections.abc import Callable
from dataclasses import dataclass

from bridge.demos.drone import SOLVED_RETURN
from bridge.envs.vector_env import VectorEnv
from bridge.training.ars import Ars, ArsSettings
from bridge.training.play_once import play_once

DRONES = 128
MAX_ITERATIONS = 60

_SETTINGS = ArsSettings(directions=DRONES // 2, top_directions=DRONES // 4, step_size=0.04, noise=0.03, center=False)
_CHECK_EVERY = 5
# Training draws its seeds below this, so the scores come from starts that it never saw.
_FIRST_TEST_SEED = 2**31


@dataclass(frozen=True)
class DemoResult:
    """The mean return before and after training, and what the training took."""

    before: float
    after: float
    iterations: int
    steps: int

    @property
    def is_solved(self) -> bool:
        """Whether the trained policy hovers well enough."""
        return self.after >= SOLVED_RETURN


def launch_drones() -> VectorEnv:
    """An environment of drones in a second process, over gRPC."""
    command = [
        sys.executable,
        "-m",
        "bridge",
        "sim",
        "demo:drone",
        "--copies",
        str(DRONES),
        "--transport",
        "grpc",
    ]
    return VectorEnv(launch=command)


def train_drones(envs: VectorEnv, seed: int, on_iteration: Callable[[int, int, float], None]) -> DemoResult:
    """`on_iteration` gets the iterations and agent steps so far, and the latest mean return."""
    ars = Ars(envs, _SETTINGS, seed)

    def score(first_seed: int) -> float:
        seeds = range(first_seed, first_seed + envs.num_envs)
        return float(play_once(envs, ars.policy, seeds).returns.mean())

    before = score(_FIRST_TEST_SEED)
    iteration = 0
    for iteration in range(1, MAX_ITERATIONS + 1):
        recent = ars.improve()
        on_iteration(iteration, ars.steps, recent)
        # Stopping is decided on other starts than the final score's, and with a margin.
        if iteration % _CHECK_EVERY == 0 and score(_FIRST_TEST_SEED + DRONES) >= SOLVED_RETURN + 5:
            break
    return DemoResult(before, score(_FIRST_TEST_SEED), iteration, ars.steps)
