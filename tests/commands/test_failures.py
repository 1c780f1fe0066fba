"""Every error prints one line, sets the documented exit status, and keeps existing outputs."""

import os
import pty
import signal
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_command_fails, make_test_image, needs_linux, run_shell, save


@pytest.fixture(autouse=True)
def assert_existing_output_is_unchanged(working_directory):
    directory = working_directory / "out"
    directory.mkdir()
    (directory / "old.png").write_bytes(b"old")
    yield
    assert {path.name: path.read_bytes() for path in directory.iterdir()} == {"old.png": b"old"}


@pytest.mark.parametrize(
    ("command", "status", "fragments"),
    [
        (
            "head -c 2000 in.png > cut.png; lle curve gamma cut.png",
            1,
            ["curve gamma", "cut.png", "truncated"],
        ),
        ("touch none.png; lle illum luma none.png", 1, ["illum luma", "none.png", "empty"]),
        ("true | lle refine guided", 1, ["refine guided", "stage before"]),
        ("lle curve le absent.png", 1, ["curve le", "absent.png", "No such file"]),
        ("lle curve le out", 2, ["--out-dir"]),
        ("echo hello | lle curve log", 1, ["standard input", "not a PNG"]),
        ("lle curve gamma in.png --max-pixels 100", 1, ["in.png", "--max-pixels"]),
        ("lle refine guided -r 0 in.png", 2, ["refine guided", "--radius", "from 1"]),
        ("lle refine guided -r 1.5 in.png", 2, ["--radius", "integer"]),
        ("lle refine guided -e nan in.png", 2, ["--eps", "finite"]),
        ("lle curve gamma --gamma inf in.png", 2, ["--gamma", "finite"]),
        ("lle curve le --alpha -2 in.png", 2, ["--alpha", "from -1 to 1"]),
        ("lle curve le --depth 12 in.png", 2, ["--depth", "8, 16, float"]),
        ("lle curve le --depth float in.png", 2, ["png", "--depth float"]),
        ("lle curve le --alhpa 1 in.png", 2, ["--alhpa", "--alpha"]),
        ("lle curve le in.png in.png", 2, ["--out-dir"]),
        ("lle refine guidde in.png", 2, ["guidde", "'guided'"]),
        ("lle ilum luma in.png", 2, ["ilum", "'illum'"]),
        ("lle divide", 2, ["IMAGE", "lle divide --help"]),
        ("lle divide - < in.png", 2, ["only one"]),
        ("LLE_THREADS=many lle curve le in.png", 2, ["LLE_THREADS"]),
    ],
)
def test_bad_input_or_usage_prints_one_line(command, status, fragments):
    assert_command_fails(f"{command} -o out/old.png", status, *fragments)


def test_unwritable_output_is_rejected():
    save("clear.png", np.dstack([make_test_image(), np.full((48, 64), 0.5)]))
    assert_command_fails("lle curve le clear.png -o out/new.jpg", 1, "new.jpg", "transparen")
    assert_command_fails("lle curve le in.png -o out/new.jpgg", 2, ".jpgg")
    assert_command_fails("lle curve le in.png -o nowhere/new.png", 1, "nowhere/new.png")


def test_map_with_wrong_size_or_nan_is_rejected():
    save("small.tif", np.ones((4, 6)))
    save("nan.tif", np.full((48, 64), np.nan))
    assert_command_fails(
        "lle divide in.png small.tif -o out/old.png", 1, "small.tif", "6×4", "64×48"
    )
    assert_command_fails(
        "lle refine guided --guide in.png small.tif -o out/old.png", 1, "in.png", "6×4"
    )
    assert_command_fails("lle divide in.png < nan.tif -o out/old.png", 1, "standard input", "NaN")


def test_ten_gigapixel_image_is_rejected_from_its_header():
    header = b"IHDR" + struct.pack(">II", 100_000, 100_000) + bytes([8, 2, 0, 0, 0])
    data = Path("in.png").read_bytes()
    Path("huge.png").write_bytes(
        data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
    )
    assert_command_fails(
        "lle illum luma huge.png -o out/old.png", 1, "huge.png", "10000 megapixels"
    )


@needs_linux
def test_full_disk_is_reported():
    assert_command_fails("lle curve le in.png > /dev/full", 1, "standard output", "No space")
    assert_command_fails(
        "ulimit -f 1; lle curve le in.png -o out/old.png", 1, "old.png", "too large"
    )


def test_closed_pipe_terminates_the_stage_silently():
    save("large.png", make_test_image(900, 900))
    assert run_shell("lle illum luma large.png | head -c 1", 128 + signal.SIGPIPE).err == ""


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_terminates_a_reading_stage_silently(signal_number):
    arguments = ["lle", "curve", "le", "-o", "out/old.png"]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as stage:
        # This exceeds the pipe buffer, so the write returns only once the stage is reading.
        stage.stdin.write(Path("in.png").read_bytes() + bytes(1 << 21))
        stage.send_signal(signal_number)
        assert (stage.wait(30), stage.stderr.read()) == (-signal_number, b"")


@pytest.mark.parametrize(
    ("signal_number", "prologue"),
    [
        (signal.SIGINT, "vars(os).pop('O_TMPFILE', None)"),
        (signal.SIGTERM, ""),
        pytest.param(signal.SIGKILL, "", marks=needs_linux),
    ],
)
def test_signal_during_a_write_leaves_no_partial_file(signal_number, prologue):
    script = f"""if True:
        import os, pathlib
        from lle_cli.system import atomic, process
        process.initialise_process()
        {prologue}
        def generate_chunks():
            yield bytes(100_000)
            os.kill(os.getpid(), {signal_number})
            yield b"never"
        atomic.write_atomically(pathlib.Path("out/old.png"), generate_chunks())
    """
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal_number


@pytest.mark.parametrize(
    ("stream", "arguments", "hint"),
    [("stdout", ["in.png"], b"terminal"), ("stdin", [], b"no input")],
)
def test_terminal_is_rejected_as_image_input_and_output(stream, arguments, hint):
    descriptors = pty.openpty()
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, stream: descriptors[1]}
    process = subprocess.run(["lle", "illum", "luma", *arguments], timeout=60, **streams)
    for descriptor in descriptors:
        os.close(descriptor)
    assert process.returncode == 2
    assert hint in process.stderr


def test_debug_shows_the_traceback():
    assert "Traceback" in run_shell("lle curve le absent.png --debug", 1).err
