"""Sample a frame for the analysis of `enhance`, and run the parts of the network on the samples."""

import math
from dataclasses import replace

import numpy as np

from lle_cli.api import Capture, Floats, Frame
from lle_cli.networks import Model
from lle_cli.tiles import Window
from lle_plugins.enhance.network import Sample, sample_lines
from lle_plugins.enhance.state import MAP_COUNT, Plan


def find_content_window(image: Frame, model: Model) -> Window:
    """Return the window of `image` inside any black bars or plain border."""
    spans = [slice(0, length) for length in image.shape[:2]]
    for index in range(4):  # A border may enclose a picture that has bars itself.
        axis, content = index % 2, image.crop((spans[0], spans[1]))
        if index == 2 and content.shape == image.shape:
            break
        first, last = model.run("bars", sample_lines(content, axis)).astype(int).ravel().tolist()
        spans[axis] = slice(spans[axis].start + first, spans[axis].stop - last)
    return spans[0], spans[1]


def compute_camera_ev(capture: Capture | None) -> float | None:
    """Return the exposure value of the camera's settings at ISO 100."""
    return capture and math.log2(capture.f_number**2 / capture.exposure_time * 100 / capture.iso)


def make_plan(image: Frame, model: Model, controls: Floats) -> Plan:
    sample = Sample.from_frame(image, model)
    output = model.run("plan", *sample, controls)
    plan = Plan(output[..., :MAP_COUNT].copy(), output[0, 0, MAP_COUNT:].copy(), sample.noise)
    return measure_stripes(image, model, plan) if plan.denoises else plan


def measure_stripes(image: Frame, model: Model, plan: Plan) -> Plan:
    """Return `plan` with the row and column offsets of `image`."""
    rows, columns = (model.run("stripes", sample_lines(image, axis), plan.noise) for axis in (0, 1))
    return replace(
        plan, stripes=(rows, np.swapaxes(columns, 0, 1)) if rows.any() or columns.any() else None
    )
