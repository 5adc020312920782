"""Values as strict JSON has them."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

MAX_INFO_ELEMENTS = 256


def plain(value: Any, max_elements: int | None = MAX_INFO_ELEMENTS) -> Any:
    """With no NaN, no infinity and no NumPy types. An array of more than `max_elements` is only named."""
    if value is None or type(value) in (int, str, bool):
        return value
    if isinstance(value, np.ndarray | np.generic):
        is_small = max_elements is None or value.size <= max_elements
        value = value.tolist() if is_small else f"an array of shape {value.shape}"
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict | Mapping):
        return {key: plain(item, max_elements) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, max_elements) for item in value]
    return value
