"""Training on Ray. test_training.py runs these, with loopback as the only network."""

import contextlib
import math

import psutil
import pytest
import ray
from ray.rllib.algorithms.appo import APPOConfig
from torch.nn.utils import parameters_to_vector

import bridge.rllib
from examples import rllib_custom_eval as corridor
from examples import rllib_two_teams as two_teams
from tests.support.running import sim


@pytest.fixture(scope="module", autouse=True)
def _ray():
    reachable = [name for name, interface in psutil.net_if_stats().items() if interface.isup]
    assert reachable == ["lo"], "Ray asks the network about its host; run test_training.py instead"
    ray.init(num_cpus=1, include_dashboard=False, object_store_memory=2**27)
    yield
    ray.shutdown()


@contextlib.contextmanager
def built(config):
    """An algorithm that counts the episodes that a lost simulator ended, and leaves no simulator behind."""

    def count_losses(*, episode, metrics_logger, **others):
        agents = getattr(episode, "agent_episodes", {None: episode}).values()
        lost = [agent for agent in agents if agent.get_infos(-1).get("end_reason") == "simulator_lost"]
        assert all(agent.is_truncated and not agent.is_terminated for agent in lost)
        metrics_logger.log_value("lost_episodes", int(bool(lost)), reduce="lifetime_sum")

    algorithm = config.callbacks(on_episode_end=count_losses).build_algo()
    try:
        yield algorithm
        launched = processes(algorithm)
    finally:
        algorithm.stop()
    assert psutil.wait_procs(launched, 30)[1] == []


def of_simulators(algorithm, read):
    """What `read` gives for each simulator that the algorithm trains on."""
    by_runner = algorithm.env_runner_group.foreach_env_runner(
        lambda runner: [read(member) for fleet in bridge.rllib.fleets(runner) for member in fleet.members]
    )
    return [value for values in by_runner for value in values]


def processes(algorithm):
    return [psutil.Process(pid) for pid in of_simulators(algorithm, lambda member: member.connection.program.pid)]


def restarts(algorithm):
    return of_simulators(algorithm, lambda member: member.restarts)


def weights(algorithm, policy):
    return parameters_to_vector(algorithm.get_module(policy).parameters()).detach()


def corridors_walked(runners):
    """For each runner, the length that its simulator reports, and where an episode really ends."""

    def walk(runner):
        episode = runner.sample(num_episodes=1)[0]
        return episode.get_infos(-1)["corridor_length"], episode.get_observations(-1).item()

    return runners.foreach_env_runner(walk, local_env_runner=False)


def test_the_custom_evaluation_changes_the_lengths_and_training_survives_a_kill():
    arguments = corridor.parse([])
    with built(corridor.make_config(arguments)) as algorithm:
        assert [length for length, _ in corridors_walked(algorithm.eval_env_runner_group)] == [10, 10]
        algorithm.eval_env_runner_group.foreach_env_runner(lambda one: one.get_metrics(), local_env_runner=False)
        evaluation = algorithm.train()["evaluation"]["env_runners"]
        assert set(evaluation["return_by_length"]) == {"20", "30"}

        processes(algorithm)[0].kill()
        assert corridor.train(algorithm, arguments)
        assert restarts(algorithm) == [1, 0]
        assert algorithm.env_runner_group.num_remote_worker_restarts() == 0
        assert 1 <= algorithm.metrics.peek(("env_runners", "lost_episodes")) <= 8

        metrics, env_steps, agent_steps = corridor.evaluate_on_longer_corridors(
            algorithm, algorithm.eval_env_runner_group
        )
        assert metrics["env_runners"]["num_episodes"] == 6
        assert env_steps == agent_steps == metrics["env_runners"]["num_env_steps_sampled"] >= 3 * (20 + 30)
        assert corridors_walked(algorithm.eval_env_runner_group) == [(20, 20), (30, 30)]
        assert corridors_walked(algorithm.env_runner_group) == [(10, 10), (10, 10)]


def test_the_default_evaluation_runs_in_parallel_with_training():
    config = corridor.make_config(corridor.parse(["--default-evaluation", "--parallel-evaluation", "--env-runners=0"]))
    assert config.evaluation_parallel_to_training
    with built(config.training(train_batch_size_per_learner=250).evaluation(evaluation_num_env_runners=1)) as algorithm:
        evaluation = algorithm.train()["evaluation"]["env_runners"]
        assert evaluation["num_episodes"] == 6
        assert "return_by_length" not in evaluation
        assert [length for length, _ in corridors_walked(algorithm.eval_env_runner_group)] == [25]


def test_two_teams_train_with_deaths_and_masks_and_survive_a_kill(tmp_path):
    config = two_teams.make_config(two_teams.parse(["--env-runners=0"]))
    # Red's shots kill, so that untrained units die too.
    config.environment(env_config={"parameters": {"difficulty": 8}})
    with built(config.training(train_batch_size_per_learner=210, minibatch_size=210, num_epochs=2)) as algorithm:
        before = {team: weights(algorithm, team) for team in two_teams.TEAMS}
        sampled = algorithm.train()["env_runners"]
        assert sampled["num_module_steps_sampled"]["blue"] < sampled["num_module_steps_sampled"]["red"]

        processes(algorithm)[0].kill()
        result = algorithm.train()
        assert result["env_runners"]["lost_episodes"] == 1
        assert restarts(algorithm) == [1]
        for team, old in before.items():
            assert math.isfinite(result["learners"][team]["total_loss"])
            assert not old.equal(weights(algorithm, team))
        assert two_teams.win_rate(algorithm.get_module("red"), difficulty=8, battles=2) == 0
        algorithm.save_to_path(tmp_path)
    with contextlib.ExitStack() as stack:
        stack.callback((restored := type(algorithm).from_checkpoint(tmp_path)).stop)
        assert restored.train()["env_runners"]["num_env_steps_sampled_lifetime"] == 630


def test_appo_trains_a_single_agent_with_masks_and_memory():
    config = bridge.rllib.single_agent(APPOConfig(), launch=sim("demo:skirmish", "--arg", "team_size=1", copies=4))
    config.env_runners(num_env_runners=0).training(train_batch_size_per_learner=200)
    config.reporting(min_time_s_per_iteration=0)
    config.rl_module(model_config={"fcnet_hiddens": [8], "use_lstm": True, "lstm_cell_size": 8, "max_seq_len": 5})
    with built(config) as algorithm:
        losses = (algorithm.train().get("learners", {}).get("default_policy", {}).get("total_loss") for _ in range(200))
        assert any(loss is not None and math.isfinite(loss) for loss in losses)
