"""When a reader spins and when it sleeps, on a clock that the test moves."""

import socket
from types import SimpleNamespace

import pytest

from bridge.transport import byte_stream
from tests.support.systems import needs_spinning

pytestmark = needs_spinning

SHORT = 10e-6
DISPLACING = 100e-6
LONG = 1e-3


class Reader:
    """A stream on two cores, whose peer answers as soon as it yields or sleeps."""

    def __init__(self, monkeypatch, sockets):
        self.now = 0.0
        self.has_answered = False
        near, self._far = sockets
        self._stream = byte_stream.ByteStream(near, None)
        self._stream._wait = lambda timeout: self._answer(self._sleep_seconds)
        monkeypatch.setattr(byte_stream, "perf_counter", lambda: self.now)
        system = SimpleNamespace(sched_yield=self._yield, sched_getaffinity=lambda process: {0, 1})
        monkeypatch.setattr(byte_stream, "os", system)

    def _yield(self):
        self._has_spun = True
        self._answer(self._yield_seconds)

    def _answer(self, seconds):
        if not self.has_answered:
            self.now += seconds
            self.has_answered = self._far.send(b"x")
        return True

    def spins(self, waits, yield_seconds, sleep_seconds):
        """The numbers of the waits that begin with a spin."""
        self._yield_seconds = yield_seconds
        self._sleep_seconds = sleep_seconds
        found = []
        for wait in range(waits):
            self._has_spun = self.has_answered = False
            assert self._stream.read(memoryview(bytearray(1)), 1, True) == 1
            if self._has_spun:
                found.append(wait)
        return found


@pytest.fixture
def load_file(monkeypatch, tmp_path):
    path = tmp_path / "loadavg"
    monkeypatch.setattr(byte_stream, "_LOAD_FILE", path)
    return path


@pytest.fixture
def reader(monkeypatch):
    near, far = socket.socketpair()
    with near, far:
        yield Reader(monkeypatch, (near, far))


@pytest.mark.parametrize(("runnable", "spins"), [(2, range(20)), (3, [0, 1, 3, 7, 15]), (None, [0, 1, 3, 7, 15])])
def test_a_displaced_reader_spins_ever_less_unless_a_core_is_spare(reader, load_file, runnable, spins):
    if runnable is not None:
        load_file.write_text(f"0.20 0.18 0.12 {runnable}/80 11206\n")
    assert reader.spins(20, DISPLACING, SHORT) == list(spins)


def test_a_reader_whose_waits_are_long_finds_out_when_spinning_would_end_them(reader, load_file):
    load_file.write_text("0.20 0.18 0.12 1/80 11206\n")
    assert reader.spins(20, LONG, LONG) == [0, 8, 16]
    assert reader.spins(8, SHORT, LONG) == [4, 5, 6, 7]
