"""Turns what a Unity sensor sends into a value of a Gymnasium space."""

import io
import math
from typing import Any

import numpy as np
from gymnasium import spaces

from bridge.errors import LimitError, ProtocolError
from bridge.extras import needs_extra
from bridge.protocol.entity_list import ITEMS, LENGTH, EntityList
from bridge.protocol.generated import mlagents_pb2 as pb
from bridge.protocol.spaces import Space
from bridge.protocol.tensors import Array

MAX_SENSOR_VALUES = 2**24

_FLOATS, _PNG = range(2)
# The kinds of a sensor's dimensions.
_BUFFER = [4, 1]
_CHANNELS_LAST = [2, 2, 1]
_CHANNELS_FIRST = [1, 2, 2]

_PNG_START = b"\x89PNG\r\n\x1a\n"
_PNG_END = b"\0\0\0\0IEND\xaeB`\x82"
_PNG_CHANNELS = 3


class Sensor:
    """One of a behavior's observations. An image gets its channels last, whichever way the game has them.

    Args:
        first: What it first sent.
        label: How errors name it.
        package_version: Of the game's ML-Agents package, which has had an image's channels first since version 3.
    """

    def __init__(self, first: pb.Observation, label: str, package_version: str) -> None:
        self._label = label
        self._sent_shape = list(first.shape)
        self._compression = first.compression
        self._check_declaration()
        kinds = list(first.dimension_kinds)
        is_image = len(first.shape) == 3
        is_older = package_version.startswith(("1.", "2."))
        has_channels_last = kinds == _CHANNELS_LAST or (is_older and kinds != _CHANNELS_FIRST)
        self._moves_channels = is_image and not has_channels_last
        self._shape = (*first.shape[1:], first.shape[0]) if self._moves_channels else tuple(first.shape)
        self._is_buffer = len(first.shape) == 2 and kinds == _BUFFER
        self.space: Space
        if self._compression == _PNG:
            self.space = spaces.Box(0, 255, self._shape, np.uint8)
        elif self._is_buffer:
            self.space = EntityList(spaces.Box(-np.inf, np.inf, self._shape[1:], np.float32), self._shape[0])
        else:
            self.space = spaces.Box(-np.inf, np.inf, self._shape, np.float32)

    def _check_declaration(self) -> None:
        shape = self._sent_shape
        if not (1 <= len(shape) <= 3 and min(shape) > 0):
            raise ProtocolError(f"{self._label} has the shape {shape!r:.200}; it needs 1 to 3 lengths above 0")
        if math.prod(shape) > MAX_SENSOR_VALUES:
            raise LimitError(f"{self._label} has the shape {shape}; the limit is {MAX_SENSOR_VALUES:,} values")
        if self._compression != _FLOATS and (self._compression, len(shape)) != (_PNG, 3):
            raise ProtocolError(f"{self._label} has the compression {self._compression}; only an image may be a PNG")

    def read(self, observation: pb.Observation) -> Any:
        """A value of `space`."""
        if observation.shape != self._sent_shape or observation.compression != self._compression:
            raise ProtocolError(
                f"{self._label} changed its shape from {self._sent_shape} to {list(observation.shape)!r:.200}, "
                "or its compression. All agents of a behavior need the same sensors"
            )
        if self._compression == _PNG:
            return self._image(observation)
        data = observation.floats.data
        if len(data) != 4 * math.prod(self._shape):
            raise ProtocolError(f"{self._label} has the shape {self._sent_shape}, but sent {len(data) / 4:g} floats")
        values = np.frombuffer(data, "<f4").reshape(self._sent_shape)
        if self._is_buffer:
            # The game does not say how many items it added. It pads with zeros.
            filled = np.flatnonzero(values.any(axis=1))
            return {ITEMS: values, LENGTH: filled[-1] + 1 if len(filled) else 0}
        return np.moveaxis(values, 0, 2) if self._moves_channels else values

    def _image(self, observation: pb.Observation) -> Array:
        channels = self._shape[2]
        mapping = np.array(observation.channel_mapping)
        most_files = math.ceil((len(mapping) or channels) / _PNG_CHANNELS)
        # No more is unpacked than the shape calls for, even with all three colours for each of its channels.
        first, *others = observation.pngs.split(_PNG_END + _PNG_START, min(most_files, channels) - 1)
        files = [first, *(_PNG_START + other for other in others)]
        pixels = np.concatenate([self._unpack(file + _PNG_END) for file in files], axis=2)
        if not len(mapping):
            # A grayscale camera sends its colours, and the last of several files is padded.
            mapping = np.arange(pixels.shape[2]) * (channels > 1)
            mapping[mapping >= channels] = -1
        if len(mapping) != pixels.shape[2] or set(mapping[mapping >= 0]) != set(range(channels)):
            raise ProtocolError(
                f"{self._label} has {channels} channels, but sent PNGs with {pixels.shape[2]} "
                f"and the mapping {list(observation.channel_mapping)!r:.200}"
            )
        if (mapping >= 0).sum() == channels:
            return pixels[:, :, np.argsort(mapping)[-channels:]]
        means = [pixels[:, :, mapping == channel].mean(axis=2) for channel in range(channels)]
        return np.asarray(np.rint(np.stack(means, axis=2)), np.uint8)

    def _unpack(self, file: bytes) -> Array:
        """One file's pixels, with their channels last."""
        with needs_extra("unity", "A Unity sensor with PNG compression"):
            from PIL.PngImagePlugin import PngImageFile
        try:
            image = PngImageFile(io.BytesIO(file))
            if (image.height, image.width) == self._shape[:2]:
                return np.atleast_3d(np.asarray(image, np.uint8))
        # Pillow calls a file with a wrong start a SyntaxError.
        except (OSError, SyntaxError, ValueError) as error:
            raise ProtocolError(f"{self._label} sent a damaged PNG: {error!r:.200}") from None
        raise ProtocolError(
            f"{self._label} has the shape {self._sent_shape}, but sent a PNG {image.height} high and {image.width} wide"
        )
