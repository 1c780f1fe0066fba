"""Find the tone curve parameter that minimises the exposure loss."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from lle_cli.api import Floats, Frame, Option
from lle_cli.arrays.resize import sample_patches
from lle_cli.arrays.samples import to_depth
from lle_cli.tiles import Tile, in_threads, tiles
from lle_plugins.blocks.losses import EXPOSURE_REGION

Curve = Callable[[Floats, Any], Floats]
"""Maps samples and a parameter, or a column of samples and a row of parameters, to samples."""
Indices = NDArray[np.intp]
Target = Annotated[float, Option(at_least=0, at_most=1)]


def _round_unique(*values: Any) -> Indices:
    """Return `values` rounded, sorted and deduplicated. `np.unique` takes 7 ms to import."""
    return np.array(sorted(set(np.concatenate(values).round().tolist())), np.intp)


# Each 8-bit level has a bin, so the loss is exact for 8-bit images. Extra bins subdivide the
# shadows, where curves are steep.
_LEVELS = _round_unique(257 * np.arange(256), np.geomspace(1, 8192, 160))
_BIN_INDICES = np.arange(len(_LEVELS)).repeat(
    np.diff([-1, *(_LEVELS[1:] + _LEVELS[:-1]) // 2, 65535])
)
_MAX_PIXEL_COUNT, _SAMPLE_SIZE = 1 << 21, 1024
"""Above the maximum, the loss uses evenly spaced regions that form a square of this size."""
_BLOCK_PIXELS = 1 << 16
_PROBE_COUNT, _INITIAL_PROBE_COUNT = 33, 65
_MARGIN_DISTANCES, _LOSS_MARGINS = (0.02, 0.2), (1e-6, 0.06)
"""A minimum is unambiguous if the loss is higher by the margin at each mean-brightness distance."""
_TEMPERATURE = 0.05
"""A candidate whose loss is higher by this value has 1/e of the weight in the soft minimum."""


_blas_lock = Lock()
"""The BLAS thread limit is global, so overlapping callers would restore the wrong value."""


@contextmanager
def _limit_blas_threads() -> Iterator[None]:
    """Run BLAS on one thread. Its threads spin-wait for each other, which stalls on a busy core."""
    if os.environ.get("OPENBLAS_NUM_THREADS") == "1":  # As in lle's own processes.
        yield
        return
    from threadpoolctl import threadpool_limits

    with _blas_lock, threadpool_limits(1, "blas"):
        yield


def find_best_parameter(
    curve: Curve, image: Frame, candidates: NDArray[Any], target: float
) -> float:
    """Return the candidate for which `curve` brings the region means closest to `target`.

    `candidates` are ordered from the identity to the brightest. An image with dark and bright areas
    has a local minimum for each, and the global minimum would jump between similar frames. As two
    minima approach the same loss, the result moves to a soft minimum between them.
    """
    if image.shape[0] * image.shape[1] > _MAX_PIXEL_COUNT:
        image = Frame.of(sample_patches(image, _SAMPLE_SIZE, EXPOSURE_REGION))
    # One pass builds a histogram per region. Its mean under any curve is then a dot product.
    counts = in_threads(
        lambda block: _compute_region_histograms(image, block), _split_into_blocks(image.shape)
    )
    totals = np.sum([block.sum(0, np.float64) for block in counts], 0)
    levels = (_LEVELS / 65535).astype(np.float32)[:, None]
    area, region_count = np.float32(counts[0][0].sum()), sum(map(len, counts))

    def compute_means(indices: Indices) -> NDArray[Any]:
        return np.asarray(
            totals @ curve(levels, candidates[indices].astype(np.float32)) / totals.sum()
        )

    def compute_losses(indices: Indices) -> NDArray[Any]:
        table = curve(levels, candidates[indices].astype(np.float32)) / area
        errors = [abs(block @ table - target).sum(0, np.float64) for block in counts]
        return np.asarray(np.sum(errors, 0) / region_count)

    with _limit_blas_threads():
        probes = _select_initial_probes(compute_means, len(candidates))
        probe_means, probe_losses = compute_means(probes), compute_losses(probes)
        best, min_loss = _refine_minimum(compute_losses, probes, probe_losses)
        best_mean = compute_means(np.array([best]))[0]

    excess_loss, distance = probe_losses - min_loss, abs(probe_means - best_mean)
    ratios = excess_loss / np.interp(distance, _MARGIN_DISTANCES, _LOSS_MARGINS)
    confidence = ratios.min(initial=1, where=distance > _MARGIN_DISTANCES[0])
    if confidence < 1:
        weights = np.exp(-excess_loss / _TEMPERATURE) * np.gradient(probe_means)
        soft_mean = np.average(probe_means, weights=weights)
        best = round(
            np.interp(soft_mean + confidence * (best_mean - soft_mean), probe_means, probes)
        )
    return float(candidates[best])


def _select_initial_probes(compute_means: Callable[[Indices], NDArray[Any]], count: int) -> Indices:
    """Return indices into `count` candidates whose output means are evenly spaced."""
    coarse_indices = _round_unique(np.linspace(0, count - 1, 4 * _INITIAL_PROBE_COUNT))
    coarse_means = compute_means(coarse_indices)
    target_means = np.linspace(coarse_means[0], coarse_means[-1], _INITIAL_PROBE_COUNT)
    return _round_unique(np.interp(target_means, coarse_means, coarse_indices), [0, count - 1])


def _refine_minimum(
    compute_losses: Callable[[Indices], NDArray[Any]], probes: Indices, probe_losses: NDArray[Any]
) -> tuple[int, float]:
    """Return the index and loss of the best candidate, narrowing around the best of `probes`."""
    while True:
        best = int(probe_losses.argmin())
        bracket = probes[max(best - 1, 0) : best + 2]
        if bracket[-1] - bracket[0] < len(bracket):
            return int(probes[best]), float(probe_losses[best])
        probes = _round_unique(np.linspace(bracket[0], bracket[-1], _PROBE_COUNT), bracket)
        probe_losses = compute_losses(probes)


def _split_into_blocks(shape: tuple[int, ...]) -> list[Tile]:
    """Split `shape` into tiles of complete regions, whose histograms fit in the CPU cache."""
    region_rows = max(_BLOCK_PIXELS // EXPOSURE_REGION // max(shape[1], EXPOSURE_REGION), 1)
    return tiles(shape, (region_rows * EXPOSURE_REGION, _BLOCK_PIXELS // 8))


def _compute_region_histograms(image: Frame, block: Tile) -> NDArray[np.uint16]:
    """Return one histogram per complete region of `block`.

    An image axis shorter than `EXPOSURE_REGION` counts as one region.
    """
    height, width = (min(EXPOSURE_REGION, length) for length in image.shape[:2])
    strip = image[block.core]
    rows, columns = len(strip) // height, strip.shape[1] // width
    if not rows * columns:
        return np.zeros((0, len(_LEVELS)), np.uint16)
    samples = strip[: rows * height, : columns * width]
    keys = _BIN_INDICES.take(to_depth(samples, "16")).reshape(rows, height, -1)
    starts = len(_LEVELS) * np.arange(rows * columns).reshape(rows, 1, columns)
    keys += starts.repeat(keys.shape[2] // columns, 2)
    counts = np.bincount(keys.ravel(), minlength=rows * columns * len(_LEVELS))
    return counts.reshape(rows * columns, -1).astype(np.uint16)
