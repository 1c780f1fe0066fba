"""The executor: lazy evaluation, states, fusion of steps, and memory use."""

import tracemalloc
from dataclasses import replace
from itertools import count, islice

import numpy as np
import pytest
from helpers import imports_of, make_test_image
from numpy.testing import assert_array_equal

from lle_cli import chains
from lle_cli.api import DataError
from lle_cli.arrays.samples import to_depth
from lle_cli.codecs import Picture
from lle_cli.pipeline.executor import execute_steps
from lle_cli.pipeline.parsing import parse_chain
from lle_plugins.curve.gamma import gamma
from lle_plugins.curve.he import he
from lle_plugins.curve.log import log
from lle_plugins.curve.white_balance import white_balance
from lle_plugins.divide import divide
from lle_plugins.illum.max_rgb import max_rgb


def parse_steps(chain):
    return parse_chain(chain).steps


def make_uniform_image(level):
    return Picture(np.full((16, 16), level, np.float32))


def test_each_result_has_the_state_of_each_step():
    results = execute_steps(
        parse_steps("curve gamma --target 0.5 | denoise guided"),
        map(make_uniform_image, [1 / 16, 1 / 4]),
    )
    for result, power in zip(results, [1 / 4, 1 / 2], strict=True):
        assert result.states[0].summary() == {"gamma": pytest.approx(power, abs=0.005)}
        assert result.states[1] is None


def test_images_are_consumed_lazily():
    counter = count()
    results = execute_steps(
        parse_steps("curve gamma | curve he"), (make_uniform_image(0.1) for _ in counter)
    )
    assert len(list(islice(results, 3))) == 3
    assert next(counter) == 3


def test_secondary_input_supplies_one_image_per_frame():
    first, step = parse_steps("illum luma | divide other.png -g 1")
    step = replace(step, images={"image": map(make_uniform_image, [0.1, 0.2])})
    results = execute_steps([first, step], map(make_uniform_image, [0.5, 0.25, 1]))
    assert [r.image.samples[0, 0] for r in islice(results, 2)] == pytest.approx([0.2, 0.8])
    with pytest.raises(DataError, match=r"other\.png: has too few frames"):
        next(results)


def test_identity_state_returns_input_array():
    image = Picture(to_depth(make_test_image(), "8"))
    (result,) = execute_steps(parse_steps("curve gamma -g 1 | curve white-balance -s 0"), [image])
    assert result.image.samples is image.samples


@pytest.mark.parametrize("depth", ["8", "16", "float"])
def test_fused_chain_equals_direct_calls_on_floats(depth):
    samples = to_depth(make_test_image(600, 500), depth)
    image = he(white_balance(log(gamma(to_depth(samples, "float")), gain=2)), channel="rgb")
    expected = gamma(divide(image, max_rgb(image)), gamma=2)
    chain = "curve gamma | curve log -k 2 | curve white-balance | curve he -c rgb"
    chain += " | illum max-rgb | divide | curve gamma -g 2"
    assert_array_equal(chains.apply(chain, samples), to_depth(expected, depth))


@pytest.mark.parametrize(
    "chain",
    [
        *(f"curve {name}" for name in ("gamma", "he", "ldr", "bpdhe", "clahe", "white-balance")),
        "curve log -k 9 | curve white-balance | curve le -a 0.1",
        "illum max-rgb | divide",
    ],
)
def test_8_bit_image_is_never_fully_converted_to_float(chain, monkeypatch):
    monkeypatch.setenv("LLE_THREADS", "1")
    image, parsed = (
        np.tile(to_depth(make_test_image(100, 100), "8"), (15, 20, 1)),
        parse_steps(chain),
    )
    tracemalloc.start()
    try:
        next(execute_steps(parsed, [Picture(image)]))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 3 * image.nbytes  # A float32 copy alone would need 4 times.


def test_apply_rejects_floats_in_0_to_255_and_returns_a_copy():
    with pytest.raises(DataError, match="white at 1"):
        chains.apply("curve gamma", np.round(255 * make_test_image()))
    image = make_test_image()
    assert not np.shares_memory(chains.apply("curve gamma -g 1", image), image)


def test_batch_workers_do_not_import_typer():
    modules = imports_of("python -c 'import lle_cli.batch.worker, lle_cli.batch.tasks'")
    assert "lle_cli.pipeline.executor" in modules
    assert "typer" not in modules
