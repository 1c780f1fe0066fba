"""A loaded network, and tiled inference on an image of any size."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from lle_cli.arrays.frame import Frame
from lle_cli.arrays.rendering import Local, Place, State
from lle_cli.arrays.samples import Depth, Floats, Samples
from lle_cli.colour import as_rgb, channel_mean
from lle_cli.networks.devices import RUNTIMES, DeviceHandle
from lle_cli.networks.enlarged import Enlarged
from lle_cli.tiles import Tile, Window, assemble, even_tiles

_DEVICE_TILE_SIZE = 6144

Arrays = Mapping[str, NDArray[Any]]
Context = Floats | Enlarged
"""An additional argument of a part, computed once per image.

A vector is passed as the channels of one pixel, and `Enlarged` maps at the size of the tile.
"""


@dataclass(frozen=True, kw_only=True)
class Tiling:
    """The tile geometry and the input range that a network requires."""

    halo: int = 0
    """The radius of the receptive field. With this overlap, tiles leave no seams."""
    tile: int = 256
    """The tile size on the CPU. Smaller tiles fit the cache; larger ones overlap less."""
    multiple: int = 1
    """The image is mirrored at the bottom and the right to multiples of this."""
    span: tuple[float, float] = (0, 1)
    """The input range of the network. A float image is clipped to it."""


class Backend(Protocol):
    """A network loaded in one inference engine."""

    @property
    def tensors(self) -> Arrays: ...

    def run(self, part: str, *arrays: Floats) -> Floats: ...


@runtime_checkable
class FrameBackend(Protocol):
    """An engine that has the module itself, and not only graphs of its parts."""

    def render_samples(self, name: str, samples: Samples, depth: Depth, *arrays: Floats) -> Samples:
        """Call the method `name` on `samples`, which are converted on the device, in and out."""


@dataclass(frozen=True)
class Model:
    """A loaded network. A `part` is a method of its `Net`, and always gets RGB."""

    backend: DeviceHandle[Backend]
    tiling: Tiling

    @property
    def tensors(self) -> Arrays:
        """The weights, by their names in the module."""
        return self.backend.run_on_device(lambda backend: backend.tensors)

    def with_tiling(self, **changes: Any) -> Self:
        return replace(self, tiling=replace(self.tiling, **changes))

    def run(self, part: str, *arrays: Floats) -> Floats:
        """Call `part` once on `arrays` of rows × columns × channels, without tiling."""
        return self.backend.run_on_device(lambda backend: backend.run(part, *arrays))

    def rendering[S: State](
        self, part: str, state: S, context: Callable[[S], list[Context]] = lambda state: []
    ) -> Local[S]:
        """Return the rendering that runs `part`, with the arguments `context(state)`."""
        return self.local(
            lambda pixels, state, location: self.image_tile(
                part, pixels, location, *context(state)
            ),
            state,
        )

    def local[S: State](
        self, render: Callable[[Floats, S, Place], Floats], state: S, window: Window | None = None
    ) -> Local[S]:
        """Return a rendering with this network's tiling, for a custom `render` function."""
        halo, multiple = self.tiling.halo, self.tiling.multiple
        return Local(
            render, state, window=window, halo=halo, tile=self._tile_size, multiple=multiple
        )

    def make_accelerator[S: State](
        self, name: str, context: Callable[[S], list[Floats]]
    ) -> Callable[[Frame, S, Depth], Samples | None] | None:
        """Return a `Local.accelerator` that keeps a frame on the device, or None without torch.

        The module's method `name` does all of the rendering. It gets the image, a vector of its top
        row and left column within the frame and the frame's size, and the `context` arrays. Only
        a frame that is larger than `_DEVICE_TILE_SIZE` is divided.
        """

        def render_frame(backend: Backend, frame: Frame, state: S, depth: Depth) -> Samples | None:
            if not isinstance(backend, FrameBackend):
                return None
            arrays = context(state)

            def render_tile(tile: Tile) -> Samples:
                geometry = np.array(
                    [[[*(s.start for s in tile.padded), *frame.shape[:2]]]], np.float32
                )
                samples = frame.crop(tile.padded).get_samples()
                return backend.render_samples(name, samples, depth, geometry, *arrays)

            tiles = even_tiles(
                frame.shape, _DEVICE_TILE_SIZE, self.tiling.halo, self.tiling.multiple
            )
            return assemble(render_tile, tiles, threaded=False)

        if not self.backend.run_on_device(lambda backend: isinstance(backend, FrameBackend)):
            return None
        return lambda *arguments: self.backend.run_on_device(
            lambda backend: render_frame(backend, *arguments)
        )

    def image_tile(self, part: str, pixels: Floats, location: Place, *context: Context) -> Floats:
        """As `maps_tile`, for a part that returns an image. Grey `pixels` give a grey result."""
        return _match_channels(pixels, self.maps_tile(part, pixels, location, *context))

    def image(self, part: str, image: Floats, *context: Context, **tiling: Any) -> Floats:
        """As `maps`, for a part that returns an image. A grey `image` gives a grey result."""
        return _match_channels(image, self.maps(part, image, *context, **tiling))

    def maps(self, part: str, image: Floats | Frame, *context: Context, **tiling: Any) -> Floats:
        """Run a size-preserving `part` on `image` in tiles. `tiling` overrides `Tiling` fields."""
        model = self.with_tiling(**tiling)

        def run_tile(tile: Tile) -> Floats:
            location = Place(tile.padded, image.shape)
            return model.maps_tile(part, image[tile.padded], location, *context)

        halo, multiple = model.tiling.halo, model.tiling.multiple
        return assemble(run_tile, even_tiles(image.shape, model._tile_size, halo, multiple))

    @property
    def _tile_size(self) -> int:
        return max(self.tiling.tile, RUNTIMES[self.backend.device].min_tile_size)

    def maps_tile(self, part: str, pixels: Floats, location: Place, *context: Context) -> Floats:
        """Run `part` on the tile `pixels` at `location`, and return all of its channels."""
        multiple = self.tiling.multiple
        padded = pad_to_multiple(as_rgb(pixels.clip(*self.tiling.span)), multiple)
        context_arrays = (
            pad_to_multiple(item.cut(*location), multiple // item.stride)
            if isinstance(item, Enlarged)
            else item.reshape(1, 1, -1)
            for item in context
        )
        return self.run(part, padded, *context_arrays)[: len(pixels), : pixels.shape[1]]


def pad_to_multiple(array: Floats, multiple: int) -> Floats:
    """Return `array`, mirror-padded at the bottom and the right to multiples of `multiple`."""
    padding = [(0, -length % multiple) for length in array.shape[:2]]
    return np.pad(array, [*padding, (0, 0)], "reflect") if np.any(padding) else array


def _match_channels(image: Floats, result: Floats) -> Floats:
    return result if image.ndim == 3 else channel_mean(result)
