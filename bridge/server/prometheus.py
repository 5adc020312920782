"""A server's statistics as a Prometheus endpoint."""

from collections.abc import Callable, Iterator
from typing import Any

from bridge.advice import advice
from bridge.errors import ListenError, UsageError
from bridge.extras import needs_extra
from bridge.server.stats import Stats
from bridge.transport.address import Address

with needs_extra("prometheus", "The Prometheus endpoint"):
    from prometheus_client import CollectorRegistry, start_http_server
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
    from prometheus_client.registry import Collector

_GAUGES = {
    "simulators": "Simulators that are connected.",
    "steps_per_second": "Agent steps a second, since the first reset.",
}
_COUNTERS = {
    "steps": "Step commands.",
    "agent_steps": "Actions, one for each agent that decided.",
    "restarts": "Simulators that were lost.",
    "invalid_values": "Rows with a NaN or an unusable reward.",
}


class Endpoint(Collector):
    """Serves /metrics from a thread. It has a registry of its own, so several servers can each have one."""

    def __init__(self, where: int | str, read: Callable[[], Stats], *, insecure: bool) -> None:
        self._read = read
        port = str(where).strip().removeprefix(":")
        wanted = Address.parse(f"127.0.0.1:{port}" if port.isdecimal() else str(where))
        registry = CollectorRegistry()
        registry.register(self)
        try:
            address = wanted.numeric()
            if not (address.is_loopback or insecure):
                raise UsageError(
                    f"the Prometheus endpoint has no token, so serving it on {wanted} needs "
                    + advice("`insecure=True`", "a loopback address instead")
                )
            self._server, _ = start_http_server(address.port, address.host, registry)
        except (OSError, UnicodeError) as error:
            raise ListenError(f"cannot serve Prometheus on {wanted}: {error}") from None
        self.url = f"http://{Address(address.host, self._server.server_port).dialable()}/metrics"

    def collect(self) -> Iterator[Any]:
        """The metrics, for each request."""
        stats = self._read()
        for family, texts in ((GaugeMetricFamily, _GAUGES), (CounterMetricFamily, _COUNTERS)):
            for name, text in texts.items():
                yield family(f"envbridge_{name}", text, getattr(stats, name))
        times = CounterMetricFamily("envbridge_time_seconds", "Where the time went.", labels=["part"])
        shares = GaugeMetricFamily("envbridge_time_share", "The same as fractions.", labels=["part"])
        for part, share in stats.shares.items():
            times.add_metric([part], stats.times[part])
            shares.add_metric([part], share)
        yield from (times, shares)

    def close(self) -> None:
        """Stop serving, and free the port."""
        self._server.shutdown()
        self._server.server_close()
