"""ML-Agents' side channels: engine settings and environment parameters go out, and statistics come in.

A message is its channel's UUID, an int32 length and a body. Numbers are little-endian.
"""

import statistics
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any
from uuid import UUID

from bridge.errors import ProtocolError

_ENGINE = UUID("e951342c-4f7e-11ea-b238-784f4387d1f7").bytes_le
_PARAMETERS = UUID("534c891e-810f-11ea-a9d0-822485860400").bytes_le
_STATISTICS = UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520").bytes_le
_HEADER = struct.Struct("<16sI")

# What a message of the engine's channel sets.
_RESOLUTION, _QUALITY_LEVEL, _TIME_SCALE, _TARGET_FRAME_RATE, _CAPTURE_FRAME_RATE = range(5)
# A parameter could also be a distribution, but here the trainer does the drawing.
_PLAIN_NUMBER = 0
# By StatAggregationMethod: Average, MostRecent, Sum and Histogram.
_AGGREGATES: dict[int, Callable[[list[float]], Any]] = {
    0: statistics.fmean,
    1: lambda values: values[-1],
    2: sum,
    3: list,
}


def engine_settings(
    *, width: int, height: int, quality_level: int, time_scale: float, target_frame_rate: int, capture_frame_rate: int
) -> bytes:
    """The messages that set Unity's properties of these names."""
    bodies = [
        struct.pack("<iii", _RESOLUTION, width, height),
        struct.pack("<ii", _QUALITY_LEVEL, quality_level),
        struct.pack("<if", _TIME_SCALE, time_scale),
        struct.pack("<ii", _TARGET_FRAME_RATE, target_frame_rate),
        struct.pack("<ii", _CAPTURE_FRAME_RATE, capture_frame_rate),
    ]
    return _messages(_ENGINE, bodies)


def environment_parameters(values: Mapping[str, Any]) -> bytes:
    """The messages that set these numbers in `Academy.Instance.EnvironmentParameters`. Names must be ASCII."""
    bodies = [
        struct.pack(f"<i{len(name)}sif", len(name), name.encode("ascii"), _PLAIN_NUMBER, value)
        for name, value in values.items()
    ]
    return _messages(_PARAMETERS, bodies)


def _messages(channel: bytes, bodies: Iterable[bytes]) -> bytes:
    return b"".join(_HEADER.pack(channel, len(body)) + body for body in bodies)


def read_statistics(data: bytes) -> dict[str, Any]:
    """What the game gave its `StatsRecorder`, by name, each aggregated as it asked. Other channels are skipped."""
    values: dict[str, list[float]] = {}
    methods = {}
    try:
        for body in _bodies(data, _STATISTICS):
            (length,) = struct.unpack_from("<I", body)
            encoded, value, method = struct.unpack_from(f"<{length}sfi", body, 4)
            name = encoded.decode("ascii")
            values.setdefault(name, []).append(value)
            methods[name] = _AGGREGATES[method]
        return {name: methods[name](numbers) for name, numbers in values.items()}
    except (struct.error, ValueError, KeyError) as error:
        raise ProtocolError(f"the game sent a malformed side channel message: {error!r:.200}") from None


def _bodies(data: bytes, wanted: bytes) -> Iterator[bytes]:
    offset = 0
    while offset < len(data):
        channel, length = _HEADER.unpack_from(data, offset)
        (body,) = struct.unpack_from(f"{length}s", data, offset + _HEADER.size)
        offset += _HEADER.size + length
        if channel == wanted:
            yield body
