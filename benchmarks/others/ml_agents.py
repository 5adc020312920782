"""ML-Agents' Python side, against a stand-in that replays one encoded frame.

It listens on every interface, so `programs` starts this only in a network namespace that has nothing but loopback.
"""

import contextlib
import io

import grpc
import numpy as np
from mlagents_envs.base_env import ActionTuple
from mlagents_envs.communicator_objects.observation_pb2 import PNG
from mlagents_envs.communicator_objects.unity_message_pb2 import UnityMessageProto
from mlagents_envs.environment import UnityEnvironment
from PIL import Image

from benchmarks.others.serving import NO_PROXY, chosen_workload, free_port, start_stand_in, take_turns
from benchmarks.workloads import Workload

_BEHAVIOR = "agent"
_OK = {"status": 200}


def rows_message(work: Workload) -> UnityMessageProto:
    """Every agent's observation and reward."""
    message = UnityMessageProto(header=_OK)
    agents = message.unity_output.rl_output.agentInfos[_BEHAVIOR].value
    for index, row in enumerate(work.observations()):
        observation = agents.add(id=index, reward=1.0).observations.add()
        if work.is_image:
            picture = io.BytesIO()
            Image.fromarray(row).save(picture, "PNG")
            observation.shape.extend(row.transpose(2, 0, 1).shape)
            observation.compression_type = PNG
            observation.compressed_data = picture.getvalue()
        else:
            observation.shape.extend(row.shape)
            observation.float_data.data.extend(row)
    return message


def play(port: int, work: Workload) -> None:
    """The game's side: its version, an empty call for the first command, the behavior's spec, and then steps."""
    greeting = UnityMessageProto(header=_OK)
    greeting.unity_output.rl_initialization_output.communication_version = UnityEnvironment.API_VERSION
    greeting.unity_output.rl_initialization_output.capabilities.baseRLCapabilities = True
    first = rows_message(work)
    steady = first.SerializeToString()
    brain = first.unity_output.rl_initialization_output.brain_parameters.add(brain_name=_BEHAVIOR)
    brain.action_spec.num_continuous_actions = work.action_size
    with grpc.insecure_channel(f"127.0.0.1:{port}", NO_PROXY) as channel, contextlib.suppress(grpc.RpcError):
        exchange = channel.unary_unary("/communicator_objects.UnityToExternalProto/Exchange")
        for opening in (greeting.SerializeToString(), b"", first.SerializeToString()):
            exchange(opening, wait_for_ready=True)
        while True:
            exchange(steady)


def main() -> None:
    work = chosen_workload()
    port = free_port()
    start_stand_in(play, port, work)
    env = UnityEnvironment(base_port=port)
    env.reset()
    actions = ActionTuple(continuous=work.actions())

    def step() -> np.ndarray:
        env.set_actions(_BEHAVIOR, actions)
        env.step()
        decisions, _ = env.get_steps(_BEHAVIOR)
        return decisions.obs[0]

    np.testing.assert_equal(step().size, work.observations().size)
    take_turns(step, env.close)


if __name__ == "__main__":
    main()
