"""Score bursts and temporal denoising, for docs/bursts.md. It needs FFmpeg on the path.

python bench/temporal.py [FRAME_COUNT]
"""

import subprocess
import sys
from functools import partial

import cv2
import numpy as np
from harness import DATA, WORK, print_header, print_row
from simulation import compute_psnr, darken_image, enhance_frames, match_tones, simulate_burst

from lle_cli.arrays.samples import to_depth, to_float
from lle_cli.tiles import in_threads
from lle_plugins.merge import merge

FRAME_COUNT = int(sys.argv[1]) if sys.argv[1:] else 48
SCORED = np.s_[3::6]
CLIPS = {"bikes.mp4": 120, "walk.mkv": 20, "carphone_pristine.mp4": 0}
"""The first frame of each excerpt. That of bikes.mp4 has a cut."""
RATE = 25

TEMPORAL = {
    "hqdn3d": [f"hqdn3d={s}:{s}:{t}:{t}" for s, t in ((4, 4), (6, 3), (6, 8), (9, 4))],
    "atadenoise": [
        "atadenoise=" + ":".join(f"{plane}a={a}:{plane}b={2 * a}" for plane in "012")
        for a in (0.03, 0.045, 0.07)
    ],
}
SPATIAL = {
    "nlmeans": [f"nlmeans=s={s}:p=7:r=9" for s in (1.9, 2.4, 3)],
    "bm3d": [
        *(f"bm3d=sigma={sigma}" for sigma in (6, 8, 10, 13)),
        "split[a][b];[a]bm3d=sigma=10[a];[b][a]bm3d=sigma=80:estim=final:ref=1",
    ],
}


def run_ffmpeg(*arguments, stdin=None):
    command = ["ffmpeg", "-v", "error", "-y", *map(str, arguments)]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, check=True).stdout


def read_frames(path, start=0):
    clip = cv2.VideoCapture(path)
    frames = [clip.read()[1] for _ in range(start + FRAME_COUNT)]
    return [np.ascontiguousarray(frame[..., ::-1]) for frame in frames[start:]]


def pipe_to_ffmpeg(frames, *output):
    samples = np.array([to_depth(frame, "16") for frame in frames])
    size = "{2}x{1}".format(*samples.shape)
    source = "-f", "rawvideo", "-pix_fmt", "rgb48le", "-s", size, "-i", "-"
    return run_ffmpeg(*source, *output, stdin=samples.tobytes())


def filter_frames(frames, graph):
    """Filter in 4:4:4 at 16 bits, so that neither chroma nor rounding counts against FFmpeg."""
    graph = f"scale=out_range=full,format=yuv444p16le,{graph},scale=in_range=full"
    data = pipe_to_ffmpeg(
        frames, "-filter_complex", graph, "-f", "rawvideo", "-pix_fmt", "rgb48le", "-"
    )
    return list(np.frombuffer(data, "<u2").reshape(-1, *frames[0].shape))


def score_frames(results, lit):
    return np.mean(
        [compute_psnr(match_tones(a, b), b) for a, b in zip(results, lit[SCORED], strict=True)]
    )


def score_enhance(dark, lit):
    single, clip = (
        score_frames(enhance_frames(dark[SCORED]), lit),
        score_frames(enhance_frames(dark, RATE)[SCORED], lit),
    )
    return {"single frames": single, "video": clip, "gain": clip - single}


def score_peer(dark, lit, name, graph):
    frames = (
        filter_frames(dark, graph)[SCORED]
        if name in TEMPORAL
        else filter_frames(dark[SCORED], graph)
    )
    return score_frames(enhance_frames(frames, denoise=0), lit)


def score_clip(name):
    lit, rng = (
        [*map(to_float, read_frames(DATA / "video/lit" / name, CLIPS[name]))],
        np.random.default_rng(0),
    )
    dark = [darken_image(frame, rng) for frame in lit]
    scores = {}
    for peer, graphs in (TEMPORAL | SPATIAL).items():
        peer_scores = in_threads(partial(score_peer, dark, lit, peer), graphs)
        scores[f"`{peer}`"] = max(peer_scores)
    scores |= score_enhance(dark, lit)
    pipe_to_ffmpeg(
        dark, "-pix_fmt", "yuv420p", "-preset", "veryfast", "-crf", 20, WORK / "dark.mp4"
    )
    return scores | {"gain after H.264": score_enhance(read_frames(WORK / "dark.mp4"), lit)["gain"]}


def measure_burst_gain(path):
    photo, rng = to_float(cv2.imread(path)), np.random.default_rng(0)
    frames, clean = simulate_burst(photo, rng), darken_image(photo)
    return compute_psnr(merge(frames), clean) - compute_psnr(to_float(frames[0]), clean)


gains = [
    measure_burst_gain(path)
    for path in sorted((DATA / "photos/cid22").iterdir())[: FRAME_COUNT // 6]
]
print_header("Bursts", "Least gain", "Mean gain")
print_row(len(gains), min(gains), float(np.mean(gains)))

results = {name: score_clip(name) for name in CLIPS}
print_header("PSNR", *(f"`{name}`" for name in results))
for title in results["bikes.mp4"]:
    print_row(title, *(float(scores[title]) for scores in results.values()))
