import urllib.request

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

import bridge
from bridge.errors import InvalidValueError, ListenError, UsageError
from bridge.fleet import dispatch, step_timer
from bridge.fleet.fleet import Fleet
from bridge.server import connection, stats
from tests.support.counting import Counter
from tests.support.recorded import count, serving
from tests.support.running import wait_until


class Poisoned(Counter):
    def reward(self, agent):
        return np.nan if self.step[agent] == 2 else 1


def test_counts_add_up_over_environments_and_outlive_them(server, serve):
    assert server.stats() == stats.Stats()
    assert server.stats().shares == {"simulator": 0, "bridge": 0, "learner": 0}
    serve(Counter(3))
    serve(Counter(2))
    count(server, 4, simulators=2)
    earlier = server.stats()
    assert (earlier.simulators, earlier.steps, earlier.agent_steps) == (2, 8, 20)
    with bridge.VectorEnv(server, simulators=2) as envs:
        envs.reset()
        envs.step([0] * 5)
        assert (envs.fleet.stats().agent_steps, server.stats().agent_steps) == (5, 25)
    recent = server.stats().since(earlier)
    assert (recent.simulators, recent.steps) == (2, 2)
    assert recent.steps_per_second == 5 / recent.seconds
    assert sum(recent.shares.values()) == pytest.approx(1)


@pytest.mark.parametrize("way", ["step_every_slot", "send and recv", "recv with a timeout"])
def test_each_second_goes_to_whoever_spent_it(server, serve, monkeypatch, way):
    now = [1.0]

    def spend(seconds):
        now[0] += seconds

    def costing(seconds, owner, name, is_always=False):
        work = getattr(owner, name)

        def costly(*arguments, **named):
            found = work(*arguments, **named)
            if found or is_always:
                spend(seconds)
            return found

        monkeypatch.setattr(owner, name, costly)

    for module in (stats, step_timer, connection):
        monkeypatch.setattr(module, "perf_counter", lambda: now[0])
    serve(Counter())
    with Fleet(server) as fleet:
        spend(5000)
        fleet.reset()
        costing(100, fleet.members[0].connection.link, "receive")
        costing(1, fleet.members[0].planned, "note_tick", is_always=True)
        costing(2, dispatch, "check_actions", is_always=True)
        send = (link := fleet.members[0].connection.link).send
        monkeypatch.setattr(link, "send", lambda *arguments: (send(*arguments), spend(1000)))
        for _ in range(3):
            spend(10)
            if way == "step_every_slot":
                fleet.step_every_slot([0])
            else:
                fleet.send({"agent": [0]})
                fleet.recv(timeout=None if way == "send and recv" else 600)
        assert server.stats().times == {"simulator": 3300, "bridge": 9, "learner": 30}
        assert server.stats().seconds == 3339


def test_invalid_values_are_counted_whether_they_raise_or_truncate(server, serve):
    serve(Poisoned())
    count(server, 5, on_invalid="truncate")
    assert server.stats().invalid_values == 2
    with pytest.raises(InvalidValueError):
        count(server, 5)
    assert server.stats().invalid_values == 3


def test_restarts_and_departures_are_counted(server, serve):
    class Mortal(Counter):
        def advance(self):
            raise SystemExit(1)

    serve(Mortal(name="game"))
    serve(Counter(name="game"))
    count(server, 3)
    assert (server.stats().restarts, server.stats().simulators) == (1, 1)
    serve(Counter())
    server.pool.connections[-1].link.close()
    wait_until(lambda: server.stats().simulators == 1)


def test_prometheus_reads_the_same_figures_on_loopback():
    with serving(Counter(3), prometheus=0) as server:
        count(server, 4)
        assert server.prometheus_url.startswith("http://127.0.0.1:")
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(server.prometheus_url) as page:
            families = list(text_string_to_metric_families(page.read().decode()))
        taken = server.prometheus_url.split("/")[2]
        with pytest.raises(ListenError, match="cannot serve Prometheus"):
            bridge.Server("127.0.0.1:0", prometheus=taken)
    found = {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}
    assert found["envbridge_simulators",] == 1
    assert found["envbridge_agent_steps_total",] == 12
    assert found["envbridge_restarts_total",] == found["envbridge_invalid_values_total",] == 0
    assert found["envbridge_steps_per_second",] > 0
    for part, seconds in server.stats().times.items():
        assert found["envbridge_time_seconds_total", part] == seconds
        assert found["envbridge_time_share", part] == server.stats().shares[part]
    bridge.Server("127.0.0.1:0", prometheus=taken).close()


def test_prometheus_beyond_loopback_must_be_asked_for():
    with pytest.raises(UsageError, match="insecure=True"):
        bridge.Server("127.0.0.1:0", token="a long enough token", prometheus="0.0.0.0:0")
