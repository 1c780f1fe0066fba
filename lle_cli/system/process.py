"""Start and end an lle process: signal handlers, standard streams and library thread counts."""

import atexit
import os
import signal
import sys
import time
import warnings
from contextlib import suppress
from typing import TYPE_CHECKING, NoReturn

from lle_cli.errors import UsageError
from lle_cli.system import posix
from lle_cli.system.atomic import remove_temporary_files
from lle_cli.system.limits import get_core_count

if TYPE_CHECKING:
    from subprocess import Popen

child_processes: set[Popen[bytes]] = set()
"""The children that `exit_by_signal` stops, so that none writes a file after this process."""
_CHILD_TIMEOUT_SECONDS = 1


def thread_count() -> int:
    """Return `LLE_THREADS` if it is set, or else the number of available cores."""
    if setting := os.environ.get("LLE_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise UsageError(f"LLE_THREADS must be an integer from 1, not {setting!r}")
        return int(setting)
    return get_core_count()


def initialise_process() -> None:
    """Set up signals, streams and thread counts. Call this before importing NumPy or a plugin."""
    for signal_number in posix.TERMINATING_SIGNALS:
        if signal.getsignal(signal_number) != signal.SIG_IGN:  # nohup sets SIG_IGN.
            signal.signal(signal_number, exit_by_signal)

    _fill_closed_streams()
    # Write the result to a duplicate of descriptor 1, and send C libraries' prints to stderr.
    encoding = sys.stdout.encoding if sys.stdout else None
    sys.stdout = os.fdopen(os.dup(1), "w", encoding=encoding, errors="surrogateescape")
    os.dup2(2, 1)

    # Results are checked for finiteness, so NumPy's floating-point warnings are redundant.
    warnings.simplefilter("ignore", RuntimeWarning)
    # The matrix products are small, and starting OpenBLAS's thread pool costs every stage 45 ms.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    os.environ["OPENCV_FOR_THREADS_NUM"] = os.environ["OMP_NUM_THREADS"] = str(thread_count())
    # Spin-waiting OpenMP threads make training many times slower on a busy machine.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def _fill_closed_streams() -> None:
    """Open the null device for each closed standard stream, so that no file gets its descriptor."""
    # Standard output is opened for reading, so that writing a result to it still fails.
    for stream, flags in (
        (sys.stdin, os.O_RDONLY),
        (sys.stdout, os.O_RDONLY),
        (sys.stderr, os.O_WRONLY),
    ):
        if stream is None:
            os.set_inheritable(os.open(os.devnull, flags), True)
    sys.stderr = sys.stderr or os.fdopen(2, "w", errors="backslashreplace")


def exit_without_teardown(status: int) -> NoReturn:
    """Join threads, run `atexit` handlers and exit with `status`, without finalising objects."""

    def skip_teardown() -> None:
        atexit.unregister(skip_teardown)
        atexit._run_exitfuncs()
        for stream in filter(None, (sys.__stdout__, sys.stderr)):
            with suppress(OSError, ValueError):
                stream.flush()
        os._exit(status)

    atexit.register(skip_teardown)  # The last handler to be registered runs first.
    sys.exit(status)


def exit_by_signal(signal_number: int, frame: object = None) -> None:
    """Clean up, then terminate by `signal_number`, so that a calling shell or make also stops."""
    _stop_child_processes()
    remove_temporary_files()
    signal.signal(signal_number, signal.SIG_DFL)
    signal.raise_signal(signal_number)


def _stop_child_processes() -> None:
    if not (children := child_processes.copy()):
        return
    from subprocess import TimeoutExpired

    for child in children:
        child.terminate()  # Its handler removes its temporary files.
    deadline = time.monotonic() + _CHILD_TIMEOUT_SECONDS
    for child in children:
        with suppress(TimeoutExpired):
            child.wait(max(deadline - time.monotonic(), 0))
        child.kill()  # A long native call delays the handler.
