"""Benchmark the guided pipe against equivalent OpenCV, G'MIC and SciPy commands."""

import cv2
from harness import (
    CHAIN,
    PIPE,
    WORK,
    get_peer_command,
    make_photo,
    print_header,
    print_row,
    time_command,
    time_commands,
)

GMIC = (
    "gmic -v -1 {0} +split c max[1-3] guided[1] 8,6.5025 div[1] 255 max[1] 1e-3 pow[1] 0.8 "
    "div cut 0,255 round output {1}"
)

print_header("PNG", "Command", "Seconds", "Times the pipe's", "Output MB", "dB from the pipe's")
for size, rounds in (("small", 9), ("12mp", 3)):
    source = make_photo(size, "png")
    commands = {
        "pipe": (PIPE.format(source, "pipe.png"), "pipe.png"),
        "lle run": (f"lle run '{CHAIN}' {source} --out-dir run --overwrite", f"run/{source.name}"),
        "OpenCV": (
            f"{get_peer_command('guided_opencv.py', contrib=True)} cv.png {source}",
            "cv.png",
        ),
        "G'MIC": (GMIC.format(source, "gmic.png"), "gmic.png"),
        "SciPy": (f"{get_peer_command('guided_scipy.py')} scipy.png {source}", "scipy.png"),
    }
    timings = time_commands({name: command for name, (command, _) in commands.items()}, rounds)
    for name, (seconds, _) in timings.items():
        output = WORK / commands[name][1]
        psnr = min(cv2.PSNR(cv2.imread(str(output)), cv2.imread(str(WORK / "pipe.png"))), 99.0)
        ratio = seconds / timings["pipe"].seconds
        print_row(size, name, seconds, ratio, output.stat().st_size / 1e6, round(psnr))

print_header("Stage at 24 MP", "Seconds", "Peak MB")
source = make_photo("24mp", "png")
for stage, files in {
    "illum max-rgb": f"{source} > light.tif",
    "refine guided": "< light.tif > smooth.tif",
    "refine guided --guide": f"{source} < light.tif > smooth.tif",
    "refine gaussian": "< light.tif > smooth.tif",
    "divide": f"{source} < smooth.tif > out.png",
    "curve gamma": f"{source} > out.png",
    "curve log": f"{source} > out.png",
    "curve le": f"{source} > out.png",
    "score psnr,ssim,mae": f"{source} --ref out.png",
}.items():
    seconds, megabytes = time_command(f"lle {stage} {files}")
    print_row(stage, seconds, round(megabytes))
