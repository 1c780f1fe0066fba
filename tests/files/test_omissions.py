"""Content that an output cannot hold is reported, and is never lost in place."""

import json
from pathlib import Path

import pytest
from helpers import assert_command_fails, run_shell
from PIL import Image

GAMMA = "lle curve gamma -g 0.5"
OMISSION = "EXIF, which BMP cannot hold"


@pytest.fixture(autouse=True)
def tagged_image(working_directory):
    exif = Image.Exif()
    exif[271] = "Maker"
    Image.open("in.png").save("in.jpg", exif=exif)
    Path("in.png").rename("other.png")


def test_omission_is_reported_once_unless_requested():
    assert run_shell(f"{GAMMA} in.jpg -o out.bmp").err == f"lle: in.jpg: not kept: {OMISSION}\n"
    assert run_shell(f"{GAMMA} in.jpg -o out.bmp --strip").err == ""
    assert run_shell(f"{GAMMA} in.jpg -o out.png").err == ""


@pytest.mark.parametrize(
    "options",
    [
        "-o out.bmp --json",
        "-o out.bmp --dry-run",
        "other.png --out-dir out --format bmp -j 2 --json",
    ],
)
def test_omission_is_in_the_json_record(options):
    process = run_shell(f"{GAMMA} in.jpg {options}")
    records = {record["input"]: record for record in map(json.loads, process.out.splitlines())}
    assert records.pop("in.jpg")["omitted"] == [OMISSION]
    assert all(record["omitted"] == [] for record in records.values())
    assert process.err.count(OMISSION) == 1


@pytest.mark.parametrize("options", ["", "--keep-dates"])
def test_omission_prevents_replacing_the_input(options):
    original = Path("in.jpg").read_bytes()
    assert_command_fails(
        f"{GAMMA} in.jpg -o in.jpg --overwrite --format bmp {options}", 1, OMISSION, "in place"
    )
    assert Path("in.jpg").read_bytes() == original
