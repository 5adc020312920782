"""A client made from the schema alone drives an environment."""

import subprocess
import sys
from pathlib import Path

import bridge

ROOT = Path(__file__).resolve().parents[2]


def test_the_least_client(tmp_path):
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT / 'proto'}", "envbridge/v1/bridge.proto"]
    subprocess.run([*protoc, "--python_out=.", "--grpc_python_out=."], cwd=tmp_path, check=True)
    script = ROOT / "examples" / "least_client.py"
    without_bridge = f"import runpy, sys; sys.modules['bridge'] = None; runpy.run_path({str(script)!r})"
    with bridge.Server("127.0.0.1:0", token="secret") as server:
        server.launch([sys.executable, "-c", without_bridge], cwd=tmp_path)
        with bridge.GymEnv(server) as env:
            assert env.reset(seed=1)[0].tolist() == [0]
            assert [env.step(action)[1:3] for action in (1, 0, 1, 1)] == [(0.5, 0), (-0.5, 0), (0.5, 0), (0.5, 1)]
        with bridge.VectorEnv(server, max_episode_steps=2) as envs:
            envs.reset()
            steps = [envs.step([1]) for _ in range(5)]
            assert [(step[0].item(), step[3].item()) for step in steps] == [(1, 0), (2, 1), (0, 0), (1, 0), (2, 1)]
