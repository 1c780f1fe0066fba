"""Redirect the prints of plugins, because standard output carries the result."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from threading import Lock

_lock, _redirection = Lock(), ExitStack()
_active_count = 0


@contextmanager
def redirect_stdout_to_stderr() -> Iterator[None]:
    """Redirect `sys.stdout` to `sys.stderr` while any thread is in this context.

    A plain `redirect_stdout` restores the wrong stream if threads exit out of order.
    """
    global _active_count
    with _lock:
        if not _active_count:
            _redirection.enter_context(redirect_stdout(sys.stderr))
        _active_count += 1
    try:
        yield
    finally:
        with _lock:
            _active_count -= 1
            if not _active_count:
                _redirection.close()
