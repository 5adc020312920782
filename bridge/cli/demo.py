"""`envbridge demo`."""

import time
from typing import Annotated

from typer import Exit, Option


def command(seed: Annotated[int, Option(min=0, help="The seed of the search.")] = 0) -> None:
    """Launch a built-in simulator, train on it over gRPC, and evaluate the result."""
    from bridge.cli.progress import Meter
    from bridge.demos.drone import EPISODE_STEPS, SOLVED_RETURN
    from bridge.training.demo import launch_drones, train_drones

    started = time.monotonic()
    with launch_drones() as envs:
        print(f"{envs.num_envs} drones in another process connected over gRPC to {envs.fleet.server.address}.")
        print(
            f"Each must fly to a point and hover. {SOLVED_RETURN:g} of a possible {EPISODE_STEPS} is solved.",
            flush=True,
        )
        with Meter("Training", SOLVED_RETURN) as meter:

            def show(iteration: int, steps: int, recent: float) -> None:
                meter.show(recent, f"iteration {iteration}, {steps:,} steps, return {recent:.1f}")

            result = train_drones(envs, seed, show)
    print(f"Return before training: {result.before:.1f}")
    print(f"Return after training:  {result.after:.1f}")
    verdict = "Solved" if result.is_solved else "Not solved"
    print(f"{verdict} in {time.monotonic() - started:.0f} s and {result.steps:,} agent steps.")
    raise Exit(0 if result.is_solved else 1)
