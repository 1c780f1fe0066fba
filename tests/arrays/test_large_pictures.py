"""The optimisations for large images match the direct computation, in bounded memory."""

import threading
import tracemalloc

import numpy as np
import pytest
from helpers import make_test_image
from numpy.testing import assert_array_equal

from lle_cli.api import Frame, Local, State
from lle_cli.tiles import in_threads, local_tiles
from lle_plugins.blocks import exposure
from lle_plugins.curve import he
from lle_plugins.curve.gamma import gamma


def make_random_samples(*shape):
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


@pytest.mark.parametrize("shape", [(4, 6, 3), (3, 5, 3), (1, 1), (7, 2)])
def test_8_bit_lookup_handles_any_shape_and_crop(shape):
    samples = make_random_samples(*shape)
    inverted = Frame.of(samples).map_samples(lambda values: 1 - values)
    assert_array_equal(inverted.at_depth("8"), 255 - samples)
    assert_array_equal(inverted.crop(np.s_[:, -1:]).at_depth("8"), 255 - samples[:, -1:])


def test_frame_grid_indexing_matches_numpy():
    samples, grid = make_random_samples(9, 7, 3), np.ix_([8, 0, 0, -2], [3, 6, 1])
    assert_array_equal(Frame.of(samples)[grid], samples[grid] / np.float32(255))


def test_nested_in_threads_starts_no_extra_threads(monkeypatch):
    monkeypatch.setenv("LLE_THREADS", "2")
    barrier = threading.Barrier(2, timeout=60)

    def run_nested_call(_):
        barrier.wait()
        return set(in_threads(lambda _: threading.get_ident(), range(50))), threading.get_ident()

    assert all(inner == {thread_id} for inner, thread_id in in_threads(run_nested_call, range(2)))


@pytest.mark.parametrize("on_caller", [True, False])
def test_exception_on_any_thread_is_raised(monkeypatch, on_caller):
    monkeypatch.setenv("LLE_THREADS", "2")
    barrier, caller = threading.Barrier(2, timeout=60), threading.get_ident()

    def fail_on_selected_thread(_):
        barrier.wait()
        if (threading.get_ident() == caller) == on_caller:
            raise IndexError("from the work item")

    with pytest.raises(IndexError, match="from the work item"):
        in_threads(fail_on_selected_thread, range(2))


@pytest.mark.parametrize("shape", [(1, 1), (330, 650), (481, 961), (2000, 5)])
def test_local_tiles_cover_each_pixel_once(shape):
    covered = np.zeros(shape, int)
    for tile in local_tiles(shape, 16):
        covered[tile.core] += 1
    assert (covered == 1).all()


@pytest.mark.parametrize("window", [None, np.s_[8:-8, :]])
def test_local_rendering_peak_memory_is_near_result_size(monkeypatch, window):
    monkeypatch.setenv("LLE_THREADS", "1")
    samples = np.zeros((2000, 2000, 3), np.uint8)
    rendering = Local(lambda pixels, *_: pixels + 1, State(), tile=128, window=window)
    tracemalloc.start()
    result = rendering.apply(Frame.of(samples), "8").at_depth("8")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (result[8:-8] == 255).all()
    assert peak < 1.2 * samples.nbytes


@pytest.mark.parametrize(
    ("method", "module", "limit"),
    [(gamma, exposure, "_MAX_PIXEL_COUNT"), (he.he, he, "_SAMPLE_PIXEL_COUNT")],
)
def test_subsampled_analysis_matches_full_image_analysis(monkeypatch, method, module, limit):
    image = (make_test_image(1500, 1500) * 255).astype(np.uint8)
    monkeypatch.setattr(module, limit, 1 << 19)
    sampled = method(image)
    monkeypatch.setattr(module, limit, 1 << 30)
    # The two results may round to adjacent levels.
    assert abs(sampled.astype(int) - method(image)).max() <= 1
