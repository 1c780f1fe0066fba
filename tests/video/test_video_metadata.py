"""`--strip` removes every location; without it, metadata is kept or named."""

import json
import struct
from pathlib import Path

import pytest
from ffmpeg_helpers import SQRT_COMMAND, make_clip, probe_file, read_timestamps
from helpers import assert_command_fails, run_shell

pytestmark = pytest.mark.usefixtures("working_directory")

CUES = [
    "[latitude: 60.1699] [longitude: 24.9384]",
    "HOME(24.9384,60.1699) ISO:800",
    "Meet me at 10.30, it is 5° outside",
    "N60.170 E24.938 40 km/h",
    "60°10'12\"N 24°56'18\"E",
]


def encode_box(box_type, body):
    return struct.pack(">I4s", 8 + len(body), box_type) + body


def make_dash_camera_clip(name):
    """Write a clip with two fixes in Novatek's layout, and return their blocks."""
    make_clip(name)
    data = Path(name).read_bytes()
    moov = data.rindex(b"moov") - 4
    blocks = [encode_box(b"free", b"GPS " + bytes([index]) * 52) for index in (1, 2)]
    index = encode_box(b"gps ", struct.pack(">6I", 0x101, 2, moov, 64, moov + 64, 64))
    Path(name).write_bytes(
        b"".join([data[:moov], *blocks, encode_box(b"moov", data[moov + 8 :] + index)])
    )
    return blocks


@pytest.mark.parametrize("output", ["out.mkv", "out.mp4"])
def test_strip_removes_coordinates_from_chapters_attachments_and_subtitles(output):
    Path("a.srt").write_text(
        "".join(f"{n}\n00:00:00,{n}00 --> 00:00:00,{n}90\n{cue}\n\n" for n, cue in enumerate(CUES))
    )
    Path("a.txt").write_text(
        ";FFMETADATA1\n[CHAPTER]\nTIMEBASE=1/10\nSTART=0\nEND=9\ntitle=60.1699 24.9384\n"
    )
    Path("route.kml").write_text("<coordinates>24.9384,60.1699</coordinates>")
    Path("font.otf").write_bytes(b"OTTO" + bytes(20))
    attachments = "-attach route.kml -attach font.otf -metadata:s:t mimetype=font/otf"
    make_clip("in.mkv", f"-i a.srt -i a.txt -map_chapters 2 -c:s srt {attachments}")
    run_shell(f"{SQRT_COMMAND} in.mkv --strip -o {output}; {SQRT_COMMAND} in.mkv -o kept.mkv")

    data = Path(output).read_bytes()
    assert not any(text.encode() in data for text in ("24.938", "60°10"))
    assert CUES[2] in run_shell(f"ffmpeg -v error -i {output} -f srt -").out
    assert len(probe_file(output)["chapters"]) == 1
    assert (b"OTTO" in data) == output.endswith("mkv")
    assert Path("kept.mkv").read_bytes().count(b"24.938") == 5


def test_dash_camera_gps_track_is_kept_unless_stripped():
    blocks = make_dash_camera_clip("in.mp4")
    assert not run_shell(
        f"{SQRT_COMMAND} in.mp4 --strip -o bare.mp4; {SQRT_COMMAND} in.mp4 -o in.mp4 --overwrite"
    ).err
    data = Path("in.mp4").read_bytes()
    entries = struct.iter_unpack(">II", data[data.rindex(b"gps ") + 12 :][:16])
    assert [data[offset : offset + size] for offset, size in entries] == blocks
    assert len(read_timestamps("in.mp4")) == 10
    assert b"GPS " not in Path("bare.mp4").read_bytes()


@pytest.mark.parametrize("output", ["-o out.mkv", "-o out.mp4 --start 0.5", "> out.mp4"])
def test_gps_track_that_cannot_be_copied_is_named(output):
    make_dash_camera_clip("in.mp4")
    assert (
        run_shell(f"{SQRT_COMMAND} in.mp4 {output}").err == "lle: in.mp4: not kept: the GPS track\n"
    )


def test_omissions_are_recorded_and_refused_in_place():
    make_clip("plain.mp4", "-f lavfi -i color=s=32x32:d=1 -map 0 -map 1")
    data = Path("plain.mp4").read_bytes() + encode_box(b"gps0", bytes(32))
    Path("in.mp4").write_bytes(data)
    result = run_shell(f"{SQRT_COMMAND} in.mp4 -o out.mp4 --json")
    assert json.loads(result.out)["omitted"] == ["video track 1 (h264)", "the GPS track"]
    assert result.err.count("GPS") == 1
    assert_command_fails(f"{SQRT_COMMAND} in.mp4 -o in.mp4 --overwrite", 1, "in place", "GPS")
    assert not run_shell("lle curve gamma -g 1 in.mp4 -o in.mp4 --overwrite").err
    assert Path("in.mp4").read_bytes() == data
