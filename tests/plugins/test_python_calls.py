"""Every built-in method, called as a function with arrays of common dtypes."""

import numpy as np
import pytest
from helpers import make_test_image, run_shell, save
from numpy.testing import assert_allclose, assert_array_equal

from lle_cli.api import DataError, Kind
from lle_cli.plugins.discovery import get_plugin_registry
from lle_cli.plugins.plugin import load_plugin
from lle_plugins.curve.gamma import gamma
from lle_plugins.divide import divide
from lle_plugins.net.sid import sid
from lle_plugins.refine.guided import guided
from lle_plugins.score.psnr import psnr
from lle_plugins.score.smoothness import smoothness
from lle_plugins.train.niqe import fit_niqe

ARRAY_METHODS = sorted(get_plugin_registry().entries.keys() - {"merge", "net sid", "train niqe"})
REQUIRED_FILE_OPTIONS = {"net onnx": "weights", "net spandrel": "weights", "score lpips": "vgg"}
SELF_CONTAINED_METHODS = [name for name in ARRAY_METHODS if name not in REQUIRED_FILE_OPTIONS]


def make_uint8_image(name="", seed=0):
    size = {"score niqe": (96, 192), "score ms-ssim": (161, 161)}.get(name, (24, 32))
    return np.round(255 * make_test_image(*size, seed)).astype(np.uint8)


def call_method(name, convert):
    plugin = load_plugin(name)
    data = (convert(make_uint8_image(name, seed)) for seed in range(len(plugin.declaration.data)))
    return plugin.method.function(*data, **plugin.method.check_options)


@pytest.mark.parametrize("name", SELF_CONTAINED_METHODS)
def test_integer_and_float64_inputs_match_the_float32_result(name):
    expected = call_method(name, lambda a: a / np.float32(255))
    for dtype, white in (np.uint8, 255), (np.uint16, 65535), (np.float64, 1):
        result = call_method(name, lambda a: (a * float(white) / 255).astype(dtype))  # noqa: B023
        if load_plugin(name).stage.output_kind is Kind.IMAGE and white > 1:
            assert result.dtype == dtype
            assert_allclose(result, expected.clip(0, 1) * white, atol=0.51, rtol=0)  # Rounding.
        else:
            assert_array_equal(result, expected)


@pytest.mark.parametrize("name", sorted({*ARRAY_METHODS} - {"score smoothness"}))
def test_invalid_array_is_rejected_with_the_expected_format(name):
    plugin = load_plugin(name)
    options = {REQUIRED_FILE_OPTIONS[name]: "unread"} if name in REQUIRED_FILE_OPTIONS else {}
    dark = make_uint8_image()
    for array, expected in [
        (dark.astype(np.float32), "white at 1"),
        (dark // 8 * 1.0, "white at 1"),
        (dark * 0.99, "white at 1"),
        (dark / 127.5 - 1, "black at 0"),
        (dark * np.nan, "not finite"),
        (dark.astype(np.int64), "uint8, uint16 or floats"),
        (np.dstack([dark, dark[..., 0]]), "no alpha"),
        (dark.transpose(2, 0, 1), r"\(H, W, 3\)"),
        (dark[None], r"\(H, W, 3\)"),
        (dark[:0], r"\(H, W, 3\)"),
        (dark.tolist(), "NumPy array"),
    ]:
        with pytest.raises(DataError, match=expected):
            plugin.method.function(*[array] * len(plugin.declaration.data), **options)


def test_highlights_above_white_are_valid():
    lamp = make_test_image()
    lamp[:2, :2] = 200
    for image in (lamp, make_test_image(level=1) * 8):
        assert_allclose(gamma(image, gamma=0.5), np.sqrt(image), rtol=1e-5)


def test_arguments_may_differ_in_dtype_but_not_in_size():
    dark, light = make_uint8_image(), make_test_image(24, 32, 1)
    assert psnr(dark, dark / 255) == np.inf
    assert_array_equal(guided(light, guide=dark), guided(light, guide=dark / 255))
    assert_array_equal(guided(light, guide=None), guided(light))
    assert divide(light=light, image=dark).dtype == np.uint8
    with pytest.raises(DataError, match="same rows and columns"):
        divide(dark, light[:1])


def test_methods_with_other_input_kinds_validate_them():
    assert smoothness(np.full((4, 4, 24), 30.0)) == 0
    with pytest.raises(DataError, match="Mosaic"):
        sid(make_uint8_image())
    with pytest.raises(DataError, match="white at 1"):
        fit_niqe([make_uint8_image() * 1.0])


@pytest.mark.parametrize("last_stage", ["retinex lime", "retinex ssr"])
def test_nested_method_calls_in_a_chain_skip_the_range_check(working_directory, last_stage):
    save("in.png", make_test_image(600, 600))  # Two strips, so that threads make the nested calls.
    run_shell(
        f"LLE_THREADS=2 lle run 'illum luma | divide -g 4 | {last_stage}' in.png --out-dir out"
    )
