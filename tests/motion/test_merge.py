"""`lle merge`, on synthetic bursts with a known noise-free image."""

import tracemalloc
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import SAMPLE, assert_command_fails, load, read_all_files, run_shell, save
from numpy.testing import assert_allclose
from PIL import Image
from simulation import compute_psnr, darken_image, simulate_burst, simulate_shake

from lle_cli.api import DataError
from lle_cli.colour import luma
from lle_plugins.merge import merge

PHOTO = cv2.resize(load(SAMPLE), (300, 200), interpolation=cv2.INTER_AREA).astype(np.float32) ** 0.5
CLEAN = darken_image(PHOTO)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def burst_files(working_directory, rng):
    for number, frame in enumerate(simulate_burst(PHOTO[:64, :96], rng, 3, shift=2)):
        save(f"{number}.png", frame / 255)


def measure_psnr_gain(frames, clean=CLEAN):
    return compute_psnr(merge(frames), clean) - compute_psnr(frames[0] / 255, clean)


def test_merging_eight_shaken_frames_in_pipe_gains_6_5_db(working_directory, rng):
    for number, frame in enumerate(simulate_burst(PHOTO, rng)):
        save(f"{number}.png", frame / 255)

    run_shell("lle merge ?.png | cat > merged.png")

    assert cv2.imread("merged.png", cv2.IMREAD_UNCHANGED).dtype == np.uint16
    assert compute_psnr(load("merged.png"), CLEAN) > compute_psnr(load("0.png"), CLEAN) + 6.5


def test_image_larger_than_preview_is_aligned_at_full_size(rng):
    wide = np.hstack([PHOTO, PHOTO[::-1], PHOTO[:, ::-1], PHOTO[::-1, ::-1]])[:151, :1101]
    # The theoretical gain of three frames is 4.8 dB.
    assert measure_psnr_gain(simulate_burst(wide, rng, 3, degrees=0.3), darken_image(wide)) > 4


def test_exposure_is_matched_to_first_frame(rng):
    frames = [
        darken_image(PHOTO, rng),
        *(darken_image(simulate_shake(PHOTO, rng), rng, s) for s in (3.5, 3.7, 4.3)),
    ]
    assert measure_psnr_gain(frames) > 5  # The theoretical gain is 6 dB.
    assert merge(frames).mean() == pytest.approx(CLEAN.mean(), rel=0.01)


@pytest.mark.parametrize("contrast", [0.4, 0.08], ids=["high contrast", "noise-level contrast"])
def test_object_absent_from_first_frame_causes_no_ghosting(rng, contrast):
    region, other = np.s_[40:100, 30:60], PHOTO.copy()
    other[region] += contrast
    frames = [
        darken_image(PHOTO, rng),
        *(darken_image(simulate_shake(other, rng), rng) for _ in range(5)),
    ]

    ghost = (merge(frames) - CLEAN)[region].mean() / (darken_image(other) - CLEAN)[region].mean()

    assert abs(ghost) < 0.05  # An unweighted mean gives 0.83.


def test_frame_of_another_scene_is_skipped_with_warning(rng):
    first, other = darken_image(PHOTO, rng), darken_image(PHOTO[::-1, ::-1].copy(), rng)
    with pytest.warns(UserWarning, match="frame 2 does not show the scene"):
        assert_allclose(merge([first, other]), first / 255, atol=1e-6)


@pytest.mark.filterwarnings("error")
def test_featureless_and_partly_occluded_frames_are_merged(rng):
    flat, occluded = np.full_like(PHOTO, 0.5), PHOTO.copy()
    occluded[:, :100] = PHOTO[::-1, 100:200]
    # The theoretical gain is 3 dB.
    assert measure_psnr_gain([darken_image(flat, rng) for _ in range(2)], darken_image(flat)) > 2.5
    # The theoretical gain with two thirds visible is 1.8 dB.
    assert measure_psnr_gain([darken_image(PHOTO, rng), darken_image(occluded, rng)]) > 1


def test_command_warning_names_skipped_frame(working_directory, rng):
    for name, image in {"a": PHOTO, "other": PHOTO[::-1, ::-1].copy(), "b": PHOTO}.items():
        save(f"{name}.png", darken_image(image, rng) / 255)
    (line,) = run_shell("lle merge a.png other.png b.png -o out.png").err.splitlines()
    assert "other.png, which does not show the scene" in line
    assert "b.png" not in line
    assert_command_fails("lle merge a.png other.png -o other.png --overwrite", 1, "would lose")


def test_frames_are_converted_to_channel_count_of_first(rng):
    colour = darken_image(PHOTO, rng)
    grey = luma(darken_image(PHOTO, rng) / np.float32(255))
    # The theoretical gain is 3 dB.
    assert compute_psnr(merge([grey, colour]), luma(CLEAN)) > compute_psnr(grey, luma(CLEAN)) + 2.5
    assert compute_psnr(merge([colour, grey]), CLEAN) > compute_psnr(colour / 255, CLEAN)


def test_peak_memory_is_independent_of_frame_count(rng):
    def measure_peak_memory(frame_count):
        tracemalloc.start()
        merge(darken_image(PHOTO, rng) for _ in range(frame_count))
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert measure_peak_memory(9) < measure_peak_memory(3) + PHOTO.nbytes / 4


@pytest.mark.parametrize("shape", [(1, 1), (3, 500, 3), (24, 24), (25, 900), (900, 25, 3)])
def test_merging_identical_frames_returns_that_frame(rng, shape):
    frame = rng.random(shape, np.float32)
    assert_allclose(merge([frame] * 2), frame, atol=1e-3)


def test_invalid_frames_raise_descriptive_data_error():
    for frames, message in [
        ([], "at least one"),
        ([PHOTO, PHOTO[1:]], "frame 2 has size 300×199"),
        ([PHOTO, 255 * PHOTO], "white at 1"),
        ([np.zeros((1, 40_000), np.uint8)] * 2, "32766"),
    ]:
        with pytest.raises(DataError, match=message):
            merge(frames)


def test_metadata_and_alpha_come_from_first_frame(burst_files):
    for name, maker in ("0.png", "first"), ("1.png", "second"):
        image, exif = Image.open(name).convert("RGBA"), Image.Exif()
        exif[0x010F] = maker
        image.putpixel((0, 0), (255, 0, 0, 0 if maker == "first" else 255))
        image.save(name, exif=exif)

    run_shell("lle merge 0.png - 2.png -o out.png < 1.png")

    assert Image.open("out.png").getexif()[0x010F] == "first"
    assert np.array_equal(load("out.png")[..., 3], load("0.png")[..., 3])


def test_output_has_most_restrictive_input_permissions(burst_files):
    Path("2.png").chmod(0o600)
    run_shell("lle merge ?.png -o out.jpg")
    assert Path("out.jpg").stat().st_mode & 0o777 == 0o600


def test_invalid_burst_fails_with_one_line_and_modifies_no_file(burst_files):
    Path("cut.png").write_bytes(Path("1.png").read_bytes()[:500])
    before = read_all_files()
    assert_command_fails("lle merge 0.png in.png -o out.png", 1, "in.png", "64×48", "96×64")
    assert_command_fails("lle merge 0.png cut.png -o out.png", 1, "cut.png")
    assert_command_fails("lle merge 0.png absent.png -o out.png", 1, "absent.png")
    assert_command_fails("lle merge ?.png -o 2.png", 2, "--overwrite")
    assert_command_fails("lle merge", 2, "FRAMES")
    assert read_all_files() == before
