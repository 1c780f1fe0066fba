"""Compare every network on the CPU and on CUDA, and time a photo, a batch, a clip and training.

It needs no data, and takes under five minutes on a machine with a GPU.
"""

import subprocess
import sys
import tempfile
import time
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from lle_cli.plugins.discovery import get_plugin_registry
from lle_cli.plugins.plugin import load_plugin

DEVICES = "cpu", "cuda"
SAMPLE = cv2.imread(Path(__file__).parents[1] / "docs" / "rocket.jpg")


def make_dark_image(width, height, seed=0):
    noise = np.random.default_rng(seed).standard_normal((height, width, 3), np.float32)
    return np.uint8(np.clip(0.4 * cv2.resize(SAMPLE, (width, height)) + 1.5 * noise, 0, 255))


def measure_seconds(function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


def compare_networks():
    print("| 1080p, in process | CPU seconds | CUDA seconds | Agreement, dB |\n|---|---|---|---|")
    image = make_dark_image(1920, 1080) / np.float32(255)
    for plugin in map(load_plugin, get_plugin_registry().entries):
        if plugin.method.network and not plugin.reads_raw:
            seconds, results = [], []
            for device in DEVICES:
                # The first call loads the network; on CUDA it also selects kernels for this size.
                plugin.method.function(image[:64] if device == "cpu" else image, device=device)
                elapsed, result = measure_seconds(plugin.method.function, image, device=device)
                seconds.append(f"{elapsed:.3f}")
                results.append(result.clip(0, 1))
            print(
                "|",
                plugin.name,
                "|",
                " | ".join(seconds),
                f"| {cv2.PSNR(*results, 1):.0f} |",
                flush=True,
            )


def write_clip(path, frame_count):
    with av.open(path, "w") as container:
        stream = container.add_stream(
            "libx264", Fraction(25), {"preset": "ultrafast"}, width=1920, height=1080
        )
        images = [make_dark_image(1920, 1080, seed) for seed in range(4)]
        for index in range(frame_count):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(images[index % 4], "bgr24")))
        container.mux(stream.encode())


def time_commands(directory):
    for name in ("batch", "photos"):
        (directory / name).mkdir()
    cv2.imwrite(directory / "photo.jpg", make_dark_image(4240, 2830))
    for index in range(24):
        (directory / "batch" / f"{index}.jpg").hardlink_to(directory / "photo.jpg")
    cv2.imwrite(directory / "photos" / "sample.png", SAMPLE)
    write_clip(directory / "clip.mp4", 50)
    print("\n| Whole process | CPU seconds | CUDA seconds |\n|---|---|---|")
    for title, arguments in {
        "enhance, one 12 MP JPEG": "enhance photo.jpg -o {}.jpg",
        "enhance, 24 of them": "enhance batch --out-dir {}",
        "enhance, 50 frames of 1080p": "enhance clip.mp4 -o {}.mp4",
        "train enhance, 30 steps of 32 crops": (
            "train enhance --photos photos --learn restorer --batch-factor 8 --steps 30 -o {}.bin"
        ),
    }.items():
        commands = (
            [sys.executable, "-m", "lle_cli", *arguments.format(device).split(), "--device", device]
            for device in DEVICES
        )
        timings = (
            measure_seconds(
                subprocess.run, command, cwd=directory, check=True, stdout=subprocess.DEVNULL
            )
            for command in commands
        )
        print(
            "|", title, "|", " | ".join(f"{seconds:.1f}" for seconds, _ in timings), "|", flush=True
        )


if __name__ == "__main__":
    compare_networks()
    with tempfile.TemporaryDirectory() as temporary_directory:
        time_commands(Path(temporary_directory))
