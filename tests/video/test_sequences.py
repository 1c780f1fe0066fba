"""`--sequence`, and `--dry-run` on clips."""

import json
from pathlib import Path

import numpy as np
import pytest
from ffmpeg_helpers import decode_frames, make_clip
from helpers import assert_command_fails, load, run_shell, save

pytestmark = pytest.mark.usefixtures("working_directory")
IDENTITY = "lle curve gamma -g 1 --sequence"
LEVEL_STEP = 15


def save_frames(*names, size=(64, 96)):
    """Write flat frames whose grey level encodes the number in their name."""
    for name in names:
        number = int("".join(filter(str.isdigit, Path(name).stem)))
        save(name, np.full((*size, 3), LEVEL_STEP * number / 255))


def read_frame_numbers(path):
    return np.round(decode_frames(path).mean((1, 2, 3)) / LEVEL_STEP).tolist()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("f/a*.png", [1, 2, 10, 11]),
        ("f/b*.png f/a1.png f/a2.png", [3, 12, 1, 2]),
        ("f", [1, 2, 10, 11, 3, 12]),
        ("f/rejects f/a1.png", [14, 1]),
    ],
)
def test_frames_play_in_numeric_order_without_subdirectories(arguments, expected):
    save_frames(*(f"f/{stem}.png" for stem in ("a1", "a2", "a10", "a11", "b3", "b12")))
    save_frames("f/rejects/14.png")
    message = run_shell(f"{IDENTITY} {arguments} -o out.y4m").err
    assert read_frame_numbers("out.y4m") == expected
    assert ("f/rejects: is skipped" in message) == (arguments == "f")


def test_directory_with_only_subdirectories_is_an_error():
    save_frames("f/day/1.png")
    assert_command_fails(f"{IDENTITY} f -o out.y4m", 1, "f: has no frames", "subdirectories")


@pytest.mark.parametrize("arguments", ["f", "f/*"])
def test_frame_in_two_formats_is_shown_once(arguments):
    save_frames("f/1.png", "f/2.png", "f/3.png", "f/4.jpg")
    save_frames("f/1.jpg", size=(32, 48))
    assert "f/1.jpg: is skipped" in run_shell(f"{IDENTITY} {arguments} -o out.y4m").err
    assert read_frame_numbers("out.y4m") == [1, 2, 3, 4]


def test_each_format_is_its_own_sequence_in_a_batch():
    save_frames("f/4.png", "f/5.png")
    save_frames("f/4.jpg", "f/5.jpg", size=(32, 48))
    command = "lle curve gamma --target 0.5 --sequence"
    run_shell(f"{command} f --out-dir both")
    for suffix in ("png", "jpg"):
        run_shell(f"{command} f/*.{suffix} --out-dir apart")
    for name in ("4.png", "5.png", "4.jpg", "5.jpg"):
        assert Path("both", name).read_bytes() == Path("apart", name).read_bytes()
    assert load("both/4.png").mean() != load("both/5.png").mean()  # Alone, both would be 0.5.


def test_bad_frame_fails_alone_in_a_batch():
    save_frames(*(f"f/{number}.png" for number in (2, 4, 6, 7)))
    save_frames("f/5.png", size=(32, 48))
    for number in (1, 3):
        Path(f"f/{number}.png").write_bytes(Path("f/2.png").read_bytes()[:60])
    Path("out/6.png").mkdir(parents=True)
    done = run_shell("lle curve gamma --sequence f --out-dir out --overwrite --json", 1)
    records = [json.loads(line) for line in done.out.splitlines()]
    failed = sorted(record["input"] for record in records if record["status"] == "failed")
    assert (len(records), failed) == (7, ["f/1.png", "f/3.png", "f/6.png"])
    assert all(Path(f"out/{number}.png").is_file() for number in (2, 4, 5, 7))


@pytest.mark.parametrize("option", ["", "--json"])
def test_unreadable_frame_is_an_omission_from_a_clip(option):
    save_frames("f/1.png", "f/3.png")
    Path("f/2.png").write_text("not an image")
    done = run_shell(f"{IDENTITY} f -o out.y4m {option}")
    assert read_frame_numbers("out.y4m") == [1, 3]
    assert done.err.count("f/2.png") == 1
    if option:
        record = json.loads(done.out)
        assert (record["input"], record["output"]) == ("f", "out.y4m")
        assert "f/2.png" in record["omitted"][0]
    assert_command_fails(f"{IDENTITY} f/2.png -o none.y4m", 1, "f/2.png", "not a PNG")


@pytest.mark.parametrize(
    ("darkened", "status"), [(r"between(n\,3\,8)", "enhanced"), ("0", "unchanged")]
)
def test_dry_run_agrees_with_the_real_run_on_a_clip(darkened, status):
    lit = "testsrc2=s=96x64:r=10:d=1.5,lutyuv=y=130+val/3"
    make_clip("in.mkv", source=f"{lit},lutyuv=y=16+(val-16)/8:u=128:v=128:enable={darkened}")
    for option in ("--dry-run", "--json"):
        record = json.loads(run_shell(f"lle curve gamma in.mkv -o out.mkv {option}").out)
        assert record["status"] == status
        assert Path("out.mkv").exists() == (option == "--json")
