"""Frames in pipes, and directories of frames."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from ffmpeg_helpers import (
    DARK_SOURCE,
    SQRT_COMMAND,
    apply_sqrt_curve,
    decode_frames,
    make_clip,
    probe_stream,
    read_timestamps,
)
from helpers import assert_command_fails, load, make_test_image, needs_linux, run_shell, save
from numpy.testing import assert_allclose

pytestmark = pytest.mark.usefixtures("working_directory")


@pytest.mark.parametrize("codec", ["png", "mjpeg", "ppm"])
def test_concatenated_images_give_one_output_each(codec):
    make_clip("in.bin", f"-f image2pipe -c:v {codec}")
    Path("out.bin").write_bytes(run_shell(f"cat in.bin | {SQRT_COMMAND}").stdout)
    source = decode_frames("in.bin")
    # The two JPEG decoders upsample chroma differently.
    assert abs(decode_frames("out.bin") - apply_sqrt_curve(source)).mean() < (
        4 if codec == "mjpeg" else 0.5
    )


def test_y4m_passes_through_with_its_rate_and_colour_tags():
    make_clip("in.mkv", "-colorspace bt709 -color_trc bt709")
    run_shell(f"lle curve gamma -g 1 in.mkv | tee in.y4m | {SQRT_COMMAND} -o out.mp4")
    assert probe_stream("in.y4m")["r_frame_rate"] == "10/1"
    assert probe_stream("out.mp4")["color_space"] == "bt709"
    assert abs(decode_frames("out.mp4") - apply_sqrt_curve(decode_frames("in.mkv"))).mean() < 5


@pytest.mark.parametrize("format", ["mkv", "mp4"])
def test_container_keeps_video_and_audio_packets_through_pipes(format):
    make_clip("in.mkv", "-f lavfi -i sine=d=1 -c:a aac")
    run_shell(f"cat in.mkv | {SQRT_COMMAND} --format {format} | cat > out.bin")
    assert len(read_timestamps("out.bin")) == 10
    assert len(read_timestamps("out.bin", "a")) == len(read_timestamps("in.mkv", "a"))


def test_piped_maps_give_same_bytes_as_chain():
    make_clip("in.mp4")
    run_shell(
        "lle illum max-rgb in.mp4 | lle refine guided | tee m.tif | lle divide in.mp4 > pipe.y4m"
    )
    run_shell("lle run 'illum max-rgb | refine guided | divide' in.mp4 > chain.y4m")
    assert len(decode_frames("pipe.y4m")) == 10
    assert Path("pipe.y4m").read_bytes() == Path("chain.y4m").read_bytes()
    assert_command_fails(
        "lle divide in.mp4 m.tif --duration 0.5 -o out.mp4", 1, "m.tif", "more frames"
    )


@pytest.mark.parametrize("format", ["yuv4mpegpipe", "image2pipe -c:v ppm"])
def test_frame_is_written_before_next_frame_is_read(format):
    make_clip("in.bin", f"-frames:v 4 -f {format}", "color=0x202020:s=96x64")
    data, is_y4m = Path("in.bin").read_bytes(), format.startswith("yuv")
    size = 6 + 96 * 64 * 3 // 2 if is_y4m else len(data) // 4
    command = [*SQRT_COMMAND.split(), "--format", "y4m" if is_y4m else "pnm"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **pipes) as process, ThreadPoolExecutor() as pool:
        try:
            for chunk, count in ((data[: -2 * size], 2), (data[-2 * size : -size], 1)):
                process.stdin.write(chunk)
                process.stdin.flush()
                if is_y4m and count == 2:
                    pool.submit(process.stdout.readline).result(60)
                assert (
                    len(pool.submit(process.stdout.read, count * size).result(60)) == count * size
                )
        finally:
            process.kill()


def test_truncated_stream_or_size_change_is_an_error():
    save("small.png", make_test_image(20, 20))
    truncated_stream = "(cat in.png in.png; head -c 99 in.png)"
    assert_command_fails(
        f"{truncated_stream} | {SQRT_COMMAND} -o out.mp4", 1, "standard input: frame 3", "truncated"
    )
    assert_command_fails(f"cat in.png small.png | {SQRT_COMMAND}", 1, "frame 2 is 20×20")
    assert not Path("out.mp4").exists()


def test_sequence_is_one_clip_in_numeric_order():
    for number in range(8, 12):
        save(f"frames/{number}.png", np.full((64, 96, 3), (70 - 2 * number) / 255))
    command = "lle curve gamma --target 0.5 --sequence frames"
    run_shell(f"{command} --frame-rate 10 -o out.mp4; {command} --out-dir out")
    assert_allclose(read_timestamps("out.mp4"), np.arange(4) / 10)
    # The exponent is estimated from the first frame. Per-frame estimates would give a mean of 0.5.
    expected = (np.array([54, 52, 50, 48]) / 255) ** (np.log(0.5) / np.log(54 / 255))
    assert_allclose([load(f"out/{n}.png").mean() for n in range(8, 12)], expected, atol=0.005)
    assert_allclose(decode_frames("out.mp4").mean((1, 2, 3)) / 255, expected, atol=0.008)
    assert_command_fails(f"{command} --format png -o frames/9.png", 2, "is an input too")


@needs_linux
def test_memory_does_not_grow_with_length():
    def measure_peak_memory(seconds):
        make_clip(
            "in.mkv",
            "-preset ultrafast",
            DARK_SOURCE.replace("96x64:r=10:d=1", f"320x240:d={seconds}"),
        )
        script = "import os, resource as r, sys; os.system(sys.argv[1]); print(r.getrusage(-1)[2])"
        return int(run_shell(f"python -c '{script}' '{SQRT_COMMAND} in.mkv > /dev/null'").out)

    # In kB. Buffering the additional frames would take 150,000.
    assert measure_peak_memory(20) - measure_peak_memory(2) < 10_000
