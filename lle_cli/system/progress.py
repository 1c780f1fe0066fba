"""Progress bars."""

import threading

from tqdm import tqdm

__all__ = ["tqdm"]

# Its own lock is a named semaphore, which starts a tracking process that complains after a signal.
tqdm.set_lock(threading.RLock())
