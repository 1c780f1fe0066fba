"""Solve the screened Poisson equation on a pixel grid with the discrete cosine transform."""

import numpy as np

from lle_cli.api import Floats
from lle_cli.tiles import strips, thread_count


def solve_screened_poisson(data_weight: float, smoothness: float, b: Floats) -> Floats:
    """Return the x for which (data_weight + smoothness DᵀD) x = b, and overwrite `b`.

    D is `compute_gradient`, and DᵀD is diagonal in the cosine basis.
    """
    from scipy import fft  # Slow to import, but OpenCV's DCT requires even dimensions.

    row_eigenvalues, column_eigenvalues = (
        (smoothness * (2 - 2 * np.cos(np.pi * np.arange(n) / n))).astype(np.float32)
        for n in b.shape
    )
    row_eigenvalues += data_weight
    coefficients = fft.dctn(b, overwrite_x=True, workers=thread_count())
    for strip in strips(b.shape):
        coefficients[strip.core] /= row_eigenvalues[strip.core[0], None] + column_eigenvalues
    x: Floats = fft.idctn(coefficients, overwrite_x=True, workers=thread_count())
    return x
