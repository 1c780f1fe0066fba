"""Benchmark `lle run` against an OpenCV loop, its scaling with file count, and SSIM."""

import time

import cv2
import numpy as np
from harness import (
    CHAIN,
    WORK,
    get_peer_command,
    make_input_directory,
    make_photo,
    print_header,
    print_row,
    time_command,
    time_commands,
)
from skimage.metrics import structural_similarity

from lle_plugins.score.ssim import ssim


def build_run_command(directory):
    return f"lle run '{CHAIN}' {directory} --out-dir out --overwrite"


print_header("JPEG files", "lle run, s", "OpenCV loop, s", "Ratio")
for size, count in (("12mp", 16), ("small", 500)):
    directory = make_input_directory(make_photo(size, "jpg"), count)
    loop = f"mkdir -p cv; {get_peer_command('guided_opencv.py', contrib=True)} cv {directory}/*"
    lle_seconds, opencv_seconds = (
        timing.seconds
        for timing in time_commands({"lle": build_run_command(directory), "loop": loop}).values()
    )
    print_row(f"{count} × {size}", lle_seconds, opencv_seconds, opencv_seconds / lle_seconds)

print_header("Files of 150×100", "ms a file", "Peak MB")
thumbnail_path = WORK / "tiny.jpg"
cv2.imwrite(str(thumbnail_path), cv2.imread(str(make_photo("small", "jpg")))[::4, ::4])
for count in (1000, 10000):
    seconds, megabytes = time_command(
        build_run_command(make_input_directory(thumbnail_path, count))
    )
    print_row(count, 1000 * seconds / count, round(megabytes))

print_header("SSIM at 12 MP, in Python", "Value", "Seconds")
dark = cv2.imread(str(make_photo("12mp", "jpg"))).astype(np.float32) / 255
GAUSSIAN_OPTIONS = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}
for name, metric in {
    "lle": ssim,
    "scikit-image": lambda *pair: structural_similarity(
        *pair, data_range=1, channel_axis=2, **GAUSSIAN_OPTIONS
    ),
}.items():
    pair, start = (dark, np.sqrt(dark)), time.perf_counter()
    print_row(name, f"{metric(*pair):.6f}", time.perf_counter() - start)
