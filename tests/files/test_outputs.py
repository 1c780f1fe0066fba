"""Output paths, protection of existing files, and output permissions."""

import errno
import os
from pathlib import Path

import pytest
from helpers import (
    ROOT,
    assert_command_fails,
    load,
    make_test_image,
    needs_linux,
    read_all_files,
    run_shell,
    save,
)
from numpy.testing import assert_array_equal

from lle_cli import chains
from lle_cli.system import atomic

pytestmark = pytest.mark.usefixtures("working_directory")
COPY = "lle curve gamma --gamma 1"
WEIGHTS = ROOT / "weights/lle_weights/sclm/default.safetensors"


def get_mode(name):
    return Path(name).stat().st_mode & 0o777


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "link"])
def test_each_alias_of_standard_output_receives_image(name):
    run_shell("echo earlier > log; ln -s /dev/stdout link")
    assert (
        run_shell(f"{COPY} in.png -o {name} 2>> log").stdout == run_shell(f"{COPY} in.png").stdout
    )
    assert Path("log").read_text() == "earlier\n"


@needs_linux
def test_dev_stdout_accepts_contact_sheets_and_by_products():
    run_shell("lle compare in.png 'curve le' -o /dev/stdout > sheet.jpg")
    assert Path("sheet.jpg").read_bytes().startswith(b"\xff\xd8")
    run_shell("lle net sci in.png -o out.png --map-out /dev/stdout > map.tif")
    assert load("map.tif").shape[:2] == (48, 64)
    assert_command_fails("lle net sci in.png --map-out /dev/stdout", 2, "--map-out")
    assert_command_fails("lle train niqe --photos . -o /dev/stdout", 2, "must name a file")


def test_output_to_descriptor_does_not_replace_its_file():
    run_shell(f"echo earlier > log; {COPY} in.png -o /dev/fd/5 5>> log")
    assert Path("log").read_bytes() == b"earlier\n" + run_shell(f"{COPY} in.png").stdout


@pytest.mark.parametrize(
    "arguments",
    [
        "enhance a.png -o a.png",
        "curve le a.png -o soft.png",
        "curve le soft.png -o a.png",
        "curve le a.png -o hard.png",
        "curve le -o a.png < a.png",
        "curve le a.png >> a.png",
        "divide a.png in.png -o a.png",
        "refine guided in.png --guide a.png -o a.png",
        "net sclm in.png --weights w --format png -o w",
        "net onnx in.png --weights w --format png -o w",
        "compare a.png 'curve le' -o a.png",
        "compare in.png 'curve le' --ref a.png -o a.png",
        "compare in.png 'illum luma | divide a.png' -o a.png",
        "train sclm --photos . --steps 1 --weights w -o w",
        "train sclm --photos . --steps 1 --scenes w -o w",
    ],
)
def test_replacing_an_input_requires_overwrite(arguments):
    run_shell(f"cp in.png a.png; ln -s a.png soft.png; ln a.png hard.png; cp {WEIGHTS} w")
    before = read_all_files()
    assert_command_fails(f"lle {arguments}", 2, "an input", "--overwrite")
    assert read_all_files() == before


@pytest.mark.parametrize(
    "arguments", ["curve le in.png", "illum luma in.png", "compare in.png 'curve le'"]
)
def test_overwrite_is_required_only_for_inputs(arguments):
    before = Path("in.png").read_bytes()
    run_shell(
        f"cp in.png old.png; lle {arguments} -o old.png; lle {arguments} -o in.png --overwrite"
    )
    assert before not in (Path("in.png").read_bytes(), Path("old.png").read_bytes())


@pytest.mark.parametrize(
    "arguments",
    [
        "--map-out in.png -o out.png < in.png",
        "in.png --weights w --map-out w -o out.png",
        "in.png --map-out out.tif > out.tif",
    ],
)
def test_by_product_path_must_differ_from_inputs_and_output(arguments):
    run_shell(f"cp {WEIGHTS} w; touch out.tif")
    before = read_all_files()
    assert_command_fails(f"lle net sclm {arguments}", 2, "--map-out")
    assert read_all_files() == before


