"""The `lle refine fgs` method."""

from typing import Annotated

import numpy as np

from lle_cli.api import Floats, Illumination, Image, Method, Option, accepts_arrays, hookimpl
from lle_cli.colour import channel_mean
from lle_cli.tiles import map_tiles
from lle_plugins.blocks.channels import map_channels
from lle_plugins.blocks.resolution import compute_size_factor
from lle_plugins.blocks.tridiagonal import factorise_tridiagonal, transpose_plane

_LAMBDA = 900


@accepts_arrays
def fgs(
    light: Illumination,
    *,
    lambda_: Annotated[float | None, Option("-l", at_least=0, at_most=1e9)] = None,
    sigma: Annotated[float, Option("-s", at_least=1e-6, at_most=1e6)] = 0.03,
    rounds: Annotated[int, Option("-n", at_least=1, at_most=10)] = 3,
    guide: Image | None = None,
) -> Illumination:
    """Smooth a map along rows and columns in turn, preserving edges (fast global smoother).

    Parameters
    ----------
    light
        Illumination map to smooth.
    lambda_
        Smoothing strength: about the squared smoothing radius in pixels. Defaults to 900, scaled by
        (longer side / 1000 pixels) for larger images.
    sigma
        Difference between adjacent pixels above which they are treated as an edge.
    rounds
        Number of passes over rows and columns. More passes leave fewer streaks.
    guide
        Grey or colour image whose edges to preserve. Defaults to the map itself.

    Notes
    -----
    The defaults and the strength of each pass are specific to this implementation. OpenCV gives the
    same result in three passes with 24/63 of this lambda and 255 times this sigma.

    References
    ----------
    Min et al., "Fast Global Image Smoothing Based on Weighted Least Squares", TIP 2014.
    """

    def compute_similarity(first: Floats, second: Floats) -> Floats:
        distance = np.sqrt(channel_mean(np.square(first - second)) * (3 if first.ndim == 3 else 1))
        # Clamp the exponent at -40, because denormal weights would slow the solver.
        weights: Floats = np.exp(np.maximum(distance / -sigma, -40))
        return weights

    def compute_edge_weights(guide_image: Floats) -> Floats:
        return (
            map_tiles(compute_similarity, guide_image[:-1], guide_image[1:])
            if len(guide_image) > 1
            else guide_image[:0]
        )

    if lambda_ is None:
        # Linear, not quadratic: edges in a large image span more pixels, so they block less.
        lambda_ = _LAMBDA * compute_size_factor(light)
    guide_image = light if guide is None else guide
    axis_weights = (
        compute_edge_weights(transpose_plane(guide_image)),
        compute_edge_weights(guide_image),
    )

    def smooth_plane(plane: Floats) -> Floats:
        for remaining in reversed(range(rounds)):
            strength = 1.5 * lambda_ * 4**remaining / (4**rounds - 1)
            for weights in axis_weights:
                plane = transpose_plane(plane)
                ones = np.broadcast_to(np.float32(1), plane.shape)
                factorise_tridiagonal(ones, weights, strength).solve_in_place(plane)
        return plane

    return map_channels(smooth_plane, light)


@hookimpl
def lle_method() -> Method:
    return Method(fgs, api=1)
