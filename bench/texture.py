"""How much faint texture `enhance` keeps in dark JPEGs with little noise.

Each photo is darkened by 4 EV, given noise of half a level, and stored at quality 95. The figure is
the result's band-pass covariance with the original where that has faint texture, divided by the
same for `--denoise 0`. `python bench/texture.py DIRECTORY` measures well-lit photos.
"""

import sys
from pathlib import Path

import cv2
import numpy as np

from lle_cli.colour import from_srgb, luma, to_srgb
from lle_plugins.enhance import enhance

FAINT_TEXTURE_LEVELS = 1, 4


def apply_band_pass(image):
    grey = luma(image.astype(np.float32))
    return cv2.GaussianBlur(grey, (0, 0), 0.7) - cv2.GaussianBlur(grey, (0, 0), 2)


def measure_texture_retention(photo, *, with_lamps):
    """Return the fraction of the faint texture of the 8-bit `photo` that denoising keeps."""
    dark = 255 * to_srgb(from_srgb(photo / np.float32(255)) / 16)
    is_scene = np.ones(photo.shape[:2], np.uint8)
    for fraction in (0.2, 0.5, 0.8) if with_lamps else ():
        centre, radius = (int(fraction * photo.shape[1]), len(photo) // 6), len(photo) // 40
        cv2.circle(dark, centre, radius, (255, 240, 200), -1)
        cv2.circle(is_scene, centre, 3 * radius, 0, -1)
    dark = np.uint8(np.clip(dark + np.random.default_rng(0).normal(0.5, 0.5, dark.shape), 0, 255))
    _, encoded = cv2.imencode(".jpg", dark[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 95])
    dark = cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB) / np.float32(255)

    original = apply_band_pass(photo)
    rms = np.sqrt(cv2.GaussianBlur(original**2, (0, 0), 4))
    is_faint = (rms > FAINT_TEXTURE_LEVELS[0]) & (rms < FAINT_TEXTURE_LEVELS[1]) & (is_scene > 0)
    denoised, plain = (
        (apply_band_pass(enhance(dark, denoise=amount)) * original)[is_faint].sum()
        for amount in (1, 0)
    )
    return float(denoised / plain)


if __name__ == "__main__":
    photos = [
        cv2.imread(path, cv2.IMREAD_COLOR_RGB) for path in sorted(Path(sys.argv[1]).iterdir())
    ]
    for with_lamps in (False, True):
        values = [measure_texture_retention(photo, with_lamps=with_lamps) for photo in photos]
        print(f"lamps {with_lamps}: mean {np.mean(values):.2f}, least {min(values):.2f}")
