"""Third-party plugins: a valid one works like a built-in one, and a broken one affects no other."""

import sys
from typing import Annotated

import numpy as np
import pytest
from helpers import (
    ROOT,
    assert_command_fails,
    curve_plugin,
    get_completions,
    imports_of,
    install,
    load,
    run_shell,
)
from numpy.testing import assert_allclose

from lle_cli import __version__
from lle_cli.api import Option
from lle_cli.plugins.declaration import read_declaration

pytestmark = pytest.mark.usefixtures("working_directory")

BROKEN_PLUGINS = {
    "raises": (curve_plugin("return image", "raise KeyError('oops')"), "KeyError: 'oops'"),
    "exits": (curve_plugin("return image", "sys.exit(0)"), "SystemExit"),
    "syntax": ("def (", "SyntaxError"),
    "hookless": ("", "lle_method"),
    "future": (curve_plugin("return image").replace("api=1", "api=99"), "API 99"),
    "untyped": (curve_plugin("return image").replace(": Image", ""), "must be annotated"),
    "shape": (curve_plugin("return image[1:]"), "expected floats of shape"),
    "none": (curve_plugin("pass"), "returned NoneType"),
    "nan": (curve_plugin("return image * float('nan')"), "not finite"),
    "mutates": (curve_plugin("image *= 2; return image"), "read-only"),
}


def test_example_plugin_installs_and_runs_in_a_pipeline(working_directory, monkeypatch):
    example = ROOT / "examples" / "lle-grey-world"
    offline = "--no-index --no-build-isolation"
    run_shell(f"{sys.executable} -m pip install -q {offline} --target site {example}")
    monkeypatch.setenv("PYTHONPATH", str(working_directory / "site"))

    run_shell("lle illum grey-world -l 0.3 in.png | lle divide in.png --gamma 1 > out.png")
    run_shell("lle run 'illum grey-world -l 0.3 | divide --gamma 1' in.png --out-dir run")

    assert_allclose(load("out.png").mean((0, 1)), 0.3, atol=0.005)
    assert np.array_equal(load("out.png"), load("run/in.png"))
    assert "Assumed mean reflectance" in run_shell("lle illum grey-world --help").out
    assert "lle-grey-world 1.0" in run_shell("lle plugins | grep 'illum grey-world'").out


@pytest.mark.parametrize("defect", BROKEN_PLUGINS)
def test_broken_plugin_is_named_and_does_not_affect_others(defect, monkeypatch):
    source, message = BROKEN_PLUGINS[defect]
    install(monkeypatch, "faulty", "curve.bad = bad", bad=source)
    assert_command_fails("lle curve bad in.png", 1, "curve bad", "faulty 1.0", message)
    assert run_shell("lle curve gamma in.png").err == ""


def test_plugin_prints_go_to_stderr(monkeypatch):
    prologue = "import atexit; print('loading'); atexit.register(print, 'leaving')"
    body = "print('python'); os.write(1, b'native'); return image"
    install(monkeypatch, "verbose", "curve.verbose = verbose", verbose=curve_plugin(body, prologue))

    process = run_shell("lle curve verbose in.png")

    assert process.stdout == run_shell("lle curve gamma --gamma 1 in.png").stdout
    assert all(fragment in process.err for fragment in ("loading", "python", "native", "leaving"))


def test_check_passes_built_in_methods_and_reports_each_error(monkeypatch):
    sources = {"shape": BROKEN_PLUGINS["shape"][0], "dies": "import os; os._exit(0)"}
    install(
        monkeypatch, "faulty", "curve.shape = shape\ncurve.dies = dies\nnowhere.x = x", **sources
    )
    install(monkeypatch, "duplicate", "curve.gamma = dies")

    process = run_shell("lle plugins --check", 1)

    failed = [line.split()[1] for line in process.out.splitlines() if not line.endswith(" ok")]
    assert failed == ["dies", "shape"]
    assert all(fragment in process.err for fragment in ("nowhere.x", "duplicate"))
    # Only now, since torch cannot be imported beside a distribution with invalid entry points.
    install(monkeypatch, "garbled", "no equals sign")
    assert "garbled" in run_shell("lle plugins").err


def test_conflicting_plugins_are_both_named(monkeypatch):
    for name in ("one", "two"):
        install(monkeypatch, name, f"curve.same = {name}", **{name: curve_plugin("return image")})
    assert_command_fails("lle curve same in.png", 1, "one 1.0", "two 1.0")


@pytest.mark.parametrize("command", ["lle", "lle curve --help", "lle plugins", "lle train --help"])
def test_listing_imports_no_plugin(command):
    modules = imports_of(command)
    assert "lle_cli.plugins.discovery" in modules
    assert "lle_plugins" not in modules


@pytest.mark.parametrize(
    ("command_line", "candidate"),
    [
        ("lle ref", "refine"),
        ("lle illum max", "max-rgb"),
        ("lle refine guided --sub", "--subsample"),
        ("lle divide --depth f", "float"),
    ],
)
def test_completion_offers_commands_methods_options_and_values(command_line, candidate):
    assert get_completions(command_line) == [candidate]


def test_version_option_prints_the_version():
    assert run_shell("lle --version").out == f"lle {__version__}\n"


def test_option_type_can_be_a_type_alias():
    type Radius = Annotated[int, Option("-r", at_least=1)]
    type OptionalRadius = Radius | None

    def example_method(*, radius: OptionalRadius = None): ...

    (option,) = read_declaration(example_method).options
    assert (option.flags, option.option.range_text, option.parse_value("3")) == (
        ["-r", "--radius"],
        "from 1",
        3,
    )
