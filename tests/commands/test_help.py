"""Help and completion."""

import re
from pathlib import Path

import pytest
from helpers import get_completions, install, run_shell

from lle_cli.plugins.discovery import get_plugin_registry
from lle_cli.plugins.plugin import load_plugin
from lle_cli.plugins.summaries import read_summary

pytestmark = pytest.mark.usefixtures("working_directory")


def test_summary_from_source_matches_the_imported_declaration():
    names = get_plugin_registry().entries
    assert {n: read_summary(n) for n in names} == {
        n: load_plugin(n).declaration.summary for n in names
    }


@pytest.mark.parametrize("method", ["curve bpdhe", "score psnr", "train niqe"])
def test_stage_help_lists_each_method_with_its_summary(method):
    stage, name = method.split()
    listing = " ".join(run_shell(f"lle {stage} --help").out.split())
    assert f" {name} {load_plugin(method).declaration.summary} " in listing


def test_train_lists_only_trainable_methods():
    nets = {
        name.split()[1]: load_plugin(name)
        for name in get_plugin_registry().entries
        if name.startswith("net ")
    }
    trainable = {name for name, plugin in nets.items() if plugin.method.network}
    assert "onnx" in nets.keys() - trainable
    assert set(get_completions("lle train ")) == {"enhance", "niqe", *trainable}
    assert not re.search(r"(?m)^  onnx", run_shell("lle train --help").out)


def test_export_omits_networks_with_raw_input():
    assert {"enhance", "sci"} <= set(candidates := get_completions("lle export "))
    assert "sid" not in [*candidates, *get_completions("lle export net ")]


def test_third_party_summary_is_read_without_an_import(monkeypatch):
    install(monkeypatch, "more", "curve.deep = more.deep\ncurve.bad = bad", bad="def (")
    sources = {
        "__init__": "open('imported', 'w')",
        "deep": "from .work import brighten as fn\ndef lle_method(): return api.Method(fn, api=1)",
        "work": "def brighten(image):\n  '''Brighten the\n  shadows.\n\n  Details.'''",
    }
    Path("site/more").mkdir()
    for name, source in sources.items():
        Path(f"site/more/{name}.py").write_text(source)
    listing = run_shell("lle curve --help").out
    assert re.search(r"(?m)^  deep +Brighten the shadows\.$", listing)
    assert re.search(r"(?m)^  bad *$", listing)
    assert not Path("imported").exists()


@pytest.mark.parametrize("command", ["curve gamma", "divide", "run", "score psnr"])
def test_help_shows_no_python_types(command):
    text = run_shell(f"lle {command} --help").out
    assert re.search(r"Arguments:\n  [A-Z]+  +[A-Z]\w+ ", text)
    assert not re.search(r"<\w", text)


@pytest.mark.parametrize(
    ("command_line", "candidates"),
    [
        ("lle net sid --weights ", ["default", "x-trans"]),
        ("lle enhance --weights d", ["default"]),
        ("lle train sid --weights x", ["x-trans"]),
        ("lle net sid --weights ./", []),  # The shell then completes file names.
    ],
)
def test_weights_option_completes_shipped_sets(command_line, candidates):
    assert get_completions(command_line) == candidates


def test_help_groups_options():
    sections = dict(
        re.findall(r"(?m)^(\w[\w ]*):\n((?: .*\n)+)", run_shell("lle curve gamma -h").out)
    )
    expected_flags = {
        "Options": "--gamma",
        "Input options": "--max-pixels",
        "Output options": "--format",
        "Batch options": "--jobs",
        "Video options": "--codec",
    }
    for title, flag in expected_flags.items():
        assert [name for name, text in sections.items() if f"{flag} " in text] == [title]
