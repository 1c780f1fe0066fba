"""The colour under transparent pixels has no effect on the visible result."""

import numpy as np
import pytest
from helpers import load, make_test_image, run_shell, save
from numpy.testing import assert_allclose, assert_array_equal
from test_every_method import STAGES

from lle_cli.arrays.alpha import fill_hidden
from lle_cli.arrays.samples import to_depth
from lle_cli.codecs import Picture
from lle_cli.pipeline.executor import execute_steps
from lle_cli.pipeline.steps import Step
from lle_cli.plugins.plugin import load_plugin
from lle_plugins.score.psnr import psnr

PIPE = "lle illum max-rgb in.png | lle refine gaussian --sigma 3 | lle divide in.png"
MARGINS = (20, 45), (50, 30)
IMAGE = make_test_image(120, 160)
VISIBLE = np.pad(np.ones(IMAGE.shape[:2], bool), MARGINS)


def pad_image(colour):
    return np.pad(IMAGE, [*MARGINS, (0, 0)], constant_values=colour)


def run_method(name, samples, alpha=None):
    plugin = load_plugin(name)
    links = {parameter.name: "source" for parameter in plugin.declaration.data}
    step = Step.from_options(name, plugin.method.check_options, links)
    return next(execute_steps([step], [Picture(samples, alpha)])).image.samples


@pytest.mark.parametrize("name", STAGES)
def test_hidden_colour_does_not_affect_visible_pixels(name):
    image, visible = make_test_image(), make_test_image(seed=1, level=1)[..., 0] > 0.3
    black, white = (
        run_method(
            name, np.where(visible[..., None], image, np.float32(colour)), np.float32(visible)
        )
        for colour in (0, 1)
    )
    assert_array_equal(black[visible], white[visible])


@pytest.mark.parametrize(
    "name",
    ["curve he", "curve gamma", "net sclm", "retinex lime", "curve clahe", "illum luma", "enhance"],
)
@pytest.mark.parametrize("margins", [MARGINS, ((300, 0), (10, 700))])
def test_visible_region_equals_result_for_cropped_image(name, margins):
    visible = np.pad(np.ones(IMAGE.shape[:2], bool), margins)
    result = run_method(
        name, np.pad(IMAGE, [*margins, (0, 0)], constant_values=1), np.float32(visible)
    )
    expected = run_method(name, IMAGE)
    assert_array_equal(result[visible].reshape(expected.shape), expected)


def test_map_output_has_full_image_size(working_directory):
    save("framed.png", np.dstack([pad_image(0.5), VISIBLE]))
    save("alone.png", IMAGE)
    for name in ("framed", "alone"):
        run_shell(f"lle net sclm {name}.png --map-out {name}.tif -o out.png")
    assert_array_equal(load("framed.tif")[VISIBLE].ravel(), load("alone.tif").ravel())


def test_pipe_equals_chain_and_both_preserve_hidden_colour(working_directory):
    save("in.png", np.dstack([pad_image(0.5), VISIBLE]))
    run_shell(f"{PIPE} > pipe.png")
    run_shell("lle run 'illum max-rgb | refine gaussian --sigma 3 | divide' in.png --out-dir chain")
    piped = load("pipe.png")
    assert_array_equal(piped, load("chain/in.png"))
    assert_array_equal(piped[~VISIBLE], load("in.png")[~VISIBLE])

    save("in.png", IMAGE)
    run_shell(f"{PIPE} > alone.png")
    assert psnr(piped[VISIBLE][:, :3].reshape(IMAGE.shape), load("alone.png")) > 45


@pytest.mark.parametrize("depth", ["8", "16", "float"])
@pytest.mark.parametrize("shape", [(1, 40), (40, 1, 3), (60, 70), (60, 70, 3)])
@pytest.mark.parametrize("visible_fraction", [0, 0.03, 0.5, 1])
def test_fill_hidden_preserves_visible_pixels_and_ignores_hidden_ones(
    depth, shape, visible_fraction
):
    rng = np.random.default_rng(0)
    # An alpha of 1/255 counts as visible.
    alpha = np.uint8(rng.random(shape[:2]) < visible_fraction)
    first, second = (to_depth(rng.random(shape, np.float32), depth) for _ in range(2))
    second[alpha > 0] = first[alpha > 0]
    filled = fill_hidden(first, alpha)
    assert (filled.dtype, filled.shape) == (first.dtype, first.shape)
    assert_array_equal(filled[alpha > 0], first[alpha > 0])
    assert_array_equal(filled, fill_hidden(second, alpha))


def test_fill_hidden_preserves_histogram_when_border_is_unrepresentative():
    rows, columns = np.indices((300, 300)) - 150
    radius = np.hypot(rows, columns)
    highlight = np.float32(np.exp(-((radius / 60) ** 2)))
    filled, quantiles = fill_hidden(highlight, np.uint8(radius < 130)), [0.25, 0.5, 0.75, 0.9]
    assert_allclose(
        np.quantile(filled, quantiles), np.quantile(highlight[radius < 130], quantiles), atol=0.03
    )
