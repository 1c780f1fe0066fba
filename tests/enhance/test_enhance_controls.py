"""The options that overrule `lle enhance`, and the evidence that it takes from EXIF tags."""

import json

import cv2
import numpy as np
import pytest
from helpers import load, run_shell, save
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image
from skimage import data

from lle_cli.api import ANALYSES, Capture, Frame
from lle_cli.colour import from_srgb
from lle_plugins.enhance import enhance

COFFEE = data.coffee().astype(np.float32) / 255
DARK_PHOTO = np.round(0.2 * data.stereo_motorcycle()[0][::2, :740:2]).astype(np.float32) / 255
NIGHT_TAGS, DAY_TAGS = Capture(0.5, 2.0, 3200), Capture(1 / 2000, 11.0, 100)


def run_with_json(arguments):
    return json.loads(run_shell(f"lle enhance {arguments} --json").out)["steps"][0]


def test_each_scene_selects_its_tone_and_is_reported(working_directory):
    save("dark.png", DARK_PHOTO)
    means = {}
    for scene in ("well-lit", "night", "under-exposed"):
        assert run_with_json(f"dark.png --scene {scene} -o {scene}.png")["scene"] == scene
        means[scene] = load(f"{scene}.png").mean()
    assert means["well-lit"] == pytest.approx(DARK_PHOTO.mean())
    assert 2 * means["well-lit"] < means["night"] < 0.75 * means["under-exposed"]
    assert run_with_json("dark.png -o auto.png")["scene"] == "under-exposed"


def test_scene_backlit_opens_the_shadows_of_a_photo_that_would_be_left_alone():
    is_shadow, is_highlight = COFFEE.max(2) < 0.15, COFFEE.min(2) > 0.7
    assert_array_equal(enhance(COFFEE), COFFEE)
    result = enhance(COFFEE, scene="backlit")
    assert result[is_shadow].mean() > 1.3 * COFFEE[is_shadow].mean()
    assert abs(result - COFFEE)[is_highlight].mean() < 0.03


@pytest.mark.parametrize("stops", [-2, -0.5, 0.5, 1])
@pytest.mark.parametrize("photo", [COFFEE, DARK_PHOTO], ids=["left alone", "brightened"])
def test_exposure_multiplies_the_linear_light_of_any_result(photo, stops):
    before, after = (from_srgb(enhance(photo, denoise=0, exposure=ev)) for ev in (0, stops))
    below_shoulder = (before > 0.02) & (before < 0.15)
    assert_allclose(
        np.median(np.log2(after[below_shoulder] / before[below_shoulder])), stops, atol=0.05
    )
    clipped_without_shoulder = (before * 2**stops > 1).mean()
    assert (after > 0.999).mean() < (before > 0.9).mean() + clipped_without_shoulder / 10 + 0.001


def test_negative_exposure_darkens_white_and_is_reported(working_directory):
    save("lit.png", COFFEE)
    step = run_with_json("lit.png --exposure -1 -o out.png")
    assert (step["left_alone"], step["stops"]) == (False, pytest.approx(-1, abs=0.05))
    assert np.quantile(load("out.png"), 0.999) == pytest.approx(0.735, abs=0.02)  # Half of white.


def make_ambiguous_image():
    """Return a mixture of under-exposure and a night, which the pixels alone cannot decide."""
    night = DARK_PHOTO * np.float32([1.5, 1.1, 0.7])
    night[:110] = 0.01
    for column in (60, 200, 310):
        cv2.circle(night, (column, 80), 6, (1, 0.95, 0.8), -1)
    images = [DARK_PHOTO + np.float32(t) * (night - DARK_PHOTO) for t in np.linspace(0, 1, 11)]
    return min(images, key=lambda image: abs(get_night_weight(image) - 0.5))


def get_night_weight(image, capture=None):
    frame = Frame(Frame.of(image)._stored, capture=capture)
    return ANALYSES[enhance](frame, denoise=0).state.get_parameter("scene")[0]


def save_with_tags(name, image, capture):
    exif = Image.Exif()
    tags = ExifTags.Base.ExposureTime, ExifTags.Base.FNumber, ExifTags.Base.ISOSpeedRatings
    exif.get_ifd(ExifTags.IFD.Exif).update(zip(tags, capture, strict=True))
    Image.fromarray(np.uint8(np.round(255 * image))).save(name, exif=exif.tobytes())


def test_exif_decides_an_ambiguous_scene_and_absurd_tags_are_ignored(working_directory):
    image = make_ambiguous_image()
    (working_directory / "photos").mkdir()
    for name, capture in {
        "night": NIGHT_TAGS,
        "day": DAY_TAGS,
        "absurd": Capture(1e6, 0.0, 0),
    }.items():
        save_with_tags(f"photos/{name}.png", image, capture)
    save("photos/untagged.png", image)

    records = map(json.loads, run_shell("lle enhance photos --out-dir out --json").out.splitlines())

    scenes = {record["input"]: record["steps"][0]["scene"] for record in records}
    assert (scenes["photos/night.png"], scenes["photos/day.png"]) == ("night", "under-exposed")
    assert_array_equal(load("out/absurd.png"), load("out/untagged.png"))


def test_night_tags_do_not_change_a_well_exposed_photo():
    assert get_night_weight(COFFEE, NIGHT_TAGS) == 0
