"""The temporal denoising of `enhance`, on clips whose clean frames are known."""

import cv2
import numpy as np
import pytest
from helpers import DATA, SAMPLE, load, needs_data
from simulation import compute_psnr, darken_image, enhance_frames, match_tones

from lle_cli.api import ANALYSES, Frame
from lle_plugins.enhance import enhance
from lle_plugins.enhance.temporal import TemporalDenoiser

IMAGE = cv2.resize(load(SAMPLE), (300, 200), interpolation=cv2.INTER_AREA).astype(np.float32) ** 0.5
STILL = IMAGE[40:168, 60:220]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def make_plan(frame):
    return ANALYSES[enhance](Frame.of(frame)).state


def filter_frames(frames, denoise=1):
    """Return the last filtered frame, and the fraction of the noise that its plan reports."""
    denoiser, plan = TemporalDenoiser({"denoise": denoise}), make_plan(frames[0])
    for frame in frames:
        result, reported = denoiser(Frame.of(frame), plan)
    return result.floats(), np.median(reported.noise / plan.noise)


def test_pan_gains_1_5_db_over_single_frames(rng):
    def render_view(time):
        motion = np.array([[1, 0, -40 - 2.3 * time], [0, 1, -40 - 0.6 * time]])
        return cv2.warpAffine(IMAGE, motion, (160, 128), flags=cv2.INTER_LANCZOS4).clip(0, 1)

    frames = [darken_image(render_view(time), rng) for time in range(10)]
    clip, single = enhance_frames(frames, rate=25)[-1], enhance_frames(frames[-1:])[0]

    scores = [
        compute_psnr(match_tones(result, render_view(9)), render_view(9))
        for result in (clip, single)
    ]
    assert scores[0] > scores[1] + 1.5


@pytest.mark.parametrize("denoise", [1, 0.5])
def test_reported_noise_matches_residual_noise(rng, denoise):
    frames = [darken_image(STILL, rng) for _ in range(10)]
    result, reported = filter_frames(frames, denoise)
    residual = (result - darken_image(STILL)).std() / (frames[-1] / 255 - darken_image(STILL)).std()
    assert residual < 1.1 - 0.6 * denoise
    assert reported == pytest.approx(residual, abs=0.1)


def test_noise_repeated_in_every_frame_is_reported_unreduced(rng):
    assert filter_frames([darken_image(STILL, rng)] * 10)[1] > 0.97


@pytest.mark.parametrize("contrast", [0.4, 0.08], ids=["high contrast", "at the noise level"])
def test_removed_object_leaves_no_ghost(rng, contrast):
    region, before = np.s_[20:80, 20:50], STILL.copy()
    before[region] += contrast
    result, _ = filter_frames([darken_image(view, rng) for view in [before] * 8 + [STILL]])

    ghost = (result - darken_image(STILL))[region].mean() / (
        darken_image(before) - darken_image(STILL)
    )[region].mean()

    assert abs(ghost) < 0.15  # A running mean has 0.88.


def add_moving_light(frames, size, speed, colour):
    """Add a square that starts at column 9 of row 22, and return its region in each frame."""
    columns = range(9, 9 + speed * len(frames), speed)
    regions = [np.s_[22 : 22 + size, column : column + size] for column in columns]
    for frame, region in zip(frames, regions, strict=True):
        frame[region] += np.array(colour, np.uint8)
    return regions


@pytest.mark.parametrize(
    ("size", "speed", "colour"),
    [(3, 7, (15, 15, 15)), (2, 11, (22, 22, 22)), (3, 4, (26, 4, 0)), (5, 9, (10, 10, 10))],
)
def test_small_moving_light_keeps_its_contrast(rng, size, speed, colour):
    frames = [darken_image(STILL, rng) for _ in range(12)]
    denoiser, plan = TemporalDenoiser({"denoise": 1}), make_plan(frames[0])
    regions = add_moving_light(frames, size, speed, colour)
    ratios = []
    for frame, region in zip(frames, regions, strict=True):
        result, _ = denoiser(Frame.of(frame), plan)
        clean = darken_image(STILL)[region]
        ratios.append((result[region] - clean).mean() / (frame[region] / 255 - clean).mean())

    assert np.mean(ratios[6:]) > 0.85


def test_small_moving_light_does_not_raise_the_reported_noise(rng):
    frames = [darken_image(STILL, rng) for _ in range(12)]
    denoiser, plan = TemporalDenoiser({"denoise": 1}), make_plan(frames[0])
    add_moving_light(frames, 3, 9, (40, 40, 40))
    for frame in frames:
        _, reported = denoiser(Frame.of(frame), plan)

    # The spatial denoiser erases small objects where the reported noise is that of one frame.
    ratios = cv2.resize(reported.noise / plan.noise, STILL.shape[1::-1])
    assert ratios[22:25, 108:111].mean() < 0.65


@needs_data
@pytest.mark.parametrize("cut", [30, 76, 137, 187, 242])
def test_filter_resets_at_cuts_of_real_clip(rng, cut):
    clip = cv2.VideoCapture(DATA / "video/lit/bikes.mp4")
    lit = [clip.read()[1][::2, ::2, ::-1] for _ in range(cut + 2)][-6:]
    frames = [darken_image(frame / np.float32(255), rng) for frame in lit]
    assert np.array_equal(enhance_frames(frames, rate=25)[4:], enhance_frames(frames[4:], rate=25))


def test_undetected_cut_leaves_no_ghost(rng):
    frames = [darken_image(view, rng) for view in [STILL[::-1, ::-1]] * 6 + [STILL]]
    result, _ = filter_frames(frames)
    errors = [cv2.blur(x - darken_image(STILL), (5, 5)) for x in (result, frames[-1] / 255)]
    assert compute_psnr(errors[0], 0) > compute_psnr(errors[1], 0) - 1


def test_a_fade_does_not_lag(rng):
    result, reported = filter_frames(
        [darken_image(STILL, rng, stops) for stops in np.linspace(3, 4, 10)]
    )
    assert result.mean() == pytest.approx(darken_image(STILL).mean(), rel=0.01)
    assert reported < 0.6


def test_filter_is_bypassed_without_denoising_or_gain(rng):
    frames = [Frame.of(darken_image(STILL, rng)) for _ in range(3)]
    plan = make_plan(frames[0].floats())
    cast_alone = ANALYSES[enhance](frames[0], strength=0, white_balance=1).state
    for denoise, state in (0, plan), (1, cast_alone):
        denoiser = TemporalDenoiser({"denoise": denoise})
        for frame in frames:
            result, reported = denoiser(frame, state)
            assert result is frame
            assert reported is state


@pytest.mark.parametrize("shape", [(1, 1, 3), (5, 700), (700, 53, 3), (37, 53)])
def test_output_shape_matches_any_input_shape(rng, shape):
    frames = [rng.integers(20, size=shape, dtype=np.uint8) for _ in range(3)]
    assert [result.shape for result in enhance_frames(frames, rate=25)] == [shape] * 3
