"""Frames, states and renderings, compared with the same operations on full float arrays."""

import pickle
from dataclasses import dataclass

import cv2
import numpy as np
import pytest
from helpers import make_test_image
from numpy.testing import assert_allclose, assert_array_equal

from lle_cli.api import Floats, Frame, Local, Pointwise, State, Table, Unblended
from lle_cli.arrays.samples import to_depth, to_float
from lle_plugins.curve.gamma import gamma

DEPTHS = ["8", "16", "float"]


@dataclass(frozen=True)
class Gains(State):
    overall: float
    channels: Floats
    noise: Unblended[float] = 0.0


GAINS = Gains(2.0, np.float32([1, 0.5, 1.5]))


def apply_gains(pixels, state):
    return pixels * state.channels * state.overall


@pytest.mark.parametrize("rendering_class", [Table, Pointwise])
@pytest.mark.parametrize("input_depth", DEPTHS)
@pytest.mark.parametrize("output_depth", DEPTHS)
def test_rendering_converts_between_all_depths(rendering_class, input_depth, output_depth):
    samples = to_depth(make_test_image(600, 500, level=0.6), input_depth)
    result = rendering_class(apply_gains, GAINS).apply(Frame.of(samples)).at_depth(output_depth)
    assert_array_equal(result, to_depth(apply_gains(to_float(samples), GAINS), output_depth))


def test_consecutive_tables_run_once_on_all_levels():
    shapes = []

    def record_shape(pixels, state):
        shapes.append(pixels.shape)
        return pixels

    table = Table(record_shape, GAINS)
    table.apply(table.apply(Frame.of(np.zeros((900, 900), np.uint8)))).at_depth("8")
    assert shapes == [(1, 256)] * 2


@pytest.mark.parametrize("tiling", [{}, {"tile": 50}, {"tile": 64, "multiple": 16}])
def test_local_tiles_are_seamless_and_positioned_relative_to_window(tiling):
    image, window, starts = make_test_image(600, 330), (slice(20, 590), slice(7, 300)), []

    def render(pixels, state, location):
        starts.extend(span.start for span in location.window)
        gradient = np.linspace(0, 1, location.shape[0], dtype=np.float32)[
            location.window[0], None, None
        ]
        return cv2.blur(pixels, (7, 7)) * gradient

    rendering = Local(render, GAINS, halo=3, window=window, **tiling)
    result = rendering.apply(Frame.of(image)).floats()

    expected = image.copy()
    expected[window] = cv2.blur(image[window], (7, 7)) * np.linspace(0, 1, 570)[:, None, None]
    assert_allclose(result, expected, atol=1e-6)
    assert any(starts)
    assert not any(start % tiling.get("multiple", 1) for start in starts)


@pytest.mark.parametrize("size", [(64, 48), (700, 20), (601, 517)])
def test_frame_shrink_matches_opencv_area_resize(size):
    samples = to_depth(make_test_image(601, 517, level=1), "8")
    expected = cv2.resize(to_float(samples), size[::-1], interpolation=cv2.INTER_AREA)
    assert_allclose(Frame.of(samples).shrink(*size), expected, atol=1e-6)


def test_blend_is_weighted_mean_except_for_unblended_fields():
    other = Gains(6.0, np.float32([1, 1.5, 0.5]), noise=9.0)
    blend = GAINS.blend([GAINS, other], [3, 1])
    assert blend.summary() == {"overall": 3, "noise": 0}
    assert_array_equal(blend.channels, np.float32([1, 0.75, 1.25]), strict=True)


def test_analysed_method_is_picklable_and_returns_new_array():
    image = make_test_image()
    result = pickle.loads(pickle.dumps(gamma))(image=image, gamma=1)
    assert_array_equal(result, image)
    assert result.flags.writeable
    assert not np.shares_memory(result, image)
