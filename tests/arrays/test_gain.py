"""The `Gain` rendering, against the formula at full resolution and against its torch equivalent."""

from dataclasses import dataclass

import cv2
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data

from lle_cli.api import Frame, Gain, Local, State
from lle_cli.arrays.samples import to_depth, to_float
from lle_cli.networks.whole import apply_gain

DARK = data.chelsea() / np.float32(255 * 8)


@dataclass(frozen=True)
class Exposure(State):
    gain: float


def apply_uniform_gain(pixels, state, location):
    return np.dstack([pixels * state.gain, np.full(pixels.shape[:2], state.gain, np.float32)])


@pytest.mark.parametrize("depth", ["8", "16", "float"])
@pytest.mark.parametrize("is_grey", [False, True])
@pytest.mark.parametrize("gain", [0.5, 1, 3])
def test_uniform_gain_preserves_pixel_level_detail(depth, is_grey, gain):
    samples = to_depth(DARK[..., 1].copy() if is_grey else DARK, depth)
    result = (
        Gain(apply_uniform_gain, Exposure(gain), tile=128)
        .apply(Frame.of(samples), depth)
        .at_depth(depth)
    )
    assert (result.dtype, result.shape) == (samples.dtype, samples.shape)
    # The shoulder takes up to a sixth off the finest detail, which reaches 0.06 here.
    assert_allclose(to_float(result), gain * to_float(samples), atol=0.01 if gain != 1 else 1e-6)


def brighten_shadows(pixels, state, location):
    gain = 1 + state.gain * np.exp(
        -10 * cv2.blur(pixels.mean(2), (3, 3), borderType=cv2.BORDER_REPLICATE)
    )
    return np.dstack([(pixels * gain[..., None]) ** np.float32([0.9, 1, 1.1]), gain]).clip(0, None)


@pytest.mark.parametrize("shape", [(1, 1), (2, 7), (131, 257), (300, 450)])
def test_tiled_gain_matches_untiled_torch(shape):
    image = 6 * DARK[: shape[0], : shape[1]]

    def render_in_torch(half):
        maps = brighten_shadows(half[0].permute(1, 2, 0).numpy(), Exposure(4), None)
        return torch.tensor(maps).permute(2, 0, 1)[None]

    expected = apply_gain(torch.tensor(image).permute(2, 0, 1)[None], render_in_torch)
    result = Gain(brighten_shadows, Exposure(4), halo=2, tile=64).apply(Frame.of(image)).floats()
    assert_allclose(result, expected[0].permute(1, 2, 0), atol=1e-5)


def test_gain_edge_leaves_no_wide_fringe_in_bright_area():
    def brighten_dark_half(pixels, state, location):
        gain = np.where(pixels < 0.3, np.float32(6), np.float32(1))
        return np.dstack([pixels * gain, gain])

    image = np.full((8, 40), 0.7, np.float32)
    image[:, 20:] = 0.05
    error = Gain(brighten_dark_half, Exposure(6)).apply(Frame.of(image)).floats()[:, :20] - 0.7
    assert abs(error[:, :19]).max() < 1e-5
    assert error.max() < 0.06  # Interpolating the gain itself gives 0.2.


def test_prefilter_runs_first_with_rendering_state():
    prefilter = Local(lambda pixels, state, location: pixels / state.gain, Exposure(99), tile=100)
    result = (
        Gain(apply_uniform_gain, Exposure(2), prefilter=prefilter).apply(Frame.of(DARK)).floats()
    )
    assert_allclose(result, DARK, atol=0.001)


def test_out_of_range_floats_pass_through():
    image = np.full((6, 6, 3), 0.5, np.float32)
    image[2, 2], image[4, 4] = 7, -0.25
    assert_array_equal(Gain(apply_uniform_gain, Exposure(1)).apply(Frame.of(image)).floats(), image)
