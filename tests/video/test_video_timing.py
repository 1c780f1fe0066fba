"""Frames and audio stay in sync across edit lists, joins, seeks and Y4M's constant rate."""

import struct
from pathlib import Path

import numpy as np
import pytest
from ffmpeg_helpers import (
    DARK_SOURCE,
    SQRT_COMMAND,
    apply_sqrt_curve,
    decode_frames,
    find_beeps,
    make_clip,
    probe_file,
    probe_stream,
    read_audio,
    read_timestamps,
)
from helpers import run_shell
from numpy.testing import assert_allclose

pytestmark = pytest.mark.usefixtures("working_directory")

FLASH = "color=s=96x64:r=25:d=1,geq=lum=30+150*between(T\\,0.39\\,0.5):cb=128:cr=128"
"""One second, with a flash at 0.4 s."""
BEEP = "-f lavfi -i 'aevalsrc=0.8*sin(6000*t)*between(t\\,0.4\\,0.5):d=1:s=48000'"


def find_flashes(name):
    is_bright = decode_frames(name).mean((1, 2, 3)) > 150
    return np.take(read_timestamps(name), np.flatnonzero(is_bright[1:] & ~is_bright[:-1]) + 1)


def write_edit_lists(name, edits):
    """Make each track of `name` play `edits`, which are (start, duration) in seconds."""
    data = bytearray(Path(name).read_bytes())
    moov, offset = data.rindex(b"moov"), data.rindex(b"moov")
    while (offset := data.find(b"elst", offset + 4)) > 0:
        (timescale,) = struct.unpack_from(">I", data, data.index(b"mdhd", offset) + 16)
        (delay,) = struct.unpack_from(">i", data, offset + 16)
        entries = b"".join(
            struct.pack(">III", round(1000 * duration), delay + round(timescale * start), 1 << 16)
            for start, duration in edits
        )
        data[offset + 8 : offset + 24] = len(edits).to_bytes(4) + entries
        parents = moov, data.rindex(b"trak", 0, offset), data.rindex(b"edts", 0, offset), offset
        for parent in parents:
            size = int.from_bytes(data[parent - 4 : parent]) + len(entries) - 12
            data[parent - 4 : parent] = size.to_bytes(4)
    Path(name).write_bytes(data)


@pytest.mark.parametrize("output", ["out.mov", "out.mkv", "out.webm"])
@pytest.mark.parametrize("edits", [[(0.6, 1.4)], [(0, 0.2), (0.6, 1.4)]], ids=["start", "middle"])
def test_audio_that_an_edit_list_cuts_stays_cut(edits, output):
    make_clip("in.mov", f"{BEEP} -vf loop=1:25 -af aloop=1:48000 -g 5", FLASH)
    write_edit_lists("in.mov", edits)
    run_shell(f"{SQRT_COMMAND} in.mov -o {output}")
    duration = sum(duration for _, duration in edits)
    # One AAC packet at each end of the track.
    assert len(read_audio(output)) / 48000 == pytest.approx(duration, abs=0.045)
    # The demuxer aligns a cut to an AAC packet of 21 ms, and Opus has 6.5 ms of pre-skip.
    assert_allclose(find_beeps(output) - read_timestamps(output)[0], [duration - 0.6], atol=0.028)


@pytest.mark.parametrize(
    ("codec", "output"), [("aac", "out.mp4"), ("ac3", "out.mkv"), ("mp2", "out.webm")]
)
def test_joined_recordings_do_not_drift(codec, output):
    make_clip("part.ts", f"{BEEP} -c:v libx264 -c:a {codec}", FLASH)
    Path("in.ts").write_bytes(Path("part.ts").read_bytes() * 8)
    run_shell(f"{SQRT_COMMAND} in.ts -o {output}")
    assert_allclose(np.diff(read_timestamps(output)), [0.04] * 199, atol=1.1e-3)
    # The transcoder leaves a drift of up to 20 ms uncorrected.
    assert_allclose(find_beeps(output), find_flashes(output), atol=0.025)
    assert len(read_audio(output)) / 48000 == pytest.approx(8, abs=0.07)


