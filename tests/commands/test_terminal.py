"""What a command does on a terminal, and the options that name and size its outputs."""

import os
import pty
import re
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from helpers import load, make_test_image, run_shell, save
from PIL import ExifTags, Image

pytestmark = pytest.mark.usefixtures("working_directory")


def run_on_terminal(command):
    """Return the lines that `command` prints with both output streams on a pseudo-terminal."""
    controller, terminal = pty.openpty()
    process = subprocess.run(command.split(), stdout=terminal, stderr=terminal, timeout=300)
    os.close(terminal)
    output = b""
    with os.fdopen(controller, "rb", 0) as stream, suppress(OSError):  # EIO is end of file.
        while chunk := stream.read(4096):
            output += chunk
    assert process.returncode == 0, output
    return output.decode().splitlines()


def test_terminal_gets_a_report_and_a_default_output_that_replaces_no_file():
    Path("in-enhanced.png").write_bytes(b"earlier result")
    (line,) = run_on_terminal("lle enhance in.png --scene under-exposed")
    assert re.fullmatch(r"lle: in.png -> in-enhanced-2.png: under-exposed, \+\d\.\d EV", line)
    assert Path("in-enhanced.png").read_bytes() == b"earlier result"

    piped = run_shell("lle enhance in.png --scene under-exposed")
    assert (piped.stdout, piped.err) == (Path("in-enhanced-2.png").read_bytes(), "")


def test_report_of_an_unchanged_photo_names_the_options_that_change_it():
    (line,) = run_on_terminal("lle enhance in.png --scene well-lit --denoise 0 -o out.png")
    assert line.endswith("well-lit; left unchanged; to change it, use --exposure or --scene")


def test_batch_with_suffix_and_max_size_reduces_only_larger_images():
    save("photos/small.png", make_test_image(12, 16))
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif).update({0xA002: 64, 0xA003: 48})
    Image.open("in.png").save("photos/large.jpg", exif=exif)
    # Opaque red columns alternate with transparent green ones.
    save("photos/alpha.png", np.resize([[1.0, 0, 0, 1], [0, 1, 0, 0]], (64, 8, 4)))

    run_shell("lle curve gamma -g 1 photos --out-dir photos --suffix -web --max-size 32 -j 1")

    assert Path("photos/small-web.png").read_bytes() == Path("photos/small.png").read_bytes()
    with Image.open("photos/large-web.jpg") as image:
        tags = image.getexif().get_ifd(ExifTags.IFD.Exif)
        assert image.size == (tags[0xA002], tags[0xA003]) == (32, 24)
    expected = np.broadcast_to([1, 0, 0, 0.5], (32, 4, 4))
    np.testing.assert_allclose(load("photos/alpha-web.png"), expected, atol=1 / 255)
