"""The fast global smoother and the Gaussian filter, compared with OpenCV and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

from lle_plugins.refine.fgs import fgs
from lle_plugins.refine.gaussian import gaussian

# cv2.ximgproc.fastGlobalSmootherFilter(guide, light, 900 * 24 / 63, 0.03 * 255)[::5, ::5],
# from OpenCV 5.1.0, for the guide's first channel and for all three.
OPENCV_FGS = {
    "grey": [
        [0.5213, 0.523893, 0.531369, 0.539461],
        [0.523129, 0.525827, 0.532815, 0.540984],
        [0.5242, 0.530679, 0.538257, 0.545116],
    ],
    "colour": [
        [0.510659, 0.508596, 0.523516, 0.548746],
        [0.515951, 0.519725, 0.531948, 0.543473],
        [0.520657, 0.534183, 0.543891, 0.574193],
    ],
}


@pytest.mark.parametrize("kind", OPENCV_FGS)
def test_fgs_matches_opencv(kind):
    rng = np.random.default_rng(0)
    light = rng.random((12, 16), np.float32)
    guide = rng.integers(100, 130, (12, 16, 3), np.uint8) / np.float32(255)

    smoothed = fgs(light, guide=guide if kind == "colour" else guide[..., 0])

    assert_allclose(smoothed[::5, ::5], OPENCV_FGS[kind], atol=2e-5)


def test_fgs_preserves_mean_at_maximum_lambda():
    light = np.random.default_rng(0).random((40, 50), np.float32)

    assert_allclose(fgs(light, lambda_=1e9, sigma=1e6), light.mean(), atol=1e-4)


@pytest.mark.parametrize("shape", [(301, 403), (3, 403), (301, 1)])
@pytest.mark.parametrize(
    ("sigma", "tolerance"),
    [(8, 1e-6), (12, 1e-6), (12.5, 3e-3), (15, 3e-3), (80, 3e-3), (250, 3e-3)],
)
def test_gaussian_matches_scipy(shape, sigma, tolerance):
    light = 0.1 * np.random.default_rng(0).random(shape, np.float32)
    light[: shape[0] // 3 + 1, : shape[1] // 5 + 1] += 0.9

    expected = ndimage.gaussian_filter(light, sigma)

    assert_allclose(gaussian(light, sigma=sigma), expected, atol=tolerance, rtol=0)
