"""An image in any colour space gives the same result as its sRGB equivalent."""

from dataclasses import replace
from io import BytesIO
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from helpers import imports_of, load, make_test_image, run_shell, save
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from lle_cli.arrays.samples import to_depth, to_float
from lle_cli.codecs import decode, encode

SRGB = imagecodecs.cms_profile("srgb")
D65, D50 = (0.3127, 0.3290, 1), (0.3457, 0.3585, 1)
PHOTO = make_test_image(level=1)


def make_profile(white, primaries, **curve):
    xyy = [value for x, y in primaries for value in (x, y, 1)]
    return imagecodecs.cms_profile("rgb", whitepoint=white, primaries=xyy, **curve)


_LEVELS = np.linspace(0, 1, 1024)
_LIGHT = np.where(_LEVELS < 0.04045, _LEVELS / 12.92, ((_LEVELS + 0.055) / 1.055) ** 2.4)
P3 = make_profile(
    D65,
    [(0.68, 0.32), (0.265, 0.69), (0.15, 0.06)],
    transferfunction=np.float32(_LIGHT),
)
SPACES = {
    "linear": make_profile(D65, [(0.64, 0.33), (0.3, 0.6), (0.15, 0.06)], gamma=1),
    "prophoto": make_profile(
        D50, [(0.7347, 0.2653), (0.1596, 0.8404), (0.0366, 0.0001)], gamma=1.8
    ),
    "adobe": imagecodecs.cms_profile("adobergb"),
}


def convert_colours(image, source, target):
    options = {"colorspace": "rgb", "outcolorspace": "rgb", "intent": 1}
    return imagecodecs.cms_transform(np.float32(image), source, target, **options).clip(0, 1)


def make_tiff(samples, icc_profile):
    out = BytesIO()
    photometric = "rgb" if samples.ndim == 3 else None
    tifffile.imwrite(out, samples, photometric=photometric, iccprofile=icc_profile)
    return out.getvalue()


def read_tiff(data):
    with tifffile.TiffFile(BytesIO(data)) as file:
        return file.asarray(), file.pages[0].iccprofile


def encode_bytes(image, format):
    return b"".join(encode(image, format))


@pytest.mark.parametrize("depth", ["16", "float"])
@pytest.mark.parametrize("space", SPACES)
def test_decoded_samples_match_the_srgb_equivalent(space, depth):
    stored = to_depth(convert_colours(PHOTO, SRGB, SPACES[space]), depth)
    assert_allclose(to_float(decode(make_tiff(stored, SPACES[space])).samples), PHOTO, atol=0.002)


def test_linear_grey_is_decoded_to_the_srgb_curve():
    grey = imagecodecs.cms_profile("gray", whitepoint=D50, gamma=1)
    image = decode(make_tiff(np.uint8([[0, 1, 55, 255]]), grey))
    assert_array_equal(image.samples, [[0, 13, 128, 255]])


@pytest.mark.parametrize("space", SPACES)
def test_result_matches_the_srgb_result_and_keeps_its_profile(working_directory, space):
    dark = make_test_image(level=0.4)
    save("twin.png", dark, np.uint16)
    stored = to_depth(convert_colours(dark, SRGB, SPACES[space]), "16")
    Path("in.tif").write_bytes(make_tiff(stored, SPACES[space]))
    run_shell("lle curve log twin.png -o expected.png; lle curve log in.tif -o out.tif")

    result, output_profile = read_tiff(Path("out.tif").read_bytes())
    assert (result.dtype, output_profile) == (np.uint16, SPACES[space])
    assert_allclose(
        convert_colours(to_float(result), output_profile, SRGB), load("expected.png"), atol=0.01
    )


@pytest.mark.parametrize("depth", ["8", "16", "float"])
@pytest.mark.parametrize("space", SPACES)
def test_unchanged_pixels_round_trip_outside_the_srgb_gamut(space, depth):
    stored = to_depth(np.random.default_rng(0).random((32, 32, 3), np.float32), depth)
    image = decode(make_tiff(stored, SPACES[space]))
    samples = image.samples.copy()
    samples[0] = 0
    result, output_profile = read_tiff(encode_bytes(replace(image, samples=samples), "tiff"))

    assert output_profile == SPACES[space]
    assert_allclose(to_float(result[1:]), to_float(stored[1:]), atol=1e-6, rtol=0)
    assert to_float(result[0]).max() < 0.01


def test_linear_float_image_is_written_as_srgb_at_8_bits():
    image = decode(make_tiff(convert_colours(PHOTO, SRGB, SPACES["linear"]), SPACES["linear"]))
    result, output_profile = read_tiff(
        encode_bytes(replace(image, samples=to_depth(image.samples, "8")), "tiff")
    )
    assert output_profile is None
    assert_allclose(result / 255, PHOTO, atol=1 / 255)


@pytest.mark.parametrize("format", ["bmp", "pnm"])
@pytest.mark.parametrize("space", [P3, *SPACES.values()], ids=["p3", *SPACES])
def test_format_without_profiles_is_converted_to_srgb(space, format):
    stored = to_depth(convert_colours(PHOTO, SRGB, space), "8")
    result = np.asarray(Image.open(BytesIO(encode_bytes(decode(make_tiff(stored, space)), format))))
    assert_allclose(result / 255, convert_colours(to_float(stored), space, SRGB), atol=1.5 / 255)


@pytest.mark.parametrize("space", [SRGB, P3], ids=["srgb", "p3"])
def test_image_with_the_srgb_curve_is_not_converted(working_directory, space):
    Image.fromarray(to_depth(PHOTO, "8")).save("tagged.png", icc_profile=space)
    assert "imagecodecs._cms" not in imports_of("lle curve log tagged.png -o out.png")


def test_truncated_profile_is_ignored_silently(capfd):
    stored, valid_profile = to_depth(PHOTO, "8"), SPACES["adobe"]
    for length in range(1, len(valid_profile) // 2, 13):
        assert_array_equal(decode(make_tiff(stored, valid_profile[:length])).samples, stored)
    assert capfd.readouterr() == ("", "")
