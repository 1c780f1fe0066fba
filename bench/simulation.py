"""Simulate dark, noisy frames from well-lit images, and score the enhanced results."""

import cv2
import numpy as np

from lle_cli.codecs import Picture
from lle_cli.colour import from_srgb, to_srgb
from lle_cli.pipeline.executor import execute_steps
from lle_cli.pipeline.steps import Step

STOPS = 4


def darken_image(image, rng=None, stops=STOPS):
    """Underexpose `image` by `stops`. Returns floats, or with `rng`, noisy 8-bit samples."""
    light = from_srgb(image) * np.float32(2**-stops)
    if rng is None:
        return to_srgb(light)
    light += rng.standard_normal(light.shape, np.float32) * np.sqrt(4e-4 * light + 1e-6)
    return np.round(255 * to_srgb(light.clip(0, 1))).astype(np.uint8)


def simulate_shake(image, rng, shift=12, degrees=1):
    """Warp `image` by a random translation of up to `shift` pixels and rotation of `degrees`."""
    rows, columns = image.shape[:2]
    motion = cv2.getRotationMatrix2D((columns / 2, rows / 2), rng.uniform(-degrees, degrees), 1)
    motion[:, 2] += rng.uniform(-shift, shift, 2)
    options = {"flags": cv2.INTER_LANCZOS4, "borderMode": cv2.BORDER_REFLECT}
    return cv2.warpAffine(image, motion, (columns, rows), **options).clip(0, 1)


def simulate_burst(image, rng, count=8, **motion):
    """Return `count` dark, shaken frames of `image`. The first frame is not shaken."""
    return [
        darken_image(simulate_shake(image, rng, **motion) if n else image, rng)
        for n in range(count)
    ]


def enhance_frames(frames, rate=None, **options):
    """Return the float results of `enhance` for `frames`, as a clip if `rate` is set."""
    results = execute_steps(
        [Step.from_options("enhance", options)], map(Picture, frames), lambda _: "float", rate
    )
    return [result.image.samples for result in results]


def match_tones(image, reference, window_size=15):
    """Fit `image` to `reference`: a global colour polynomial, then a local affine map."""
    pixels = image.reshape(-1, 3).astype(np.float64)
    powers = pixels, pixels**2, pixels**3, pixels * pixels[:, [1, 2, 0]], np.sqrt(pixels.clip(0))
    terms = np.column_stack([*powers, np.ones(len(pixels))])
    coefficients = np.linalg.lstsq(terms[::7], reference.reshape(-1, 3)[::7])[0]
    image = (terms @ coefficients).reshape(image.shape).astype(np.float32)

    def compute_local_mean(values):
        return cv2.blur(values, (window_size, window_size))

    image_mean, reference_mean = compute_local_mean(image), compute_local_mean(reference)
    gain = (compute_local_mean(image * reference) - image_mean * reference_mean + 1e-5) / (
        compute_local_mean(image**2) - image_mean**2 + 1e-5
    )
    return compute_local_mean(gain) * image + compute_local_mean(reference_mean - gain * image_mean)


def compute_psnr(image, reference):
    return float(-10 * np.log10(np.mean(np.square(image - reference))))
