"""An envelope's attachment field, by hand, which spares protobuf copying the tensors."""

import functools

ATTACHMENT = b"\x0a"
"""The field's tag: its number times 8, plus 2 because a length follows."""


@functools.lru_cache(maxsize=1024)
def varint(number: int) -> bytes:
    """A length as protobuf writes it: seven bits a byte, the lowest first."""
    groups = []
    while number >= 0x80:
        groups.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes((*groups, number))
