"""What an environment says in its metadata."""

from copy import deepcopy
from numbers import Real
from typing import Any

from bridge.errors import UsageError
from bridge.protocol.spec import SimulatorSpec

_DEFAULT_FPS = 30
_MAX_FPS = 1000


def render_metadata(spec: SimulatorSpec, render_mode: str | None) -> dict[str, Any]:
    """Gymnasium's metadata for this simulator, once it is known to offer `render_mode`."""
    if render_mode is not None and render_mode not in spec.render_modes:
        raise UsageError(f"render_mode is {render_mode!r}, but the simulator offers {list(spec.render_modes)}")
    fps = max(1, round(frames_per_second(spec)))
    return {"render_fps": fps, **deepcopy(dict(spec.metadata)), "render_modes": list(spec.render_modes)}


def frames_per_second(spec: SimulatorSpec) -> float:
    """The pace of a video that has a picture for each step."""
    declared = spec.metadata.get("render_fps")
    if isinstance(declared, Real) and 0 < float(declared) <= _MAX_FPS:
        return float(declared)
    return min(1 / spec.step_duration, _MAX_FPS) if spec.step_duration else _DEFAULT_FPS
