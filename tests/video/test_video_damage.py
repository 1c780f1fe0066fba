"""A clip that would lose frames is rejected."""

from pathlib import Path

import pytest
from ffmpeg_helpers import DARK_SOURCE, SQRT_COMMAND, decode_frames, make_clip, read_timestamps
from helpers import assert_command_fails, run_shell

pytestmark = pytest.mark.usefixtures("working_directory")

SOURCE = DARK_SOURCE.replace("d=1", "d=4")
ENCODINGS = {
    "h264.mkv": "-g 5 -cluster_time_limit 400 -live 1",
    "vp9.webm": "-g 5 -cluster_time_limit 400 -live 1 -cpu-used 8",
    "h264.flv": "-c:v libx264 -g 5",
    "h264.ts": "-c:v libx264 -g 7",
    "hevc.m2ts": "-c:v libx265 -x265-params log-level=none:keyint=7",
    "mjpeg.avi": "-c:v mjpeg",
    "hevc.mp4": "-c:v libx265 -x265-params log-level=none:keyint=7:info=0 -movflags faststart",
}


@pytest.mark.parametrize("name", ENCODINGS)
def test_missing_data_is_rejected_and_the_input_is_preserved(name):
    make_clip(name, ENCODINGS[name], SOURCE)
    data = Path(name).read_bytes()
    unit = 192 if name.endswith("m2ts") else 188
    start, end = (len(data) * percent // 100 // unit * unit for percent in (45, 70))
    variants = {
        "zeroed": data[:start] + bytes(end - start) + data[end:],
        "removed": data[:start] + data[end:],
        "truncated": data[: end + 50],
    }
    for label, damaged in variants.items():
        path = Path(f"{label}-{name}")
        path.write_bytes(damaged)
        output = "out.mkv" if path.suffix in (".flv", ".avi") else f"{path} --overwrite"
        result = run_shell(f"{SQRT_COMMAND} {path} -o {output}", 1)
        assert result.err.count("\n") == 1
        assert "is truncated" in result.err or "is damaged" in result.err
        assert path.read_bytes() == damaged


@pytest.mark.parametrize("name", ["h264.mkv", "h264.ts", "h264.flv"])
def test_truncated_pipe_is_rejected(name):
    make_clip(name, ENCODINGS[name], SOURCE)
    size = Path(name).stat().st_size * 3 // 4 | 1
    assert_command_fails(
        f"head -c {size} {name} | {SQRT_COMMAND} -o out.mp4", 1, "standard input", "damaged"
    )


@pytest.mark.parametrize("name", ["in.wmv", "in.ogv", "in.mxf"])
def test_truncation_is_rejected_in_read_only_formats(name):
    make_clip(name, "-r 25", SOURCE)
    run_shell(
        f"{SQRT_COMMAND} {name} -o out.mp4; truncate -s {Path(name).stat().st_size * 3 // 4} {name}"
    )
    error = run_shell(f"{SQRT_COMMAND} {name} -o out.mp4", 1).err
    assert "is truncated" in error or "is damaged" in error


@pytest.mark.parametrize("flags", ["0", "faststart", "frag_keyframe+empty_moov"])
def test_concatenated_mp4_files_are_rejected(flags):
    make_clip("part.mp4", f"-movflags {flags}")
    assert_command_fails(
        f"cat part.mp4 part.mp4 > in.mp4; {SQRT_COMMAND} in.mp4 -o out.mp4", 1, "concatenated"
    )
    if flags != "0":
        assert_command_fails(f"cat in.mp4 | {SQRT_COMMAND} -o out.mp4", 1, "concatenated")


@pytest.mark.parametrize("name", ["in.flv", "in.wmv"])
def test_concatenated_files_that_would_lose_frames_are_rejected(name):
    make_clip(name)
    assert_command_fails(
        f"cat {name} {name} > two-{name}; {SQRT_COMMAND} two-{name} -o out.mp4",
        1,
        f"two-{name}: is ",
    )


@pytest.mark.parametrize("name", ["in.mkv", "in.avi", "in.mpg"])
def test_concatenated_files_that_are_readable_keep_every_frame(name):
    make_clip(name, "-f lavfi -i sine=d=1 -r 25")
    run_shell(f"cat {name} {name} > two-{name}; {SQRT_COMMAND} two-{name} -o out.mp4")
    assert len(read_timestamps("out.mp4")) == 2 * len(decode_frames(name))
    assert read_timestamps("out.mp4", "a")[-1] == pytest.approx(2, abs=0.1)


def test_recording_with_other_pids_is_not_skipped():
    make_clip("a.ts", "-c:v libx264", DARK_SOURCE.replace("d=1", "d=8"))
    make_clip("b.ts", "-c:v libx264 -mpegts_start_pid 300 -tables_version 1")
    run_shell(f"cat a.ts b.ts > in.ts; {SQRT_COMMAND} in.ts -o out.mp4")
    assert len(read_timestamps("out.mp4")) == 90


def test_broadcast_that_starts_inside_a_gop_is_not_damaged():
    make_clip("whole.ts", "-c:v libx264 -g 10 -sc_threshold 0", SOURCE)
    data = Path("whole.ts").read_bytes()
    Path("in.ts").write_bytes(data[len(data) // 3 // 188 * 188 :])
    run_shell(f"{SQRT_COMMAND} in.ts -o out.mp4")
    assert len(read_timestamps("out.mp4")) == 20
