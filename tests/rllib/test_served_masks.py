"""RLlib sees a served Gymnasium environment's masks only when asked to."""

import pytest

from bridge.rllib import SingleAgentEnv
from tests.support.served_envs import Doors

pytestmark = pytest.mark.heavy


def test_observations_keep_their_form_unless_the_masks_are_asked_for(server, serve):
    served = serve(Doors("method"))
    with SingleAgentEnv({"server": server, "num_envs": 1}) as envs:
        assert envs.reset(seed=0)[0].tolist() == [[1, 0]]
    with SingleAgentEnv({"server": server, "num_envs": 1, "masks": "advisory"}) as envs:
        assert envs.reset(seed=0)[0]["action_mask"].tolist() == [served.open_doors().tolist()]
