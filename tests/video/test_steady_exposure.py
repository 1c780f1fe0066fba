"""States are smoothed over a shot, and reset at a cut."""

from dataclasses import dataclass
from itertools import takewhile

import cv2
import numpy as np
import pytest
import skimage.data
from numpy.testing import assert_allclose, assert_array_equal

from lle_cli.api import Frame, State, Table, Unblended
from lle_cli.codecs import Picture
from lle_cli.pipeline.executor import execute_steps
from lle_cli.pipeline.flicker import apply_gain
from lle_cli.pipeline.parsing import parse_chain
from lle_cli.pipeline.shots import ShotDetector
from lle_cli.pipeline.steady import ShotFrame, StateSmoother

CHAINS = ["enhance --denoise 0", "curve gamma --target 0.45", "curve he"]


def make_image(name, gain):
    return gain * cv2.resize(getattr(skimage.data, name)(), (128, 96), interpolation=cv2.INTER_AREA)


def add_noise(images):
    rng = np.random.default_rng(0)
    noisy = (image + rng.normal(0, 0.7, image.shape) * image.any() for image in images)
    return [np.rint(image).clip(0, 255).astype(np.uint8) for image in noisy]


def run_chain(chain, frames, rate=25):
    results = execute_steps(parse_chain(chain).steps, map(Picture, frames), frame_rate=rate)
    return np.array([result.image.samples for result in results], float)


@pytest.mark.parametrize("chain", CHAINS)
def test_passing_lamp_does_not_change_a_far_region(chain):
    y, x = np.mgrid[:96, :128, :1][:2]
    lamps = (
        400 * np.exp(-((x - column) ** 2 + (y - 20) ** 2) / 300) for column in range(-60, 190, 4)
    )
    dark = make_image("astronaut", 0.12)
    frames = add_noise(dark + lamp for lamp in lamps)
    far = run_chain(chain, frames)[:, 75:].mean((1, 2, 3))
    assert far[0] > 2 * dark[75:].mean()
    assert abs(np.diff(far)).max() <= 1.5
    assert np.ptp(far) <= 0.1 * far[0]
    single_frames = run_chain(chain, frames[::30], rate=None)[:, 75:].mean((1, 2, 3))
    assert np.ptp(single_frames) > 2 * np.ptp(far)


@pytest.mark.parametrize("chain", ["enhance", "curve clahe | curve gamma"])
@pytest.mark.parametrize("before", [("coffee", 0.1), ("astronaut", 0.5), ("coffee", 0)])
def test_frames_after_a_cut_equal_those_of_the_shot_alone(chain, before):
    first, second = (
        add_noise([make_image(*before)] * 4),
        add_noise([make_image("astronaut", 0.12)] * 4),
    )
    assert_array_equal(run_chain(chain, first + second)[4:], run_chain(chain, second))


@pytest.mark.parametrize("chain", CHAINS[:2])
def test_fade_is_preserved(chain):
    ramp = np.linspace(0, 1, 25)
    gains = [*ramp, *[1] * 10, *ramp[::-1]]
    levels = run_chain(
        chain, add_noise(make_image("astronaut", 0.15 * gain) for gain in gains)
    ).mean((1, 2, 3))
    for fade in (levels[:25], levels[:-26:-1]):
        assert (np.diff(fade) > 0).all()
        assert fade[12] < 0.85 * levels[30]  # Half the light under a power of 0.3 is 0.81.
        assert fade[0] < 2


def test_exposure_follows_a_change_of_light():
    gains = [0.08] * 5 + list(np.geomspace(0.08, 0.3, 25)) + [0.3] * 100
    frames = add_noise(make_image("astronaut", gain) for gain in gains)
    single_frames = run_chain(CHAINS[1], frames[-1:], rate=None).mean()
    assert run_chain(CHAINS[1], frames)[-1].mean() == pytest.approx(single_frames, rel=0.06)


def make_sunrise(frame_count, lamp_radius=0, lamp_span=(0.2, 0.8)):
    """Return frames that brighten 2.5 times. A lamp crosses their top within `lamp_span`."""
    y, x = np.mgrid[:96, :128, :1][:2]
    images = []
    for time in np.linspace(0, 1, frame_count):
        column = np.interp(time, lamp_span, [-2 * lamp_radius, 128 + 2 * lamp_radius])
        lamp = 255 * np.clip((lamp_radius - np.hypot(x - column, y - 25)) / 4, 0, 1)
        images.append(make_image("coffee", 0.1 * 2.5**time) + lamp)
    return add_noise(images)


@pytest.mark.parametrize("chain", CHAINS[:2])
@pytest.mark.parametrize(
    ("rate", "frame_count", "lamp_radius", "lamp_span"),
    [(10, 50, 20, (0.2, 0.8)), (25, 75, 26, (0.3, 0.6)), (5, 50, 12, (0.05, 0.9))],
)
def test_lamp_during_sunrise_does_not_change_a_far_region(
    chain, rate, frame_count, lamp_radius, lamp_span
):
    actual, expected = (
        run_chain(chain, make_sunrise(frame_count, radius, lamp_span), rate)[:, 75:].mean((1, 2, 3))
        for radius in (lamp_radius, 0)
    )
    assert_allclose(actual, expected, rtol=0.06)


def make_flicker(log_gains):
    return add_noise(make_image("astronaut", 0.15 * np.exp(log_gain)) for log_gain in log_gains)


def compute_mean_step(frames):
    return abs(np.diff(np.mean(frames, (1, 2, 3)))).mean()


