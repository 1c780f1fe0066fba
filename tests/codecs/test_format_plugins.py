"""Third-party format plugins."""

import os
import re
import struct
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    ROOT,
    assert_command_fails,
    get_completions,
    imports_of,
    install,
    load,
    make_test_image,
    run_shell,
    save,
)
from numpy.testing import assert_allclose

pytestmark = pytest.mark.usefixtures("working_directory")
EXAMPLE = (ROOT / "examples/lle-farbfeld/lle_farbfeld.py").read_text()
HALF = struct.pack(">8sII8H", b"farbfeld", 2, 1, *[16384, 16384, 16384, 65535] * 2)


def install_format(monkeypatch, source=EXAMPLE):
    install(monkeypatch, "ff", "ff = lle_farbfeld", "lle.formats", lle_farbfeld=source)


def remove_example_field(field_name):
    return re.sub(rf"\n +{field_name}=.*", "", EXAMPLE)


def test_documentation_contains_the_example_plugin():
    page = (ROOT / "docs/format-plugins.md").read_text()
    assert EXAMPLE in page
    entry = re.search(r"```toml\n(.*?)```", page, re.S)[1]
    assert entry in (ROOT / "examples/lle-farbfeld/pyproject.toml").read_text()


def test_a_new_format_is_read_and_written_in_files_pipes_and_batches(monkeypatch):
    install_format(monkeypatch)
    run_shell(
        "mkdir shots; lle curve gamma -g 0.5 in.png -o shots/a.ff; cp in.png shots/b.png;"
        "lle curve gamma -g 1 --format farbfeld < shots/a.ff | lle curve gamma -g 2 > back.png;"
        "lle curve gamma -g 2 shots --out-dir out -j 2"
    )

    def read_pixels(name):
        return np.fromfile(name, ">u2", offset=16).reshape(48, 64, 4)[..., :3] / 65535

    assert_allclose(read_pixels("shots/a.ff"), load("in.png") ** 0.5, atol=1e-4)
    assert_allclose(load("back.png")[..., :3], load("in.png"), atol=1e-4)
    assert_allclose(read_pixels("out/a.ff"), load("in.png"), atol=1e-4)
    assert sorted(os.listdir("out")) == ["a.ff", "b.png"]  # noqa: PTH208


def test_plugin_format_appears_in_help_completion_and_plugin_list(monkeypatch):
    install_format(monkeypatch)
    assert "farbfeld" in run_shell("lle curve gamma --help").out
    assert get_completions("lle curve gamma --format f") == ["farbfeld"]
    assert re.search(r"format farbfeld +ff 1.0", run_shell("lle plugins").out)


def test_a_format_may_be_read_only(monkeypatch):
    install_format(monkeypatch, remove_example_field("writer"))
    Path("a.ff").write_bytes(HALF)
    run_shell("lle curve gamma -g 0.5 a.ff --out-dir out")
    assert_allclose(load("out/a.ff.png")[..., :3], 0.5, atol=1e-4)
    assert_command_fails("lle curve gamma in.png --format farbfeld", 2, "must be one of")
    assert get_completions("lle curve gamma --format f") == []


def test_a_format_may_be_write_only(monkeypatch):
    install_format(monkeypatch, remove_example_field("reader"))
    run_shell("lle curve gamma in.png --out-dir out --format farbfeld")
    assert_command_fails("lle curve gamma out/in.ff", 1, "not a PNG")


def test_a_stage_imports_only_the_codecs_of_its_files(monkeypatch):
    install_format(monkeypatch)
    modules = imports_of("lle curve gamma in.png | lle curve gamma -o out.png")
    assert "lle_cli.codecs.png" in modules
    assert not modules & {"lle_farbfeld", "lle_cli.codecs.jpeg", "lle_cli.codecs.heic"}


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import absent", "absent"),
        ("print('noise', end=''); raise SystemExit(3)", "SystemExit"),
        ("", "no lle_formats hook"),
        (EXAMPLE.replace('(".ff",)', '(".ff", ".png")'), ".png belongs to PNG"),
        (EXAMPLE.replace('(".ff",)', '".ff"'), "tuple of extensions"),
        (remove_example_field("signature"), "needs a signature"),
        (EXAMPLE.replace(":read", ":absent"), "absent"),
        (EXAMPLE.replace("Stored(pixels,", "Stored(pixels.ravel(),"), "(H, W, C)"),
    ],
    ids=range(8),
)
def test_a_broken_plugin_fails_only_its_own_files(monkeypatch, source, cause):
    install_format(monkeypatch, source)
    other = EXAMPLE.replace("farbfeld", "goodfeld").replace('".ff"', '".gf"')
    install(monkeypatch, "good", "gf = lle_goodfeld", "lle.formats", lle_goodfeld=other)
    save("shots/a.png", make_test_image())
    Path("shots/b.ff").write_bytes(HALF)
    Path("shots/c.gf").write_bytes(HALF.replace(b"farb", b"good"))

    result = run_shell("lle curve gamma shots --out-dir out -j 1", 1)

    assert sorted(path.name for path in Path("out").iterdir()) == ["a.png", "c.gf"]
    assert all(word in result.err for word in ("b.ff", "lle_farbfeld of ff 1.0", cause)), result.err
    assert not result.stdout


def test_failing_writer_is_named_and_leaves_no_file(monkeypatch):
    install_format(monkeypatch, EXAMPLE.replace("pixels.tobytes()", "'text'"))
    assert_command_fails("lle curve gamma in.png -o out.ff", 1, "out.ff", "lle_farbfeld of ff 1.0")
    assert not Path("out.ff").exists()


def test_a_plugin_refuses_bad_files_as_the_built_in_formats_do(monkeypatch):
    install_format(monkeypatch)
    expected_errors = {
        HALF[:-1]: "truncated or damaged FARBFELD",
        struct.pack(">8sII", b"farbfeld", 10**5, 10**5): "--max-pixels",
    }
    for data, message in expected_errors.items():
        Path("a.ff").write_bytes(data)
        assert_command_fails("lle curve gamma a.ff", 1, message)
