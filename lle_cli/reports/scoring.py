"""Score an image with several metrics."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from lle_cli.arrays.alpha import fill_hidden, has_hidden, visible_box
from lle_cli.arrays.samples import Floats, Samples, read_only, to_float
from lle_cli.codecs import Picture
from lle_cli.errors import PluginError, Undefined, about
from lle_cli.plugins.plugin import Plugin


class Metric(NamedTuple):
    plugin: Plugin
    options: Mapping[str, Any]

    @property
    def name(self) -> str:
        return self.plugin.name.removeprefix("score ")

    @property
    def needs_reference(self) -> bool:
        return len(self.plugin.declaration.data) > 1

    @property
    def needs_original(self) -> bool:
        """Whether the metric's reference is the unprocessed input, rather than the ground truth."""
        return self.needs_reference and self.plugin.declaration.data[1].name == "original"

    def get_labels(self) -> Mapping[str, str]:
        create_labels = self.plugin.method.labels
        with self.plugin.guard_call():
            return create_labels(self.options) if create_labels else {}


@dataclass
class Row:
    """The scores of one file, by metric name."""

    file: str
    values: dict[str, float | None] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    """The reason for each value that is None, by metric name."""
    chain: str | None = None
    """The text of the chain that was applied before scoring."""
    seconds: float | None = None
    """The duration of `chain`."""


def compute_scores(
    path: str,
    metrics: Sequence[Metric],
    image: Picture,
    reference: Picture | None,
    *,
    original: Picture | None = None,
    match_mean: bool = False,
) -> Row:
    """Return the row of `metrics` for `image`, which was read from `path`.

    If `original` is None, the metrics that need it receive `reference` instead.
    """
    images_by_role = {"image": image, "reference": reference, "original": original}
    samples = {role: item.samples for role, item in images_by_role.items() if item}
    alphas = [item.alpha for item in images_by_role.values() if item and has_hidden(item.alpha)]
    visible_mask = np.logical_and.reduce([alpha > 0 for alpha in alphas]) if alphas else None
    if match_mean and reference:
        samples["image"] = _match_mean(image.samples, reference.samples, visible_mask)

    @cache
    def get_metric_input(role: str, pointwise: bool) -> Floats:
        return read_only(_extract_visible(samples[role], visible_mask, pointwise))

    row = Row(path)
    for metric in metrics:
        reference_role = "original" if original and metric.needs_original else "reference"
        roles = ["image", reference_role] if metric.needs_reference else ["image"]
        pointwise = visible_mask is not None and metric.plugin.method.pointwise
        with about(metric.name):
            try:
                value = metric.plugin.call_method(
                    *(get_metric_input(r, pointwise) for r in roles), **metric.options
                )
            except Undefined as reason:
                row.values[metric.name], row.reasons[metric.name] = None, str(reason)
                continue
            if not isinstance(value, Real) or math.isnan(value):
                raise PluginError(
                    f"{metric.plugin.entry_point.value} returned NaN or a non-numeric value"
                )
            row.values[metric.name] = float(value)
    return row


def _extract_visible(samples: Samples, visible_mask: Samples | None, pointwise: bool) -> Samples:
    """Return the part of `samples` that `visible_mask` selects.

    If `pointwise`, that is the visible pixels as one column. Otherwise it is their bounding box,
    with transparent pixels filled in.
    """
    if visible_mask is None:
        return samples
    if not visible_mask.any():
        raise Undefined("no pixel is visible")
    if pointwise:
        return samples[visible_mask][:, None]
    box = visible_box(visible_mask)
    return fill_hidden(samples[box], visible_mask[box])


def _match_mean(image: Samples, reference: Samples, visible_mask: Samples | None) -> Samples:
    """Return `image` scaled to the mean of `reference`, measured over the visible pixels."""
    image, reference = to_float(image), to_float(reference)
    if visible_mask is not None and not visible_mask.any():
        return image
    image_mean, reference_mean = (
        _extract_visible(s, visible_mask, True).mean(dtype=np.float64) for s in (image, reference)
    )
    matched: Samples = np.clip(image * np.float32(reference_mean / max(image_mean, 1e-9)), 0, 1)
    return matched


def format_score(value: float | None, decimals: int | None = None) -> str:
    """Round `value` to `decimals`, or by default to 4 decimals or, under 0.01, 4 digits."""
    if value is None:
        return "-"
    if decimals is not None:
        return f"{value:.{decimals}f}"
    return f"{value:.4f}" if not value or abs(value) >= 0.01 else f"{value:.4g}"
