"""The POSIX calls that lle uses, each with its fallback on Windows."""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

if sys.platform == "win32":
    TERMINATING_SIGNALS = signal.SIGINT, signal.SIGTERM
    SIGPIPE = signal.SIGTERM
    SIGKILL_RETURN_CODE = None
else:
    import fcntl

    TERMINATING_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
    SIGPIPE = signal.SIGPIPE
    SIGKILL_RETURN_CODE = -signal.SIGKILL
    """The return code of a child that got SIGKILL, as from the out-of-memory killer."""

_MAX_LINKS = 40
_M_ARENA_MAX = -8


def get_physical_memory() -> int:
    """Return the size of the RAM in bytes. On Windows, assume 8 GiB."""
    if sys.platform == "win32":
        return 8 << 30
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def is_read_only(descriptor: int) -> bool:
    return (
        sys.platform != "win32"
        and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
    )


def is_append_mode(descriptor: int) -> bool:
    return sys.platform != "win32" and bool(fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_APPEND)


def is_open_for_writing(path: Path) -> bool:
    """Return whether Linux refuses a read lease on `path`, as it does while a process writes it.

    It is False for another user's file. A network file system may refuse every lease.
    """
    if sys.platform == "linux":
        with suppress(OSError):
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            try:
                # A writer that breaks the lease sends this signal instead of the fatal SIGIO.
                fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
                fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            except BlockingIOError:
                return True
            finally:
                os.close(descriptor)
    return False


def enlarge_pipe(descriptor: int) -> None:
    """Set the buffer of the pipe `descriptor` to 1 MiB, to reduce context switches."""
    if sys.platform == "linux":
        with suppress(OSError):  # It is not a pipe.
            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, 1 << 20)


def limit_malloc_arenas() -> None:
    """Limit glibc to one malloc arena, because each per-thread arena retains its peak size."""
    if sys.platform == "linux":
        import ctypes

        with suppress(AttributeError):  # Other C libraries have no mallopt.
            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def get_descriptor_path(descriptor: int) -> str:
    """Return the path of the open file `descriptor`, or "" if the system cannot report it."""
    with suppress(OSError):
        if sys.platform == "darwin":
            return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
        return str(Path(f"/proc/self/fd/{descriptor}").readlink())
    return ""


def resolve_descriptor(path: Path) -> int | None:
    """Return the descriptor if `path` is or links to /dev/fd/N, as /dev/stdout does, else None."""
    with suppress(OSError):  # `path` is not a symbolic link.
        for _ in range(_MAX_LINKS):
            if path.name.isdecimal() and path.parent.samefile("/dev/fd"):
                return int(path.name)
            path = path.parent / path.readlink()
    return None


def open_unnamed(directory: Path, mode: int) -> int | None:
    """Return the descriptor of a new O_TMPFILE file in `directory`, or None if unsupported."""
    if sys.platform == "linux":
        with suppress(AttributeError, OSError):  # Some Python builds and NFS lack O_TMPFILE.
            return os.open(directory, os.O_TMPFILE | os.O_RDWR, mode)
    return None


def link_unnamed(descriptor: int, path: Path) -> None:
    """Link the file `descriptor` from `open_unnamed` at `path`."""
    # With any `src_dir_fd`, Python calls linkat, which unlike link follows the symlink in /proc.
    os.link(f"/proc/self/fd/{descriptor}", path, src_dir_fd=descriptor)


def try_set_group(descriptor: int, group_id: int) -> None:
    if sys.platform != "win32":
        with suppress(OSError):  # Only a member of `group_id` may assign it.
            os.fchown(descriptor, -1, group_id)


def try_set_mode(descriptor: int, mode: int) -> None:
    if sys.platform != "win32":
        with suppress(OSError):  # FAT and some network shares have one mode for all their files.
            os.fchmod(descriptor, mode)
