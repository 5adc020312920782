"""What an environment says about rendering."""

from typing import Any

from bridge.errors import UsageError
from bridge.protocol.spec import SimulatorSpec

_DEFAULT_FPS = 30


def render_metadata(spec: SimulatorSpec, render_mode: str | None) -> dict[str, Any]:
    """Gymnasium's metadata for this simulator, once it is known to offer `render_mode`."""
    if render_mode is not None and render_mode not in spec.render_modes:
        raise UsageError(f"render_mode is {render_mode!r}, but the simulator offers {list(spec.render_modes)}")
    fps = max(1, round(min(1 / spec.step_duration, 1000))) if spec.step_duration else _DEFAULT_FPS
    return {"render_modes": list(spec.render_modes), "render_fps": fps}
