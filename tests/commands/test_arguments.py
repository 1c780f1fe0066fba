"""Command-line syntax, and usage errors that say what to type."""

import os
import shutil
from pathlib import Path

import pytest
from helpers import assert_command_fails, curve_plugin, install, load, run_shell
from numpy.testing import assert_allclose

pytestmark = pytest.mark.usefixtures("working_directory")
ONE_LEVEL = 1 / 255


def install_plugin_with_options(monkeypatch, options, body="return image"):
    source = curve_plugin(body, "from typing import Annotated")
    source = source.replace("image: Image", f"image: Image, *, {options}")
    install(monkeypatch, "custom", "curve.custom = custom", custom=source)


def test_program_option_attached_value_and_separator_are_parsed():
    run_shell("lle --debug curve gamma -g0.5 -o out.png -- in.png")
    assert_allclose(load("out.png"), load("in.png") ** 0.5, atol=ONE_LEVEL)


@pytest.mark.parametrize("command", ["curve custom -ig0.5", "run 'curve custom -ig0.5'"])
def test_short_flags_can_be_combined(command, monkeypatch):
    options = 'invert: Annotated[bool, Option("-i")] = False, g: Annotated[float, Option("-g")] = 1'
    install_plugin_with_options(monkeypatch, options, "return abs(invert - image) * g")
    run_shell(f"lle {command} in.png -o out.png")
    assert_allclose(load("out.png"), (1 - load("in.png")) / 2, atol=ONE_LEVEL)


@pytest.mark.parametrize(
    ("options", "name"),
    [("quality: int = 1", "quality"), ('a: Annotated[int, Option("-o")]', "-o")],
)
def test_option_that_conflicts_with_a_host_option_is_rejected(options, name, monkeypatch):
    install_plugin_with_options(monkeypatch, options)
    assert_command_fails("lle curve custom in.png", 1, "curve custom", f"{name} conflicts")


def test_file_names_need_not_be_utf8():
    try:
        shutil.copy("in.png", os.fsdecode(b"\xff.png"))
    except OSError:
        pytest.skip("the file system accepts only UTF-8 names")
    run_shell(r"lle curve gamma -g 0.5 $'\xff.png' -o $'\xfe.png'")
    assert_allclose(load(os.fsdecode(b"\xfe.png")), load("in.png") ** 0.5, atol=ONE_LEVEL)


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        ("enhance in.png b.jpg", "to name the output file, use -o b.jpg"),
        ("enhance new.png in.png", "to overwrite in.png with the result, use -o in.png"),
        ("enhance . bright", "use --out-dir bright"),
        ("run enhance in.png 'b c.jpg'", "use -o 'b c.jpg'"),
        ("illum luma in.png b.tif", "use -o b.tif"),
        ("compare in.png b.jpg", "use -o b.jpg"),
        ("curve le in.png -o=b.png", "use -o b.png or --output=b.png"),
        ("curve gamma -g=0.5 in.png -o b.png", "use -g 0.5 or --gamma=0.5"),
        ("run 'curve gamma -g=0.5' in.png -o b.png", "use -g 0.5 or --gamma=0.5"),
        ("denoise in.png", "choose from cnn, guided, nlm"),
        ("denoise -o b.jpg in.png", "choose from cnn, guided, nlm"),
        ("denoise", "choose from cnn, guided, nlm"),
        ("run denoise in.png", "choose from denoise cnn, denoise guided, denoise nlm"),
        ("in.png", "choose from enhance, "),
        ("refine guided in.png --guide", "'--guide' requires an argument; see 'lle refine guided"),
    ],
)
def test_usage_error_says_what_to_type(arguments, hint):
    assert_command_fails(f"lle {arguments}", 2, hint)
    assert [path.name for path in Path().iterdir()] == ["in.png"]


def test_file_names_may_contain_an_equals_sign():
    run_shell("lle curve gamma -g 1 in.png -o ./=a.png && lle curve gamma -g 1 =a.png -o -g=b.png")
    run_shell("lle curve gamma -g 1 -oc=d.png -- -g=b.png")
    assert (load("c=d.png") == load("in.png")).all()
