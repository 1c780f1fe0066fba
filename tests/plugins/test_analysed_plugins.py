"""The `@analysed` example of docs/plugins.md, unmodified and with injected errors."""

import re

import numpy as np
import pytest
from helpers import ROOT, assert_command_fails, install, load, run_shell, save
from numpy.testing import assert_allclose

pytestmark = pytest.mark.usefixtures("working_directory")
PLUGIN_GUIDE = (ROOT / "docs" / "plugins.md").read_text()
EXAMPLE = re.search(r"(?s)# lle_stretch.py\n(.*?)```", PLUGIN_GUIDE)[1]


def test_example_works_as_a_command_in_a_chain_and_from_python(monkeypatch):
    install(monkeypatch, "stretch", "curve.stretch = lle_stretch", lle_stretch=EXAMPLE)
    levels = np.tile(np.arange(51, -1, -1), (8, 1))
    save("in.png", levels / 255)

    run_shell("lle curve stretch in.png --percentile 100 > out.png")
    run_shell("lle run 'curve stretch --percentile 100 | curve gamma -g 2' in.png --out-dir run")
    script = "import numpy as n, lle_stretch as s; print(*s.stretch(n.uint8([[51, 10]]))[0])"

    assert_allclose(255 * load("out.png"), 5 * levels)
    assert_allclose(load("run/in.png"), (levels / 51) ** 2, atol=0.501 / 255)
    assert run_shell(f"python -c '{script}'").out == "255 50\n"
    run_shell("python -m lle_cli.plugins.checks 'curve stretch'")


@pytest.mark.parametrize(
    ("original", "replacement", "message"),
    [
        ("return Table(amplify, ", "return (amplify, ", "no Rendering"),
        ("image[::4, ::4]", "image.pixels", "AttributeError"),
        ("pixels * state.gain", "pixels * state.gian", "AttributeError"),
        ("pixels * state.gain", "pixels[..., 0]", "expected floats of shape"),
        ("pixels * state.gain", "pixels * np.nan", "not finite"),
    ],
)
def test_error_in_analysis_or_rendering_names_the_plugin(
    original, replacement, message, monkeypatch
):
    install(monkeypatch, "faulty", "curve.bad = bad", bad=EXAMPLE.replace(original, replacement))
    assert_command_fails("lle curve bad in.png", 1, "curve bad", "faulty 1.0", message)


def test_error_in_a_fused_step_names_that_step(monkeypatch):
    source = EXAMPLE.replace("pixels * state.gain", "pixels * np.nan")
    install(monkeypatch, "faulty", "curve.bad = bad", bad=source)
    save("in.tif", load("in.png"))  # Floats use no lookup table, so both steps run in one pass.
    process = run_shell("lle run 'curve bad | curve gamma -g 2' in.tif --out-dir out", 1)
    assert "in.tif: curve bad: faulty 1.0" in process.err


def test_prints_during_rendering_go_to_stderr(monkeypatch):
    source = EXAMPLE.replace("return pixels *", "print('strip'); return pixels *")
    install(monkeypatch, "verbose", "curve.verbose = verbose", verbose=source)
    save("in.tif", np.full((600, 600), 0.25))
    process = run_shell("LLE_THREADS=4 lle curve verbose in.tif > out.tif")
    assert process.err.count("strip") > 1
    assert (load("out.tif") == 1).all()
