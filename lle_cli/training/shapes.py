"""Augment photos with sharp edges between saturated colours.

Most photos were stored with subsampled chroma. A network trained only on them treats every sharp
colour change as noise.
"""

import cv2
import numpy as np
from numpy.random import Generator

from lle_cli.arrays.resize import shrink
from lle_cli.arrays.samples import Floats
from lle_cli.colour import luma, scale


def paint_shapes(photo: Floats, rng: Generator) -> Floats:
    """Return `photo` with random coloured boxes and ellipses, which keep some of its texture."""
    count = int(rng.integers(4, 48))
    # Supersampling lets an edge pass through the middle of a pixel.
    supersampling = int(rng.integers(1, 3))
    labels = np.zeros(supersampling * np.array(photo.shape[:2]), np.uint8)
    tilt = rng.uniform(0, 90) * (rng.random() < 0.6)  # Buildings and print are often upright.
    for label in range(1, count + 1):
        centre = rng.random(2) * labels.shape[::-1]
        size = np.maximum(len(labels) * 0.8 * rng.random(2) ** 1.5, 2 * supersampling)
        if rng.random() < 0.25:
            cv2.ellipse(labels, (centre.tolist(), size.tolist(), rng.uniform(0, 180)), label, -1)
        else:
            angle = tilt if rng.random() < 0.8 else rng.uniform(0, 90)
            corners = cv2.boxPoints((centre.tolist(), size.tolist(), angle))
            cv2.fillConvexPoly(labels, corners.round().astype(np.int32), label)

    # The fourth channel is the opacity; label 0 is transparent.
    colours = np.ones((count + 1, 4), np.float32)
    colours[:, :3] = rng.random((count + 1, 3)) * rng.uniform(0.5, 1, (count + 1, 1))
    colours[0] = 0
    paint = shrink(colours[labels], *photo.shape[:2])
    grey = luma(photo)
    shading = np.asarray(1 + rng.random() ** 2 * (grey - grey.mean()), np.float32)
    painted = scale(paint[..., :3], shading) + (1 - paint[..., 3:]) * photo
    return np.asarray(painted.clip(0, 1), np.float32)
