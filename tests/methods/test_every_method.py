"""Invariants of every registered method, for any image and options."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lle_cli.api import Kind
from lle_cli.arrays.samples import to_depth
from lle_cli.codecs import Picture
from lle_cli.pipeline.executor import execute_steps
from lle_cli.pipeline.steps import Step
from lle_cli.plugins.checks import check_plugin
from lle_cli.plugins.declaration import REQUIRED
from lle_cli.plugins.discovery import get_plugin_registry
from lle_cli.plugins.plugin import load_plugin

METHOD_NAMES = sorted(get_plugin_registry().entries)
STAGES = [
    plugin.name
    for plugin in map(load_plugin, METHOD_NAMES)
    if plugin.stage.output_kind
    and not plugin.reads_raw
    and all(option.default is not REQUIRED for option in plugin.declaration.options)
]


def list_extreme_values(option):
    if option.kind is Kind.SINK or option.name in ("weights", "device"):
        return []
    if option.kind:
        noise = np.random.default_rng(1).random((9, 12, 3), np.float32)
        return [noise, noise[..., 0]]
    if option.type is bool:
        return [not option.default]
    bounds = option.option.at_least, option.option.at_most
    if option.name in ("rounds", "size"):  # The maximum is only slow.
        bounds = bounds[:1]
    bounds = [bound for bound in bounds if bound is not None]
    return option.choices or [
        (bound,) if option.is_multiple else option.type(bound) for bound in bounds
    ]


@pytest.mark.parametrize("name", METHOD_NAMES)
def test_method_passes_plugin_checks(name):
    check_plugin(name)


@pytest.mark.parametrize("name", STAGES)
def test_results_are_finite_for_out_of_range_samples_and_extreme_options(name):
    plugin = load_plugin(name)
    out_of_range = np.random.default_rng(0).normal(0.3, 2, (9, 12, 3)).astype(np.float32)
    option_sets = [
        {o.name: value} for o in plugin.declaration.options for value in list_extreme_values(o)
    ]
    for extreme_options in ({}, *option_sets):
        options = {**plugin.method.check_options, **extreme_options}
        for image in (out_of_range, out_of_range[..., 0], np.zeros((9, 12), np.float32)):
            data = [image] * len(plugin.stage.input_kinds)
            assert np.isfinite(plugin.apply_to_arrays(data, options, "float")).all()


@pytest.mark.parametrize("name", STAGES)
@settings(max_examples=8)
@given(
    size=st.tuples(st.integers(1, 70), st.integers(1, 70)),
    channels=st.sampled_from([(), (3,)]),
    depth=st.sampled_from(["8", "16", "float"]),
)
def test_method_is_deterministic_and_preserves_size_depth_and_alpha(name, size, channels, depth):
    rng = np.random.default_rng(size)
    samples, alpha = (
        to_depth(rng.random(s, np.float32) ** 2, depth) for s in (size + channels, size)
    )
    plugin, before = load_plugin(name), samples.copy()
    step = Step.from_options(
        name,
        plugin.method.check_options,
        {parameter.name: "source" for parameter in plugin.declaration.data},
    )

    first, second = (next(execute_steps([step], [Picture(samples, alpha)])).image for _ in range(2))

    assert np.array_equal(first.samples, second.samples)
    assert np.array_equal(samples, before)
    if plugin.stage.output_kind is Kind.IMAGE:
        assert (first.samples.shape, first.samples.dtype) == (samples.shape, samples.dtype)
        assert np.array_equal(first.alpha, alpha)
    else:
        assert (first.samples.shape[:2], first.samples.dtype) == (size, np.float32)
