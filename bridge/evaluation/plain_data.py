"""Values as strict JSON has them."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from bridge.protocol.values import key_name

MAX_INFO_ELEMENTS = 256


def plain(value: Any, max_elements: int | None = MAX_INFO_ELEMENTS) -> Any:
    """With no NaN, no infinity, and only JSON's types. Bytes become hexadecimal, and a set a sorted list.

    An array or bytes of more than `max_elements` is only named.
    """
    if value is None or type(value) in (int, str, bool):
        return value
    if isinstance(value, np.ndarray | np.generic):
        is_small = max_elements is None or value.size <= max_elements
        value = value.tolist() if is_small else f"an array of shape {value.shape}"
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict | Mapping):
        return {key if type(key) is str else key_name(key): plain(item, max_elements) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, max_elements) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((plain(item, max_elements) for item in value), key=repr)
    if isinstance(value, bytes | bytearray):
        return value.hex() if max_elements is None or len(value) <= max_elements else f"{len(value)} bytes"
    return value if isinstance(value, int | str) else str(value)
