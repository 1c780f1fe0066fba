"""Simulate an under-exposed photo by inverting the camera response and exposing again."""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
from numpy.random import Generator

from lle_cli.arrays.samples import Floats
from lle_cli.colour import channel_max, channel_mean, from_srgb, to_srgb
from lle_cli.training.noise import add_sensor_noise, add_speckle, reduce_noise, simulate_codec

_MID_GREY = 0.2


@dataclass(frozen=True)
class Darkness:
    """A distribution of simulated under-exposures."""

    stops: tuple[float, float] = (0.7, 7.0)
    """The minimum and the maximum under-exposure in EV."""
    lit: float = 0.2
    """The fraction of photos that are not darkened."""

    def __call__(self, photo: Floats, rng: Generator, *, reduced: bool = False) -> Floats:
        """Darken `photo`. If it is `reduced`, noise and quantisation have averaged out."""
        if rng.random() < self.lit:
            return photo
        shot = self._under_expose(photo, rng)
        return shot.clean() if reduced else shot.noisy(rng)

    def noisy(self, photo: Floats, rng: Generator) -> tuple[Floats, Floats]:
        """Return one exposure of `photo` with and without noise, whether darkened or not."""
        if rng.random() >= self.lit:
            shot = self._under_expose(photo, rng)
            if rng.random() < 0.15:  # A low ISO, at which faint texture outweighs the noise.
                shot = replace(shot, noise=shot.noise - 1.2)
        elif rng.random() < 0.15:
            return photo, photo
        else:
            response = _CameraResponse.draw_random(rng)
            shot = _SimulatedExposure(
                response.invert_curve(photo), response, exposure=1, noise=-2.1
            )
        return shot.noisy(rng), shot.clean()

    def _under_expose(self, photo: Floats, rng: Generator) -> _SimulatedExposure:
        response = _CameraResponse.draw_random(rng)
        scene = response.invert_curve(photo)
        min_stops, max_stops = self.stops
        stops = (
            min_stops + (max_stops - min_stops) * rng.random() ** 1.3
        )  # Mild cases are the common ones.
        # Relative to a normal exposure, so that a high-key photo becomes dark too.
        exposure = 2**-stops * min(1, 1.5 * _MID_GREY / max(float(scene.mean()), 1e-6))
        light = exposure ** (1 - _draw_highlight_mask(photo, rng)) * _draw_illumination(
            photo.shape, rng, stops
        )
        cast = np.exp(rng.normal(0, 0.012 * stops, 3)).astype(np.float32)
        scene *= np.minimum(light, 1)[..., None] * cast
        if rng.random() < 0.35:  # Flare and haze, which raise the black level.
            scene += np.float32(rng.uniform(0, 0.35) ** 2) * scene.mean((0, 1))
        return _SimulatedExposure(scene, response, exposure, noise=-1.7)


@dataclass(frozen=True)
class _SimulatedExposure:
    """The linear scene radiance and the camera parameters of one simulated exposure."""

    scene: Floats
    response: _CameraResponse
    exposure: float
    noise: float
    """The `max_log_variance` of `add_sensor_noise`; -1.7 is a phone at night."""

    def clean(self) -> Floats:
        return self.response.apply(self.scene)

    def noisy(self, rng: Generator) -> Floats:
        if rng.random() < 0.18:  # A long exposure, or a downscaled image.
            return simulate_codec(self.clean(), rng)
        photo = self.response.apply(add_sensor_noise(self.scene, rng, self.exposure, self.noise))
        if rng.random() < 0.1:
            photo = add_speckle(photo, rng)
        if rng.random() < 0.25:
            photo = reduce_noise(photo, self.clean(), rng)
        return simulate_codec(photo, rng)


@dataclass(frozen=True)
class _CameraResponse:
    """A camera tone curve: sRGB, with a toe that darkens shadows and a highlight knee."""

    toe: float
    knee: float

    @classmethod
    def draw_random(cls, rng: Generator) -> Self:
        return cls(toe=rng.uniform(0, 0.2) * (rng.random() < 0.7), knee=rng.uniform(0, 0.8))

    def apply(self, scene: Floats) -> Floats:
        linear = np.maximum(scene, 0)
        linear /= 1 + self.knee * linear
        value = to_srgb(linear)
        # The toe keeps a third of the slope at black, so that it can be undone.
        value *= (value + self.toe / 3) / (value + self.toe + 1e-9) * self._white
        return np.minimum(value, 1, dtype=np.float32)

    def invert_curve(self, photo: Floats) -> Floats:
        level = photo / self._white
        half = (level - self.toe / 3) / 2
        value = half + np.sqrt(half * half + level * self.toe)
        linear = from_srgb(value.astype(np.float32, copy=False))
        return np.divide(linear, 1 - self.knee * linear, dtype=np.float32)

    @property
    def _white(self) -> float:
        return (1 + self.toe) / (1 + self.toe / 3)


