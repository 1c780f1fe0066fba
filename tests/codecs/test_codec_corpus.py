"""Decode third-party files, and compare with known pixels or an independent decoder."""

from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
import pillow_heif
import pytest
import rawpy
from helpers import FORMATS, READ_EXTENSIONS
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image, ImageCms, ImageOps

from lle_cli.arrays.samples import depth_of, to_float
from lle_cli.codecs import decode, encode
from lle_cli.codecs.spaces import to_source_space
from lle_cli.errors import DataError

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
CORPUS = DATA / "formats"
pytestmark = pytest.mark.skipif(not CORPUS.is_dir(), reason="needs ../shared/data/formats")

REFUSED = {
    "jpeg/testorig12.jpg": "12-bit JPEG",
}
FRAMES = {
    "avif/colors-animated-8bpc.avif": 5,
    "heic/zPug_3.heic": 3,
    "known/rgb16_multipage.tif": 3,
    "tiff-shapes/shapes_multi_color.tif": 5,
    "tiff-shapes/shapes_multi_size.tif": 2,
    "tiff-shapes/shapes_tiled_multi.tif": 3,
    "webp/anim.webp": 6,
}


def list_files(*patterns):
    paths = (path for pattern in patterns for path in CORPUS.glob(pattern))
    names = {str(path.relative_to(CORPUS)) for path in paths if path.suffix in READ_EXTENSIONS}
    return sorted(names - REFUSED.keys() - FRAMES.keys())


def load_source_samples(name, **options):
    """Return the image in its source colour space, as other decoders do."""
    return to_source_space(decode((CORPUS / name).read_bytes(), **options))


def convert_to_rgba(image):
    samples = to_float(image.as_rgb().samples)
    alpha = np.ones(samples.shape[:2]) if image.alpha is None else to_float(image.alpha)
    return np.dstack([samples, alpha])


def decode_with_pillow(name, frame=0):
    with Image.open(CORPUS / name) as image:
        image.seek(frame)
        return np.asarray(ImageOps.exif_transpose(image).convert("RGBA")) / 255


@pytest.mark.parametrize("name", list_files("known/*"))
def test_known_files_match_the_reference_pixels(name):
    truth = np.load(CORPUS / "known/truth16.npy") / 65535
    samples = load_source_samples(name).samples
    error = np.abs(to_float(samples) - (truth[..., 0] if "grey" in name else truth))

    if name.endswith((".jpg", ".avif", ".heic")):
        assert error.mean() < 0.02  # Lossy; a wrong orientation gives over 0.1.
    else:
        step = 1 / 255 if "8" in name else 1 / 2048 if "12" in name or "f2" in name else 1e-7
        assert error.max() <= step
    assert samples.dtype == ("f4" if "_f" in name else "u1" if "8" in name else "u2")


@pytest.mark.parametrize("name", list_files("pngsuite/*"))
def test_pngsuite_matches_opencv(name):
    image = load_source_samples(name)
    expected = np.atleast_3d(cv2.imread(str(CORPUS / name), cv2.IMREAD_UNCHANGED))

    assert image.samples.ndim == (2 if Path(name).stem[4] in "04" else 3)
    assert image.samples.dtype == expected.dtype
    samples = image.as_rgb().samples
    assert_array_equal(samples, np.broadcast_to(expected[..., 2::-1], samples.shape))
    if expected.shape[2] == 4:
        assert_array_equal(image.alpha, expected[..., 3])
    else:  # OpenCV ignores the transparent level of a grey file.
        assert (image.alpha is not None) == (b"tRNS" in (CORPUS / name).read_bytes())


