"""Trains two teams against each other on the skirmish, where units die and actions are masked.

    python examples/rllib_two_teams.py [--deaths keep]

Each team has its own PPO policy. Their returns against each other say little, because both improve. So before
and after training, each team's policy also plays the skirmish's scripted team.
"""

import argparse
import sys
from typing import Any

import ray
import torch
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.rl_module import RLModule

import bridge.rllib

SKIRMISH = [sys.executable, "-m", "bridge", "sim", "demo:skirmish"]
TEAMS = ("blue", "red")


def make_config(arguments: argparse.Namespace) -> PPOConfig:
    launch = [*SKIRMISH, "--arg", "two_teams=True"]
    config = bridge.rllib.multi_agent(PPOConfig(), launch=launch, policy_per="team", deaths=arguments.deaths)
    # Runners reserve no core each, or Ray would wait for ever on a machine with too few.
    config.env_runners(num_env_runners=arguments.env_runners, num_cpus_per_env_runner=0, sample_timeout_s=600)
    return (
        config.training(
            train_batch_size_per_learner=1000, minibatch_size=500, num_epochs=6, lr=2e-3, gamma=0.95, lambda_=0.9
        )
        .rl_module(model_config={"fcnet_hiddens": [64, 64]})
        .debugging(seed=arguments.seed)
    )


def sample_action(module: RLModule, observation: dict[str, Any]) -> int:
    batch = {"obs": {key: torch.from_numpy(value[None]) for key, value in observation.items()}}
    logits = module.forward_inference(batch)["action_dist_inputs"]
    return int(torch.distributions.Categorical(logits=logits).sample())


def win_rate(module: RLModule, difficulty: float, battles: int) -> float:
    """The share of battles that a policy wins against the script. Each team sees the field from its own side."""
    wins = 0
    with bridge.rllib.MultiAgentEnv({"launch": SKIRMISH, "parameters": {"difficulty": difficulty}}) as env:
        for battle in range(battles):
            (observations, infos), terminated, is_over = env.reset(seed=battle), {}, False
            while not is_over:
                living = [agent for agent in observations if not terminated.get(agent)]
                actions = {agent: sample_action(module, observations[agent]) for agent in living}
                observations, _, terminated, truncated, infos = env.step(actions)
                is_over = terminated["__all__"] or truncated["__all__"]
            wins += any(info["battle_won"] for info in infos.values())
    return wins / battles


def print_win_rates(algorithm: Algorithm, when: str, battles: int) -> None:
    for difficulty in (0.5, 1.0):
        rates = ", ".join(f"{team} {win_rate(algorithm.get_module(team), difficulty, battles):.0%}" for team in TEAMS)
        print(f"{when} training, wins against the script at difficulty {difficulty}: {rates}", flush=True)


def train(algorithm: Algorithm, arguments: argparse.Namespace) -> None:
    print_win_rates(algorithm, "Before", arguments.battles)
    steps = 0
    while steps < arguments.steps:
        sampled = algorithm.train()["env_runners"]
        steps = int(sampled["num_env_steps_sampled_lifetime"])
        returns = ", ".join(f"{team} {sampled['module_episode_returns_mean'][team]:.2f}" for team in TEAMS)
        print(f"{steps:,} steps: the sum of each team's returns is {returns}", flush=True)
    print_win_rates(algorithm, "After", arguments.battles)


def parse(words: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--deaths", choices=["remove", "keep"], default="remove", help="what becomes of the dead")
    parser.add_argument("--env-runners", type=int, default=2, help="how many runners sample for training")
    parser.add_argument("--steps", type=int, default=20_000, help="how many steps of an arena to train for")
    parser.add_argument("--battles", type=int, default=50, help="how many battles measure each win rate")
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args(words)


def main() -> None:
    arguments = parse()
    algorithm = make_config(arguments).build_algo()
    try:
        train(algorithm, arguments)
    finally:
        algorithm.stop()
        ray.shutdown()


if __name__ == "__main__":
    main()
