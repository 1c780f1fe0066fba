"""Every target for speed and memory, beside what it is measured against.

Arguments pick rows by the start of their names, as in `targets.py curve pipe`. Rows against the
release need its program in `LLE_RELEASE`. Each run writes new files, since replacing one makes some
file systems wait for the disk.
"""

import os
import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import cv2
from harness import (
    CHAIN,
    PIPE,
    WORK,
    get_peer_command,
    make_input_directory,
    make_photo,
    print_header,
    print_row,
    time_commands,
)

RELEASE = os.environ.get("LLE_RELEASE")


class Target(NamedTuple):
    commands: Callable[[], tuple[str, str]]
    """Ours and the other. They write into the folders `ours` and `theirs`."""
    against: str
    ratio: float | None
    megabytes: int | None = None
    decibels: int | None = None
    """How near the two pictures must be."""
    rounds: int = 5


def with_release(method, size):
    arguments = f"{method} {make_photo(size, 'jpg')} -o"
    return f"lle {arguments} ours/out.jpg", f"{RELEASE} {arguments} theirs/out.jpg"


def with_opencv(method, size, nearest=None, output="out.jpg"):
    source, script = make_photo(size, "jpg"), get_peer_command("methods_opencv.py", contrib=True)
    return (
        f"lle {method} {source} -o ours/{output}",
        f"{script} '{nearest or method}' theirs/{output} {source}",
    )


def guided(ours):
    source = make_photo("12mp", "png")
    script = get_peer_command("guided_opencv.py", contrib=True)
    return ours.format(source, "ours/out.png"), f"{script} theirs/out.png {source}"


def batch(size, count):
    directory, script = (
        make_input_directory(make_photo(size, "jpg"), count),
        get_peer_command("guided_opencv.py", contrib=True),
    )
    return f"lle run '{CHAIN}' {directory} --out-dir ours", f"{script} theirs {directory}/*"


def curve(name, nearest):
    commands = partial(with_opencv, f"curve {name}", "24mp", f"curve {nearest}")
    return Target(commands, f"OpenCV's {nearest}", 1, 300)


def stage(method, output):
    commands = partial(with_opencv, method, "small", output=output)
    return Target(commands, "OpenCV", 0.8, rounds=15)


def solver(name):
    return Target(partial(with_release, f"retinex {name}", "24mp"), "release", 3, 1500, 40, 1)


TARGETS = {
    "enhance 12mp": Target(partial(with_release, "enhance", "12mp"), "release", 1.6, rounds=3),
    "enhance 1080p": Target(partial(with_release, "enhance", "1080p"), "release", 1.5),
    "enhance 24mp": Target(partial(with_release, "enhance", "24mp"), "release", None, 500, None, 1),
    "pipe 12mp": Target(partial(guided, PIPE), "OpenCV", 1.7),
    "run 12mp": Target(partial(guided, f"lle run '{CHAIN}' {{}} -o {{}}"), "OpenCV", 2),
    "batch 16 × 12mp": Target(partial(batch, "12mp", 16), "OpenCV", 3, rounds=3),
    "batch 500 × small": Target(partial(batch, "small", 500), "OpenCV", 2, rounds=3),
    **{f"curve {name} 24mp": curve(name, "gamma") for name in ("gamma", "log", "le")},
    **{f"curve {name} 24mp": curve(name, name) for name in ("he", "clahe")},
    **{f"stage curve {n}": stage(f"curve {n}", "out.jpg") for n in ("gamma", "he", "clahe")},
    "stage illum max-rgb": stage("illum max-rgb", "out.tif"),
    "retinex srie 24mp": solver("srie"),
    "retinex robust 24mp": solver("robust"),
    "denoise cnn 12mp": Target(
        partial(with_opencv, "denoise cnn", "12mp", "denoise nlm"), "OpenCV's nlm", 4, rounds=1
    ),
}


def measure_target(name, target):
    commands = dict(zip(("ours", "theirs"), target.commands(), strict=True))
    ours, theirs = time_commands(commands, target.rounds, fresh=True).values()
    ratio = theirs.seconds / ours.seconds
    checks = []
    if target.ratio:
        checks.append((f"{target.ratio}x", ratio >= target.ratio))
    if target.megabytes:
        checks.append((f"{target.megabytes} MB", ours.megabytes <= target.megabytes))
    if target.decibels:
        likeness = cv2.PSNR(*(cv2.imread(str(WORK / name / "out.jpg")) for name in commands))
        checks.append((f"{target.decibels} dB (it is {likeness:.1f})", likeness >= target.decibels))
    verdicts = ", ".join(
        f"{target_text} {'met' if met else 'MISSED'}" for target_text, met in checks
    )
    seconds = (f"{timing.seconds:.3f}" for timing in (ours, theirs))
    print_row(name, target.against, *seconds, ratio, round(ours.megabytes), verdicts)


arguments = sys.argv[1:] or [""]
if unknown := [word for word in arguments if not any(name.startswith(word) for name in TARGETS)]:
    sys.exit(f"No row starts with {unknown[0]!r}. The rows are: {', '.join(TARGETS)}")
print_header("Work", "Against", "Seconds", "Its seconds", "Ratio", "Peak MB", "Targets")
for name, target in TARGETS.items():
    if not name.startswith(tuple(arguments)):
        continue
    if target.against == "release" and not RELEASE:
        print_row(name, "release", *"----", "not run: set LLE_RELEASE")
    else:
        measure_target(name, target)
