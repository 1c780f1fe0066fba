"""What the tests share: real processes, small pictures, and plugins made on the spot."""

import os
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile

from lle_cli.codecs.registry import BUILT_IN

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT.parent / "shared" / "data"
SAMPLE = ROOT / "docs" / "rocket.jpg"
PIPE = "lle illum max-rgb in.png | lle refine guided -r 8 -e 1e-4 | lle divide in.png"

FORMATS = {format.name: format for format in BUILT_IN if format.writer}
READ_EXTENSIONS = {suffix for format in BUILT_IN for suffix in format.suffixes}

needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="needs ../shared/data")
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and /dev/full")

# Put before a command, this makes permissions bind it even where the tests run as root.
UNPRIVILEGED = "" if os.geteuid() else "setpriv --bounding-set -dac_override,-dac_read_search"


def run_shell(command, status=0, **options):
    """Run a command line in the working directory, and check its exit status."""
    options.setdefault("input", b"")
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command], capture_output=True, timeout=300, **options
    )
    done.err = done.stderr.decode(errors="replace")
    done.out = done.stdout.decode(errors="replace")
    assert status is None or done.returncode == status, done.err
    return done


def assert_command_fails(command, status, *words):
    """Check for exit `status`, one stderr line that contains `words`, and an empty stdout."""
    done = run_shell(command, status)
    assert done.err.count("\n") == 1, done.err
    assert all(word in done.err for word in words), done.err
    assert not done.stdout


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def read_all_files(directory="."):
    """Return the bytes of every regular file below `directory`, by path."""
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def make_test_image(rows=48, columns=64, seed=0, level=0.25):
    """Return an image with smooth areas, edges and grain, and a maximum near `level`."""
    rng = np.random.default_rng(seed)
    blocks = cv2.resize(rng.random((6, 8, 3)), (columns, rows), interpolation=cv2.INTER_NEAREST)
    light = cv2.resize(rng.uniform(0.3, 1, (3, 3)), (columns, rows))[..., None]
    image = level * (blocks * light + 0.03 * rng.random((rows, columns, 3)))
    return image.clip(0, 1).astype(np.float32)


def save(name, image, dtype=np.uint8):
    """Write grey, RGB or RGBA floats with a library other than ours."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    if str(name).endswith(".tif"):
        return tifffile.imwrite(
            name, image.astype(np.float32), photometric="rgb" if image.ndim == 3 else None
        )
    samples = np.round(image * np.iinfo(dtype).max).astype(dtype)
    _, data = cv2.imencode(Path(name).suffix.lower(), _swap(samples))
    return Path(name).write_bytes(data)


def load(name):
    """Read a file as floats with a library other than ours."""
    if str(name).endswith(".tif"):
        samples = tifffile.imread(name)
    else:
        samples = _swap(cv2.imdecode(np.fromfile(name, np.uint8), cv2.IMREAD_UNCHANGED))
    return samples if samples.dtype.kind == "f" else samples / np.iinfo(samples.dtype).max


def _swap(samples):
    return samples if samples.ndim == 2 else samples[..., [2, 1, 0, 3][: samples.shape[2]]]


def install(monkeypatch, name, entries, group="lle", **modules):
    """Put a distribution on the path of the processes that a test starts."""
    site = Path("site").resolve()
    info = site / f"{name}-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[{group}]\n{entries}\n")
    for module, source in modules.items():
        (site / f"{module}.py").write_text(source)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)


def curve_plugin(body, prologue=""):
    """The source of a plugin whose function, from `image` to an image, has this one-line body."""
    return (
        f"import os, sys, time\nfrom lle_cli.api import *\n{prologue}\n"
        f"def method(image: Image) -> Image:\n    {body}\n"
        "@hookimpl\ndef lle_method():\n    return Method(method, api=1)\n"
    )


def imports_of(command):
    """The modules that a command line imports."""
    lines = run_shell(command, env=os.environ | {"PYTHONVERBOSE": "1"}).err.splitlines()
    return {line.split("'")[1] for line in lines if line.startswith("import '")}


def get_completions(typed):
    """Return the completions that bash receives for the last word of `typed`."""
    request = {"COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
    return run_shell("_LLE_COMPLETE=complete_bash lle", env=os.environ | request).out.split()
