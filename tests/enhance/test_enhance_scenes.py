"""`lle enhance` on each kind of scene that a mean brightness misjudges."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import load, run_shell, save
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data

from lle_cli.api import ANALYSES, Frame, State
from lle_plugins.curve.white_balance import white_balance
from lle_plugins.enhance import NETWORK, enhance
from lle_plugins.enhance.analysis import find_content_window
from lle_plugins.enhance.state import Plan
from lle_plugins.score.psnr import psnr

CAT = data.chelsea().astype(np.float32) / 255
FACE = data.astronaut()[20:260, 110:340].astype(np.float32) / 255
SHOP = data.stereo_motorcycle()[0][::2, :740:2].astype(np.float32) / 255
TUNGSTEN = np.float32([1, 0.75, 0.45])


def quantise_image(image, noise=0.0):
    """With `noise` in levels, as an 8-bit file holds it."""
    levels = 255 * image + np.random.default_rng(0).normal(0, noise, image.shape)
    return (levels.round().clip(0, 255) / 255).astype(np.float32)


def find_window(image):
    return find_content_window(Frame.of(image), NETWORK.load("default"))


def measure_tint(pixels):
    """The spread of the mean colour, in levels."""
    return 255 * np.ptp(pixels.reshape(-1, 3).mean(0))


def make_backlit_photo():
    photo = np.linspace([0.6, 0.72, 0.9], [0.85, 0.88, 0.92], 300)[:, None].repeat(451, 1)
    photo[150:] = 0.2 * CAT[100:250]
    return quantise_image(photo, 0.5)


def make_night_photo():
    photo = np.broadcast_to(np.float32([4, 1, 5]) / 255, (400, 370, 3)).copy()
    photo[150:] = 0.22 * SHOP
    for column in (60, 200, 310):
        cv2.circle(photo, (column, 120), 9, (1, 0.95, 0.8), -1)
    return quantise_image(photo, 1.5)


def test_a_backlit_subject_is_brightened_and_the_sky_is_preserved():
    photo = make_backlit_photo()
    result = enhance(photo)
    assert result[150:].mean() > 2.3 * photo[150:].mean()
    assert abs(result[:146] - photo[:146]).max() < 0.04  # No glow along the edge, either.
    contrast = [np.diff(np.log(image[160:].mean(2) + 0.01)).std() for image in (photo, result)]
    assert contrast[1] > 0.6 * contrast[0]  # Noise is a part of the first.


def test_a_night_stays_a_night_with_a_neutral_sky_and_lamps_of_their_size():
    photo = make_night_photo()
    result = enhance(photo)
    assert result[150:].mean() > 2 * photo[150:].mean()
    assert result.mean() < 0.3
    assert result[:90].mean() < 12 / 255
    assert measure_tint(result[:90]) < measure_tint(photo[:90])
    assert result[:90].std() < photo[:90].std()
    assert (result[:140].mean(2) > 0.5).sum() == (photo[:140].mean(2) > 0.5).sum()


def test_faint_sensor_grain_in_a_glowing_night_sky_is_reduced():
    photo = np.full((400, 370, 3), 14 / 255, np.float32)
    photo[150:-6], photo[-6:] = 0.22 * SHOP[:-6], 0
    cv2.circle(photo, (200, 120), 16, (1, 0.95, 0.8), -1)
    grain = cv2.GaussianBlur(np.random.default_rng(0).standard_normal(photo.shape), (0, 0), 0.5)
    photo = quantise_image(photo + 2.2 / 255 * grain / grain.std())
    result = enhance(photo, scene="night")
    assert result[150:].mean() > 2 * photo[150:].mean()
    before, after = (image[:90].std() / image[:90].mean() for image in (photo, result))
    assert after < before / 2


def test_a_lit_face_in_a_dark_room_is_not_bleached():
    photo = 0.12 * cv2.resize(SHOP, (520, 400))
    photo[100:340, 150:380] = FACE
    photo = quantise_image(photo, 0.5)
    result, skin = enhance(photo), np.s_[180:240, 235:295]
    assert abs(result[skin] - photo[skin]).mean() < 0.03
    assert result[:90].mean() > 1.5 * photo[:90].mean()


def make_dull_day():
    photo = np.linspace([0.25, 0.3, 0.36], [0.34, 0.36, 0.38], 400)[:, None].repeat(370, 1)
    photo[150:] = 0.22 * SHOP
    return quantise_image(cv2.circle(photo, (300, 40), 16, (1, 1, 1), -1), 0.5)


def test_an_under_exposed_day_with_the_sun_is_not_classified_as_night():
    result = enhance(make_dull_day())
    assert result[150:].mean() > 0.28
    assert 0.45 < result[:140].mean() < 0.85


def test_an_under_exposed_room_with_a_window_is_not_classified_as_night():
    photo = 0.15 * SHOP.mean(2) * np.linspace(0.7, 1.2, len(SHOP))[:, None]
    photo[100:200, 280:340] = 0.5
    photo[105:125, 290:320] = 1
    result = enhance(quantise_image(photo, 0.5))
    assert result[100:, :250].mean() > 0.36
    assert result[140:195, 285:335].mean() < 0.9


def test_a_low_key_portrait_keeps_its_dark_surround_and_its_skin():
    rows, columns = np.indices(FACE.shape[:2])
    light = np.exp(-(np.hypot(rows - 110, columns - 115) ** 4) / 85**4)[..., None]
    result = enhance(quantise_image(FACE * (0.05 + 0.3 * light), 0.5))
    assert result[80:140, 85:145].mean() < FACE[80:140, 85:145].mean()
    assert result[light[..., 0] < 0.05].mean() < 0.2


def test_narrow_shadows_between_lit_areas_are_unchanged():
    rows, columns = np.indices((300, 451))
    gaps = (rows % 24 < 4) | (columns % 24 < 4)
    photo = quantise_image(np.where(gaps[..., None], 0.15, 1.3) * CAT, 0.5)
    assert psnr(enhance(photo), photo) > 35


@pytest.mark.parametrize(
    "photo",
    [make_backlit_photo(), make_night_photo(), make_dull_day(), CAT],
    ids=["backlit", "night", "day", "lit"],
)
def test_the_result_is_continuous_in_the_input_exposure(photo):
    gains = np.geomspace(1.2, 0.15, 71, dtype=np.float32)  # Steps of 3%.
    means = [enhance(np.minimum(gain * photo[::2, ::2], 1), denoise=0).mean() for gain in gains]
    assert abs(np.diff(means)).max() < 6 / 255


@pytest.mark.parametrize("level", [1, 0.2])
@pytest.mark.parametrize(
    ("margins", "colour"),
    [(((0, 0), (200, 200)), 0), (((70, 70), (0, 0)), 0), (((30, 90), (30, 30)), 1)],
    ids=["side bars", "letterbox", "white border"],
)
def test_a_border_does_not_affect_the_result(margins, colour, level):
    photo = quantise_image(level * CAT)
    framed, expected = (
        np.pad(image, [*margins, (0, 0)], constant_values=colour)
        for image in (photo, enhance(photo))
    )
    assert_array_equal(enhance(framed), expected)


@pytest.mark.parametrize("colour", [0, 1])
def test_a_border_is_found_through_jpeg(working_directory, colour):
    save("in.jpg", np.pad(0.3 * CAT, [(37, 37), (53, 53), (0, 0)], constant_values=colour))
    assert find_window(load("in.jpg").astype(np.float32)) == np.s_[37:337, 53:504]


def test_a_black_backdrop_is_no_border():
    disc = np.hypot(*(np.indices((300, 451)) - [[[150]], [[225]]])) < 100
    assert find_window(CAT * disc[..., None]) == np.s_[0:300, 0:451]


@pytest.mark.parametrize("colour", [0, 1])
def test_colour_under_transparent_pixels_does_not_affect_the_result(working_directory, colour):
    photo, margins = quantise_image(0.2 * CAT), [(40, 40), (40, 40), (0, 0)]
    alpha = np.pad(np.ones((300, 451, 1)), margins)
    save("in.png", np.dstack([np.pad(photo, margins, constant_values=colour), alpha]))
    run_shell("lle enhance in.png -o out.png")
    assert psnr(load("out.png")[40:-40, 40:-40, :3], enhance(photo)) > 35


@pytest.mark.parametrize(("level", "noise"), [(0, 3), (2, 2), (6, 6)])
def test_a_frame_of_nothing_but_noise_stays_black_and_neutral(level, noise):
    result = enhance(quantise_image(np.full((240, 320, 3), [1.2, 1, 1.3]) * level / 255, noise))
    assert result.max() < 20 / 255
    assert measure_tint(result) < 1.5


def test_stars_keep_their_black_sky():
    sky = np.zeros((300, 400), np.float32)
    sky.flat[np.random.default_rng(0).integers(sky.size, size=150)] = 3
    stars = cv2.GaussianBlur(sky, (0, 0), 0.9)
    photo = quantise_image(np.dstack([stars] * 3) + 7 / 255, 1.5)
    result = enhance(photo)
    assert np.median(result) < 12 / 255
    assert result[sky > 0].mean() > 0.95 * photo[sky > 0].mean()


def test_a_dark_screenshot_is_left_alone():
    screen = np.full((400, 600, 3), 30, np.uint8)
    screen[:, :120] = 20, 20, 28
    for row in range(20, 300, 18):
        cv2.putText(screen, "return image * gain", (130, row), 0, 0.45, (220,) * 3, 1, cv2.LINE_AA)
    assert_array_equal(enhance(screen), screen)


def test_grey_stays_grey():
    grey = quantise_image(0.2 * CAT.mean(2), 1)
    result = enhance(np.dstack([grey] * 3))
    assert result.mean() > 0.3
    assert_allclose(result, np.dstack([enhance(grey)] * 3), atol=1e-6)


@pytest.mark.parametrize("width", [300, 900, 2400])
def test_a_dark_gradient_gets_no_bands(width):
    photo = quantise_image(
        np.broadcast_to(np.linspace(4, 20, width)[:, None] / 255, (100, width, 3))
    )
    result = np.round(255 * enhance(photo))
    assert result.mean() > 2 * 255 * photo.mean()
    assert abs(np.diff(result, axis=1)).max() <= 3


@pytest.mark.parametrize("noise", [0, 2], ids=["video frame", "magenta sky"])
def test_a_tinted_black_does_not_turn_purple(noise):
    photo = np.broadcast_to(np.float32([2, 0, 3]) / 255, (400, 370, 3)).copy()
    photo[250:] = 0.18 * SHOP[50:200]
    result = enhance(quantise_image(photo, noise))
    assert result[250:].mean() > 2 * photo[250:].mean()
    assert result[:200].mean() < 16 / 255
    assert measure_tint(result[:200]) < 4


def test_the_purple_black_of_a_video_stays_neutral_in_shadows_that_are_opened():
    photo = 0.06 * SHOP.mean(2, keepdims=True) + np.float32([6, 4, 9]) / 255
    photo[:70, 120:220] = 0.9
    result = enhance(quantise_image(photo, 0.7), scene="backlit")
    assert result[100:].mean() > 2 * photo[100:].mean()
    assert measure_tint(result[100:]) < 1.5 * measure_tint(photo[100:])


def test_shadows_are_lifted_on_request_in_a_photo_that_needs_nothing():
    photo = data.coffee().astype(np.float32) / 255
    dark, bright = photo.max(2) < 0.15, photo.min(2) > 0.7
    results = [enhance(photo, strength=0, shadows=s, denoise=0) for s in (0, 0.5, 1)]
    assert_array_equal(results[0], photo)
    assert np.diff([result[dark].mean() for result in results]).min() > 0.02
    assert abs(results[2] - photo)[bright].mean() < 0.01


def test_shadows_and_strength_both_scale_the_backlit_gain():
    photo = make_backlit_photo()
    options = {"shadows": 0}, {"strength": 0.5}, {}, {"strength": 1.5}
    levels = [enhance(photo, denoise=0, **overrides)[150:].mean() for overrides in options]
    assert levels[0] == pytest.approx(photo[150:].mean(), abs=0.01)
    assert np.diff(levels).min() > 0.03


def measure_warmth(image):
    return np.log(image[..., 0].mean() / image[..., 2].mean())


def test_white_balance_removes_its_fraction_of_a_cast_and_preserves_brightness(working_directory):
    grey = np.dstack([data.camera() / 255] * 3)
    save("warm.tif", 0.8 * grey * TUNGSTEN)
    warm = load("warm.tif")
    run_shell("lle curve white-balance warm.tif -o all.tif")
    run_shell("lle enhance -s 0 --white-balance 0.5 warm.tif -o half.tif")
    assert_allclose(load("all.tif"), grey * 0.8 * TUNGSTEN.mean(), atol=0.005)
    assert measure_warmth(load("half.tif")) == pytest.approx(measure_warmth(warm) / 2, abs=0.02)


def test_white_balance_keeps_clipped_white():
    photo = SHOP * TUNGSTEN
    photo[:40, :40] = 1
    result = white_balance(photo)
    assert_allclose(result[:40, :40], 1, atol=1e-4)
    assert abs(measure_warmth(result) - measure_warmth(SHOP)) < 0.25


def test_by_default_tungsten_is_reduced_unless_its_lamp_is_in_the_picture():
    room, lamplit = quantise_image(0.3 * SHOP * TUNGSTEN), make_night_photo() * TUNGSTEN
    assert measure_warmth(enhance(room)) < measure_warmth(enhance(room, white_balance=0)) - 0.2
    assert_array_equal(enhance(lamplit), enhance(lamplit, white_balance=0))


def test_blending_plans_leaves_no_ghost_of_a_moved_object():
    empty = quantise_image(0.25 * SHOP, 1)
    occupied = empty.copy()
    occupied[60:, 60:160] *= 0.15
    frame = Frame.of(empty)
    before, now = (ANALYSES[enhance](Frame.of(image), denoise=0) for image in (occupied, empty))

    def measure_unevenness(blend):
        state = blend(now.state, [before.state, now.state], [0.95, 0.05])
        blended, alone = (r.apply(frame).floats() for r in (replace(now, state=state), now))
        change = (blended - alone).mean(2)
        return abs(change[70:, 70:150].mean() - change[70:, 200:].mean())

    assert measure_unevenness(Plan.blend) < measure_unevenness(State.blend) / 2


@pytest.mark.parametrize(
    "strip_level", [None, 0, 255], ids=["timestamp", "black strip", "white strip"]
)
def test_an_overlay_does_not_change_the_tone(strip_level):
    photo = np.uint8(255 * quantise_image(0.2 * SHOP, 1))
    overlaid = photo.copy()
    if strip_level is not None:
        overlaid[-24:] = strip_level
    ink = (0, 0, 0) if strip_level else (255, 255, 255)
    cv2.putText(overlaid, "2031-03-09 04:17:55  GATE", (8, len(photo) - 7), 0, 0.6, ink, 2)
    assert enhance(overlaid)[:-30].mean() == pytest.approx(enhance(photo)[:-30].mean(), rel=0.15)


def test_dark_skin_and_black_clothes_in_good_light_are_left_alone():
    photo = data.astronaut().astype(np.float32) / 255
    rows, columns = np.indices(photo.shape[:2])
    is_face = np.clip(8 - 8 * np.hypot((rows - 120) / 68, (columns - 225) / 50), 0, 1)[..., None]
    is_suit = np.clip(5 * (photo[..., :1] - photo[..., 2:]) - 1, 0, 1) * (rows > 200)[..., None]
    photo = photo + is_face * (photo**2 * np.float32([0.55, 0.42, 0.4]) - photo)
    photo = quantise_image(photo + is_suit * (0.12 * photo.mean(2, keepdims=True) - photo))
    face = np.s_[80:160, 190:260]
    assert enhance(photo)[face].mean() == pytest.approx(photo[face].mean(), rel=0.1)


def test_a_starry_sky_above_a_landscape_stays_dark():
    rng = np.random.default_rng(1)
    stars = np.zeros((360, 451), np.float32)
    stars.flat[rng.integers(stars.size, size=220)] = rng.uniform(0.5, 3, 220)
    photo = np.linspace([0.04, 0.05, 0.09], [0.07, 0.08, 0.12], 360)[:, None].repeat(451, 1)
    photo += cv2.GaussianBlur(stars, (0, 0), 0.8)[..., None]
    is_ground = np.arange(360)[:, None] > 250 + 25 * np.sin(np.arange(451) / 50)
    photo[is_ground] = 0.05 * cv2.resize(SHOP, (451, 360))[is_ground]
    photo = quantise_image(photo, 1.5)
    result, is_star = enhance(photo), (stars > 0) & ~is_ground
    assert np.median(result[:200]) < 64 / 255
    contrasts = [image[is_star].mean() - np.median(image[:200]) for image in (photo, result)]
    assert contrasts[1] > 0.8 * contrasts[0]


@pytest.mark.parametrize("scene", ["under-exposed", "night"])
def test_a_360_degree_panorama_gets_no_seam(scene):
    texture = np.hstack([SHOP[:, :250], SHOP[:, 249::-1]])
    angles = np.linspace(0, 2 * np.pi, 500, endpoint=False)
    photo = quantise_image(
        texture * (0.12 * 4 ** np.sin(angles) * np.exp(np.sin(2 * angles)))[:, None], 0.5
    )
    result = enhance(photo, scene=scene, denoise=0)
    recentred = enhance(np.roll(photo, 250, 1), scene=scene, denoise=0)
    seam_error = (result[:, 0] - result[:, -1]) - (recentred[:, 250] - recentred[:, 249])
    assert abs(np.convolve(seam_error.mean(1), np.ones(9) / 9, "valid")).mean() < 2 / 255