@pytest.mark.parametrize(
    ("method", "output"),
    [("sclm --steps 1", "photo.jpg"), ("niqe", "good/0.png"), ("niqe", "link"), ("niqe", "scan")],
)
def test_training_does_not_replace_an_image(method, output):
    save("good/0.png", make_test_image(800, 800, level=1))
    save("photo.jpg", make_test_image())
    run_shell("ln -s photo.jpg link; cp photo.jpg scan")
    before = read_all_files()
    assert_command_fails(f"lle train {method} --photos good -o {output}", 2, output, "image")
    assert read_all_files() == before


def test_training_replaces_old_weights():
    save("good/0.png", make_test_image(200, 200, level=1))
    run_shell(f"cp {WEIGHTS} w; lle train sclm --photos good --steps 1 -o w")
    assert Path("w").read_bytes() != WEIGHTS.read_bytes()


@pytest.mark.parametrize(
    ("command", "results"),
    [
        (f"{COPY} in.png -o out.png", ["out.png"]),
        (f"{COPY} -o out.png < in.png", ["out.png"]),
        (f"{COPY} in.png > out.png", ["out.png"]),
        (f"echo old > out.png; {COPY} in.png -o out.png", ["out.png"]),
        ("lle refine guided open.png --guide in.png -o out.tif", ["out.tif"]),
        ("lle net sci in.png -o out.png --map-out map.tif", ["out.png", "map.tif"]),
        ("lle compare open.png 'curve le' --ref in.png -o out.png", ["out.png"]),
        (f"{COPY} in.png open.png --out-dir out", ["out/in.png"]),
        ("lle run 'illum luma | divide in.png' open.png --out-dir out", ["out/open.png"]),
    ],
)
def test_private_input_produces_private_outputs(command, results):
    run_shell(f"umask 022; cp in.png open.png; chmod 644 open.png; chmod 600 in.png; {command}")
    assert [get_mode(name) for name in results] == [0o600] * len(results)


@pytest.mark.parametrize(
    ("source", "umask", "result"),
    [("640", "022", 0o640), ("444", "022", 0o644), ("777", "002", 0o664), ("644", "077", 0o600)],
)
def test_input_mode_only_removes_permissions(source, umask, result):
    run_shell(f"chmod {source} in.png; umask {umask}; {COPY} in.png -o out.png")
    assert get_mode("out.png") == result


def test_group_permissions_are_dropped_if_group_differs():
    groups = set(os.getgroups() if os.geteuid() else [1, 2]) - {Path("in.png").stat().st_gid}
    if not groups:
        pytest.skip("needs a second group")
    os.chown("in.png", -1, groups.pop())
    run_shell(f"chmod 640 in.png; umask 022; {COPY} in.png -o out.png")
    assert get_mode("out.png") == 0o600


@pytest.mark.parametrize(
    ("directory_mode", "arguments", "output", "expected_mode"),
    [
        ("700", "top/sub/a.png -o out.png", "out.png", 0o600),
        ("700", "< top/sub/a.png > out.png", "out.png", 0o600),
        ("700", "link.png -o out.y4m --sequence", "out.y4m", 0o600),
        ("700", "top/sub --out-dir out", "out/a.png", 0o600),
        ("700", "--files-from - --out-dir out <<< top/sub/a.png", "out/a.xmp", 0o600),
        ("750", "top/sub/a.png --out-dir out", "out/a.png", 0o640),
        ("711", "top/sub/a.png -o out.png", "out.png", 0o644),
        ("700", "top/sub/a.png -o top/out.png", "top/out.png", 0o644),
    ],
)
def test_directories_above_a_source_restrict_the_result(
    directory_mode, arguments, output, expected_mode
):
    run_shell(
        "umask 022; mkdir -p top/sub; cat in.png > top/sub/a.png; echo > top/sub/a.xmp; "
        f"ln -s top/sub/a.png link.png; chmod {directory_mode} top; {COPY} {arguments}"
    )
    assert get_mode(output) == expected_mode


