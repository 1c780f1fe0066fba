"""Nothing outside `lle_cli.system.posix` needs a POSIX system."""

import sys

import pytest
from helpers import load, make_test_image, run_shell, save

# Removes what Windows lacks from the standard library, in the main process and its workers.
WITHOUT_POSIX = """
import os, signal, subprocess, sys
import numpy, typer, pyvips, cv2, tqdm, concurrent.futures

sys.modules["fcntl"] = None
del signal.SIGPIPE, signal.SIGHUP, signal.SIGKILL
del os.sysconf, os.fchown, os.fchmod, os.O_ACCMODE
real_platform, sys.platform = sys.platform, "win32"
import lle_cli.system.posix
lle_cli.system.posix.sys = type("sys", (), {"platform": "win32"})
sys.platform = real_platform
"""


@pytest.mark.parametrize(
    "arguments", ["in.png > out/a.png", "in.png -o out/a.png", "shots --out-dir out -j 2"]
)
def test_stage_runs_without_posix_calls(working_directory, arguments):
    for name in "ab":
        save(f"shots/{name}.png", make_test_image())
    (working_directory / "sitecustomize.py").write_text(WITHOUT_POSIX)
    process = run_shell(
        f"mkdir out; PYTHONPATH=. {sys.executable} -m lle_cli curve gamma -g 0.5 {arguments}"
    )
    assert "sitecustomize" not in process.err
    assert load("out/a.png") == pytest.approx(load("in.png") ** 0.5, abs=1 / 255)
