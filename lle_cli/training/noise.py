"""Simulate low-light sensor noise, in-camera processing and compression artefacts."""

import cv2
import numpy as np
from numpy.random import Generator

from lle_cli.arrays.samples import Floats, to_depth, to_float
from lle_cli.colour import luma


def draw_blurred_noise(shape: tuple[int, ...], rng: Generator, size: float) -> Floats:
    """Return Gaussian noise of unit RMS, blurred with a sigma of `size` pixels."""
    step = max(int(size), 1)  # Coarse noise is drawn small and enlarged, which is far quicker.
    coarse_shape = (-(-shape[0] // step) + 4, -(-shape[1] // step) + 4, *shape[2:])
    noise = cv2.GaussianBlur(rng.standard_normal(coarse_shape, np.float32), (0, 0), size / step)
    if step > 1:
        noise = cv2.resize(noise, None, fx=step, fy=step, interpolation=cv2.INTER_CUBIC)
    noise = noise[2 * step : 2 * step + shape[0], 2 * step : 2 * step + shape[1]]
    return np.asarray(noise / (np.sqrt(np.mean(noise * noise)) + 1e-9), np.float32)


def add_sensor_noise(
    scene: Floats, rng: Generator, exposure: float, max_log_variance: float
) -> Floats:
    """Add shot and read noise to the linear `scene`, which is under-exposed by `exposure`.

    `max_log_variance` is the log10 of the largest variance at white after exposure compensation.
    """
    shot = exposure * 10 ** rng.uniform(max_log_variance - 2.6, max_log_variance)
    read = exposure * 10 ** rng.uniform(max_log_variance - 1.7, max_log_variance + 0.1)
    noise = _draw_correlated_noise(scene.shape, rng) * np.sqrt(shot * scene + read * read)
    if rng.random() < 0.2:
        noise += (
            (read + 0.1 * noise.std()) * rng.uniform(0.1, 0.6) * _draw_stripes(scene.shape, rng)
        )
    if rng.random() < 0.15:
        noise += noise.std() * _draw_hot_pixels(scene.shape, rng)
    # White balance amplifies red and blue, so noise that is clipped at black leaves magenta.
    balance = np.array([rng.uniform(1, 1.5), 1, rng.uniform(1, 1.6)]) ** (rng.random() < 0.6)
    return np.asarray(scene + noise * balance.astype(np.float32), np.float32)


def draw_readout_noise(shape: tuple[int, ...], rng: Generator) -> Floats:
    """Return read noise of about unit RMS for a mosaic, sometimes with stripes and hot pixels."""
    noise = rng.standard_normal(shape, np.float32)
    if rng.random() < 0.7:
        # Each row or column has an offset of its own, which demosaicking has not spread yet.
        rows, columns = rng.standard_normal((shape[0], 1)), rng.standard_normal(shape[1])
        row_weight, column_weight = ((1, 0), (0, 1), (0.7, 0.7))[rng.integers(3)]
        noise += rng.uniform(0, 0.3) * (row_weight * rows + column_weight * columns)
    if rng.random() < 0.2:
        noise += _draw_dark_current(shape, rng)
    return noise


def _draw_correlated_noise(shape: tuple[int, ...], rng: Generator) -> Floats:
    """Return spatially correlated luma and chroma noise, as demosaicking and filtering leave it."""
    colour = draw_blurred_noise(shape, rng, 10 ** rng.uniform(-0.5, 0.45)) * rng.uniform(0.15, 1.1)
    if rng.random() < 0.5:
        colour += draw_blurred_noise(shape, rng, 10 ** rng.uniform(0.4, 1)) * rng.uniform(0.05, 0.4)
    size = 10 ** rng.uniform(-0.6, 0.15)
    grey = draw_blurred_noise(shape[:2], rng, size)
    if rng.random() < 0.3:  # Sharpening.
        grey += rng.uniform(0.2, 1) * (grey - cv2.GaussianBlur(grey, (0, 0), 1 + size))
    if rng.random() < 0.3:
        grey += draw_blurred_noise(shape[:2], rng, rng.uniform(1.2, 3)) * rng.uniform(0.1, 0.4)
    return np.asarray(colour + (0.67 * grey - luma(colour))[..., None], np.float32)


def _draw_stripes(shape: tuple[int, ...], rng: Generator) -> Floats:
    """Return random row and column offsets, as a sensor's readout adds them."""
    rows, columns = (
        draw_blurred_noise(line_shape, rng, 10 ** rng.uniform(-0.5, 0.5))
        for line_shape in ((shape[0], 1, 3), (1, shape[1], 3))
    )
    row_weight, column_weight = ((1, 0), (0, 1), (0.7, 0.7))[rng.integers(3)]
    stripes = row_weight * rows + column_weight * columns
    return np.asarray(stripes if rng.random() < 0.5 else stripes[..., :1], np.float32)


def _draw_dark_current(shape: tuple[int, ...], rng: Generator) -> Floats:
    """Return sparse dark-current spikes, in units of the noise sigma."""
    hot = np.zeros(shape, np.float32)
    count = 1 + int(hot.size * 10 ** rng.uniform(-4.3, -2.8))
    hot.flat[rng.integers(hot.size, size=count)] = 10 ** rng.uniform(0.8, 1.7, count)
    return hot


def _draw_hot_pixels(shape: tuple[int, ...], rng: Generator) -> Floats:
    """Return single-channel hot pixels, blurred as by demosaicking."""
    hot = _draw_dark_current(shape, rng)
    hot += rng.uniform(0, 0.6) * hot.sum(2, keepdims=True)
    return np.asarray(cv2.GaussianBlur(hot, (0, 0), rng.uniform(0.3, 0.7)), np.float32)


def add_speckle(dark: Floats, rng: Generator) -> Floats:
    """Add an old phone's noise to `dark`: strong fine luma noise on coarse chroma noise."""
    level = float(np.median(dark[::4, ::4]))
    strength = min(level * rng.uniform(0.15, 0.7), rng.uniform(0.02, 0.04))
    grey = draw_blurred_noise(dark.shape[:2], rng, rng.uniform(0.25, 0.9))[..., None]
    colour = draw_blurred_noise(dark.shape, rng, rng.uniform(0.7, 3)) * rng.uniform(0.2, 0.6)
    return np.clip(dark + strength * (grey + colour), 0, 1)


def reduce_noise(noisy: Floats, clean: Floats, rng: Generator) -> Floats:
    """Simulate in-camera denoising of `noisy`, which removes weak noise and leaves artefacts."""
    noise = noisy - clean
    range_sigma = float(noise.std()) * rng.uniform(1, 4) + 1e-6
    smooth = cv2.bilateralFilter(noise, 5, range_sigma, 2)
    return np.asarray(np.clip(noisy + rng.uniform(0.5, 1) * (smooth - noise), 0, 1), np.float32)


def simulate_codec(photo: Floats, rng: Generator) -> Floats:
    """Return `photo` after a round trip through 16 bits, 8 bits, JPEG or a video codec."""
    kind = rng.random()
    if kind < 0.04:
        return photo
    samples = to_depth(photo, "8")
    if kind < 0.3:
        return to_float(samples)
    if kind < 0.42:  # Lossy WebP is a key frame of VP8: limited range, prediction and deblocking.
        suffix, options = ".webp", [cv2.IMWRITE_WEBP_QUALITY, int(rng.triangular(50, 95, 100))]
    else:
        quality = rng.triangular(75, 95, 99) if rng.random() < 0.65 else rng.triangular(30, 75, 85)
        chroma = rng.choice([0x221111, 0x221111, 0x211111, 0x111111])  # 4:2:0, 4:2:2 and 4:4:4.
        suffix = ".jpg"
        options = [cv2.IMWRITE_JPEG_QUALITY, int(quality)]
        options += [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, int(chroma)]
    # The codec's block grid is offset in a photo that was later cropped or rotated.
    top, left = (rng.integers(16, size=2) * (rng.random() < 0.4)).tolist()
    padded = np.pad(samples[..., ::-1], [(top, 0), (left, 0), (0, 0)], "symmetric")
    decoded = cv2.imdecode(cv2.imencode(suffix, padded, options)[1], cv2.IMREAD_COLOR)
    return to_float(np.asarray(decoded)[top:, left:, ::-1])
