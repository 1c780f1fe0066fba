"""Helpers that create and inspect clips with ffmpeg and ffprobe."""

import json

import numpy as np
from helpers import run_shell

DARK_SOURCE = "testsrc2=s=96x64:r=10:d=1,lutyuv=y=16+(val-16)/5:u=128+(val-128)/5:v=128+(val-128)/5"
SQRT_COMMAND = "lle curve gamma -g 0.5"


def make_clip(name, options="", source=DARK_SOURCE):
    run_shell(f"ffmpeg -v error -y -f lavfi -i '{source}' {options} {name}")


def probe_file(name, entries="-show_streams -show_format -show_chapters"):
    return json.loads(run_shell(f"ffprobe -v error -of json {entries} {name}").out)


def probe_stream(name, kind="video"):
    return next(s for s in probe_file(name)["streams"] if s["codec_type"] == kind)


def read_timestamps(name, kind="v"):
    packets = probe_file(name, f"-select_streams {kind} -show_packets")["packets"]
    return sorted(float(packet["pts_time"]) for packet in packets)


def decode_frames(name, size=(64, 96), filters="null"):
    """Return the displayed RGB frames of the file `name`, as floats from 0 to 255."""
    exact_options = "-sws_flags accurate_rnd+full_chroma_int -vsync passthrough"
    process = run_shell(
        f"ffmpeg -v error -i {name} -vf {filters} {exact_options} -pix_fmt rgb24 -f rawvideo -"
    )
    return np.frombuffer(process.stdout, np.uint8).reshape(-1, *size, 3).astype(float)


def apply_sqrt_curve(levels):
    """Return the result that `SQRT_COMMAND` should give for 8-bit `levels`."""
    return 255 * np.sqrt(levels / 255)


def read_audio(name, channel_count=1, filters="anull"):
    """Return the samples of the first audio track at 48 kHz, as (sample, channel)."""
    downmix = "-ac 1" * (channel_count == 1)
    options = f"-map 0:a:0 -af {filters} {downmix} -ar 48000 -f f32le"
    data = run_shell(f"ffmpeg -v error -copyts -i {name} {options} -").stdout
    return np.frombuffer(data, np.float32).reshape(-1, channel_count)


def find_beeps(name):
    """Return the presentation time at which each loud tone starts."""
    aligned = "aresample=async=1:min_hard_comp=0.002:first_pts=0"
    loud = np.flatnonzero(abs(read_audio(name, filters=aligned)) > 0.2) / 48000
    return loud[np.diff(loud, prepend=-1) > 0.05]
