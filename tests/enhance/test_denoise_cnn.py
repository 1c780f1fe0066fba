"""`lle denoise cnn`, on photos that it never trained on and noise that is not its simulator's."""

import cv2
import numpy as np
import pytest
from helpers import imports_of, load, save
from skimage import data

from lle_plugins.denoise.cnn import cnn
from lle_plugins.score.psnr import psnr

PHOTO = data.astronaut()[:320, 64:384].astype(np.float32) / 255


def make_white_noise(rng):
    return rng.normal(0, 0.03, PHOTO.shape)


def make_blotches(rng):
    colour = cv2.resize(rng.normal(0, 0.02, (40, 40, 3)), (320, 320), interpolation=cv2.INTER_CUBIC)
    return colour - colour.mean(2, keepdims=True) + rng.normal(0, 0.01, PHOTO.shape)


def make_stripes(rng):
    return rng.normal(0, 0.01, (320, 1, 3)) + rng.normal(0, 0.015, PHOTO.shape)


def make_hot_pixels(rng):
    return 0.3 * (rng.random(PHOTO.shape) < 0.001) + rng.normal(0, 0.015, PHOTO.shape)


@pytest.mark.parametrize(
    ("noise", "gain"),
    [(make_white_noise, 4), (make_blotches, 1), (make_stripes, 2), (make_hot_pixels, 2)],
)
def test_noise_is_measured_and_removed(noise, gain):
    noisy = (PHOTO + noise(np.random.default_rng(0))).clip(0, 1).astype(np.float32)
    assert psnr(cnn(noisy), PHOTO) > psnr(noisy, PHOTO) + gain


def test_jpeg_blocks_are_reduced_without_importing_torch(working_directory):
    cv2.imwrite("poor.jpg", np.uint8(PHOTO[..., ::-1] * 255), [cv2.IMWRITE_JPEG_QUALITY, 40])
    save("truth.png", PHOTO)
    assert "torch" not in imports_of("lle denoise cnn --device cpu poor.jpg -o out.png")
    assert psnr(load("out.png"), PHOTO) > psnr(load("poor.jpg"), PHOTO) + 0.3


@pytest.mark.parametrize("photo", [data.chelsea(), data.coffee(), data.grass()])
def test_a_clean_photo_keeps_its_texture(photo):
    assert psnr(cnn(photo), photo) > 42
