"""`chains.apply` on arrays, Pillow images and tensors."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from helpers import imports_of, make_test_image
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms

from lle_cli.chains import apply
from lle_cli.errors import DataError

SQUARE_ROOT_CHAIN = "curve gamma -g 0.5"
RGBA = np.dstack([make_test_image(), np.linspace(0.1, 1, 48 * 64).reshape(48, 64)])
CHANNELS = {"L": 0, "one": [0], "LA": [0, 3], "RGB": [0, 1, 2], "RGBA": [0, 1, 2, 3]}


def assert_square_root_applied(result, source, white, tolerance):
    """Assert that the colour channels are the square root of `source`, and alpha is unchanged."""
    result, source = np.atleast_3d(result, source)
    colours = 3 if source.shape[2] > 2 else 1
    expected = np.sqrt(source[..., :colours].astype(float) / white)
    assert_allclose(result[..., :colours] / white, expected, atol=tolerance)
    assert_array_equal(result[..., colours:], source[..., colours:])


@pytest.mark.parametrize("channels", CHANNELS)
@pytest.mark.parametrize(
    ("dtype", "white", "tolerance"),
    [
        ("u1", 255, 2e-3),
        ("u2", 65535, 1e-5),
        (">u2", 65535, 1e-5),
        ("f2", 1, 1e-3),
        ("f4", 1, 1e-6),
        ("f8", 1, 1e-6),
    ],
)
def test_array_result_keeps_dtype_and_shape(channels, dtype, white, tolerance):
    source = (white * RGBA).astype(dtype)[::-1, :, CHANNELS[channels]]
    before = source.copy()
    result = apply(SQUARE_ROOT_CHAIN, source)
    assert (result.dtype, result.shape) == (source.dtype, source.shape)
    assert_square_root_applied(result, source, white, tolerance)
    assert_array_equal(source, before)
    assert not np.shares_memory(apply("curve gamma -g 1", before), before)


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "I;16", "F"])
def test_pillow_result_keeps_mode_and_info(mode):
    dtype, white = {"I;16": ("u2", 65535), "F": ("f4", 1)}.get(mode, ("u1", 255))
    source = Image.fromarray((white * RGBA).astype(dtype)[..., CHANNELS.get(mode, 0)])
    source.info["dpi"] = 300, 300
    result = apply(SQUARE_ROOT_CHAIN, source)
    assert (source.mode, result.mode, result.info) == (mode, mode, {"dpi": (300, 300)})
    assert_square_root_applied(np.asarray(result), np.asarray(source), white, 2e-3)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
def test_saved_pillow_result_is_upright_and_keeps_its_profile(tmp_path, suffix):
    exif, profile = Image.Exif(), ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    exif[274] = 6
    pixels = np.zeros((32, 64, 3), np.uint8)
    pixels[:, 32:] = 64
    Image.fromarray(pixels).save(tmp_path / "in.jpg", exif=exif, icc_profile=profile)

    result = apply(SQUARE_ROOT_CHAIN, Image.open(tmp_path / "in.jpg"))
    result.save(tmp_path / f"out{suffix}")

    saved = Image.open(tmp_path / f"out{suffix}")
    assert saved.size == (32, 64) and saved.info["icc_profile"] == profile
    assert saved.getpixel((16, 8))[0] < 20 and saved.getpixel((16, 56))[0] > 120
    assert result.getexif().get(274, 1) == 1


def test_palette_image_is_expanded_with_its_transparency():
    source = Image.fromarray((255 * make_test_image()).astype("u1")).quantize(8)
    assert_square_root_applied(
        np.asarray(apply(SQUARE_ROOT_CHAIN, source)), np.asarray(source.convert("RGB")), 255, 2e-3
    )
    source.info["transparency"] = 0
    result = apply(SQUARE_ROOT_CHAIN, source)
    assert_array_equal(np.asarray(result)[..., 3] == 0, np.asarray(source) == 0)
    assert not result.info


@pytest.mark.parametrize("channels", ["one", "RGB", "RGBA"])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.bfloat16, torch.float32, torch.float64])
def test_tensor_result_is_channels_first(channels, dtype):
    white = 1 if dtype.is_floating_point else 255
    source = torch.from_numpy(white * RGBA[..., CHANNELS[channels]]).permute(2, 0, 1).to(dtype)
    result = apply(SQUARE_ROOT_CHAIN, source.requires_grad_(dtype.is_floating_point))
    assert (result.dtype, result.shape) == (dtype, source.shape)
    assert_square_root_applied(
        *(t.detach().double().permute(1, 2, 0).numpy() for t in (result, source)), white, 4e-3
    )


def test_each_image_of_a_tensor_batch_is_analysed_separately():
    images = [make_test_image(level=level) for level in (0.05, 0.5)]
    result = apply("curve gamma", torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2))
    assert_array_equal(result.permute(0, 2, 3, 1), [apply("curve gamma", p) for p in images])


def test_transparent_pixels_do_not_affect_the_result():
    black_hidden = np.where(np.arange(64)[:, None] < 32, RGBA, 0)
    white_hidden = black_hidden.copy()
    white_hidden[:, 32:, :3] = 1
    assert_array_equal(
        *(apply("curve gamma", image)[:, :32] for image in (black_hidden, white_hidden))
    )


def test_map_is_float32_for_every_input_type():
    source = (255 * RGBA).astype("u1")
    inputs = source, Image.fromarray(source), torch.from_numpy(source).permute(2, 0, 1)
    array, image, tensor = (apply("illum max-rgb", item) for item in inputs)
    for light_map in (array, np.asarray(image), tensor[0].numpy()):
        assert light_map.dtype == np.float32
        assert_allclose(light_map, source[..., :3].max(2) / 255, atol=1e-7)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (np.zeros((3, 9, 9), "u1"), r"\(H, W, C\)"),
        (np.zeros((9, 9), int), "uint8, uint16 or floats"),
        (torch.zeros(9, 9, 3), r"\(C, H, W\)"),
        (torch.full((3, 9, 9), 200.0), "white at 1"),
        (Image.new("I", (9, 9)), "I;16"),
        ("absent.png", "absent.png: No such file"),
        ({}, "is a dict"),
    ],
)
def test_unsupported_input_is_rejected(source, message):
    with pytest.raises(DataError, match=message):
        apply(SQUARE_ROOT_CHAIN, source)


def test_array_input_imports_neither_torch_nor_pillow():
    code = "import numpy, lle_cli.chains as c; c.apply('enhance', numpy.ones((32, 32, 4), 'u1'))"
    modules = imports_of(f'{sys.executable} -c "{code}"')
    assert "onnxruntime" in modules
    assert not modules & {"torch", "PIL"}


def test_concurrent_calls_restore_sys_stdout():
    before, image = (
        sys.stdout,
        np.random.default_rng(0).integers(60, size=(200, 300, 3), dtype="u1"),
    )
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: apply("curve clahe", image), range(40)))
    assert sys.stdout is before
