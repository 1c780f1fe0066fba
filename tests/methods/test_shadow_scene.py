"""Reproduce the published figures for a synthetic hard-shadow scene through shell pipes."""

import numpy as np
import pytest
from helpers import load, run_shell, save
from pytest import approx

REFLECTANCE = np.tile(
    np.random.default_rng(0).uniform(0.2, 0.9, (32, 16, 3)).repeat(8, 0).repeat(8, 1), (1, 2, 1)
)
LIGHT = np.outer(0.75 + 0.25 * np.cos(np.pi * np.arange(256) / 256), np.repeat([0.8, 0.04], 128))
TARGETS = REFLECTANCE, REFLECTANCE / REFLECTANCE.max(2, keepdims=True)
DIVIDE = "lle illum max-rgb scene.tif | {} lle divide scene.tif --gamma 1"

FIGURES = {
    "lle curve gamma scene.tif": ((0.4088, 0.3895), 1.4673, (0, 0, 0, 0)),
    "lle curve le scene.tif": ((0.4322, 0.4263), 1.7581, (0, 0, 0, 0)),
    DIVIDE.format(""): ((0.1910, 0.0), 1.0, (0, 0, 0, 0)),
    DIVIDE.format("lle refine gaussian --sigma 8 |"): ((0.3787, 0.4110), 1.2322, (32, 26, 29, 26)),
    DIVIDE.format("lle refine guided -r 8 -e 1e-4 |"): ((0.1430, 0.0999), 1.0152, (0, 0, 0, 0)),
}


@pytest.fixture(autouse=True)
def scene_file(working_directory):
    save("scene.tif", REFLECTANCE * LIGHT[..., None])


def measure_halo_width(result, target, tolerance):
    columns = np.log(result / target).mean((0, 2))
    levels = np.repeat([np.median(columns[32:96]), np.median(columns[160:224])], 128)
    return (abs(columns - levels)[64:192] > tolerance).sum()


@pytest.mark.parametrize("command", FIGURES)
def test_pipe_reproduces_published_figures(command):
    errors, ratio, halo_widths = FIGURES[command]
    run_shell(f"{command} > out.tif")
    result = load("out.tif").astype(np.float64)

    for target, error in zip(TARGETS, errors, strict=True):
        save("target.tif", target)
        assert np.log(result / target).std() == approx(error, abs=2e-4)
        scored = run_shell("lle score log-rmse --ref target.tif < out.tif").out
        assert float(scored) == approx(error, abs=2e-4)
    assert np.exp(np.log(result[:, :128] / result[:, 128:]).mean()) == approx(ratio, abs=2e-4)
    assert (
        tuple(measure_halo_width(result, t, tolerance) for t in TARGETS for tolerance in (0.1, 0.2))
        == halo_widths
    )


@pytest.mark.parametrize(
    ("curve", "option", "loss"),
    [("gamma", "--gamma 0.128", 0.1399), ("le", "--alpha 0.683", 0.2369)],
)
def test_curve_selects_published_parameter(curve, option, loss):
    automatic_output = run_shell(f"lle curve {curve} scene.tif").stdout
    assert automatic_output == run_shell(f"lle curve {curve} {option} scene.tif").stdout
    assert float(run_shell("lle score exposure", input=automatic_output).out) == approx(
        loss, abs=2e-4
    )
