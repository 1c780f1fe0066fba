"""What the analysis of `enhance` gets from the options, and what it decides for a photo."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple, Self

import cv2
import numpy as np

from lle_cli.api import Floats, State, Unblended
from lle_cli.arrays.resize import blur
from lle_plugins.enhance.network import SCENES, compute_noise_level

MIN_VISIBLE_LOG_GAIN = 0.01
"""A smaller one changes no 8-bit level by more than one."""
_MIN_FIT_VARIANCE = 0.05
"""Added to the variance of log brightness, so that a nearly uniform image gives a flat gain."""
UNSET = -1000.0
"""Stands for None in `Controls`, since a graph takes only numbers."""


def _make_layout(**channel_counts: int) -> dict[str, slice]:
    ends = accumulate(channel_counts.values())
    return {
        name: slice(end - count, end)
        for (name, count), end in zip(channel_counts.items(), ends, strict=True)
    }


MAPS = _make_layout(exposure=2, surfaces=2, brightness=1, denoise_amount=1, gain=1)
"""The first channels of the plan. `exposure` is the log gain and `surfaces` the base layer, each
as a slope and an offset on log brightness. `brightness` is the view's own log brightness."""
PARAMETERS = _make_layout(
    ceiling=1, max_gain=1, curve=3, black=3, deep_shadow=1, colour=9, cast=3, exposure_stops=1,
    grain=1, debanding=1, scene=len(SCENES), mean_stops=1, is_grey=1,
)  # fmt: skip
"""The remaining channels, each the same over the whole view. `model.plan.make_plan` sets them."""
MAP_COUNT, PARAMETER_COUNT = (
    max(span.stop for span in layout.values()) for layout in (MAPS, PARAMETERS)
)


class Controls[T](NamedTuple):
    """The options of `enhance`, and the camera's exposure, as the numbers of one vector."""

    strength: T
    exposure: T
    shadows: T
    white_balance: T
    denoise: T
    scene_index: T
    camera_ev: T
    """The exposure value of the camera's settings at ISO 100."""


def encode_controls(scene: str, **numbers: float | None) -> Floats:
    """Return the `Controls` as one pixel. `numbers` are its other fields, by name."""
    scene_index = SCENES.index(scene) if scene in SCENES else None
    controls = Controls(scene_index=scene_index, **numbers)
    return np.array([[[UNSET if value is None else value for value in controls]]], np.float32)


@dataclass(frozen=True)
class Plan(State):
    """The output of the part `plan`, and what is measured beside it. Maps have the view's size."""

    maps: Floats
    parameters: Floats
    noise: Unblended[Floats]
    """A map of the RMS of the grey and of the colour noise."""
    stripes: Unblended[tuple[Floats, Floats] | None] = None
    """The RGB offset of each row and of each column, if the sensor has left any."""

    def get_map(self, name: str) -> Floats:
        return self.maps[..., MAPS[name]]

    def get_parameter(self, name: str) -> Floats:
        return self.parameters[PARAMETERS[name]]

    def blend(self, states: Sequence[Self], weights: Sequence[float]) -> Self:
        """Return the weighted mean, with this plan's own maps where the picture has moved.

        The mean exposure would leave a ghost there. Those parts are shifted by as much as the mean
        differs elsewhere.
        """
        mean = super().blend(states, weights)
        difference = mean.maps - self.maps
        change = difference[..., MAPS["brightness"].start]
        differs = np.clip(5 * abs(change - np.median(change)) - 0.5, 0, 1)
        moved = blur(np.asarray(cv2.dilate(differs, np.ones((5, 5), np.uint8)), np.float32), 1)
        shift = np.average(difference.reshape(moved.size, -1), 0, (1.001 - moved).ravel())
        maps = mean.maps + moved[..., None] * (shift - difference)
        parameters = mean.parameters.copy()
        maps[..., MAPS["surfaces"]] = self.get_map("surfaces")
        parameters[PARAMETERS["is_grey"]] = self.get_parameter("is_grey")
        return replace(mean, maps=maps, parameters=parameters)

    def adopt_tone(self, reference: Self) -> Self:
        """Return this plan with the scene, exposure and colour of `reference`, but not its layout.

        Its `exposure` map is reduced to one slope and one offset, so that the gain of a surface
        depends on the surface's brightness and not on its position.
        """
        brightness = reference.get_map("brightness").ravel()
        slopes, offsets = reference.get_map("exposure").reshape(-1, 2).T
        log_gains = (slopes * brightness + offsets).clip(0)
        centred = brightness - brightness.mean()
        slope = (centred * log_gains).mean() / (centred.var() + _MIN_FIT_VARIANCE)
        maps = self.maps.copy()
        maps[..., MAPS["exposure"]] = slope, log_gains.mean() - slope * brightness.mean()

        # The denoiser needs the total gain, which falls as the brightness rises.
        reference_gains = np.sort(reference.get_map("gain"), None)[::-1]
        gain = np.interp(self.get_map("brightness"), np.sort(brightness), reference_gains)
        dilated = cv2.dilate(gain, np.ones((3, 3), np.uint8)).reshape(gain.shape)
        amount = reference.get_map("denoise_amount").max() * (3 * np.log(dilated)).clip(0, 1)
        maps[..., MAPS["gain"]] = gain
        maps[..., MAPS["denoise_amount"]] = amount.clip(self.get_map("denoise_amount").min())

        parameters = reference.parameters.copy()
        for name in ("grain", "debanding", "is_grey"):
            parameters[PARAMETERS[name]] = self.get_parameter(name)
        parameters[PARAMETERS["cast"]] *= 1 - self.get_parameter("is_grey")
        return replace(self, maps=maps, parameters=parameters)

    @property
    def peak_log_gain(self) -> float:
        """An upper bound, up to the slope of `exposure`."""
        stops = abs(self.get_parameter("exposure_stops").item())
        return float(
            abs(self.get_map("exposure")).max()
            + self.get_parameter("curve")[:2].sum()
            + stops / math.e
        )

    @property
    def changes_tone(self) -> bool:
        return self.peak_log_gain >= MIN_VISIBLE_LOG_GAIN or bool(self.get_parameter("cast").any())

    @property
    def denoises(self) -> bool:
        return bool(self.get_map("denoise_amount").max() >= MIN_VISIBLE_LOG_GAIN)

    @property
    def is_identity(self) -> bool:
        return not (self.changes_tone or self.denoises)

    def summary(self) -> dict[str, float | str]:
        return {
            "left_alone": self.is_identity,
            "scene": SCENES[self.get_parameter("scene").argmax()],
            "stops": self.get_parameter("mean_stops").item() if self.changes_tone else 0.0,
            "noise": compute_noise_level(self.noise),
        }