@pytest.mark.parametrize("chain", ["enhance", CHAINS[1], "curve gamma | curve clahe"])
@pytest.mark.parametrize(("sigma", "trend"), [(0.03, 0), (0.1, 0), (0.06, 0.004)])
def test_flicker_is_not_amplified(chain, sigma, trend):
    frames = make_flicker(np.random.default_rng(1).normal(trend * np.arange(48), sigma))
    results = run_chain(chain, frames)
    assert results.mean() > 2 * np.mean(frames)
    assert compute_mean_step(results) < compute_mean_step(frames)


def compute_flicker_gains(frames):
    detector = ShotDetector(25)
    return np.array([detector.classify_frame(frame).flicker_gain for frame in frames])


@pytest.mark.parametrize(
    "log_gains",
    [
        [0] * 20,
        np.linspace(0, -2, 20),
        [0] * 8 + [0.2] * 8,
        [0] * 8 + [0.2] + [0] * 8,
        [0] * 8 + [0.2, 0, 0, 0, 0.2] + [0] * 8,
    ],
    ids=["static", "fade", "step", "flash", "two flashes"],
)
def test_flicker_gain_is_one_without_flicker(log_gains):
    assert_array_equal(compute_flicker_gains(make_flicker(log_gains)), 1)


def test_flicker_gain_returns_to_one_after_flicker():
    gains = compute_flicker_gains(make_flicker([0.05, -0.05] * 8 + [0] * 30))
    assert np.ptp(gains[:16]) > 0.08
    assert_array_equal(gains[-5:], 1)


def test_flash_in_a_flickering_shot_is_not_corrected():
    log_gains = np.random.default_rng(0).normal(0, 0.03, 30)
    log_gains[20] += 0.6
    assert compute_flicker_gains(make_flicker(log_gains))[20] == pytest.approx(1, abs=0.08)


def test_flicker_gain_keeps_clipped_highlights_white():
    levels = np.arange(256, dtype=np.uint8)[None]
    result = apply_gain(Frame.of(levels), 0.85).at_depth("8")[0]
    assert (result[100], result[255]) == (85, 255)


def test_flickering_shot_that_needs_no_change_is_untouched():
    frames = make_flicker([0.05, -0.05] * 8)
    assert_array_equal(run_chain("enhance --strength 0", frames), frames)


@dataclass(frozen=True)
class Gain(State):
    log_gain: float
    peak: Unblended[float] = 0

    @property
    def is_identity(self):
        return self.log_gain == 0


def compute_renderings(frames, analyse, rate=25, *, analyse_every_frame=False):
    """Return the smoothed rendering of each of `frames`, which are one shot."""
    detector = ShotDetector(rate)
    shot = [ShotFrame(Frame.of(frame), detector.classify_frame(frame), analyse) for frame in frames]
    opening = [shot[0], *takewhile(lambda frame: frame.transition.is_fade_in, shot[1:])]
    smoother = StateSmoother(opening, analyse_every_frame=analyse_every_frame)
    return [smoother.compute_rendering(frame) for frame in shot]


def analyse_unless_lit(frame):
    """Normalise the mean, but leave a frame with any highlight unchanged."""
    pixels = frame.floats()
    log_gain = 0 if pixels.max() > 0.8 else np.log(0.4 / pixels.mean())
    return Table(lambda pixels, state: pixels, Gain(log_gain, pixels.max()))


@pytest.mark.parametrize("lamp_span", [(0.02, 0.7), (0.4, 0.9)], ids=["in the fade-in", "later"])
def test_lamp_does_not_reach_the_mean_of_a_discontinuous_analysis(lamp_span):
    actual, expected = (
        compute_renderings(make_sunrise(60, radius, lamp_span), analyse_unless_lit, 10)
        for radius in (18, 0)
    )
    assert_allclose(*([r.state.log_gain for r in clip] for clip in (actual, expected)), atol=0.06)
    assert actual[35].state.peak == 1  # Unblended fields are those of the actual frame.


def test_lamp_that_stays_joins_the_background():
    frames = add_noise([make_image("coffee", 0.1)] * 150)
    for frame in frames[5:]:
        frame[10:40, 10:40] = 255
    gains = [r.state.log_gain for r in compute_renderings(frames, analyse_unless_lit, 2)]
    assert gains[20] == pytest.approx(gains[0], abs=0.01)
    assert gains[-1] < 0.5 * gains[0]


def test_fade_in_has_the_exposure_of_its_last_frame():
    frames = add_noise(make_image("coffee", gain) for gain in np.linspace(0.04, 0.2, 20))
    expected = analyse_unless_lit(Frame.of(frames[-1])).state.log_gain
    gains = [r.state.log_gain for r in compute_renderings(frames, analyse_unless_lit)]
    assert_allclose(gains, expected)


def smooth_decisions(decisions):
    """Return the renderings of a static shot whose analyses give each (log gain, bar height)."""
    frames, decisions = add_noise([make_image("astronaut", 1)]) * 21, iter(decisions)

    def analyse_frame(frame):
        log_gain, bar = next(decisions)
        window = np.s_[bar:-bar, :] if bar and frame.shape == frames[0].shape else None
        return Table(lambda pixels, state: pixels, Gain(log_gain), window=window)

    return compute_renderings(frames, analyse_frame, analyse_every_frame=True)


def test_detected_bars_are_kept():
    renderings = smooth_decisions([(1, 12), (1, 0)] * 11)
    assert all(rendering.window == np.s_[12:84, 0:128] for rendering in renderings)


def test_unchanged_shot_ignores_a_few_analyses_that_request_a_change():
    assert all(r.state.is_identity for r in smooth_decisions([(0, 0), (1, 0), (1, 0)] * 7))
    assert not any(r.state.is_identity for r in smooth_decisions([(1, 0), (0, 0), (0, 0)] * 7))
    assert not smooth_decisions([(0, 0)] + [(1, 0)] * 20)[-1].state.is_identity
