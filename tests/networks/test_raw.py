"""`lle net sid`, and the loading of its raw mosaic input."""

from pathlib import Path

import cv2
import numpy as np
import pytest
import rawpy
import torch
from descriptors import in_torch
from dng import BAYER, BLACK, WHITE, X_TRANS, write_dng
from helpers import DATA, ROOT, assert_command_fails, load, make_test_image, needs_data, run_shell
from numpy.testing import assert_allclose

from lle_cli import mosaic
from lle_cli.colour import from_srgb, to_srgb
from lle_cli.errors import DataError
from lle_cli.files.images import ReadOptions
from lle_cli.plugins.plugin import load_plugin
from lle_cli.training import corpus
from lle_cli.training.trainer import train
from lle_plugins.net.sid import NETWORK, sid
from lle_plugins.net.sid.model import Sid
from lle_plugins.score.psnr import psnr

RELEASED = ROOT / "tests" / "released"
PHOTO = make_test_image(150, 203, level=1)
SENSORS = pytest.mark.parametrize("pattern", [BAYER, X_TRANS], ids=["bayer", "x-trans"])


def read_mosaic(name):
    return ReadOptions().read(str(name), raw=True).mosaic


def assert_matches_photo(image, photo):
    """Assert that `image` has the edges and colours of `photo`, with no one-pixel offset."""
    assert psnr(image, photo) > 28
    assert abs(image - photo)[12::25, 12::25].mean() < 0.025
    shifted = (np.roll(image, step, axis) for step in (-1, 1) for axis in (0, 1))
    assert psnr(image, photo) > max(psnr(other, photo) for other in shifted)


@SENSORS
@pytest.mark.parametrize("phase", [(0, 0), (0, 1), (1, 0), (3, 5)])
def test_every_pattern_phase_gives_correct_colours(working_directory, pattern, phase):
    write_dng("in.dng", PHOTO, np.roll(pattern, phase, (0, 1)), ratio=10)
    assert_matches_photo(sid(read_mosaic("in.dng"), ratio=10), PHOTO)


@SENSORS
@pytest.mark.parametrize("orientation", [3, 6, 8])
def test_orientation_tag_is_applied(working_directory, pattern, orientation):
    write_dng("in.dng", PHOTO, pattern, orientation=orientation)
    upright = np.rot90(PHOTO, {3: 2, 6: -1, 8: 1}[orientation])
    assert_matches_photo(sid(read_mosaic("in.dng"), ratio=1), upright)


@SENSORS
def test_sid_is_5_db_better_than_amplified_development(working_directory, pattern):
    Path("dark").mkdir()
    photo = make_test_image(512, 512, level=1)  # LibRaw develops no smaller X-Trans frame.
    write_dng("dark/in.dng", photo, pattern, ratio=300)
    run_shell("lle net sid --ratio 300 < dark/in.dng > sid.png")
    run_shell("lle net sid --ratio 300 --device cpu dark --out-dir batch")
    run_shell("lle compare - 'net sid' -o sheet.png < dark/in.dng")
    assert load("sheet.png").max() > 0.5 > load("sheet.png").min()
    assert "in.dng.tif" in run_shell("lle score psnr batch --ref dark").out

    developed = ReadOptions().read("dark/in.dng").samples / 65535
    linear = np.where(developed < 0.04045, developed / 12.92, ((developed + 0.055) / 1.055) ** 2.4)
    amplified = (1.055 * (300 * linear) ** (1 / 2.4) - 0.055).clip(0, 1).astype(np.float32)
    assert psnr(load("sid.png").astype(np.float32), photo) > psnr(amplified, photo) + 5
    assert_allclose(load("batch/in.dng.tif"), load("sid.png"), atol=1e-9)
    assert len(np.unique(load("sid.png"))) > 256


def test_highlight_does_not_affect_development_of_other_pixels(working_directory):
    for highlight in (0.5, 0.92):
        photo = np.full((64, 64, 3), 0.4)
        photo[:16] = highlight
        write_dng("in.dng", photo, noise=False)
        assert ReadOptions().read("in.dng").samples[40:] / 65535 == pytest.approx(0.4, abs=0.005)


def test_automatic_ratio_normalises_exposure(working_directory):
    means = []
    for ratio in (8, 250):
        write_dng("in.dng", PHOTO, ratio=ratio)
        means.append(sid(read_mosaic("in.dng")).mean())
    light = from_srgb(PHOTO)
    assert means == pytest.approx([to_srgb(0.16 * light / light.mean()).mean()] * 2, abs=0.02)


