"""Overlap decoding and encoding with processing, through bounded queues."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from queue import SimpleQueue
from threading import Event, Semaphore, Thread

_QUEUE_SIZE = 2


def read_ahead[T](items: Iterable[T]) -> Generator[T]:
    """Yield `items`, prefetched on a thread that is a daemon because a pipe may block for ever."""
    queue: SimpleQueue[tuple[T] | Exception | None] = SimpleQueue()
    free_slots, closed = Semaphore(_QUEUE_SIZE), Event()

    def produce_items() -> None:
        try:
            for item in items:
                queue.put((item,))
                free_slots.acquire()
                if closed.is_set():
                    break
            queue.put(None)
        except Exception as error:
            queue.put(error)

    thread = Thread(target=produce_items, daemon=True)
    thread.start()
    try:
        while (entry := queue.get()) is not None:
            if isinstance(entry, Exception):
                raise entry
            free_slots.release()
            yield entry[0]
    finally:
        closed.set()
        free_slots.release()
        thread.join(timeout=1)


def read_newest[T](items: Iterable[T]) -> Generator[T]:
    """Read `items` on a daemon thread as they come, and yield only the newest at each request."""
    newest: deque[T] = deque(maxlen=1)
    errors: list[Exception] = []
    updated, finished = Event(), Event()

    def produce_items() -> None:
        try:
            for item in items:
                newest.append(item)
                updated.set()
                if finished.is_set():
                    break
        except Exception as error:
            errors.append(error)
        finished.set()
        updated.set()

    thread = Thread(target=produce_items, daemon=True)
    thread.start()
    try:
        while not finished.is_set() or newest:
            if newest:
                yield newest.pop()
            else:
                updated.wait()
                updated.clear()
        if errors:
            raise errors[0]
    finally:
        finished.set()
        thread.join(timeout=1)


@contextmanager
def write_behind() -> Iterator[Callable[[Callable[[], None]], None]]:
    """Yield a function that runs jobs in order on one worker thread, and re-raises their errors."""
    pending: deque[Future[None]] = deque()

    def submit_job(job: Callable[[], None]) -> None:
        pending.append(pool.submit(job))
        while pending and (len(pending) > _QUEUE_SIZE or pending[0].done()):
            pending.popleft().result()

    with ThreadPoolExecutor(1) as pool:
        yield submit_job
        for job in pending:
            job.result()
