"""Maps a part of a file on Linux, without taking a descriptor.

Before Python 3.13 each `mmap.mmap` holds a descriptor of its own. With two mappings for each simulator, a few
hundred simulators would pass the usual limit of 1,024.
"""

import ctypes
import functools
import mmap
import os
import weakref

_MAP_FAILED = ctypes.c_void_p(-1).value


@functools.cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None, use_errno=True)
    libc.mmap.restype = ctypes.c_void_p
    libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long]
    libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
    return libc


def map_bytes(descriptor: int, start: int, size: int) -> memoryview:
    """These bytes of a file, shared and writable. They stay mapped for as long as any view of them lives."""
    libc = _libc()
    lead = start % mmap.PAGESIZE
    length = lead + size
    address = libc.mmap(None, length, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED, descriptor, start - lead)
    if address == _MAP_FAILED:
        code = ctypes.get_errno()
        raise OSError(code, f"cannot map {size:,} bytes of shared memory: {os.strerror(code)}")
    owner = (ctypes.c_char * length).from_address(address)
    # Daemon threads may still use the memory while the interpreter exits.
    weakref.finalize(owner, libc.munmap, address, length).atexit = False
    return memoryview(owner).cast("B")[lead:]
