"""`lle retinex dip`, with a small fit."""

import io
import sys

import numpy as np
import pytest
import torch
from helpers import make_test_image

from lle_plugins.retinex.dip import dip
from lle_plugins.retinex.dip.model import Decomposition, compute_loss


def test_networks_have_the_authors_parameter_counts():
    networks = Decomposition(make_test_image(33, 33), seed=0).networks
    assert [sum(p.numel() for p in n.parameters()) for n in networks] == [565_491, 141_683]


def test_loss_matches_its_equation():
    image, reflectance, light = arrays = np.random.default_rng(0).random((3, 1, 3, 5, 6))
    expected = np.mean((light * reflectance - image) ** 2)
    expected += np.mean((light - image.max(1)) ** 2) / 2
    for axis in (2, 3):
        edges = abs(np.diff(reflectance, axis=axis))
        expected += np.mean(abs(np.diff(light, axis=axis)) * np.exp(-edges) / 2 + edges / 1e4)
    assert compute_loss(*torch.from_numpy(arrays)).item() == pytest.approx(expected)


def test_illumination_converges_to_a_textureless_image():
    image = np.full((40, 90), 0.6, np.float32)
    image[:, :45] = 0.1

    result = dip(image, size=33, rounds=150, stretch=False)

    # The loss is least at illumination = image, which gives sqrt(image). The tolerance allows
    # for half of the default iterations.
    for columns in np.s_[:30], np.s_[60:]:
        assert result[:, columns].mean() == pytest.approx(image[0, columns].mean() ** 0.5, rel=0.2)


def test_result_depends_on_seed_but_not_on_thread_count_or_torch_state(monkeypatch):
    def run_fit(seed, thread_count):
        monkeypatch.setenv("LLE_THREADS", str(thread_count))
        return dip(make_test_image(), size=33, rounds=3, seed=seed)

    generator_state = torch.get_rng_state()
    expected = run_fit(0, 2)
    with torch.inference_mode():
        assert np.array_equal(run_fit(0, 1), expected)
    assert not np.array_equal(run_fit(1, 2), expected)
    assert torch.equal(torch.get_rng_state(), generator_state)


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_bar_appears_only_on_a_terminal(is_terminal, monkeypatch):
    class Stream(io.StringIO):
        def isatty(self):
            return is_terminal

    monkeypatch.setattr(sys, "stderr", stream := Stream())
    dip(make_test_image(), size=33, rounds=1)
    assert ("0/1" in stream.getvalue()) == is_terminal
