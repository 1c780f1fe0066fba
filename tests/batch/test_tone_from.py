"""--tone-from, which applies the analysis of one image to others."""

import numpy as np
import pytest
from helpers import load, make_test_image, run_shell, save
from numpy.testing import assert_allclose

from lle_cli import chains
from lle_cli.errors import UsageError

pytestmark = pytest.mark.usefixtures("working_directory")


def test_workers_apply_the_exponent_of_the_reference():
    save("reference.png", np.full((8, 8, 3), 0.2))
    save("bright.png", make_test_image(level=0.9))
    run_shell(
        "lle run 'curve gamma' in.png bright.png --tone-from reference.png --out-dir out -j 2"
    )
    exponent = np.log(0.6) / np.log(0.2)  # It takes the reference to the default --target.
    for name in ("in.png", "bright.png"):
        assert_allclose(load(f"out/{name}"), load(name) ** exponent, atol=1 / 255)


@pytest.mark.parametrize("chain", ["enhance --scene under-exposed", "curve clahe"])
def test_result_has_no_trace_of_the_layout_of_the_reference(chain):
    reference = make_test_image(96, 128, level=0.1)
    reference[:, 64:] *= 6
    save("reference.png", reference)
    result = chains.apply(f"{chain} --tone-from reference.png", np.full((64, 80, 3), 20, np.uint8))
    assert np.ptp(result, axis=(0, 1)).max() <= 1
    assert result.mean() > 30


def test_enhance_gives_reframed_shots_equal_colours():
    image = make_test_image(128, 200, level=0.15)
    image[:, 170:] = 0.9, 0.6, 0.3  # A lamp that only the second shot includes.
    save("reference.png", image[:, :170])
    chain = "enhance --scene under-exposed --denoise 0 --tone-from reference.png"
    first, second = (chains.apply(chain, image[:, x : x + 170].copy()) for x in (0, 30))
    first_mean, second_mean = first[:, 30:160].mean((0, 1)), second[:, :130].mean((0, 1))
    assert_allclose(first_mean, second_mean, atol=1 / 255)
    assert first.mean() > 2 * image[:, :170].mean()


def test_reference_is_never_replaced():
    save("out/in.png", make_test_image())
    with pytest.raises(UsageError, match="is an input too"):
        chains.run("curve gamma --tone-from out/in.png", "in.png", "out", overwrite=True)
