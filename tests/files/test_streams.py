"""The input and output of a stage: formats, depths, and round trips of the file corpus."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
import tifffile
from helpers import (
    DATA,
    PIPE,
    READ_EXTENSIONS,
    imports_of,
    load,
    make_test_image,
    needs_data,
    needs_linux,
    run_shell,
    save,
)
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from lle_cli.codecs import decode
from lle_cli.errors import DataError
from lle_cli.tiles import in_threads
from lle_plugins.divide import divide
from lle_plugins.illum.max_rgb import max_rgb
from lle_plugins.refine.guided import guided

pytestmark = pytest.mark.usefixtures("working_directory")
COPY = "lle curve gamma --gamma 1 --quality 95"  # --quality forces a re-encode.


def test_pipeline_equals_python_calls_for_any_thread_count():
    save("in.png", make_test_image(500, 600))
    image = load("in.png").astype(np.float32)
    run_shell(f"{PIPE} > out.png")
    assert_allclose(
        load("out.png"), divide(image, guided(max_rgb(image))).clip(0, 1), atol=0.501 / 255
    )
    assert run_shell(f"export LLE_THREADS=1; {PIPE}").stdout == Path("out.png").read_bytes()


@pytest.mark.parametrize(
    "stage",
    [
        "illum max-rgb",
        "refine guided",
        "refine gaussian",
        "divide in.png",
        "curve le",
        "score ssim --ref in.png",
    ],
)
def test_stage_imports_no_slow_library(stage):
    modules = imports_of(f"lle {stage} < in.png")
    assert "numpy" in modules
    assert not modules & {
        "torch",
        "scipy",
        "rich",
        "onnxruntime",
    }


def test_map_is_uncompressed_float_tiff():
    run_shell("lle illum max-rgb in.png | cat > map")
    with tifffile.TiffFile("map") as file:
        assert file.pages[0].compression == 1
        assert_allclose(file.asarray(), load("in.png").max(2), atol=1e-7)


@pytest.mark.parametrize(
    ("name", "dtype"), [("light.tif", None), ("light.png", np.uint8), ("light.png", np.uint16)]
)
def test_any_grey_image_is_accepted_as_map(name, dtype):
    save(name, np.full((48, 64), 0.2), dtype)
    run_shell(f"lle divide in.png {name} --gamma 1 --depth float > out.tif")
    assert_allclose(load("out.tif"), load("in.png") * 5, rtol=1e-5)
    assert load("out.tif").max() > 1


@needs_linux
@pytest.mark.parametrize(
    ("command", "expected_format", "mode"),
    [
        (f"{COPY} in.png > out.jpg", "JPEG", "RGB"),
        (f"{COPY} -o out.WEBP in.png", "WEBP", "RGB"),
        (f"{COPY} in.png --format tiff > out.jpg", "TIFF", "RGB"),
        (f"{COPY} in.png > out.log", "PNG", "RGB"),
        ("lle illum luma in.png > out.png", "PNG", "I;16"),
        ("lle illum luma in.png --depth 8 > out", "PNG", "L"),
        (f"lle illum luma in.png | {COPY} > out", "TIFF", "F"),
    ],
)
def test_options_and_extension_select_format_and_depth(command, expected_format, mode):
    run_shell(command)
    with Image.open(next(Path().glob("out*"))) as image:
        assert (image.format, image.mode) == (expected_format, mode)


def test_alpha_and_sixteen_bits_pass_through_the_pipe():
    alpha = np.random.default_rng(0).random((48, 64))
    save("in.png", np.dstack([make_test_image(), alpha]), np.uint16)
    run_shell(f"{PIPE} > out.png")
    assert_array_equal(load("out.png")[..., 3], load("in.png")[..., 3])
    assert len(np.unique(load("out.png")[..., 0])) > 256


def test_replaced_output_keeps_symlink_and_permissions():
    run_shell(
        "echo old > kept.png; chmod 640 kept.png; ln -s kept.png link.png; "
        f"{COPY} in.png -o link.png"
    )
    assert Path("link.png").is_symlink()
    assert Path("kept.png").stat().st_mode & 0o777 == 0o640
    assert_array_equal(load("kept.png"), load("in.png"))


def decode_corpus():
    """Yield each decodable file with its image. The codec tests check pixels and rejections."""
    for path in sorted((DATA / "formats").rglob("*")):
        if path.suffix in READ_EXTENSIONS:
            try:
                yield path, decode(path.read_bytes())
            except DataError:
                continue


def assert_images_equal(copy, image):
    assert_array_equal(copy.samples, image.samples, strict=True)
    assert_array_equal(copy.alpha, image.alpha)
    assert copy.metadata.icc == image.metadata.icc


def assert_round_trip(item):
    path, image = item
    with path.open("rb") as file:
        piped = subprocess.run(COPY.split(), stdin=file, capture_output=True, check=True)
    assert all(b": not kept: " in line for line in piped.stderr.splitlines()), path
    assert_images_equal(copy := decode(piped.stdout), image)
    assert bool(copy.metadata.exif) == bool(image.metadata.exif)


@needs_data
def test_corpus_round_trips_through_standard_input():
    items = list(decode_corpus())
    assert len(items) > 220
    in_threads(assert_round_trip, items)


@needs_data
def test_corpus_round_trips_through_batch():
    items = list(decode_corpus())
    Path("all").mkdir()
    for number, (path, _) in enumerate(items):
        Path("all", f"{number}{path.suffix}").symlink_to(path)
    run_shell(f"{COPY} all --out-dir copies --format tiff")
    for number, (_, image) in enumerate(items):
        assert_images_equal(decode(Path("copies", f"{number}.tif").read_bytes()), image)
