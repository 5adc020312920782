"""Each system's way to share memory with a process of the same user. The schema's first comment gives the steps.

No kind leaves anything behind when a process is killed, and neither end can shrink one under the other.
"""

import abc
import contextlib
import importlib
import io
import os
import secrets
import sys
from ctypes.wintypes import DWORD, HANDLE, LPCWSTR, LPVOID
from typing import Any, ClassVar, TypeAlias

from bridge import win32
from bridge.transport.mapping import MAP_READ_WRITE, PAGE_READWRITE, map_bytes, map_section

Place: TypeAlias = tuple[int, int]
"""The two numbers by which a client finds a file."""

_NAME = "envbridge"
_OWNER_ONLY = 0o600
_PAGING_FILE = -1
_SEC_RESERVE = 0x4000000

_create_section = win32.Function("kernel32", "CreateFileMappingW", HANDLE, HANDLE, LPVOID, DWORD, DWORD, DWORD, LPCWSTR)


class MemoryFile(abc.ABC):
    """Bytes that take memory only once they are used. Whatever fails raises OSError."""

    MARK: ClassVar[bytes]
    """What ends an offer of this kind."""
    place: Place

    @classmethod
    @abc.abstractmethod
    def create(cls, size: int) -> "MemoryFile":
        """A new file, for the server to offer."""

    @classmethod
    @abc.abstractmethod
    def open(cls, place: Place, size: int) -> "MemoryFile":
        """The file that a server offered, which must have this size at least."""

    @abc.abstractmethod
    def map(self, start: int, size: int) -> memoryview:
        """These bytes, for as long as any view of them lives. Raises ValueError if the file is closed."""

    def remove_name(self) -> None:  # noqa: B027
        """Only one kind has a name to remove."""

    @abc.abstractmethod
    def close(self) -> None:
        """Give up the file. It may be closed already."""


class _PosixFile(MemoryFile):
    """A kind that has a descriptor."""

    def __init__(self, descriptor: int, place: Place) -> None:
        self._file = io.FileIO(descriptor, "r+")
        self.place = place

    @classmethod
    def _of_size(cls, descriptor: int, place: Place, size: int) -> MemoryFile:
        # Touching a mapping past the end of its file would kill this process.
        if os.fstat(descriptor).st_size < size:
            os.close(descriptor)
            raise OSError("the file is smaller than its offer says")
        return cls(descriptor, place)

    def map(self, start: int, size: int) -> memoryview:
        return map_bytes(self._file.fileno(), start, size)

    def close(self) -> None:
        self._file.close()


class SealedFile(_PosixFile):
    """Linux's memfd, which the client opens through /proc. A small /dev/shm does not matter to it."""

    MARK = b""

    @classmethod
    def create(cls, size: int) -> MemoryFile:
        """See MemoryFile.create."""
        if sys.platform != "linux" or not hasattr(os, "memfd_create"):
            raise OSError("this Python has no memfd_create")
        import fcntl

        descriptor = os.memfd_create(_NAME, os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(os.close, descriptor)
            os.ftruncate(descriptor, size)
            fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW)
            on_failure.pop_all()
        return cls(descriptor, (os.getpid(), descriptor))

    @classmethod
    def open(cls, place: Place, size: int) -> MemoryFile:
        """See MemoryFile.open."""
        path = "/proc/{}/fd/{}".format(*place)
        if not os.readlink(path).startswith(f"/memfd:{_NAME} "):
            raise OSError(f"{path} is another file")
        return cls._of_size(os.open(path, os.O_RDWR), place, size)


class NamedFile(_PosixFile):
    """POSIX's shared memory, for macOS. Its name lasts for the handshake only, and either end removes it."""

    MARK = b"\x02"

    @classmethod
    def create(cls, size: int) -> MemoryFile:
        """See MemoryFile.create."""
        place = (secrets.randbits(32), secrets.randbits(32))
        descriptor = _posix().shm_open(_name(place), os.O_RDWR | os.O_CREAT | os.O_EXCL, _OWNER_ONLY)
        file = cls(descriptor, place)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(file.close)
            os.ftruncate(descriptor, size)
            on_failure.pop_all()
        return file

    @classmethod
    def open(cls, place: Place, size: int) -> MemoryFile:
        """See MemoryFile.open."""
        descriptor = _posix().shm_open(_name(place), os.O_RDWR, _OWNER_ONLY)
        _unlink(place)
        return cls._of_size(descriptor, place, size)

    def remove_name(self) -> None:
        """See MemoryFile.remove_name."""
        _unlink(self.place)

    def close(self) -> None:
        """See MemoryFile.close."""
        self.remove_name()
        super().close()


def _posix() -> Any:
    # `multiprocessing.shared_memory` is built on this too, but it starts a process, and maps the whole file.
    return importlib.import_module("_posixshmem")


def _name(place: Place) -> str:
    # macOS allows 31 characters.
    return "/{}-{:08x}{:08x}".format(_NAME, *place)


def _unlink(place: Place) -> None:
    with contextlib.suppress(OSError):
        _posix().shm_unlink(_name(place))


class Section(MemoryFile):
    """Windows' section, with no name. The client copies its handle, which needs rights over the server's process."""

    MARK = b"\x01"

    def __init__(self, handle: int, place: Place) -> None:
        self._handle: int | None = handle
        self.place = place

    @classmethod
    def create(cls, size: int) -> MemoryFile:
        """See MemoryFile.create."""
        high, low = divmod(size, 2**32)
        # Without SEC_RESERVE, all of it would count against the system's memory at once.
        handle = _create_section(_PAGING_FILE, None, PAGE_READWRITE | _SEC_RESERVE, high, low, None)
        return cls(handle, (os.getpid(), handle))

    @classmethod
    def open(cls, place: Place, size: int) -> MemoryFile:
        """See MemoryFile.open. Windows itself refuses a view past the end."""
        process_id, handle = place
        with win32.opened_process(process_id, win32.PROCESS_DUP_HANDLE) as server:
            return cls(win32.copy_handle(handle, MAP_READ_WRITE, source=server), place)

    def map(self, start: int, size: int) -> memoryview:
        """See MemoryFile.map."""
        if self._handle is None:
            raise ValueError("the shared memory is closed")
        return map_section(self._handle, start, size)

    def close(self) -> None:
        """See MemoryFile.close."""
        if self._handle is not None:
            win32.close_handle(self._handle)
            self._handle = None


_BY_SYSTEM: dict[str, type[MemoryFile]] = {"linux": SealedFile, "win32": Section}

OWN_KIND = _BY_SYSTEM.get(sys.platform, NamedFile)
"""The kind that a server on this system offers."""

KINDS = {kind.MARK: kind for kind in ([Section] if sys.platform == "win32" else [SealedFile, NamedFile])}
"""The kinds that a client on this system can open, by their marks."""
