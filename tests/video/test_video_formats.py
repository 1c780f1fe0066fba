"""Geometry, colour, alpha and HDR metadata are kept, also if they change midway."""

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
from helpers import assert_command_fails, run_shell
from numpy.testing import assert_allclose

pytestmark = pytest.mark.usefixtures("working_directory")

SQUARE = "color=0x181818:s={size}:r=10:d=0.5,drawbox=(iw-32)/2:(ih-32)/2:32:32:0x909090:fill"
MOVING_BAR = "color=s=96x64:r=50:d=0.2,geq=lum=16+60*between(X-8*N\\,0\\,15):cb=128:cr=128"


def join_recordings(*recordings):
    """Write in.ts from (options, source) pairs."""
    for index, (options, source) in enumerate(recordings):
        make_clip(f"part{index}.ts", f"{options} -c:v libx264", source)
    run_shell("cat part?.ts > in.ts")


def make_flat_colour(range, matrix, format):
    """Return the options and the source of a flat green clip."""
    conversion = f"scale=out_range={range}:out_color_matrix={matrix},format={format}"
    source = f"color=0x108020:s=96x64:d=0.2,format=rgb24,{conversion}"
    return f"-color_range {range} -colorspace {matrix}", source


@pytest.mark.parametrize(("range", "format"), [("tv", "yuv422p10le"), ("pc", "yuv422p")])
def test_rotated_422_keeps_its_colours(range, format):
    make_clip("flat.mp4", *make_flat_colour(range, "bt709", format))
    run_shell("ffmpeg -v error -i flat.mp4 -c copy -metadata:s:v rotate=90 in.mp4")
    run_shell(f"{SQRT_COMMAND} in.mp4 -o out.mkv --codec ffv1")
    assert (probe_stream("out.mkv")["pix_fmt"], probe_stream("out.mkv")["height"]) == (format, 96)
    assert_allclose(
        decode_frames("out.mkv"), apply_sqrt_curve(decode_frames("flat.mp4")), atol=4
    )  # Two chroma steps.


def test_container_crop_is_applied():
    make_clip("whole.mp4", "-qp 0")
    data = Path("whole.mp4").read_bytes()
    # The clean aperture's width, height and offset from the centre, as fractions.
    aperture = struct.pack(">I4s8i", 40, b"clap", 80, 1, 48, 1, 8, 1, -4, 1)
    # It replaces `pasp` and `btrt`, which are 4 bytes shorter.
    start = data.index(b"pasp") - 4
    data = bytearray(data[:start] + aperture + data[start + 36 :])
    for parent in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        offset = data.rindex(parent, 0, start) - 4
        data[offset : offset + 4] = (int.from_bytes(data[offset : offset + 4]) + 4).to_bytes(4)
    Path("in.mp4").write_bytes(data)
    run_shell("lle curve gamma -g 1 in.mp4 -o out.mkv --codec ffv1")
    assert probe_stream("out.mkv")["width"] == 80
    assert (
        decode_frames("out.mkv", (48, 80))
        == decode_frames("whole.mp4", (48, 80), "crop=80:48:16:4")
    ).all()


@pytest.mark.parametrize("output", ["out.webm", "out.mkv", "out.mkv --codec ffv1"])
def test_vp9_alpha_is_kept(output):
    make_clip(
        "in.webm", source="color=s=96x64:d=0.1,format=yuva420p,geq=lum=40:cb=128:cr=128:a=2*X"
    )
    run_shell(f"{SQRT_COMMAND} in.webm -o {output}")
    decoder = "" if "ffv1" in output else "-c:v libvpx-vp9"
    command = f"ffmpeg -v error {decoder} -i {output.split()[0]} -pix_fmt rgba -f rawvideo -"
    pixels = np.frombuffer(run_shell(command).stdout, np.uint8).reshape(-1, 64, 96, 4)
    assert_allclose(pixels[..., 3].mean((0, 1)), 2 * np.arange(96), atol=3)  # Two lossy encodings.
    assert pixels[:, :, 48:, 1].mean() == pytest.approx(apply_sqrt_curve(28), abs=3)
    assert_command_fails(f"{SQRT_COMMAND} in.webm -o out.mp4", 1, "transparency", "webm")


@pytest.mark.parametrize(
    "output", ["out.mp4 --codec h264", "out.webm", "out.mkv --codec ffv1", "out.mp4 --codec vp9"]
)
def test_hdr_mastering_metadata_is_kept_in_every_codec(output):
    display = "G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)"
    make_clip(
        "in.mp4",
        f"-c:v libx265 -x265-params 'log-level=none:master-display={display}:max-cll=900,300' "
        "-color_trc smpte2084 -color_primaries bt2020 -colorspace bt2020nc -pix_fmt yuv420p10le",
    )
    name = output.split()[0]
    # The second pass reads the metadata from that codec, and puts it where ffprobe finds it.
    run_shell(
        f"{SQRT_COMMAND} in.mp4 -o {output} && {SQRT_COMMAND} {name} --codec hevc -o back.mp4"
    )
    assert_allclose(read_timestamps(name), np.arange(10) / 10, atol=1e-3)
    side_data = probe_file("back.mp4", "-show_frames")["frames"][0]["side_data_list"]
    values = {key: value for entry in side_data for key, value in entry.items()}
    assert (values["max_content"], values["max_average"]) == (900, 300)
    numerators = [int(values[key].split("/")[0]) for key in ("red_x", "blue_y", "max_luminance")]
    assert_allclose(numerators, [34000, 3000, 10000000], atol=1)  # AV1 has other units.


