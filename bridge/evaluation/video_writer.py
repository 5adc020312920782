"""Makes an MP4 of what a simulator renders."""

import contextlib
import tempfile
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bridge.errors import SimulatorError, UsageError, WriteError
from bridge.evaluation.jobs import JobKey
from bridge.extras import needs_extra
from bridge.protocol.spec import SimulatorSpec
from bridge.protocol.tensors import Array
from bridge.rollout.rendering import frames_per_second


def check_can_render(spec: SimulatorSpec) -> None:
    """Refuse before the run what would make a video impossible."""
    if "rgb_array" not in spec.render_modes:
        raise UsageError(
            f"a video needs the render mode 'rgb_array', and the simulator offers {list(spec.render_modes)}. "
            "For a Gymnasium environment, give `envbridge sim` the option --arg render_mode=rgb_array"
        )
    with needs_extra("video", "A video"):
        import imageio_ffmpeg  # noqa: F401


class VideoWriter:
    """Frames go to the encoder as they come, so a long episode takes no memory."""

    def __init__(self, fps: float) -> None:
        self._fps = fps
        self._cleanup = contextlib.ExitStack()
        folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._path = Path(self._cleanup.enter_context(folder), "episode.mp4")
        self._writer: Generator[None, Array | None, None] | None = None
        self._shape: tuple[int, ...] = ()

    def add(self, picture: Any) -> None:
        """Encode one more frame."""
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
        """End the encoder and delete its file."""
        self._cleanup.close()


class EpisodeVideo:
    """The video of one job. If its episode is lost and begun again, so is the video."""

    def __init__(self, key: JobKey) -> None:
        self.key = key
        self._writer: VideoWriter | None = None
        self._retries = 0

    def add(self, pictures: Sequence[Any], retries: int, spec: SimulatorSpec) -> None:
        """Add the pictures of one tick."""
        with _naming_the_folder():
            if self._writer is None or retries != self._retries:
                self.discard()
                self._writer = VideoWriter(frames_per_second(spec))
                self._retries = retries
            for picture in pictures:
                self._writer.add(picture)

    def finish(self) -> bytes | None:
        """The file's contents, or None if there were no frames."""
        with _naming_the_folder():
            return None if self._writer is None else self._writer.finish()

    def discard(self) -> None:
        """Drop what there is so far."""
        if self._writer is not None:
            self._writer.discard()


@contextlib.contextmanager
def _naming_the_folder() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        folder = tempfile.tempdir or "a temporary folder"
        raise WriteError(f"cannot encode the video in {folder}: {error.strerror or error}") from None
