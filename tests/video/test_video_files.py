"""Video files keep their timing, tracks, tags and geometry, as measured by FFmpeg."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest
from ffmpeg_helpers import (
    DARK_SOURCE,
    SQRT_COMMAND,
    apply_sqrt_curve,
    decode_frames,
    make_clip,
    probe_file,
    probe_stream,
    read_timestamps,
)
from helpers import (
    assert_command_fails,
    imports_of,
    make_test_image,
    needs_linux,
    read_all_files,
    run_shell,
    save,
)
from numpy.testing import assert_allclose

pytestmark = pytest.mark.usefixtures("working_directory")

AUDIO_INPUT = "-f lavfi -i sine=d=1"
TAGS = ("color_range", "color_space", "color_transfer", "color_primaries", "sample_aspect_ratio")


def read_audio_packets(name):
    return run_shell(f"ffmpeg -v error -i {name} -map 0:a -c copy -f data -").stdout


@pytest.mark.parametrize("output", ["out.mp4", "out.mkv"])
def test_variable_timestamps_audio_subtitles_chapters_and_dates_are_kept(output):
    Path("a.srt").write_text("1\n00:00:00,200 --> 00:00:00,700\nGood night\n")
    Path("a.txt").write_text(";FFMETADATA1\n[CHAPTER]\nTIMEBASE=1/10\nSTART=0\nEND=9\ntitle=Dusk\n")
    make_clip(
        "in.mp4",
        f"{AUDIO_INPUT} -i a.srt -i a.txt -map_chapters 3 -c:s mov_text -metadata:s:a language=fin "
        "-metadata creation_time=2021-03-04T05:06:07Z -vsync passthrough -enc_time_base:v 1:1000",
        f"{DARK_SOURCE},settb=1/1000,setpts=N*N*7+N*30",
    )
    assert not run_shell(f"{SQRT_COMMAND} in.mp4 -o {output}").err

    # Matroska may shift the start by the audio's priming samples.
    start_offset = read_timestamps(output)[0]
    assert 0 <= start_offset < 0.03
    assert_allclose(
        np.subtract(read_timestamps(output), start_offset), read_timestamps("in.mp4"), atol=1e-3
    )
    assert read_audio_packets(output) == read_audio_packets("in.mp4")
    assert probe_stream(output, "audio")["tags"]["language"] == "fin"
    assert "Good night" in run_shell(f"ffmpeg -v error -i {output} -f srt -").out
    probed = probe_file(output)
    assert [chapter["tags"]["title"] for chapter in probed["chapters"]] == ["Dusk"]
    assert probed["format"]["tags"]["creation_time"].startswith("2021-03-04T05:06:07")
    assert probe_stream(output)["codec_name"] == "h264"


@pytest.mark.parametrize(
    ("range", "matrix", "format"),
    [("tv", "bt709", "yuv420p"), ("pc", "smpte170m", "yuv422p"), ("pc", "bt709", "yuv420p10le")],
)
def test_range_matrix_aspect_and_depth_are_kept_and_applied(range, matrix, format):
    flat = f"color=0x301008:s=96x64:d=0.1,format=rgb24,scale=out_range={range}"
    tags = f"-color_range {range} -colorspace {matrix} -color_trc bt709 -color_primaries bt709"
    make_clip(
        "in.mkv", f"{tags} -c:v ffv1", f"{flat}:out_color_matrix={matrix},format={format},setsar=2"
    )
    run_shell(f"{SQRT_COMMAND} in.mkv -o out.mp4")
    before, after = probe_stream("in.mkv"), probe_stream("out.mp4")
    assert [after[tag] for tag in TAGS] == [before[tag] for tag in TAGS]
    assert after["pix_fmt"].replace("j", "") == format
    assert after["codec_name"] == ("hevc" if "10" in format else "h264")
    # Two chroma quantisation steps.
    assert_allclose(decode_frames("out.mp4"), apply_sqrt_curve(decode_frames("in.mkv")), atol=4)


@pytest.mark.parametrize("matrix", [(0, 1, -1, 0), (0, -1, 1, 0), (-1, 0, 0, -1), (0, 1, 1, 0)])
def test_display_orientation_is_kept(matrix):
    make_clip("in.mp4")
    data = bytearray(Path("in.mp4").read_bytes())
    a, b, c, d = (65536 * value for value in matrix)
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, a, b, 0, c, d)
    Path("in.mp4").write_bytes(data)
    run_shell(f"{SQRT_COMMAND} in.mp4 -o out.mkv --codec ffv1")
    size = (64, 96) if a else (96, 64)
    assert probe_stream("out.mkv")["height"] == size[0]
    assert (
        abs(decode_frames("out.mkv", size) - apply_sqrt_curve(decode_frames("in.mp4", size))).mean()
        < 5
    )


@pytest.mark.parametrize("name", ["in.ts", "in.y4m"])
def test_each_field_of_an_interlaced_clip_becomes_a_frame(name):
    bar = "color=s=96x64:r=50:d=0.2,geq=lum=16+60*between(X-8*N\\,0\\,15):cb=128:cr=128"
    make_clip(
        name,
        "-c:v libx264 -flags +ildct -top 1" if name == "in.ts" else "-field_order tt",
        f"{bar},interlace=lowpass=0",
    )
    run_shell(f"{SQRT_COMMAND} {name} -o out.mp4")
    assert_allclose(read_timestamps("out.mp4"), np.arange(10) / 50, atol=1e-4)
    inner = decode_frames("out.mp4")[1:-1, 4:-4, :, 1]
    assert abs(np.diff(inner, axis=1)).mean() < 1  # Without deinterlacing, this is 22.
    assert_allclose(np.diff((inner[:, 0] > 60).argmax(1)), 8, atol=1)


@pytest.mark.parametrize(
    # The ITU-R BT.2100 signal values of 1% and 10% of reference white, and of a highlight.
    ("transfer", "dark", "expected", "highlight"),
    [("arib-std-b67", 0.0892, 0.2819, 0.9), ("smpte2084", 0.1895, 0.3584, 0.75)],
)
def test_hdr_gets_same_curve_as_sdr_and_keeps_highlights(transfer, dark, expected, highlight):
    luma = f"if(lt(X\\,48)\\,{64 + 876 * dark:.0f}\\,{64 + 876 * highlight:.0f})"
    display = "G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)"
    make_clip(
        "in.mp4",
        f"-c:v libx265 -x265-params 'log-level=none:lossless=1:master-display={display}' "
        f"-color_trc {transfer} -color_primaries bt2020 -colorspace bt2020nc",
        f"color=s=96x64:d=0.1,format=yuv420p10le,geq=lum={luma}:cb=512:cr=512",
    )
    # In sRGB, 1% is 0.0999 and 10% is 0.349.
    run_shell("lle curve gamma -g 0.457 in.mp4 -o out.mp4")
    before, after = probe_stream("in.mp4"), probe_stream("out.mp4")
    assert [after[tag] for tag in (*TAGS, "pix_fmt")] == [before[t] for t in (*TAGS, "pix_fmt")]
    assert "10000000/10000" in str(probe_file("out.mp4", "-show_frames"))
    row = np.frombuffer(run_shell("ffmpeg -v error -i out.mp4 -f rawvideo -").stdout, "<u2", 96)
    assert_allclose((row[[16, 80]] - 64) / 876, [expected, highlight], atol=0.01)


def test_well_lit_clip_is_unchanged():

    run_shell(
        "python -c \"import skimage; skimage.io.imsave('lit.png', skimage.data.astronaut())\""
    )
    run_shell("ffmpeg -v error -loop 1 -i lit.png -vf crop=448:448:4*n,scale=128:128 -t 0.4 in.mp4")
    run_shell("lle enhance in.mp4 -o out.mp4 && lle enhance in.mp4 -o out.mkv --codec ffv1")
    assert Path("out.mp4").read_bytes() == Path("in.mp4").read_bytes()
    assert (decode_frames("out.mkv", (128, 128)) == decode_frames("in.mp4", (128, 128))).all()


def test_unchanged_clip_does_not_truncate_shared_standard_output():
    make_clip("in.ts", "-c:v libx264")  # Concatenated parts need the same codec.
    command = "lle curve gamma -g 1 in.ts --format ts"
    run_shell(f"{command} > one.ts; ({command}; {command}) > two.ts; {command} -o /dev/null")
    assert Path("one.ts").read_bytes() == Path("in.ts").read_bytes()
    assert Path("two.ts").read_bytes().startswith(Path("in.ts").read_bytes())
    assert len(read_timestamps("two.ts")) == 2 * len(read_timestamps("in.ts"))


@pytest.mark.parametrize("output", [">> out.mp4", "--format mp4 -o /dev/fd/3 3>> out.mp4"])
def test_mp4_written_in_append_mode_has_every_frame(output):
    make_clip("in.mp4")
    run_shell(f"{SQRT_COMMAND} in.mp4 {output}")
    assert len(decode_frames("out.mp4")) == len(decode_frames("in.mp4"))


def test_start_and_duration_trim_frames_and_audio():
    make_clip("in.mp4", "-f lavfi -i sine=d=6 -g 10", DARK_SOURCE.replace("d=1", "d=6"))
    run_shell(f"{SQRT_COMMAND} in.mp4 --start 4.5 --duration 0.5 -o out.mkv --codec ffv1")
    assert_allclose(read_timestamps("out.mkv"), np.arange(5) / 10, atol=1e-3)
    assert_allclose(np.take(read_timestamps("out.mkv", "a"), [0, -1]), [0, 0.5], atol=0.03)
    errors = abs(apply_sqrt_curve(decode_frames("in.mp4")) - decode_frames("out.mkv")[0]).mean(
        (1, 2, 3)
    )
    assert errors.argmin() == 45
    assert_command_fails(f"{SQRT_COMMAND} in.mp4 --start 9 -o late.mp4", 1, "in.mp4", "no frames")
    assert_command_fails(f"{SQRT_COMMAND} in.png --start 1 -o still.png", 2, "for clips")
    record = json.loads(run_shell(f"{SQRT_COMMAND} in.png --start 1 --json -o still.png", 2).out)
    assert record["status"] == "failed"
    assert "for clips" in record["reason"]


def test_concatenated_recordings_have_continuous_timestamps():
    make_clip("part.ts", f"{AUDIO_INPUT} -c:v libx264 -c:a aac")
    run_shell(f"cat part.ts part.ts > in.ts; {SQRT_COMMAND} in.ts -o out.mp4")
    assert_allclose(np.diff(read_timestamps("out.mp4")), [0.1] * 19, atol=1e-3)
    assert read_timestamps("out.mp4", "a")[-1] == pytest.approx(2, abs=0.1)


def test_strip_removes_location_and_output_inherits_permissions():
    make_clip("in.mov", "-movflags use_metadata_tags -metadata com.apple.location=+48.85+002.29/")
    run_shell(f"chmod 600 in.mov; {SQRT_COMMAND} in.mov -o kept.mov")
    run_shell(f"{SQRT_COMMAND} in.mov --strip -o bare.mov")
    assert probe_file("kept.mov")["format"]["tags"]["com.apple.location"] == "+48.85+002.29/"
    assert b"48.85" not in Path("bare.mov").read_bytes()
    assert Path("kept.mov").stat().st_mode & 0o777 == 0o600


def test_unsupported_track_is_transcoded_or_reported():
    make_clip("in.avi", f"{AUDIO_INPUT} -c:a pcm_u8 -c:v mjpeg")
    assert "(pcm_u8) becomes aac" in run_shell(f"{SQRT_COMMAND} in.avi -o out.mp4").err
    assert float(probe_stream("out.mp4", "audio")["duration"]) == pytest.approx(1, abs=0.05)
    assert "not kept: audio track 1" in run_shell(f"{SQRT_COMMAND} in.avi").err
    run_shell(f"{SQRT_COMMAND} in.avi -o out.webm --quality 10")
    assert [s["codec_name"] for s in probe_file("out.webm")["streams"]] == ["vp9", "opus"]
    assert_command_fails(f"{SQRT_COMMAND} in.avi -o out.png", 2, "is a clip")
    assert_command_fails(f"{SQRT_COMMAND} in.png -o in.mp4", 2, "single image")
    assert_command_fails(f"{SQRT_COMMAND} out.mp4 -o out.mp4", 2, "--overwrite")


@pytest.mark.parametrize("name", ["in.mp4", "in.mov", "in.mkv", "in.avi", "in.y4m"])
def test_truncated_clip_fails_and_preserves_existing_output(name):
    make_clip(name, "-movflags faststart" * name.endswith("mp4"))
    Path(name).write_bytes(Path(name).read_bytes()[: Path(name).stat().st_size * 7 // 8])
    Path("out.mp4").write_text("old")
    before = read_all_files()
    assert_command_fails(f"{SQRT_COMMAND} {name} -o out.mp4", 1, name, "truncated")
    assert read_all_files() == before


def test_corrupt_frame_data_fails_with_one_line_error():
    make_clip("in.mp4", "-crf 5")
    data = bytearray(Path("in.mp4").read_bytes())
    data[len(data) // 3 : len(data) // 2] = bytes(len(data) // 2 - len(data) // 3)
    Path("in.mp4").write_bytes(data)
    assert_command_fails(f"{SQRT_COMMAND} in.mp4 -o out.mp4", 1, "in.mp4", "damaged")


@needs_linux
@pytest.mark.parametrize("format", ["mp4", "y4m"])
def test_full_disk_fails_with_one_line_error(format):
    make_clip("in.mp4", source=f"{DARK_SOURCE},scale=320:240,noise=alls=20:allf=t")
    before = read_all_files()
    assert_command_fails(
        f"{SQRT_COMMAND} in.mp4 --format {format} > /dev/full", 1, "standard output", "No space"
    )
    limited = f"ulimit -f 20; {SQRT_COMMAND} in.mp4 -o out.{format}"
    assert_command_fails(limited, 1, f"out.{format}: File too large")
    assert read_all_files() == before


def test_batch_processes_clips_and_images_together():
    save("in/a.png", make_test_image())
    make_clip("in/b.mkv")
    make_clip("in/c.avi")
    assert "3 written" in run_shell("lle run 'illum luma | divide' in --out-dir out -j 1").err
    assert sorted(path.name for path in read_all_files("out")) == ["a.png", "b.mkv", "c.avi.mp4"]
    assert decode_frames("out/b.mkv").mean() > 2 * decode_frames("in/b.mkv").mean()
    assert run_shell("lle curve gamma in --dry-run").out.count('"enhanced"') == 3


def test_still_image_does_not_import_pyav():
    assert "av" not in imports_of(f"cat in.png | {SQRT_COMMAND} -o out.png")
