"""The result of an analysis: a small state, and the function that renders an image from it."""

from abc import ABC, abstractmethod
from annotationlib import Format
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import cache, partial
from numbers import Real
from typing import NamedTuple, Self, get_origin, get_type_hints

import numpy as np

from lle_cli.arrays.frame import Frame
from lle_cli.arrays.samples import Depth, Floats, Samples, to_depth
from lle_cli.errors import DataError
from lle_cli.tiles import Tile, Window, assemble, even_tiles, local_tiles

type Unblended[T] = T
"""Marks a field of a `State` that is valid only for its own image, such as a map of it."""


@dataclass(frozen=True)
class State:
    """The parameters that an analysis estimated. Subclass it as a frozen dataclass.

    Fields are floats, and small arrays whose shape is the same for every frame of a clip.
    """

    @property
    def is_identity(self) -> bool:
        """Whether rendering would change nothing. If so, it is skipped."""
        return False

    def summary(self) -> Mapping[str, float | str]:
        """Return the values that a report shows. By default, these are the scalar fields."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: float(value) for name, value in values.items() if isinstance(value, Real)}

    @classmethod
    @cache
    def list_unblended_fields(cls) -> frozenset[str]:
        """Return the names of the `Unblended` fields."""
        hints = get_type_hints(cls, format=Format.FORWARDREF).items()
        return frozenset(name for name, hint in hints if get_origin(hint) is Unblended)

    def blend(self, states: Sequence[Self], weights: Sequence[float]) -> Self:
        """Return the mean of `states` by `weights`, with the `Unblended` fields of this state."""
        fractions = [float(weight / sum(weights)) for weight in weights]
        means = {}
        for name in (field.name for field in fields(self)):
            if name not in self.list_unblended_fields():
                # As a sum of differences, the mean of equal values is exactly that value.
                own_value = getattr(self, name)
                differences = (getattr(state, name) - own_value for state in states)
                means[name] = own_value + sum(
                    s * c for s, c in zip(fractions, differences, strict=True)
                )
        return replace(self, **means)

    def adopt_tone(self, reference: Self) -> Self:
        """Return the state for this image with the tone that was decided for another one.

        By default, that is `reference` with the `Unblended` fields of this state. Override it if a
        blended field depends on the layout of the image.
        """
        names = [
            field.name for field in fields(self) if field.name not in self.list_unblended_fields()
        ]
        values = {name: getattr(reference, name) for name in names}
        if any(np.shape(values[name]) != np.shape(getattr(self, name)) for name in names):
            raise DataError("does not match the --tone-from image; both must be grey, or both RGB")
        return replace(self, **values)


class Place(NamedTuple):
    """The position of a tile in the image that is rendered."""

    window: Window
    """The rows and columns of the tile, including its halo."""
    shape: tuple[int, ...]
    """The shape of the image, or of the rendering's `window` if it has one."""


@dataclass(frozen=True)
class Rendering[S: State](ABC):
    """A `state` with the `render` function that applies it.

    `render` must read all estimated values from its state argument, which may be a blend. It runs
    on several threads, and returns floats of the shape of its input.
    """

    render: Callable[..., Floats]
    state: S
    _: KW_ONLY
    window: Window | None = None
    """The region to render. Pixels outside it are unchanged."""

    def apply(self, frame: Frame, depth: Depth = "float") -> Frame:
        """Return the rendered `frame`. A result that cannot be lazy is stored at `depth`."""
        if self.state.is_identity:
            return frame
        if self.window is None or frame.crop(self.window).shape == frame.shape:
            return self._render_frame(frame, depth)
        samples = np.array(frame.at_depth(depth))
        self._render_into(samples[self.window], frame.crop(self.window), depth)
        return Frame.of(samples)

    @abstractmethod
    def _render_frame(self, frame: Frame, depth: Depth) -> Frame: ...

    def _render_into(self, out: Samples, frame: Frame, depth: Depth) -> None:
        out[...] = self._render_frame(frame, depth).at_depth(depth)


@dataclass(frozen=True)
class Table[S: State](Rendering[S]):
    """`render(pixels, state)` is per-sample. For integers, it runs once on all levels."""

    render: Callable[[Floats, S], Floats]

    def _render_frame(self, frame: Frame, depth: Depth) -> Frame:
        return frame.map_samples(lambda pixels: self.render(pixels, self.state))


@dataclass(frozen=True)
class Pointwise[S: State](Rendering[S]):
    """`render(pixels, state)` is per-pixel."""

    render: Callable[[Floats, S], Floats]

    def _render_frame(self, frame: Frame, depth: Depth) -> Frame:
        return frame.map(lambda pixels: self.render(pixels, self.state))


@dataclass(frozen=True)
class Local[S: State](Rendering[S]):
    """`render(pixels, state, place)` depends on a pixel's neighbours or on its position."""

    render: Callable[[Floats, S, Place], Floats]
    _: KW_ONLY
    halo: int = 0
    """The radius of `render` in pixels. Tiles overlap by this, except at the image border."""
    tile: int | None = None
    """The maximum tile size without the halo. By default, tiles fit the CPU cache."""
    multiple: int = 1
    """Tiles start at multiples of this. Those at the bottom and the right may have any size."""
    accelerator: Callable[[Frame, S, Depth], Samples | None] | None = None
    """Renders the whole frame on a device instead of the tiles, unless it returns None."""

    def _render_frame(self, frame: Frame, depth: Depth) -> Frame:
        return Frame.of(self._render_tiles(frame, depth))

    def _render_into(self, out: Samples, frame: Frame, depth: Depth) -> None:
        self._render_tiles(frame, depth, out)

    def _render_tiles(self, frame: Frame, depth: Depth, out: Samples | None = None) -> Samples:
        if self.accelerator and (samples := self.accelerator(frame, self.state, depth)) is not None:
            if out is not None:
                out[...] = samples
            return samples
        render_tile = partial(self._render_tile, frame, depth=depth)
        return assemble(render_tile, self.get_tiles(frame.shape), out=out)

    def get_tiles(self, shape: tuple[int, ...]) -> list[Tile]:
        if self.tile or self.multiple > 1:
            return even_tiles(shape, self.tile or 256, self.halo, self.multiple)
        return local_tiles(shape, self.halo)

    def _render_tile(self, frame: Frame, tile: Tile, depth: Depth) -> Samples:
        location = Place(tile.padded, frame.shape)
        return to_depth(self.render(frame[tile.padded], self.state, location), depth)
