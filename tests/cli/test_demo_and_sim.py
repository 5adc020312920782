"""`envbridge demo` and `envbridge sim`."""

import re

import pytest

import bridge
from tests.support.running import envbridge


def test_the_demo_solves_its_task():
    result = envbridge("demo")
    assert result.returncode == 0, result.stderr
    before, after = map(float, re.findall(r"Return \w+ training: +([\d.]+)", result.stdout))
    assert before < 60 < 160 <= after
    assert "over gRPC" in result.stdout
    assert "iteration 1," in result.stderr


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["CartPole-v1"], "is not a target; write gym:ID"),
        (["gym:CartPol-v1"], "Did you mean: `CartPole`"),
        (["demo:maze"], "choose from ['corridor'"),
        (["my_missing_game:make"], "cannot import 'my_missing_game'"),
        (["demo:corridor", "--arg", "width=3"], "unexpected keyword argument 'width'"),
        (["demo:corridor", "--connect", "localhost"], "write HOST:PORT"),
        (["demo:corridor", "--transport", "udp"], "transport must be one of"),
    ],
)
def test_bad_usage_is_one_line_and_exit_code_2(arguments, problem):
    result = envbridge("sim", *arguments)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert problem in result.stderr


def test_giving_up_on_a_server_is_exit_code_3(server):
    server.close()
    result = envbridge("sim", "demo:corridor", "--connect", server.tcp_address, "--connect-timeout", 0)
    assert (result.returncode, "Check that the trainer is running" in result.stderr) == (3, True)


def test_a_factory_in_the_current_folder_with_arguments_copies_and_labels(server, tmp_path):
    (tmp_path / "lake.py").write_text("import gymnasium\ndef make(size): return gymnasium.make(f'FrozenLake{size}-v1')")
    server.launch("envbridge sim lake:make --arg size=8x8 --copies 3 --label role=test", cwd=tmp_path)
    envs = bridge.VectorEnv(server, labels={"role": "test"})
    assert (envs.num_envs, envs.single_observation_space.n) == (3, 64)