def _draw_smooth_field(shape: tuple[int, ...], rng: Generator, cells: int) -> Floats:
    """Return a smooth random field of about unit variance, from a grid of `cells` per axis."""
    coarse = rng.standard_normal((cells, cells), np.float32)
    return np.asarray(cv2.resize(coarse, shape[1::-1], interpolation=cv2.INTER_CUBIC), np.float32)


def _draw_illumination(shape: tuple[int, ...], rng: Generator, stops: float) -> Floats:
    sigma = rng.uniform(0, 0.2 * min(stops, 4)) * (rng.random() < 0.5)
    return np.asarray(np.exp2(sigma * _draw_smooth_field(shape, rng, int(rng.integers(2, 5)))))


def _draw_highlight_mask(photo: Floats, rng: Generator) -> Floats:
    """Return how much of its brightness each pixel keeps, from 0 to 1, as lamps and skies do."""
    kind = rng.random()
    if kind < 0.3:
        return np.zeros(photo.shape[:2], np.float32)
    brightness = (channel_max(photo) + channel_mean(photo)) / 2
    # Smoothed, so that the mask follows objects and not texture.
    brightness = np.asarray(cv2.bilateralFilter(brightness, 5, 0.15, 3), np.float32)
    if kind < 0.55:  # A high dynamic range that the reference has compressed.
        floor, top = np.quantile(brightness[::3, ::3], (rng.uniform(0, 0.5), 0.99)).tolist()
        normalised = np.clip((brightness - floor) / (max(top, 0.6) - floor + 0.05), 0, 1)
        return np.asarray(normalised ** rng.uniform(1, 3) * rng.uniform(0.3, 1), np.float32)
    if kind < 0.8:  # A backlit subject.
        score = brightness + rng.uniform(0, 0.15) * _draw_smooth_field(photo.shape, rng, 3)
        edge = float(np.quantile(score[::3, ::3], rng.uniform(0.5, 0.98)))
        mask = np.clip((score - edge) / rng.uniform(0.05, 0.3) + 0.5, 0, 1)
        mask *= np.clip(4 * brightness - 1, 0, 1)
        return np.asarray(mask * rng.uniform(0.5, 1), np.float32)
    # A radial falloff around the brightest pixel, plus all clipped pixels.
    _, _, _, (x, y) = cv2.minMaxLoc(brightness + 0.1 * _draw_smooth_field(photo.shape, rng, 4))
    rows, columns = np.ogrid[: len(brightness), : brightness.shape[1]]
    distance = ((rows - y) ** 2 + (columns - x) ** 2) / (
        rng.uniform(0.05, 0.4) * len(brightness)
    ) ** 2
    falloff = rng.uniform(0.5, 1) / (1 + distance)
    return np.asarray(np.maximum(falloff, np.clip(8 * brightness - 7, 0, 1)), np.float32)


def add_lamp(low: Floats, high: Floats, rng: Generator) -> tuple[Floats, Floats]:
    """Add one lamp, screen or window to `low` and `high`; daylight photos have too few."""
    rows, columns = np.indices(low.shape[:2]) / len(low) - rng.uniform(0.1, 0.9, (2, 1, 1))
    radii, power = rng.uniform(0.03, 0.2, 2), rng.choice((2, 8))
    distance = (abs(rows / radii[0]) ** power + abs(columns / radii[1]) ** power) ** (1 / power)
    opacity = np.clip((1 - distance) * radii.min() * len(low), 0, 1)[..., None]
    tint = np.sort(rng.random(3) ** rng.uniform(0, 1.5))[:: -1 if rng.random() < 0.75 else 1]
    shade = np.exp(
        rng.uniform(0, 0.3) * _draw_smooth_field(low.shape, rng, int(rng.integers(4, 24)))
    )
    lamp = np.minimum(shade[..., None] * tint / tint.max() * rng.uniform(0.7, 1.1), 1)
    dark, lit = (np.asarray(image + opacity * (lamp - image), np.float32) for image in (low, high))
    return dark, lit
