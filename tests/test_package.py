"""The installed package, its man pages, and the commands in its documentation."""

import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from dng import write_dng
from helpers import PIPE, ROOT, load, make_test_image, read_all_files, run_shell, save

from lle_cli.manual import generate_pages

pytestmark = pytest.mark.usefixtures("working_directory")
PIP = f"{sys.executable} -m pip -q"
OFFLINE = "--no-deps --no-index --no-build-isolation"


def test_man_pages_are_up_to_date():
    stored = {page.name: page.read_text() for page in (ROOT / "man").iterdir()}
    assert stored == dict(generate_pages()), "run: python -m lle_cli.manual man"


@pytest.mark.skipif(
    not (shutil.which("man") and (ROOT / ".git").exists()), reason="needs man and git"
)
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_package_runs_pipe_and_enhance_and_has_man_pages(working_directory, origin):
    if origin == "wheel":
        run_shell(f"{PIP} wheel {OFFLINE} {ROOT}")
    source = "lle-*.whl" if origin == "wheel" else f"git+file://{ROOT}"
    run_shell(f"{PIP} install {OFFLINE} --ignore-installed --prefix prefix {source}")
    (site,) = working_directory.glob("prefix/lib/*/site-packages")
    environment = os.environ | {
        "PATH": f"{working_directory}/prefix/bin:{os.environ['PATH']}",
        "PYTHONPATH": str(site),
    }
    environment.pop("MANPATH", None)

    print_locations = (
        "python -c 'import lle_cli, lle_plugins, lle_weights as w; print(lle_cli, lle_plugins, w)'"
    )
    assert run_shell(print_locations, env=environment).out.count(str(site)) == 3
    run_shell(f"{PIPE} > piped.png; lle enhance in.png -o enhanced.png", env=environment)
    assert (
        min(load(name).mean() for name in ("piped.png", "enhanced.png")) > 2 * load("in.png").mean()
    )
    assert run_shell("man -w lle", env=environment).out.startswith(str(working_directory))
    assert "Window radius" in run_shell("man lle-refine-guided | tr -s ' '", env=environment).out


def read_recipe(title):
    """Return the first code block under the heading `title` in the pages of recipes."""
    text = "".join((ROOT / "docs" / page).read_text() for page in ("recipes.md", "python.md"))
    return re.search(rf"## {title}\n.*?```\w+\n(.*?)```", text, re.S)[1]


@pytest.mark.parametrize(
    ("title", "file", "command"),
    [
        ("A folder", "recipe", "bash -e recipe"),
        ("xargs", "recipe", "bash -e recipe"),
        ("Makefile", "Makefile", "make -j2 && make -q"),
        ("Images and files", "recipe", "python recipe"),
    ],
)
def test_recipe_brightens_every_image_in_directory(title, file, command):
    for name in ("a", "b"):
        save(f"dark/{name}.jpg", make_test_image())
    Path(file).write_text(read_recipe(title))
    run_shell(command)
    assert all(
        load(f"bright/{name}.jpg").mean() > 2 * make_test_image().mean() for name in ("a", "b")
    )


def assert_command_produces_result(command):
    """Assert that `command` prints or writes a result, and that its images are not blank."""
    before = {path: path.stat().st_mtime_ns for path in read_all_files()}
    process = run_shell(command)
    written = [path for path in read_all_files() if path.stat().st_mtime_ns != before.get(path)]
    assert written or process.stdout, (command, process.err)
    for path in written:
        if path.suffix in (".jpg", ".png", ".tif"):
            assert 0 < load(path).std() < np.inf, (command, path)


@pytest.mark.parametrize(
    "page", ["README.md", "docs/classical.md", "docs/recipes.md", "docs/research.md"]
)
def test_documented_commands_produce_results(page):
    for name in ("in.jpg", "photos/a.jpg", "dark/a.jpg", "truth/a.jpg", "docs/rocket.jpg"):
        save(name, make_test_image())
    Path("frames").mkdir()
    for index in range(2):
        for directory in ("frames", "truth"):
            write_dng(f"{directory}/{index}.dng", make_test_image())
    run_shell("ffmpeg -v error -loop 1 -i in.jpg -frames:v 3 night.mp4")
    blocks = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.S))
    blocks = blocks.replace("\\\n", "")
    # The excluded commands have dedicated tests.
    excluded = re.compile("--(scheduler|manifest|watch|dataset|plugin)|lpips|spandrel|retinex dip")
    lines = [line for line in re.findall(r"(?m)^lle .*", blocks) if not excluded.search(line)]
    assert len(lines) > 2
    for line in lines:
        assert_command_produces_result(line)


def test_man_page_examples_produce_results():
    text = "".join(page.partition(".SH EXAMPLES")[2] for _, page in generate_pages()).replace(
        "\\-", "-"
    )
    lines = set(re.findall(r"(?m)^lle .*", text.replace("\\(aq", "'")))
    # Lines with capitals are usage patterns; the other excluded commands have dedicated tests.
    excluded = "[A-Z]|train|export|lpips|retinex dip|--check|--out-dir|--csv"
    lines = [line for line in lines if not re.search(excluded, line)]
    assert len(lines) > 50
    write_dng("in.dng", make_test_image())
    for name in (
        "in.jpg",
        "in.png",
        "a.jpg",
        "b.jpg",
        "ref.png",
        "truth.png",
        "photos/a.png",
        "low/a.png",
        "high/a.png",
    ):
        save(name, make_test_image(200, 200))
    run_shell(f"{PIPE} > out.png; lle illum luma in.png > light.tif")
    for line in sorted(lines):
        assert_command_produces_result(line)


def test_quality_makefile_tabulates_mean_scores():
    for seed in range(2):
        save(f"low/{seed}.png", make_test_image(seed=seed))
        save(f"high/{seed}.png", make_test_image(seed=seed, level=1))
    run_shell(f"make -f {ROOT}/examples/quality/Makefile METHODS='enhance curve.he'")

    rows = [line.split("|")[1:] for line in Path("quality.md").read_text().splitlines()[2:4]]
    assert [row[0].strip() for row in rows] == ["enhance", "curve he"]
    run_shell("lle curve he low --out-dir results")
    errors = [(load(f"results/{n}.png") - load(f"high/{n}.png")) ** 2 for n in range(2)]
    assert float(rows[1][1].strip(" *_")) == pytest.approx(
        np.mean([-10 * np.log10(e.mean()) for e in errors]), abs=0.01
    )
