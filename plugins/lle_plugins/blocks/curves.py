"""Tone curves fitted to the histograms of an image's planes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lle_cli.api import Floats, Frame, Pointwise, Rendering, State, Table
from lle_cli.arrays.samples import Depth, Samples, to_depth
from lle_plugins.blocks.channels import Channel, apply_to_channel, iterate_planes
from lle_plugins.blocks.histograms import apply_lookup_table


@dataclass(frozen=True)
class Curves(State):
    tables: Floats
    """One lookup table per plane, sampled uniformly over 0..1."""


def fit_curves(
    fit: Callable[[Samples], NDArray[Any] | None], image: Frame, channel: Channel, depth: Depth
) -> Rendering[Curves]:
    """Return a rendering that maps each plane through the lookup table that `fit` computes.

    `fit` receives the plane as `depth`-bit integers, and returns None for the identity.
    """
    identity = np.linspace(0, 1, 2 ** int(depth))
    tables = [identity if t is None else t for t in map(fit, iterate_planes(image, channel, depth))]

    def apply_table(plane: Floats, table: Floats) -> Floats:
        # A 16-bit table is dense enough to need no interpolation.
        return (
            apply_lookup_table(table, plane) if depth == "8" else table.take(to_depth(plane, depth))
        )

    def render_curves(pixels: Floats, state: Curves) -> Floats:
        return apply_to_channel(apply_table, pixels, channel, state.tables)

    rendering_type = Table if channel == "rgb" or image.ndim == 2 else Pointwise
    return rendering_type(render_curves, Curves(np.array(tables, np.float32)))
