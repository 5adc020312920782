"""dm_env_rpc's client, with all agents in one tensor, against a stand-in that replays one encoded frame."""

import numpy as np
from dm_env_rpc.v1 import connection, tensor_utils
from dm_env_rpc.v1 import dm_env_rpc_pb2 as pb

from benchmarks.others.serving import channel_to_replay, chosen_workload, take_turns

_ACTIONS = 1
_OBSERVATIONS = 1
_REWARDS = 2


def main() -> None:
    work = chosen_workload()
    actions = work.actions()
    response = pb.EnvironmentResponse()
    response.step.state = pb.RUNNING
    response.step.observations[_OBSERVATIONS].CopyFrom(tensor_utils.pack_tensor(work.observations()))
    response.step.observations[_REWARDS].CopyFrom(tensor_utils.pack_tensor(np.ones(work.agents, np.float32)))
    with channel_to_replay("dm_env_rpc.v1.Environment", "Process", response.SerializeToString()) as channel:
        client = connection.Connection(channel)

        def step() -> list[np.ndarray]:
            wanted = [_OBSERVATIONS, _REWARDS]
            packed = {_ACTIONS: tensor_utils.pack_tensor(actions)}
            reply = client.send(pb.StepRequest(actions=packed, requested_observations=wanted))
            return [tensor_utils.unpack_tensor(reply.observations[key]) for key in wanted]

        np.testing.assert_array_equal(step()[0], work.observations())
        take_turns(step)


if __name__ == "__main__":
    main()