@pytest.mark.parametrize("output", ["out.mp4", "out.webm"])
@pytest.mark.parametrize("offset", [0.9, 5, 20000])
def test_clock_discontinuity_between_recordings_is_removed(offset, output):
    for name, start in (("a.ts", 10), ("b.ts", 10 + offset)):
        make_clip(name, f"{BEEP} -c:v libx264 -c:a aac -output_ts_offset {start}", FLASH)
    run_shell(f"cat a.ts b.ts > in.ts; {SQRT_COMMAND} in.ts -o {output}")
    assert_allclose(np.diff(read_timestamps(output)), [0.04] * 49, atol=1.1e-3)
    assert_allclose(find_beeps(output), find_flashes(output), atol=0.025)


def test_video_pause_is_kept_while_the_audio_continues():
    paused = f"{DARK_SOURCE},setpts=PTS+gte(N\\,5)*15/TB"
    make_clip("in.ts", "-f lavfi -i sine=d=16 -c:v libx264 -bf 0 -g 5 -vsync passthrough", paused)
    run_shell(f"{SQRT_COMMAND} in.ts -o out.mkv")
    assert_allclose(
        np.diff(read_timestamps("out.mkv")), np.diff(read_timestamps("in.ts")), atol=1.1e-3
    )


def test_truehd_keeps_its_duration():
    make_clip("in.mkv", f"{BEEP} -c:a truehd -strict -2", FLASH)
    run_shell(f"{SQRT_COMMAND} in.mkv -o out.mkv")
    assert probe_stream("out.mkv", "audio")["codec_name"] == "truehd"
    assert_allclose(read_timestamps("out.mkv", "a"), read_timestamps("in.mkv", "a"), atol=1.1e-3)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("in.ts", "-c:v libx264 -g 60 -sc_threshold 0"),
        ("in.ts", "-c:v libx265 -x265-params log-level=none:keyint=20"),  # Open GOPs.
        ("in.mpg", "-c:v mpeg2video -g 15 -bf 2"),
        ("in.flv", "-c:v libx264 -g 60"),
    ],
)
def test_start_keeps_every_frame_of_a_long_gop(name, options):
    make_clip(name, options, DARK_SOURCE.replace("d=1", "d=12"))
    run_shell(f"{SQRT_COMMAND} {name} --start 10 -o out.mkv --codec ffv1")
    assert_allclose(read_timestamps("out.mkv"), np.arange(20) / 10, atol=1e-3)
    assert (
        abs(apply_sqrt_curve(decode_frames(name)) - decode_frames("out.mkv")[0])
        .mean((1, 2, 3))
        .argmin()
        == 100
    )


def test_start_counts_across_joined_recordings():
    make_clip("part.ts", "-c:v libx264", FLASH)
    Path("in.ts").write_bytes(Path("part.ts").read_bytes() * 6)
    run_shell(f"{SQRT_COMMAND} in.ts --start 4.2 -o out.mp4")
    assert_allclose(find_flashes("out.mp4"), [0.2, 1.2], atol=1e-3)


def test_y4m_repeats_and_drops_frames_to_keep_their_times():
    ramp = "color=s=96x64:r=20:d=1,geq=lum=20+8*N:cb=128:cr=128,settb=1/1000"
    timing = "-vsync passthrough -enc_time_base:v 1:1000 -qp 0"
    make_clip("in.mp4", timing, f"{ramp},setpts=if(lt(N\\,10)\\,N*150\\,1000+N*50)")
    result = run_shell("lle curve gamma -g 1 in.mp4 -o out.y4m")
    indices = (
        abs(decode_frames("out.y4m")[:, None] - decode_frames("in.mp4")).mean((2, 3, 4)).argmin(1)
    )
    output_times = np.array(read_timestamps("out.y4m"))
    # The slow half's interval. Without retiming, the error reaches 0.5 s.
    assert_allclose(np.take(read_timestamps("in.mp4"), indices), output_times, atol=0.15)
    assert f"not kept: {20 - len(set(indices))} of its frames" in result.err


@pytest.mark.parametrize(
    ("rate", "timecode", "expected"),
    [("25", "01:00:59:20", "01:01:00:08"), ("30000/1001", "00:00:59;20", "00:01:00;07")],
)
def test_timecode_follows_start(rate, timecode, expected):
    make_clip("in.mov", f"-timecode '{timecode}'", DARK_SOURCE.replace("r=10", f"r={rate}"))
    assert not run_shell(f"{SQRT_COMMAND} in.mov --start 0.5 -o out.mov").err
    assert {track["tags"]["timecode"] for track in probe_file("out.mov")["streams"]} == {expected}
