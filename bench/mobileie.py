"""Time `enhance` in process beside MobileIE in ONNX Runtime, per pixel, with all threads.

MobileIE's model takes only 600×400 pixels, so its time is scaled to 1080p.
"""

import statistics
import time

import cv2
import numpy as np
import onnxruntime
from harness import DATA, make_photo, print_header, print_row

from lle_cli.chains import apply

image = cv2.imread(make_photo("1080p", "jpg"), cv2.IMREAD_COLOR_RGB)
options = onnxruntime.SessionOptions()
options.add_session_config_entry(
    "session.force_spinning_stop", "1"
)  # Idle threads would slow the next run.
session = onnxruntime.InferenceSession(DATA / "checkpoints" / "mobileie" / "lolv1.onnx", options)
inputs = {
    session.get_inputs()[0].name: image[None, :400, :600].transpose(0, 3, 1, 2) / np.float32(255)
}
RUNS = {
    "MobileIE": (lambda: session.run(None, inputs), 1920 * 1080 / (600 * 400)),
    "enhance": (lambda: apply("enhance", image), 1),
    "enhance --denoise 0": (lambda: apply("enhance --denoise 0", image), 1),
}

milliseconds = {name: [] for name in RUNS}
for _ in range(15):
    for name, (run, scale) in RUNS.items():
        run()
        start = time.perf_counter()
        run()
        milliseconds[name].append(1000 * scale * (time.perf_counter() - start))
medians = {name: statistics.median(values) for name, values in milliseconds.items()}
print_header("1080p, in process", "Milliseconds", "Times as fast as MobileIE")
for name, median in medians.items():
    print_row(name, round(median), medians["MobileIE"] / median)
