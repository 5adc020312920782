"""Libraries that want several environments copy one, or make them in forked workers."""

import copy
import pickle
import subprocess
import sys

import pytest

import bridge
from bridge.errors import UsageError
from tests.support.running import sim
from tests.support.yard import Yard

pytestmark = pytest.mark.heavy


def test_a_copy_launches_its_own_simulator_with_the_same_parameters():
    with bridge.ParallelEnv(launch=sim("tests.support.yard:Yard"), policies={"blue": "random"}) as env:
        env.set_parameters({"length": 1})
        env.reset()
        with pickle.loads(pickle.dumps(env)) as twin:
            twin.reset()
            assert twin.step({"red_0": 1, "red_1": 1})[2] == {"red_0": True, "red_1": True}
        assert env.step({"red_0": 1, "red_1": 1})[1] == {"red_0": 101, "red_1": 102}


def test_an_environment_whose_simulator_was_started_by_hand_says_why_it_has_no_copy(server, serve):
    serve(Yard())
    with bridge.AECEnv(server) as env:
        assert copy.copy(env).fleet is env.fleet
        with pytest.raises(UsageError, match=r"started by hand.*launch="):
            copy.deepcopy(env)


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_gymnasiums_async_vector_env_forks_its_workers():
    program = f"""
import bridge, gymnasium
bridge.register("Corridor-v0", launch={sim("demo:corridor")})
envs = gymnasium.make_vec("Corridor-v0", 2, "async", vector_kwargs={{"context": "fork"}})
envs.reset(seed=0)
print(envs.step([1, 0])[0].tolist())
envs.close()
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert result.stdout.strip() == "[[1.0], [0.0]]", result.stderr
