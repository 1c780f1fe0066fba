"""Time commands against each other, on inputs generated from the photos in ../shared/data."""

import compileall
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from dng import write_dng

BENCH = Path(__file__).resolve().parent
DATA = Path(os.environ.get("LLE_DATA", BENCH.parents[1] / "shared" / "data"))
SIZES = {"small": (600, 400), "1080p": (1920, 1080), "12mp": (4240, 2830), "24mp": (6000, 4000)}
CHAIN = "illum max-rgb | refine guided -r 8 -e 1e-4 | divide"
PIPE = "lle illum max-rgb {0} | lle refine guided -r 8 -e 1e-4 | lle divide {0} > {1}"

_work_directory = tempfile.TemporaryDirectory(prefix="lle-bench-")
WORK = Path(_work_directory.name)
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
# An installed package has its bytecode, which a checkout may lack.
for _package in ("lle_cli", "plugins", "weights"):
    compileall.compile_dir(BENCH.parent / _package, quiet=1)


class Timing(NamedTuple):
    seconds: float
    """The median wall time."""
    megabytes: float
    """The peak resident memory of the largest process."""


@cache
def make_photo(size: str, extension: str) -> Path:
    """Write the dark 24 MP photo at `size`, with simulated sensor noise, and return its path."""
    source = cv2.imread(str(next((DATA / "large").glob("*.jpg"))))
    image = cv2.resize(source, SIZES[size], interpolation=cv2.INTER_AREA)
    noise = np.random.default_rng(0).standard_normal(image.shape, np.float32)
    path = WORK / f"{size}.{extension}"
    cv2.imwrite(str(path), np.clip(image + 1.5 * noise + 0.5, 0, 255).astype(np.uint8))
    return path


@cache
def make_raw_file(size: str) -> Path:
    """Write the same photo as a DNG underexposed 100 times, and return its path."""
    path = WORK / f"{size}.dng"
    write_dng(path, np.sqrt(cv2.imread(str(make_photo(size, "jpg"))) / np.float32(255)), ratio=100)
    return path


def make_input_directory(source: Path, count: int) -> Path:
    """Create a directory with `count` hard links to `source`, and return its path."""
    directory = WORK / f"{source.stem}-{count}"
    directory.mkdir()
    for number in range(count):
        (directory / f"{number}.jpg").hardlink_to(source)
    return directory


def get_peer_command(script: str, *, contrib: bool = False) -> str:
    """Return the command for `script` in peers/; `contrib` selects opencv-contrib's Python."""
    return f"{_get_contrib_python() if contrib else sys.executable} {BENCH / 'peers' / script}"


@cache
def _get_contrib_python() -> Path:
    environment = Path(os.environ.get("LLE_PEER_ENV", BENCH / ".venv"))
    if not environment.exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        install = [environment / "bin" / "pip", "install", "-q", "opencv-contrib-python-headless"]
        subprocess.run(install, check=True)
    return environment / "bin" / "python"


def time_command(command: str) -> Timing:
    # GNU time is small, whereas a direct child would inherit this process's peak memory.
    report = WORK / "memory"
    arguments = ["time", "-f", "%M", "-o", report, "bash", "-o", "pipefail", "-c", command]
    start = time.perf_counter()
    process = subprocess.run(arguments, cwd=WORK, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if process.returncode:
        sys.exit(f"{command}\n{process.stderr}")
    return Timing(seconds, int(report.read_text()) / 1000)


def time_commands(
    commands: Mapping[str, str], rounds: int = 3, *, fresh: bool = False
) -> dict[str, Timing]:
    """Time `commands` in `rounds` interleaved rounds, so that load drift affects all equally.

    With `fresh`, a directory named after each command is emptied before each of its runs.
    """

    def time_named_command(name: str) -> Timing:
        if fresh:
            shutil.rmtree(WORK / name, ignore_errors=True)
            (WORK / name).mkdir()
        return time_command(commands[name])

    runs = [{name: time_named_command(name) for name in commands} for _ in range(rounds)]
    return {
        name: Timing(
            statistics.median(run[name].seconds for run in runs),
            max(run[name].megabytes for run in runs),
        )
        for name in commands
    }


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")


def print_row(*cells: object) -> None:
    print(
        "|",
        " | ".join(f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells),
        "|",
        flush=True,
    )
