"""Time and memory for a one-row or one-column image scale with its pixel count."""

import time
import tracemalloc

import cv2
import numpy as np
import pytest
from helpers import make_test_image
from numpy.testing import assert_allclose

from lle_cli.networks import DeviceHandle, Model
from lle_cli.plugins.plugin import load_plugin
from lle_plugins.curve.clahe import clahe
from lle_plugins.net.retinexformer import NETWORK, WHOLE, retinexformer


@pytest.mark.parametrize("shape", [(100_000, 1), (1, 100_000)])
@pytest.mark.parametrize("name", ["clahe", "gamma", "le", "log"])
def test_curve_peak_memory_is_bounded_for_thin_image(name, shape, monkeypatch):
    monkeypatch.setenv("LLE_THREADS", "1")
    plugin, image = load_plugin(f"curve {name}"), np.random.default_rng(0).random(shape, np.float32)
    tracemalloc.start()
    try:
        plugin.apply_to_arrays([image], {}, "float")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 200 * image.size


@pytest.mark.parametrize("name", ["retinex lime", "retinex srie", "retinex robust", "refine fgs"])
def test_solver_cpu_time_is_bounded_for_thin_image(name):
    plugin, samples = load_plugin(name), np.random.default_rng(0).random(90_000, np.float32)

    def measure_cpu_seconds(shape):
        start = time.thread_time()
        plugin.apply_to_arrays([samples.reshape(shape)], {}, "float")
        return time.thread_time() - start

    # A Python loop along the long axis takes at least 50 times as long.
    assert max(
        measure_cpu_seconds((1, -1)), measure_cpu_seconds((-1, 1))
    ) < 10 * measure_cpu_seconds((300, 300))


def test_clahe_matches_opencv_for_tall_image():
    levels = np.round(255 * make_test_image(403, 21)[..., 0]).astype(np.uint8)
    assert_allclose(255 * clahe(levels / 255, clip=4), cv2.createCLAHE(4).apply(levels), atol=1)


def test_retinexformer_pixel_limit_includes_padding_of_thin_image():
    sizes = []

    class Recorder:
        def run(self, part, image, *context):
            sizes.append(image[..., 0].size)
            return image

    model = Model(DeviceHandle(lambda device: Recorder(), "cpu"), NETWORK.tiling)
    retinexformer(np.zeros((1, WHOLE), np.float32), weights=model)
    assert max(sizes) <= WHOLE