def test_output_directories_inherit_input_permissions():
    for name in ("shots/open/a.png", "shots/private/a.png"):
        save(name, make_test_image())
    run_shell("chmod 750 shots; chmod 755 shots/open; chmod 700 shots/private")
    run_shell(f"umask 022; {COPY} shots --out-dir out")
    assert [get_mode(f"out/{name}") for name in ("", "open", "private")] == [0o750, 0o755, 0o700]


@pytest.mark.parametrize(
    "arguments",
    [
        "curve le in.png -o out/in.png",
        "curve le in.png --out-dir out --overwrite",
        "net sci in.png -o new.png --map-out out/in.png",
        "compare in.png 'curve le' -o out/in.png",
        "train niqe --photos . -o out/model",
    ],
)
def test_read_only_file_is_not_replaced(arguments):
    run_shell("mkdir out; echo old | tee out/in.png out/model; chmod 444 out/*")
    before = read_all_files()
    assert "is read-only" in run_shell(f"lle {arguments}", 1).err
    assert read_all_files() == before


def test_exclusive_write_works_without_hard_link_support(monkeypatch):
    def fail_with_eperm(*_):
        raise OSError(errno.EPERM, "as on FAT")

    monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    monkeypatch.setattr(Path, "hardlink_to", fail_with_eperm)
    Path("out").mkdir()
    atomic.write_atomically(Path("out/new"), [b"first"], if_exists="refuse")
    with pytest.raises(ValueError, match="created by another process"):
        atomic.write_atomically(Path("out/new"), [b"second"], if_exists="refuse")
    assert read_all_files("out") == {Path("out/new"): b"first"}


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        ("curve le in.png -o new/", "names a directory"),
        ("net sci in.png -o out.png --map-out new/", "names a directory"),
        ("compare in.png 'curve le' -o new/", "names a directory"),
        ("train niqe --photos . -o new/", "names a directory"),
        ("curve le '' --out-dir out", "is empty"),
        ("curve le in.png --out-dir '' --format jpg", "--out-dir is empty"),
        ("curve le in.png -o ''", "--output is empty"),
        ("run 'curve le' in.png '' --out-dir out", "FILES is empty"),
        ("run 'illum luma | refine guided --guide \"\"' in.png --out-dir out", "--guide is empty"),
        ("score colour ''", "IMAGES is empty"),
        ("train niqe --photos '' -o model", "--photos is empty"),
    ],
)
def test_trailing_slash_or_empty_argument_is_rejected(arguments, hint):
    assert_command_fails(f"lle {arguments}", 2, hint)
    assert list(Path().iterdir()) == [Path("in.png")]


@pytest.mark.parametrize("paths", [("", "out"), ("in.png", "")])
def test_python_api_rejects_empty_path(paths):
    with pytest.raises(ValueError, match="empty"):
        chains.run("curve le", *paths)


@pytest.mark.parametrize(
    "arguments", ["curve le in.png", "score colour in.png", "compare in.png", "--version"]
)
def test_closed_standard_output_is_a_one_line_error(arguments):
    assert_command_fails(f"lle {arguments} >&-", 1, "standard output")


@pytest.mark.parametrize("closed", [">&-", "2>&-", "<&- >&- 2>&-"])
def test_unused_standard_streams_may_be_closed(closed):
    run_shell(
        f"cp in.png b.png; {COPY} in.png -o out.png {closed}; {COPY} *.png --out-dir out {closed}"
    )
    for name in ("out.png", "out/in.png"):
        assert_array_equal(load(name), load("in.png"))


def test_no_error_goes_to_standard_output_when_standard_error_is_closed():
    assert run_shell(f"{COPY} absent.png 2>&-", 1).stdout == b""
