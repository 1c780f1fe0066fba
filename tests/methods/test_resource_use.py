"""Peak memory of the framewise methods, and BLAS threads in the automatic curves."""

import tracemalloc

import numpy as np
import pytest
from helpers import make_test_image
from threadpoolctl import ThreadpoolController

from lle_cli.api import Frame
from lle_cli.plugins.plugin import load_plugin
from lle_plugins.blocks.exposure import find_best_parameter
from lle_plugins.refine import lime


@pytest.mark.parametrize("name", ["retinex lime", "retinex msrcr"])
def test_peak_memory_is_less_than_float_copies_of_input_and_result_need(name, monkeypatch):
    monkeypatch.setenv("LLE_THREADS", "1")
    monkeypatch.setattr(lime, "_MAX_CACHED_PIXELS", 0)
    plugin = load_plugin(name)
    image = np.tile(np.round(255 * make_test_image(400, 500)).astype(np.uint8), (4, 4, 1))
    # LIME solves 24 megapixels at 13.
    options = {"megapixels": 3.2 * 13 / 24} if name == "retinex lime" else {"sigma": (40, 80)}
    tracemalloc.start()
    try:
        plugin.apply_to_arrays([image], options, "8")
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 2 * 4 * image.size


def test_automatic_curve_limits_blas_to_one_thread_and_restores_the_limit(monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS")
    blas = ThreadpoolController().select(user_api="blas")
    thread_counts = set()

    def apply_curve(samples, exponent):
        thread_counts.update(library["num_threads"] for library in blas.info())
        return samples**exponent

    with blas.limit(limits=2):
        before = blas.info()
        find_best_parameter(apply_curve, Frame.of(make_test_image()), np.linspace(1, 0.1, 90), 0.5)
        assert blas.info() == before
    assert thread_counts == {1}
