"""The size of the current job, from which the network runtime decides whether to start a GPU."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_job_pixel_count = ContextVar("job_pixel_count", default=math.inf)


@contextmanager
def declare_job_size(pixel_count: float) -> Iterator[None]:
    """Set the pixel count of the whole job within this context. By default it is unbounded."""
    token = _job_pixel_count.set(pixel_count)
    try:
        yield
    finally:
        _job_pixel_count.reset(token)


def get_job_size() -> float:
    return _job_pixel_count.get()