UNSUPPORTED_TIFFS = [
    *(f"tiff-shapes/shapes_lzw_{kind}.tif" for kind in ("12bps", "14bps", "planar_10bps")),
    *(f"tiff-shapes/shapes_{kind}_tiled_planar.tif" for kind in ("lzw", "uncompressed")),
    "tiff-shapes/shapes_lzw_predictor3.tif",
]
NOT_FOR_PILLOW = {
    "avif/colors_hdr_p3.avif",
    "avif/cosmos1650_yuv444_10bpc_p3pq.avif",
    "jpeg/monkey16.ppm",
    "jpeg/pil_sample_cmyk.jpg",
    *UNSUPPORTED_TIFFS,
}
DIRECTORIES = ("avif", "bmp", "gainmap", "gif", "icc", "jpeg", "orientation", "tiff-shapes", "webp")


@pytest.mark.parametrize(
    "name", sorted({*list_files(*(f"{f}/*" for f in DIRECTORIES))} - NOT_FOR_PILLOW)
)
def test_eight_bit_files_match_pillow(name):
    image = load_source_samples(name)

    # Two AVIF decoders round YCbCr differently.
    tolerance = 2 / 255 if name.endswith(".avif") else 1e-6
    assert np.abs(convert_to_rgba(image) - decode_with_pillow(name)).max() <= tolerance
    with Image.open(CORPUS / name) as pillow_image:
        assert image.metadata.icc == pillow_image.info.get("icc_profile")


def test_sixteen_bit_ppm_matches_opencv():
    expected = cv2.imread(str(CORPUS / "jpeg/monkey16.ppm"), cv2.IMREAD_UNCHANGED)
    assert_array_equal(load_source_samples("jpeg/monkey16.ppm").samples, expected[..., ::-1])


@pytest.mark.parametrize("name", UNSUPPORTED_TIFFS)
def test_tiff_unsupported_by_pillow_matches_its_8_bit_equivalent(name):
    samples = to_float(load_source_samples(name).samples)
    assert_allclose(
        samples, decode_with_pillow("tiff-shapes/shapes_lzw.tif")[..., :3], atol=1 / 255
    )


def test_cmyk_becomes_srgb():
    image = load_source_samples("jpeg/pil_sample_cmyk.jpg")
    with Image.open(CORPUS / "jpeg/pil_sample_cmyk.jpg") as pillow_image:
        cmyk_profile = str(CORPUS / "profiles/CGATS001Compat-v2-micro.icc")
        srgb = ImageCms.createProfile("sRGB")
        expected = np.asarray(
            ImageCms.profileToProfile(pillow_image, cmyk_profile, srgb, outputMode="RGB")
        )

    assert image.alpha is None and image.metadata.icc is None
    # The file has no profile, and two generic CMYK profiles differ by this much.
    assert np.abs(image.samples / 255 - expected / 255).mean() < 0.06


