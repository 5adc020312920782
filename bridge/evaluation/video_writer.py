"""Makes an MP4 of what a simulator renders."""

import contextlib
import tempfile
from collections.abc import Generator
from pathlib import Path
from typing import Any

import numpy as np

from bridge.errors import SimulatorError, UsageError
from bridge.extras import needs_extra
from bridge.protocol.spec import SimulatorSpec
from bridge.protocol.tensors import Array

_DEFAULT_FPS = 30


def check_filmable(spec: SimulatorSpec) -> None:
    if "rgb_array" not in spec.render_modes:
        raise UsageError(
            f"a video needs the render mode 'rgb_array', and the simulator offers {list(spec.render_modes)}. "
            "For a Gymnasium environment, give `envbridge sim` the option --arg render_mode=rgb_array"
        )
    with needs_extra("video", "A video"):
        import imageio_ffmpeg  # noqa: F401


class VideoWriter:
    """Frames go to the encoder as they come, so a long episode takes no memory."""

    def __init__(self, step_duration: float) -> None:
        self._fps = 1 / step_duration if step_duration else _DEFAULT_FPS
        self._cleanup = contextlib.ExitStack()
        self._path = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()), "episode.mp4")
        self._writer: Generator[None, Array | None, None] | None = None
        self._shape: tuple[int, ...] = ()

    def add(self, picture: Any) -> None:
        shape: tuple[int, ...] = getattr(picture, "shape", ())
        if len(shape) != 3 or shape[2] != 3 or picture.dtype != np.uint8 or (self._shape or shape) != shape:
            raise SimulatorError(f"the pictures of a video must be uint8 [height, width, 3] of one size, not {shape}")
        # H.264 needs even sides.
        frame = np.pad(picture, [(0, shape[0] % 2), (0, shape[1] % 2), (0, 0)], mode="edge")
        if self._writer is None:
            import imageio_ffmpeg

            self._writer = imageio_ffmpeg.write_frames(
                self._path, frame.shape[1::-1], fps=self._fps, macro_block_size=1
            )
            self._cleanup.callback(self._writer.close)
            self._writer.send(None)
            self._shape = shape
        self._writer.send(np.ascontiguousarray(frame))

    def finish(self) -> bytes | None:
        """The file's contents, or None if there were no frames."""
        with self._cleanup:
            if self._writer is None:
                return None
            self._writer.close()
            return self._path.read_bytes()

    def discard(self) -> None:
        self._cleanup.close()
