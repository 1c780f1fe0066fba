"""Process a large array in tiles, on all available threads.

A tile that fits the CPU cache is several times faster than whole-image temporaries, and bounds
memory use.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar, copy_context
from threading import Lock
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lle_cli.system.process import thread_count as thread_count  # Re-exported as public API.

Window = tuple[slice, slice]

STRIP_PIXELS = 3 << 16
"""Smaller strips would fit a lower cache level, but their threads would mostly wait for the GIL."""

# glibc hands freed blocks back to the system, so each temporary of each tile would be paged in
# again. After freeing one block of this size, it keeps all smaller ones. See mallopt(3).
np.empty(31 << 20, np.uint8)


_thread_budget: ContextVar[int | None] = ContextVar("thread_budget", default=None)
"""The thread count available to a nested `in_threads` call within one work item."""


def in_threads[T, R](work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Return `work(item)` for each of `items`, in order, computed on a thread pool.

    It is faster than a loop only if `work` releases the GIL.
    """
    available_count = 1 if len(items) < 2 else _thread_budget.get() or thread_count()
    if (worker_count := min(available_count, len(items))) < 2:
        return [work(item) for item in items]
    pending = deque(enumerate(items))
    results: dict[int, R] = {}

    # A future per item would wake the calling thread each time, to contend for the GIL.
    def process_pending() -> None:
        _thread_budget.set(available_count // worker_count)
        try:
            for index, item in _drain_queue(pending):
                results[index] = work(item)
        finally:
            pending.clear()  # After a failure, the other threads start nothing new.

    with ThreadPoolExecutor(worker_count - 1) as pool:
        # A new thread would start with an empty context.
        futures = [
            pool.submit(copy_context().run, process_pending) for _ in range(worker_count - 1)
        ]
        copy_context().run(process_pending)
        for future in futures:
            future.result()
    return [results[index] for index in range(len(items))]


def _drain_queue[T](queue: deque[T]) -> Iterator[T]:
    with suppress(IndexError):
        while True:
            yield queue.popleft()


class Tile(NamedTuple):
    """A rectangular region of an image."""

    core: Window
    """The pixels that this tile contributes to the result."""
    padded: Window
    """The core with its halo, clipped to the image."""

    @property
    def crop(self) -> Window:
        """The window of `core`, relative to `padded`."""
        rows, columns = (
            slice(core.start - padded.start, core.stop - padded.start)
            for core, padded in zip(self.core, self.padded, strict=True)
        )
        return rows, columns


def tiles(shape: Sequence[int], size: tuple[int, int], halo: int = 0) -> list[Tile]:
    """Return tiles that cover `shape`, with cores of at most `size` rows and columns."""

    def list_spans(length: int, step: int) -> list[tuple[slice, slice]]:
        return [
            (
                slice(start, min(start + step, length)),
                slice(max(start - halo, 0), min(start + step + halo, length)),
            )
            for start in range(0, length, step)
        ]

    return [
        Tile((rows, columns), (padded_rows, padded_columns))
        for rows, padded_rows in list_spans(shape[0], size[0])
        for columns, padded_columns in list_spans(shape[1], size[1])
    ]


def strips(shape: Sequence[int], multiple: int = 1) -> list[Tile]:
    """Return cache-sized, full-width tiles that cover `shape`, with a `multiple` of rows each."""
    rows = _compute_even_step(shape[0], max(STRIP_PIXELS // shape[1], 1))
    return tiles(shape, (rows + -rows % multiple, shape[1]))


def local_tiles(shape: Sequence[int], halo: int) -> list[Tile]:
    """Return tiles that cover `shape`, for a filter with a radius of `halo` pixels."""
    if not halo:
        return strips(shape)
    tile_size = max(320, min(8 * halo, 768), halo)  # Bounds both the overlap and the memory.
    return tiles(
        shape,
        (_compute_even_step(shape[0], tile_size), _compute_even_step(shape[1], 2 * tile_size)),
        halo,
    )


def _compute_even_step(length: int, target_step: int) -> int:
    """Return a step near `target_step` that divides `length` without a narrow last tile."""
    return max(math.ceil(length / max(round(length / target_step), 1)), 1)


def even_tiles(
    shape: Sequence[int], tile_size: int, halo: int = 0, multiple: int = 1
) -> list[Tile]:
    """Return tiles that cover `shape`, with near-equal cores of up to `tile_size` pixels.

    Cores and halos start at a `multiple`.
    """

    def round_up(length: int) -> int:
        return length + -length % multiple

    rows, columns = (round_up(math.ceil(n / math.ceil(n / tile_size))) for n in shape[:2])
    return tiles(shape, (rows, columns), round_up(halo))


def assemble(
    work: Callable[[Tile], NDArray[Any]],
    pieces: Sequence[Tile],
    *,
    order: Literal["C", "K"] = "C",
    threaded: bool = True,
    out: NDArray[Any] | None = None,
) -> NDArray[Any]:
    """Return the cores of `work(tile)` for all `pieces` as one array.

    With `order` "K", the array has the memory layout of the results.
    """
    if len(pieces) == 1 and out is None:
        return work(pieces[0])
    rows, columns = pieces[-1].core
    result = out
    allocation_lock = Lock()

    def write_tile(tile: Tile) -> None:
        nonlocal result
        core = work(tile)[tile.crop]
        with allocation_lock:  # The channel count is unknown until the first result exists.
            if result is None:
                result = np.empty_like(
                    core, order=order, shape=(rows.stop, columns.stop, *core.shape[2:])
                )
        result[tile.core] = core

    if threaded:
        in_threads(write_tile, pieces)
    else:
        for tile in pieces:
            write_tile(tile)
    assert result is not None
    return result


def map_tiles(
    function: Callable[..., NDArray[Any]], *arrays: NDArray[Any], halo: int = 0
) -> NDArray[Any]:
    """Return `function(*arrays)`, computed in tiles. `halo` is the radius of `function`."""
    pieces = local_tiles(arrays[0].shape, halo)
    return assemble(lambda tile: function(*(array[tile.padded] for array in arrays)), pieces)
