"""A step in which every slot has a row skips the collector. With padding none does, so the two must agree."""

import numpy as np
import pytest

import bridge
from tests.support.counting import Counter


class Reporting(Counter):
    """One info key in every row, and one in some."""

    def info(self, agent):
        step = int(self.step[agent])
        return {"step": step, "third": np.float32(agent)} if step % 3 == 0 else {"step": step}


def plain(value):
    """Lists and dicts, with each array's dtype."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items() if key.lstrip("_") not in ("active", "deciding")}
    if isinstance(value, np.ndarray):
        return value.dtype, [plain(item) for item in value]
    return value


@pytest.mark.parametrize("simulators", [1, 2])
@pytest.mark.parametrize("mode", ["next_step", "same_step"])
def test_whole_rows_equal_collected_ones(server, serve, mode, simulators):
    histories = []
    for padding in (False, True):
        for index in range(simulators):
            serve(Reporting(3, length=2 + index), labels={"padding": str(padding)})
        options = {"autoreset_mode": mode, "padding": padding, "labels": {"padding": str(padding)}}
        with bridge.VectorEnv(server, simulators, **options) as envs:
            envs.reset()
            results = [envs.step((np.arange(envs.num_envs) + step) % 3) for step in range(25)]
        # Looked at only now, so that a later step cannot have changed an earlier one's arrays.
        histories.append([[plain(part) for part in result] for result in results])
        assert sum(terminated.sum() for _, _, terminated, _, _ in results) > 10
    assert histories[0] == histories[1]