@pytest.mark.parametrize("name", list_files("heic/*"))
def test_heic_keeps_its_depth_on_the_full_scale(name):
    file = pillow_heif.open_heif(CORPUS / name, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    expected = np.atleast_3d(np.asarray(file)) / (2 ** file.info["bit_depth"] - 1)
    assert_allclose(
        to_float(load_source_samples(name).interleave_alpha()), expected, atol=1 / 65535
    )


@pytest.mark.parametrize("name", list_files("*/*"))
def test_every_file_round_trips_through_lossless_formats(name):
    image = load_source_samples(name)
    assert image.samples.flags.c_contiguous
    for format in ("png", "tiff"):
        if depth_of(image.samples) not in FORMATS[format].depths:
            continue
        decoded = to_source_space(decode(b"".join(encode(image, format))))
        assert np.array_equal(decoded.interleave_alpha(), image.interleave_alpha())
        assert decoded.samples.dtype == image.samples.dtype
        assert (decoded.metadata.icc, decoded.metadata.xmp) == (
            image.metadata.icc,
            image.metadata.xmp,
        )
        # PNG counts whole pixels per metre.
        assert decoded.metadata.resolution == pytest.approx(image.metadata.resolution, abs=0.03)


@pytest.mark.parametrize("name", list_files("known/o6_*"))
def test_oriented_file_keeps_profile_and_exif_with_orientation_reset(name):
    image = Image.open(BytesIO(b"".join(encode(load_source_samples(name), "png"))))

    assert image.size == (80, 48)
    assert image.getexif().get(ExifTags.Base.Orientation, 1) == 1
    assert image.getexif()[ExifTags.Base.Make] == "TestMake"
    assert image.info["icc_profile"] == (CORPUS / "profiles/DisplayP3-v4.icc").read_bytes()


@pytest.mark.parametrize("name", ["gainmap/seine_sdr_gainmap_srgb.jpg", "jpeg/sugarshack.mpo"])
def test_thumbnails_and_further_images_are_dropped_and_exif_is_kept(name):
    data = b"".join(encode(load_source_samples(name), "jpeg"))

    assert data.count(b"\xff\xd8\xff") == 1
    assert b"hdrgm" not in data and b"MPF\0" not in data
    with Image.open(CORPUS / name) as source:
        before = source.getexif().get_ifd(ExifTags.IFD.Exif)
    after = Image.open(BytesIO(data)).getexif().get_ifd(ExifTags.IFD.Exif)
    assert after.keys() == before.keys()
    assert after[ExifTags.Base.DateTimeOriginal] == before[ExifTags.Base.DateTimeOriginal]


@pytest.mark.parametrize(("name", "cause"), REFUSED.items())
def test_unsupported_encoding_is_named_in_the_error(name, cause):
    with pytest.raises(DataError, match=f"{cause}.* not supported"):
        load_source_samples(name)


@pytest.mark.parametrize(("name", "count"), FRAMES.items())
def test_multiple_frames_require_a_page(name, count):
    with pytest.raises(DataError, match=f"{count} frames.*--page"):
        load_source_samples(name)
    with pytest.raises(DataError, match=f"no page {count + 1}"):
        load_source_samples(name, page=count + 1)


@pytest.mark.parametrize("name", FRAMES)
def test_the_first_and_the_last_page_match_another_decoder(name):
    for frame in (0, FRAMES[name] - 1):
        if name.endswith(".heic"):
            image = pillow_heif.open_heif(CORPUS / name)[frame].to_pillow()
            expected = np.asarray(image.convert("RGBA")) / 255
        else:
            expected = decode_with_pillow(name, frame)
        is_visible = expected[..., 3:] > 0  # Animation decoders differ under transparent pixels.
        error = convert_to_rgba(load_source_samples(name, page=frame + 1)) - expected
        assert np.abs(error * is_visible).max() < 1.01 / 255  # Pillow truncates 16 bits to 8.
        assert np.abs(error[..., 3]).max() < 1e-6


@pytest.mark.parametrize("name", ["colorchart.dng", "kodak-dc50.kdc"])
def test_raw_file_is_developed_instead_of_its_thumbnail(name):
    path = DATA / "raw" / name
    image = decode(path.read_bytes())
    with rawpy.imread(str(path)) as sensor:
        linear = sensor.postprocess(
            use_camera_wb=True,
            no_auto_bright=True,
            adjust_maximum_thr=0,
            output_bps=16,
            gamma=(1, 1),
        )
    linear = linear[::16, ::16] / 65535
    srgb = np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)

    assert image.metadata.format == "raw"
    assert image.samples.dtype == np.uint16 and min(image.samples.shape[:2]) > 500
    assert_allclose(image.samples[::16, ::16] / 65535, srgb, atol=0.002)


@pytest.mark.parametrize("name", ["colorchart.dng", "kodak-dc50.kdc"])
def test_truncated_raw_files_are_refused_quietly(name, capfd):
    data = (DATA / "raw" / name).read_bytes()
    with pytest.raises(DataError, match="damaged"):
        decode(data[: len(data) * 2 // 3])
    assert capfd.readouterr() == ("", "")
