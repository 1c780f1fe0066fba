"""Compare the run time and peak memory of the classical methods with their targets."""

import time

import cv2
import numpy as np
from harness import PIPE, WORK, make_photo, print_header, print_row, time_command, time_commands
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve

from lle_cli.arrays.samples import to_depth, to_float
from lle_cli.colour import channel_max
from lle_plugins.curve.exact import exact
from lle_plugins.denoise.nlm import nlm
from lle_plugins.divide import divide
from lle_plugins.refine.lime import lime

GAUSSIAN = [f"retinex {name}" for name in ("ssr", "msr", "msrcr", "msrcp", "homomorphic")]
CURVES = [f"curve {name}" for name in ("he", "clahe", "bpdhe", "ldr")]
VARIATIONAL = ["retinex lime", "retinex srie", "retinex robust"]
SLOW = ["retinex srie", "retinex robust", "retinex npe"]
MAX_TIME_RATIOS = (
    dict.fromkeys(GAUSSIAN + CURVES, 2) | {"retinex lime": 5} | dict.fromkeys(SLOW, 20)
)
MAX_MEGABYTES = {
    **dict.fromkeys([*GAUSSIAN, *CURVES, "curve exact"], 1500),
    **dict.fromkeys([*VARIATIONAL, "retinex lime --denoise"], 1500),
    **dict.fromkeys(["retinex npe", "refine fgs", "denoise nlm", "denoise guided"], 3000),
}
MEGAPIXELS = {"1080p": 2.07, "12mp": 12.0, "24mp": 24.0}


def build_command(method, size, output="out.png"):
    return f"lle {method} {make_photo(size, 'png')} > {output}"


def time_call(function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    return result, time.perf_counter() - start


def format_target_met(is_met):
    return "yes" if is_met else "NO"


def build_lime_matrix(light):
    """Return the matrix of LIME's fast solver for `light` at its defaults, using only SciPy."""
    vertical, horizontal = (
        sparse.diags(np.r_[-np.ones(n - 1), 0]) + sparse.eye(n, k=1) for n in light.shape
    )
    rows, columns = map(sparse.eye, light.shape)
    d = sparse.vstack([sparse.kron(vertical, columns), sparse.kron(rows, horizontal)]).tocsr()
    gradient = (d @ light.ravel()).reshape(2, *light.shape)
    weights = (
        0.15 / (abs(ndimage.gaussian_filter(gradient, (0, 2, 2))) + 1e-3) / (abs(gradient) + 1e-3)
    )
    return (sparse.eye(light.size) + d.T @ sparse.diags(weights.ravel()) @ d).tocsc()


def compare_with_libraries():
    levels = cv2.imread(str(make_photo("1080p", "png")))
    image = to_float(levels)
    light = channel_max(image)
    result, seconds = time_call(lime, light)
    # This ordering suits a symmetric matrix better than SciPy's default.
    expected, direct_seconds = time_call(
        spsolve, build_lime_matrix(light), light.ravel(), "MMD_AT_PLUS_A"
    )
    result_image, expected_image = (
        divide(image, t.reshape(light.shape).astype(np.float32)) for t in (result, expected)
    )
    psnr = cv2.PSNR(result_image.clip(0, 1), expected_image.clip(0, 1), 1)
    print_header("LIME at 1080p", "Figure", "At least", "Met")
    print_row(
        f"Speed-up ({seconds:.2f} s, spsolve {direct_seconds:.1f} s)",
        direct_seconds / seconds,
        10,
        format_target_met(direct_seconds >= 10 * seconds),
    )
    print_row("dB from spsolve's result", psnr, 45, format_target_met(psnr >= 45))

    keys = np.random.default_rng(0).integers(1 << 59, size=light.size, dtype=np.uint64)
    brightened = result_image.clip(0, 1)
    _, sort_seconds = time_call(np.argsort, keys, stable=True)
    _, opencv_seconds = time_call(
        cv2.fastNlMeansDenoisingColored, to_depth(brightened, "8"), None, 10, 10, 5, 15
    )
    print_header("Call at 1080p", "Seconds", "Baseline", "Seconds")
    print_row(
        "curve exact",
        time_call(exact, image)[1],
        "NumPy's stable sort of as many keys",
        sort_seconds,
    )
    print_row(
        "denoise nlm",
        time_call(nlm, brightened)[1],
        "OpenCV at 8 bits, same windows",
        opencv_seconds,
    )


def compare_with_pipe():
    fast_commands = {
        name: build_command(name, "12mp") for name in MAX_TIME_RATIOS if name not in SLOW
    }
    timings = time_commands(
        {"pipe": PIPE.format(make_photo("12mp", "png"), "out.png")} | fast_commands
    )
    timings |= {name: time_command(build_command(name, "12mp")) for name in SLOW}
    pipe = timings["pipe"].seconds
    print_header("12 MP", "Seconds", f"Times the pipe's {pipe:.2f} s", "At most", "Met")
    for name, limit in MAX_TIME_RATIOS.items():
        seconds = timings[name].seconds
        print_row(name, seconds, seconds / pipe, limit, format_target_met(seconds <= limit * pipe))
    return timings


def measure_memory():
    timings = {}
    print_header("24 MP", "Seconds", "Peak MB", "At most", "Met")
    for name, limit in MAX_MEGABYTES.items():
        output = "reduced.png" if name == "retinex lime" else "out.png"
        seconds, megabytes = timings[name] = time_command(build_command(name, "24mp", output))
        print_row(name, seconds, round(megabytes), limit, format_target_met(megabytes <= limit))
    return timings


def report_scaling(timings_12mp, timings_24mp):
    timings_24mp = timings_24mp | {
        "retinex lime": time_command(build_command("retinex lime --megapixels 24", "24mp"))
    }
    print_header("Seconds and MB a megapixel, with LIME at full resolution", *MEGAPIXELS)
    for name in VARIATIONAL:
        timings = (
            time_command(build_command(name, "1080p", "small.png")),
            timings_12mp[name],
            timings_24mp[name],
        )
        pairs = zip(timings, MEGAPIXELS.values(), strict=True)
        print_row(name, *(f"{t.seconds / size:.2f}, {t.megabytes / size:.0f}" for t, size in pairs))
    psnr = cv2.PSNR(*(cv2.imread(str(WORK / name)) for name in ("reduced.png", "out.png")))
    print(f"\nLIME's default at 24 MP, solved at 13 MP, is {psnr:.1f} dB from the full solve.")


compare_with_libraries()
report_scaling(compare_with_pipe(), measure_memory())
