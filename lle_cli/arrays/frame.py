"""`Frame`: an image that is converted to floats lazily, one region at a time."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from lle_cli.arrays.resize import shrink
from lle_cli.arrays.samples import Depth, Floats, Samples, read_only, to_depth, to_float
from lle_cli.tiles import Window, in_threads, map_tiles, strips


class Capture(NamedTuple):
    """The camera settings of a photo, from its EXIF tags."""

    exposure_time: float
    """In seconds."""
    f_number: float
    iso: float


@dataclass(frozen=True, eq=False)
class Frame:
    """An image or a map of any depth. Indexing its rows and columns returns read-only floats.

    It holds stored samples and a pending pointwise function. So only the region that is read is
    converted to floats, and consecutive pointwise steps take one pass.
    """

    _stored: tuple[Samples, ...]
    _compute: Callable[..., Floats] = to_float
    """Maps the same region of each stored array to that region of the frame."""
    _per_sample: bool = True
    """Whether each sample depends on one stored sample only, so `_compute` can be a table."""
    capture: Capture | None = None
    """None unless the source file has all three tags, with plausible values."""

    @staticmethod
    def of(samples: Samples) -> Frame:
        return Frame((samples,))

    @staticmethod
    def combine_frames(function: Callable[..., Floats], *frames: Frame) -> Frame:
        """Return the frame of the pointwise `function` of `frames`, evaluated when it is read."""

        def compute_region(*parts: Samples) -> Floats:
            remaining_parts = iter(parts)
            floats = [
                frame._compute(*islice(remaining_parts, len(frame._stored))) for frame in frames
            ]
            return function(*map(read_only, floats))

        return Frame(
            tuple(array for frame in frames for array in frame._stored), compute_region, False
        )

    @cached_property
    def shape(self) -> tuple[int, ...]:
        first = self._stored[0].shape
        return first if self._per_sample else (*first[:2], *self[:1, :1].shape[2:])

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def is_integer(self) -> bool:
        """Whether the frame is 8 or 16-bit samples as stored, and so lies within 0..1."""
        return self._compute is to_float and self._stored[0].dtype.kind == "u"

    def get_samples(self) -> Samples:
        """Return all of the frame as its stored integers, or else as floats."""
        return self._stored[0] if self.is_integer else self.floats()

    def __getitem__(self, rows_and_columns: Any) -> Floats:
        """Return the floats selected by slices, or by the index arrays of `np.ix_`."""
        return read_only(
            self._compute(*(_select_region(array, rows_and_columns) for array in self._stored))
        )

    def crop(self, window: Window) -> Frame:
        return replace(self, _stored=tuple(array[window] for array in self._stored))

    def with_window(self, window: Window, inside: Frame) -> Frame:
        """Return this frame with `window` replaced by the frame `inside`."""
        if inside.shape == self.shape:
            return inside
        samples = np.array(self.floats())
        samples[window] = inside.floats()
        return Frame.of(samples)

    def map(self, function: Callable[[Floats], Floats]) -> Frame:
        """Return the frame of a pointwise `function` of this one, such as its luma."""
        return Frame.combine_frames(function, self)

    def with_context(self, create_context: Callable[[], AbstractContextManager[object]]) -> Frame:
        """Return this frame, with its deferred work running within `create_context()`."""

        def compute_region(*parts: Samples) -> Floats:
            with create_context():
                return self._compute(*parts)

        return replace(self, _compute=compute_region)

    def map_samples(self, curve: Callable[[Floats], Floats]) -> Frame:
        """As `map`, for a per-sample `curve`. Integer samples use a lookup table."""
        if (levels := self._compute_level_table()) is None:
            return self.map(curve)
        return Frame(self._stored, _make_lookup(curve(read_only(levels))))

    def at_depth(self, depth: Depth) -> Samples:
        """Return the full frame at `depth`, rounded and clipped, and not copied if stored so."""
        if self._compute is to_float:
            return np.ascontiguousarray(to_depth(self._stored[0], depth))
        if (levels := self._compute_level_table()) is not None:
            return map_tiles(_make_lookup(to_depth(levels, depth)), *self._stored)
        return map_tiles(lambda *parts: to_depth(self._compute(*parts), depth), *self._stored)

    def floats(self) -> Floats:
        """Return the full frame as read-only float32."""
        return read_only(self.at_depth("float"))

    def shrink(self, rows: int, columns: int) -> Floats:
        """Return the frame resized to `rows` and `columns` by area averaging."""
        if rows > self.shape[0] or columns > self.shape[1]:  # OpenCV then interpolates both axes.
            return shrink(self.floats(), rows, columns)

        def shrink_columns(window: Window) -> Floats:
            strip = self[window]
            return shrink(strip, len(strip), columns)

        shrunk_strips = in_threads(shrink_columns, [strip.core for strip in strips(self.shape)])
        return shrink(np.concatenate(shrunk_strips), rows, columns)

    def _compute_level_table(self) -> Floats | None:
        """Return the value of each stored level as a one-row image, or None if no table applies."""
        stored = self._stored[0]
        if not self._per_sample or stored.dtype.kind == "f":
            return None
        levels = np.arange(np.iinfo(stored.dtype).max + 1, dtype=stored.dtype)[None]
        return self._compute(levels if stored.ndim == 2 else np.dstack([levels] * 3))


def _select_region(array: Samples, index: Any) -> Samples:
    match index:
        case (np.ndarray(shape=(_, 1)) as rows, np.ndarray(shape=(1, _)) as columns):
            # One axis at a time, the more selective first, which is three times as fast.
            if rows.size / array.shape[0] <= columns.size / array.shape[1]:
                part: Samples = array[rows[:, 0]].take(columns[0], 1)
            else:
                part = array.take(columns[0], 1)[rows[:, 0]]
        case _:
            part = array[index]
    return part


def _make_lookup(row: Samples) -> Callable[[Samples], Samples]:
    """Return the function that maps each level to its entry in `row`, per channel."""
    first, *others = tables = np.ascontiguousarray(np.atleast_3d(row)[0].T)
    if all(np.array_equal(first, other) for other in others):
        return _make_byte_lookup(first) if first.nbytes == 256 else partial(first.take, mode="wrap")
    return lambda levels: np.stack([t.take(levels[..., c]) for c, t in enumerate(tables)], -1)


def _make_byte_lookup(table: Samples) -> Callable[[Samples], Samples]:
    """Return a lookup for an 8-bit `table` that maps two samples at once, at twice the speed."""
    wide = table.astype(np.uint16)
    pairs = np.ravel(wide[:, None] << 8 | wide)

    def look_up(levels: Samples) -> Samples:
        if levels.size % 2:
            return table.take(levels)
        sample_pairs = levels.ravel().view(np.uint16)
        return pairs.take(sample_pairs, mode="wrap").view(np.uint8).reshape(levels.shape)

    return look_up
