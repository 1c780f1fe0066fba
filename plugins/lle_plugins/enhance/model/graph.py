"""`enhance` and `denoise cnn`, each as one graph for `lle export`.

All decisions and all arithmetic on pixels are `Enhance`'s own. This module only samples the image
for them, as `analysis` does with a `Frame`. Sizes are symbols, so the content inside a border is
moved to the corner of a tensor of the image's size, and its `extent` goes with it.
"""

import torch
from torch import Tensor
from torch.nn import functional

from lle_cli.networks.whole import Graph, shrink
from lle_plugins.enhance.model import Enhance
from lle_plugins.enhance.model.borders import find_bars
from lle_plugins.enhance.model.plan import detect_grey
from lle_plugins.enhance.network import LINE_SAMPLE_COUNT, PATCH, PATCHES, PREVIEW, VIEW
from lle_plugins.enhance.state import MAP_COUNT, encode_controls


def build_enhance_graph(
    net: Enhance,
    *,
    scene: str,
    exposure: float,
    strength: float,
    shadows: float | None,
    white_balance: float | None,
    denoise: float,
) -> Graph:
    controls = (
        encode_controls(
            scene,
            strength=strength,
            exposure=exposure,
            shadows=shadows,
            white_balance=white_balance,
            denoise=denoise,
            camera_ev=None,
        )
        .ravel()
        .tolist()
    )

    def run(image: Tensor) -> Tensor:
        content, origin, extent = _crop_borders(image)
        preview, patches, noise = _sample_image(net, content, extent)
        plan = net.plan(preview, patches, noise, torch.tensor(controls).view(1, -1, 1, 1))
        arguments = [plan[:, :MAP_COUNT], plan[:, MAP_COUNT:, :1, :1]]
        if denoise:
            rows, columns = (
                net.stripes(_sample_lines(content.detach(), extent, axis), noise, extent[axis])
                for axis in (0, 1)
            )
            arguments += [noise, rows, columns.mT]
        result = net.render(content, functional.pad(extent.float(), (2, 0)), *arguments)
        for axis in (0, 1):
            indices = torch.arange(image.shape[2 + axis]) - origin[axis]
            result = result.index_select(2 + axis, indices.clamp(min=0))
        rows, columns = (
            _mask_span(image.shape[2 + axis], origin[axis], extent[axis]) for axis in (0, 1)
        )
        return torch.where(rows[:, None] & columns, result, image)

    return Graph(run)


def build_cnn_graph(net: Enhance, *, strength: float) -> Graph:
    def run(image: Tensor) -> Tensor:
        extent = _get_size(image)
        preview, patches, noise = _sample_image(net, image, extent)
        maps = torch.cat([strength * noise, torch.ones_like(noise)], 1)
        settings = functional.pad(detect_grey(preview, patches)[None], (1, 0)).view(1, 2, 1, 1)
        return net.denoise_image(image, functional.pad(extent.float(), (2, 0)), maps, settings)

    return Graph(run)


def _get_size(image: Tensor) -> Tensor:
    return torch.stack(
        [torch.scalar_tensor(length, dtype=torch.int64) for length in image.shape[2:]]
    )


def _mask_span(length: int, start: Tensor, extent: Tensor) -> Tensor:
    indices = torch.arange(length)
    return (indices >= start) & (indices < start + extent)


def _crop_borders(image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the content, mirrored to fill the size of `image`, with its origin and extent."""
    origin, extent = torch.zeros(2, dtype=torch.int64), _get_size(image)
    for axis in (0, 1, 0, 1):
        first, last = find_bars(_sample_lines(image, extent, axis, origin), extent[axis]).unbind()
        selector = torch.tensor([1 - axis, axis])
        origin, extent = origin + first * selector, extent - (first + last) * selector
    for axis in (0, 1):
        last = extent[axis] - 1
        folded = torch.arange(image.shape[2 + axis]) % (2 * last).clamp(min=1)
        image = image.index_select(2 + axis, origin[axis] + last - (last - folded).abs())
    return image, origin, extent


def _sample_lines(image: Tensor, extent: Tensor, axis: int, origin: Tensor | None = None) -> Tensor:
    origin = 0 * extent if origin is None else origin
    sparse = (2 * torch.arange(LINE_SAMPLE_COUNT) + 1) * extent[1 - axis] // (2 * LINE_SAMPLE_COUNT)
    dense = torch.arange(image.shape[2 + axis]).minimum(extent[axis] - 1)
    lines = image.index_select(3 - axis, origin[1 - axis] + sparse).index_select(
        2 + axis, origin[axis] + dense
    )
    return lines.mT if axis else lines


def _sample_image(net: Enhance, image: Tensor, extent: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    # The statistics have roots and logarithms whose derivatives are infinite at black.
    patches = image.detach()
    preview = shrink(patches, PREVIEW, extent)
    for axis in (0, 1):
        patches = patches.index_select(2 + axis, _get_patch_indices(extent[axis]))
    return preview, patches, net.noise(functional.avg_pool2d(preview, PREVIEW // VIEW), patches)


def _get_patch_indices(length: Tensor) -> Tensor:
    """Return evenly spaced patches of a long axis, or all of a short one and its mirror images."""
    indices = torch.arange(PATCHES)
    centres = (2 * (indices // PATCH) + 1) * length // (2 * PATCHES // PATCH)
    folded = indices % (2 * length)
    mirrored = folded.minimum(2 * length - 1 - folded)
    return torch.where(length > PATCHES, centres - PATCH // 2 + indices % PATCH, mirrored)