def test_ten_bits_are_kept_in_webm_or_named():
    make_clip("in.mkv", "-c:v ffv1 -pix_fmt yuv420p10le")
    assert not run_shell(f"{SQRT_COMMAND} in.mkv -o out.webm").err
    assert probe_stream("out.webm")["pix_fmt"] == "yuv420p10le"
    assert (
        "not kept: the 10-bit depth"
        in run_shell(f"{SQRT_COMMAND} in.mkv -o vp9.webm --codec vp9").err
    )


@pytest.mark.parametrize("size", ["64x96", "192x64", "48x64,scale=24:64,setsar=2"])
def test_size_change_keeps_the_aspect_ratio(size):
    size, _, filters = size.partition(",")
    second = f"{SQUARE.format(size=size)},{filters or 'null'}"
    join_recordings(("", SQUARE.format(size="96x64")), ("", second))
    result = run_shell(f"{SQRT_COMMAND} in.ts -o out.mp4")
    square = decode_frames("out.mp4")[..., 1] > 130
    assert len(square) == 10
    assert_allclose(square.any(1).sum(1), square.any(2).sum(1), atol=1)
    assert ("not kept: the resolution" in result.err) == (not filters)


def test_max_pixels_applies_to_every_frame():
    join_recordings(("", DARK_SOURCE), ("", DARK_SOURCE.replace("96x64", "192x128")))
    assert_command_fails(
        f"{SQRT_COMMAND} in.ts --max-pixels 10000 -o out.mp4", 1, "192x128", "--max-pixels"
    )


def test_matrix_and_range_change_keeps_the_colours():
    join_recordings(
        make_flat_colour("tv", "bt709", "yuv420p"), make_flat_colour("pc", "smpte170m", "yuv444p")
    )
    run_shell("lle curve gamma -g 1 in.ts -o out.mkv --codec ffv1")
    assert_allclose(decode_frames("out.mkv").mean((1, 2)), [[16, 128, 32]] * 10, atol=3)


@pytest.mark.parametrize("first_is_interlaced", [False, True])
def test_interlacing_may_start_or_change_size_midway(first_is_interlaced):
    interlaced = "-flags +ildct -top 1", f"{MOVING_BAR},interlace=lowpass=0"
    first = interlaced if first_is_interlaced else ("", f"{MOVING_BAR},framestep=2")
    second = interlaced[1].replace("96x64", "48x32" if first_is_interlaced else "96x64")
    join_recordings(first, (interlaced[0], second))
    run_shell(f"{SQRT_COMMAND} in.ts -o out.mp4")
    assert_allclose(np.diff(read_timestamps("out.mp4")[-10:]), [0.02] * 9, atol=1e-4)
    assert (
        abs(np.diff(decode_frames("out.mp4")[-9:-1, 4:-4, :, 1], axis=1)).mean() < 1
    )  # Combing MAE: 22.


@pytest.mark.parametrize(("codec", "output"), [("aac", "out.mp4"), ("ac3", "out.webm")])
def test_audio_format_change_keeps_every_channel_and_the_timing(codec, output):
    beep = "0.8*sin(6000*t)*between(t\\,0.4\\,0.5)"
    join_recordings(
        (f"-f lavfi -i 'aevalsrc={beep}|{beep}:d=1:s=44100' -c:a {codec}", DARK_SOURCE),
        (f"-f lavfi -i 'aevalsrc=0|0|{beep}|0|0|0:d=1:s=48000' -c:a {codec}", DARK_SOURCE),
    )
    run_shell(f"{SQRT_COMMAND} in.ts -o {output}")
    assert probe_stream(output, "audio")["channels"] == 6
    assert_allclose(find_beeps(output) - read_timestamps(output)[0], [0.4, 1.4], atol=0.025)
    if codec == "aac":
        assert_command_fails(f"cat in.ts | {SQRT_COMMAND} -o piped.mp4", 1, "audio changes")


@pytest.mark.parametrize("channel_count", [3, 4, 5, 7, 10])
def test_any_channel_count_is_written_to_webm(channel_count):
    tones = "|".join(f"{0.05 * (index + 1):.2f}*sin(600*t)" for index in range(channel_count))
    make_clip("in.mkv", f"-f lavfi -i 'aevalsrc={tones}:d=1' -c:a pcm_s16le")
    run_shell(f"{SQRT_COMMAND} in.mkv -o out.webm")
    amplitudes = np.sqrt(2) * read_audio("out.webm", channel_count).std(0)
    assert_allclose(amplitudes, 0.05 * np.arange(1, channel_count + 1), atol=0.02)
