"""--watch."""

import json
import signal
import subprocess
from pathlib import Path

import pytest
from helpers import load, make_test_image, needs_linux, save
from numpy.testing import assert_allclose

pytestmark = pytest.mark.usefixtures("working_directory")


@needs_linux
def test_watch_processes_each_file_once_it_is_completely_written():
    for name in ("inbox/old.png", "card/day/moved.png", "inbox/.hidden.png"):
        save(name, make_test_image())
    data = Path("in.png").read_bytes()
    command = "timeout 280 lle curve gamma -g 0.5 inbox --out-dir inbox/out --watch --json -j 1"
    with subprocess.Popen(command.split(), stdout=subprocess.PIPE) as process:

        def assert_next_record(name):
            record = json.loads(process.stdout.readline())
            assert (record["input"], record["status"]) == (f"inbox/{name}", "enhanced")
            assert_allclose(load(f"inbox/out/{name}"), load("in.png") ** 0.5, atol=1 / 255)

        try:
            assert_next_record("old.png")
            with Path("inbox/slow.png").open("wb", buffering=0) as file:
                file.write(data[:100])
                # A later file becomes complete while the writer of slow.png is stalled.
                Path("card/day").rename("inbox/day")
                assert_next_record("day/moved.png")
                file.write(data[100:])
            assert_next_record("slow.png")
        finally:
            process.send_signal(signal.SIGTERM)
        assert not process.stdout.read()
