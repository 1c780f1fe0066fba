"""Time every method through a pipe, `lle run` and Python, and list the slowest first.

Methods are ranked by the ratio of their time to their peer's or, without a peer, to a baseline
command that only decodes and encodes. Arguments select sizes (small, 1080p, 24mp) and methods ("net
sci").
"""

import math
import sys
import time
from typing import NamedTuple

from harness import (
    SIZES,
    get_peer_command,
    make_photo,
    make_raw_file,
    print_header,
    print_row,
    time_command,
    time_commands,
)
from peers.methods_opencv import METHODS as IN_OPENCV

from lle_cli.api import Kind
from lle_cli.arrays.samples import to_float
from lle_cli.colour import channel_max
from lle_cli.files.images import ReadOptions
from lle_cli.plugins.discovery import get_plugin_registry
from lle_cli.plugins.plugin import load_plugin

sizes = [argument for argument in sys.argv[1:] if argument in SIZES] or ["small", "1080p", "24mp"]
names = [argument for argument in sys.argv[1:] if argument not in SIZES] or sorted(
    get_plugin_registry().entries.keys() - {"merge"}
)
METHODS_REQUIRING_FILES = ("train", "net onnx", "net spandrel", "score lpips")
plugins = [load_plugin(n) for n in names if not n.startswith(METHODS_REQUIRING_FILES)]


class Measurement(NamedTuple):
    pipe: float
    run: float | None
    call: float
    get_peer_command: float | None
    megabytes: float


def build_commands(plugin, size):
    """Return the pipe, batch and peer commands of `plugin`, for those that exist."""
    name, kinds = plugin.name, [parameter.kind for parameter in plugin.declaration.data]
    source = make_raw_file(size) if plugin.reads_raw else make_photo(size, "jpg")
    input_path = "light.tif" if kinds == [Kind.MAP] else source
    if not plugin.stage.output_kind:
        return {"pipe": f"lle {name} {f'--ref {source}' * (len(kinds) - 1)} < {input_path}"}
    output = "out.jpg" if plugin.stage.output_kind is Kind.IMAGE else "out.tif"
    run = "lle run '{}' {} --out-dir run --overwrite".format
    if len(kinds) == 2:
        pipe = f"lle {name} {source} < light.tif > {output}"
        return {"pipe": pipe, "run": run(f"illum max-rgb | {name}", source)}
    commands = {"pipe": f"lle {name} < {input_path} > {output}", "run": run(name, input_path)}
    if name in IN_OPENCV:
        script = get_peer_command("methods_opencv.py", contrib=True)
        commands["peer"] = f"{script} '{name}' {output} {input_path}"
    elif name.startswith("net ") and size in ("small", "1080p"):  # Larger ones exhaust memory.
        script = get_peer_command("eager.py")
        commands["peer"] = f"{script} {name.removeprefix('net ')} default {output} {input_path}"
    return commands


def measure_method(plugin, size, image):
    timings = time_commands(build_commands(plugin, size), rounds=1)
    data = [channel_max(image) if p.kind is Kind.MAP else image for p in plugin.declaration.data]
    if plugin.reads_raw:
        data = [ReadOptions().read(str(make_raw_file(size)), raw=True).mosaic]
    # Warm up, because a Python caller imports modules and opens sessions only once.
    if size == "small":
        plugin.call_method(*data)
    start = time.perf_counter()
    plugin.call_method(*data)
    call = time.perf_counter() - start
    run, peer_seconds = (
        timings[key].seconds if key in timings else None for key in ("run", "peer")
    )
    return Measurement(timings["pipe"].seconds, run, call, peer_seconds, timings["pipe"].megabytes)


def format_values(values, digits=2):
    return " / ".join("-" if value is None else f"{value:.{digits}f}" for value in values)


baseline_seconds, results = [], {plugin.name: [] for plugin in plugins}
for size in sizes:
    source = make_photo(size, "jpg")
    image = to_float(ReadOptions().read(str(source)).samples)
    time_command(f"lle illum max-rgb {source} > light.tif")
    # Without --quality, the file would be copied and not encoded.
    unchanged = f"lle curve gamma --gamma 1 --quality 95 < {source} > out.jpg"
    baseline_seconds.append(time_commands({"": unchanged})[""].seconds)
    for plugin in plugins:
        results[plugin.name].append(measure_method(plugin, size, image))


def compute_slowdown(name):
    """Return the time ratio to the peer, or else to the baseline, at the largest size."""
    ratios = [
        measurement.pipe / measurement.peer for measurement in results[name] if measurement.peer
    ]
    return ratios[-1] if ratios else results[name][-1].pipe / baseline_seconds[-1]


def compute_scaling(measurements):
    """Return the growth of time and memory per pixel between the two largest sizes; 1 is linear."""
    (before, after), pixels = measurements[-2:], [math.prod(SIZES[size]) for size in sizes[-2:]]
    ratios = after.pipe / before.pipe, after.megabytes / before.megabytes
    return [ratio * pixels[0] / pixels[1] for ratio in ratios]


print(f"The baseline times are {format_values(baseline_seconds)} s.")
print_header("Method", *sizes, "Peak MB", "Peer's time over ours", "Growth")
for name in sorted(results, key=compute_slowdown, reverse=True):
    measurements = results[name]
    speedups = [
        measurement.peer and measurement.peer / measurement.pipe for measurement in measurements
    ]
    print_row(
        f"`{name}`",
        *(format_values(measurement[:3]) for measurement in measurements),
        round(measurements[-1].megabytes),
        format_values(speedups, 1) if any(speedups) else "",
        format_values(compute_scaling(measurements), 1) if len(sizes) > 1 else "",
    )