@SENSORS
def test_tiled_onnx_matches_untiled_torch(working_directory, pattern):
    write_dng("in.dng", make_test_image(70, 2100, level=1), pattern, ratio=100)
    weights = NETWORK.locate("default" if pattern is BAYER else "x-trans")
    untiled = sid(read_mosaic("in.dng"), weights=in_torch("net sid", weights))
    assert psnr(sid(read_mosaic("in.dng")), untiled) > 50


@needs_data
def test_real_colour_chart_matches_libraw():
    path = DATA / "raw" / "colorchart.dng"
    images = (
        sid(read_mosaic(path), ratio=1),
        np.float32(ReadOptions().read(str(path)).samples / 65535),
    )
    result, expected = (cv2.resize(p, (48, 32), interpolation=cv2.INTER_AREA) for p in images)
    assert abs(result - expected).mean() < 0.015


def test_tensorflow_checkpoint_reproduces_tensorflow_output():
    directory = ROOT / "tests" / "networks" / "tensorflow"
    fixture = np.load(directory / "sid.npz")
    frame = mosaic.Mosaic.from_linear_image(fixture["given"].repeat(3, 2), mosaic.BAYER)
    model = in_torch("net sid", directory / "sid" / "model.ckpt.index")
    assert fixture["result"].std() > 0.05
    assert_allclose(sid(frame, ratio=1, weights=model), fixture["result"], atol=1e-5)


@pytest.mark.parametrize(("name", "pattern"), [("bayer", BAYER), ("x-trans", X_TRANS)])
def test_version_0_1_weights_reproduce_stored_output(working_directory, name, pattern):
    write_dng("in.dng", make_test_image(24, 30, level=1), pattern, noise=False)
    model = in_torch("net sid", RELEASED / f"sid-{name}.safetensors")
    expected = np.load(RELEASED / f"sid-{name}.npy")
    assert expected.std() > 0.05
    assert_allclose(sid(read_mosaic("in.dng"), ratio=1, weights=model), expected, atol=1e-5)


def test_each_packed_plane_has_one_colour():
    for name, pattern in (("bayer", mosaic.BAYER), ("x-trans", mosaic.X_TRANS)):
        net = Sid(sensor=name, width=1)
        planes = net.pack_mosaic(torch.tensor(pattern).tile(2, 2)[None, None])[0]
        assert [plane.unique().tolist() for plane in planes] == [[c] for c in net.colours]


def test_sid_rejects_non_raw_input_and_mismatched_sensor(working_directory):
    write_dng("x.dng", PHOTO, X_TRANS)
    assert_command_fails("lle net sid in.png", 1, "net sid", "in.png", "needs a camera raw file")
    assert_command_fails("lle run 'curve log | net sid' x.dng --out-dir out", 2, "must come first")
    with pytest.raises(DataError, match="for bayer, not for x_trans"):
        sid(read_mosaic("x.dng"), weights=NETWORK.locate("default"))


def test_training_on_exposure_pairs_reduces_error(working_directory):
    for directory in ("short", "long"):
        Path(directory).mkdir()
    for number in range(3):
        photo, pattern = make_test_image(128, 128, number, level=1), np.roll(BAYER, number, 1)
        write_dng(f"long/0000{number}_00_10s.dng", photo, pattern)
        write_dng(f"short/0000{number}_01_0.1s.dng", photo, pattern, ratio=100)
    pairs = {"low": Path("short"), "high": Path("long")}

    first = corpus.load_corpus(**pairs, photos=[], raw=True).real[0].mosaic
    assert read_mosaic("long/00000_00_10s.dng").span / first.span == pytest.approx(100, rel=0.02)
    method, options = load_plugin("net sid").method, {"width": 8, "widest": 8}
    before, after = (
        train(method, options, **pairs, output=Path("w"), steps=steps, rate=rate)["error"]
        for steps, rate in ((1, 1e-9), (40, 2e-2))
    )
    assert after < 0.8 * before


def test_highlight_stays_white_with_low_camera_white_level(working_directory, monkeypatch):
    class Canon(rawpy.RawPy):
        # Only proprietary raw formats store this field.
        camera_white_level_per_channel = [13000] * 4

    monkeypatch.setattr(rawpy, "RawPy", Canon)
    write_dng("in.dng", np.ones((64, 64, 3)), ratio=0.2, noise=False, clips=13000)
    assert ReadOptions().read("in.dng").samples.min() > 0.995 * 65535
    assert_allclose(read_mosaic("in.dng").levels(), 1)

    write_dng("in.dng", np.full((64, 64, 3), 0.5), noise=False, clips=13000)
    linear = 0.214 * (WHITE - BLACK) / (13000 - BLACK)
    grey = ReadOptions().read("in.dng").samples / 65535
    assert_allclose(grey, 1.055 * linear ** (1 / 2.4) - 0.055, atol=0.004)
