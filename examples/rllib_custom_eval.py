"""Trains PPO on a corridor of length 10, and evaluates it on corridors that it has never seen.

    python examples/rllib_custom_eval.py [--default-evaluation] [--parallel-evaluation]

The evaluation function makes one evaluation runner's corridor 20 long and the other's 30, while their
simulators run. The best possible returns there are 0.81 and 0.71. It exits with 1 if the target is missed.
"""

import argparse
import sys
from typing import Any

import ray
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.env.env_runner_group import EnvRunnerGroup

import bridge.rllib

CORRIDOR = [sys.executable, "-m", "bridge", "sim", "demo:corridor", "--copies", "8"]
LENGTH_FOR_RUNNER = {1: 20, 2: 30}
ROUNDS = 3


def lengthen(runner: EnvRunner) -> None:
    bridge.rllib.set_parameters(runner, {"corridor_length": LENGTH_FOR_RUNNER[runner.worker_index]})


def play_one_episode(runner: EnvRunner) -> tuple[int, int]:
    (episode,) = runner.sample(num_episodes=1)
    # The simulator says how long the corridor really was.
    length = episode.get_infos(-1)["corridor_length"]
    runner.metrics.log_value(("return_by_length", str(length)), episode.get_return(), window=ROUNDS)
    return episode.env_steps(), episode.agent_steps()


def evaluate_on_longer_corridors(algorithm: Algorithm, runners: EnvRunnerGroup) -> tuple[dict[str, Any], int, int]:
    """RLlib calls this in place of its own evaluation, and wants the metrics, env steps and agent steps."""
    runners.foreach_env_runner(lengthen, local_env_runner=False)
    counts = []
    for _ in range(ROUNDS):
        counts += runners.foreach_env_runner(play_one_episode, local_env_runner=False)
    # A training result holds what was aggregated into the algorithm's logger, not what this function returns.
    by_runner = runners.foreach_env_runner(lambda runner: runner.get_metrics(), local_env_runner=False)
    algorithm.metrics.aggregate(by_runner, key=("evaluation", "env_runners"))
    metrics = algorithm.metrics.peek("evaluation", latest_merged_only=True)
    return metrics, sum(env_steps for env_steps, _ in counts), sum(agent_steps for _, agent_steps in counts)


def make_config(arguments: argparse.Namespace) -> PPOConfig:
    config = bridge.rllib.single_agent(
        PPOConfig(), launch=CORRIDOR, parameters={"corridor_length": 10}, max_episode_steps=300
    )
    # One episode at a time: of several side by side, RLlib would count only the first to end.
    overrides = PPOConfig.overrides(num_envs_per_env_runner=1, metrics_num_episodes_for_smoothing=2 * ROUNDS)
    if arguments.default_evaluation:
        overrides["env_config"] = {"parameters": {"corridor_length": 25}}
    # Runners reserve no core each, or Ray would wait for ever on a machine with fewer than four.
    config.env_runners(num_env_runners=arguments.env_runners, num_cpus_per_env_runner=0)
    return (
        config.training(train_batch_size_per_learner=2000, minibatch_size=250, num_epochs=8, lr=1e-3)
        .rl_module(model_config={"fcnet_hiddens": [32, 32]})
        .evaluation(
            evaluation_interval=1,
            evaluation_num_env_runners=2,
            evaluation_duration=2 * ROUNDS,
            evaluation_config=overrides,
            evaluation_parallel_to_training=arguments.parallel_evaluation,
            custom_evaluation_function=None if arguments.default_evaluation else evaluate_on_longer_corridors,
        )
        .debugging(seed=arguments.seed)
    )


def train(algorithm: Algorithm, arguments: argparse.Namespace) -> bool:
    """Whether the evaluation return reached the target within the allowed steps."""
    steps = 0
    while steps < arguments.steps:
        result = algorithm.train()
        steps = int(result["env_runners"]["num_env_steps_sampled_lifetime"])
        evaluation = result["evaluation"]["env_runners"]
        mean_return = evaluation["episode_return_mean"]
        by_length = sorted(evaluation.get("return_by_length", {}).items())
        details = "".join(f", {value:.3f} at length {length}" for length, value in by_length)
        print(f"{steps:,} steps: evaluation return {mean_return:.3f}{details}", flush=True)
        if mean_return >= arguments.target:
            return steps <= arguments.steps
    return False


def parse(words: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--default-evaluation", action="store_true", help="RLlib's own evaluation, at length 25")
    parser.add_argument("--parallel-evaluation", action="store_true", help="evaluate while training goes on")
    parser.add_argument("--env-runners", type=int, default=2, help="how many runners sample for training")
    parser.add_argument("--steps", type=int, default=50_000, help="give up after this many training steps")
    parser.add_argument("--target", type=float, default=0.7, help="stop at this evaluation return")
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args(words)


def main() -> int:
    arguments = parse()
    algorithm = make_config(arguments).build_algo()
    try:
        return 0 if train(algorithm, arguments) else 1
    finally:
        algorithm.stop()
        ray.shutdown()


if __name__ == "__main__":
    sys.exit(main())
