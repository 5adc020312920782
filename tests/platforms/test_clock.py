"""A real-time simulator keeps its rate on a simulated Windows, whose waits end only at ticks of a 64 Hz timer."""

import math
from queue import Empty

import pytest

from bridge.client.real_time import fine_waits
from bridge.client.real_time.network_thread import NetworkThread
from tests.support.fake_time import Bench, Cart


class CoarseBench(Bench):
    """It is also the network thread's inbox, and nothing ever comes."""

    def _take(self, timeout):
        self._inbox = self
        return NetworkThread.take(self, timeout)

    def get(self, timeout):
        self.now = math.ceil((self.now + timeout) * 64 + 1e-9) / 64
        raise Empty

    def get_nowait(self):
        raise Empty

    def empty(self):
        return True

    def sleep(self, seconds):
        self.now += seconds + 1e-9


@pytest.mark.parametrize("rate", [10, 50, 100, 500])
def test_every_tick_is_on_time(monkeypatch, rate):
    robot = type("Cart", (Cart,), {"step_duration": 1 / rate, "action_timeout": 1})()
    bench = CoarseBench(robot)
    monkeypatch.setattr(fine_waits, "time", bench)
    monkeypatch.setattr(fine_waits, "_LATENESS", fine_waits.WINDOWS_LATENESS)
    bench.pause(1.001)
    assert robot.times("tick")[:rate] == pytest.approx([count / rate for count in range(rate)], abs=1e-6)
