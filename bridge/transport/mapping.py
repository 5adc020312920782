"""Maps a part of a file, without taking a descriptor.

Before Python 3.13 each `mmap.mmap` holds a descriptor of its own. With two mappings for each simulator, a few
hundred simulators would pass the usual limit of 1,024. On Windows, `mmap.mmap` cannot map a section by its handle.
"""

import ctypes
import functools
import mmap
import os
import weakref
from collections.abc import Callable
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPVOID

from bridge.win32 import Function

MAP_READ_WRITE = 0x6
PAGE_READWRITE = 0x4
_MEM_COMMIT = 0x1000
_MAP_FAILED = ctypes.c_void_p(-1).value

_map_view = Function("kernel32", "MapViewOfFile", LPVOID, HANDLE, DWORD, DWORD, DWORD, ctypes.c_size_t)
_unmap_view = Function("kernel32", "UnmapViewOfFile", BOOL, LPVOID)
_virtual_alloc = Function("kernel32", "VirtualAlloc", LPVOID, LPVOID, ctypes.c_size_t, DWORD, DWORD)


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
    return _view(address, length, lambda: libc.munmap(address, length))[lead:]


def map_section(handle: int, start: int, size: int) -> memoryview:
    """As `map_bytes`, for a section of Windows whose pages are only reserved."""
    lead = start % mmap.ALLOCATIONGRANULARITY
    length = lead + size
    high, low = divmod(start - lead, 2**32)
    address = _map_view(handle, MAP_READ_WRITE, high, low, length)
    view = _view(address, length, lambda: _unmap_view(address))
    _virtual_alloc(address, length, _MEM_COMMIT, PAGE_READWRITE)
    return view[lead:]


def _view(address: int, length: int, unmap: Callable[[], object]) -> memoryview:
    owner = (ctypes.c_char * length).from_address(address)
    # Daemon threads may still use the memory while the interpreter exits.
    weakref.finalize(owner, unmap).atexit = False
    return memoryview(owner).cast("B")
