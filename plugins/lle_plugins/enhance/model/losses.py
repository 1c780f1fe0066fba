"""The training losses of the tone, the scene classifier and the denoiser."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from lle_cli.networks.module import Data
from lle_plugins.enhance.model import simulation
from lle_plugins.enhance.model.classifier import INPUT_SIZE, SceneClassifier
from lle_plugins.enhance.model.colour import adjust_colour
from lle_plugins.enhance.model.gain import compute_log_brightness, compute_log_gain
from lle_plugins.enhance.model.noise import NoiseEstimator, compute_true_levels
from lle_plugins.enhance.model.simulation import compute_band_means, draw_mask, draw_uniform
from lle_plugins.enhance.model.tone import Tone
from lle_plugins.enhance.model.windows import apply_separable, make_gaussian_weights
from lle_plugins.enhance.network import NOISE_STRIDE, SCENES, VIEW
from lle_plugins.nn.pixels import amplify, smoothstep

_TONE_LABEL_WEIGHTS = {"": 0.86, "well-lit": 0.06, "backlit": 0.08}
_CLASSIFIER_LABEL_WEIGHTS = dict(zip((*SCENES, ""), (0.17, 0.09, 0.02, 0.13, 0.59), strict=True))
"""Unlisted photos count as well lit. Those that are listed as such have large dark areas."""


def compute_tone_loss(tone: Tone, data: Data) -> Tensor:
    low, high, label = data.labelled_views(16, VIEW, _TONE_LABEL_WEIGHTS)
    with torch.no_grad(), torch.autocast("cpu", enabled=False):
        is_pair = (label < 0).view(-1, 1, 1, 1)
        photo = simulation.jitter_colour(high)
        stops = 0.3 + 6.5 * draw_uniform(photo) ** 1.5
        is_backlit = draw_mask(photo, 0.25)
        dark = torch.where(is_backlit, simulation.add_backlight(photo), photo)
        dark = simulation.under_expose(dark, torch.where(is_backlit, stops / 3, stops))
        low, is_covered = simulation.add_overlay(torch.where(is_pair, low, dark), 0.15)
        low, high = low.contiguous(), torch.where(is_pair, high, simulation.retouch_photo(photo))
    field, colour, need = tone(low)
    gain = compute_log_gain(compute_log_brightness(low), field).exp()
    result = torch.where(is_covered, high, adjust_colour(amplify(low, gain), gain, colour))
    is_dark = (high - low).masked_fill(is_covered, 0).mean((1, 2, 3), keepdim=True) > 0.02
    return (
        # Errors in what is bright already, such as a lamp or a sky, weigh more.
        ((result - high).abs() * (1 + 2 * low)).mean()
        + 0.4 * compute_ssim_loss(result, high)
        + 0.05 * functional.binary_cross_entropy_with_logits(need, is_dark.float())
    )


def compute_classifier_loss(classifier: SceneClassifier, data: Data) -> Tensor:
    low, _, label = data.labelled_views(16, INPUT_SIZE, _CLASSIFIER_LABEL_WEIGHTS)
    with torch.no_grad(), torch.autocast("cpu", enabled=False):
        thumbnails, targets = _simulate_scenes(low, label)
    with torch.autocast("cpu", enabled=False):  # Depthwise convolutions are slower in bfloat16.
        logits = classifier(thumbnails.contiguous(memory_format=torch.channels_last))
    return functional.cross_entropy(logits, targets, label_smoothing=0.02)


def _simulate_scenes(photos: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Return randomly relit copies of labelled photos, and their probabilities over `SCENES`."""
    one_hot = torch.eye(len(SCENES), device=photos.device)
    night, backlit, under_exposed, well_lit = one_hot
    targets = one_hot[torch.where(labels < 0, 2, labels.clamp(max=3))]  # Pairs are under-exposed.
    images = simulation.jitter_colour(photos.contiguous())
    variant = draw_uniform(images).flatten()

    def select_well_lit(low: float, high: float) -> Tensor:
        return ((labels >= 3) & (variant > low) & (variant <= high)).nonzero()[:, 0]

    if len(indices := select_well_lit(0, 0.06)):
        images[indices] = simulation.darken_skin(images[indices])
    if len(indices := select_well_lit(0.33, 0.44)):
        relit = simulation.add_backlight(images[indices])
        shadows, highlights = compute_band_means(relit, (0.05, 0.3), (0.9, 0.99))
        images[indices] = torch.where(highlights > 0.55, relit, images[indices])
        darkness = smoothstep(shadows, 0.2, 0.12) * (highlights > 0.55)
        targets[indices] = well_lit.lerp(backlit, darkness.view(-1, 1))
    for relight, span, scene in (
        (simulation.add_day_sky, (0.44, 0.46), backlit),
        (simulation.simulate_night, (0.46, 0.52), night),
        (simulation.add_night_sky, (0.52, 0.57), night),
        (simulation.add_spotlight, (0.57, 0.61), night),
    ):
        if len(indices := select_well_lit(*span)):
            images[indices], targets[indices] = relight(images[indices]), scene

    # Nights are darkened too, so that the traces of the simulation do not reveal the label.
    is_darkened = (labels >= 0) & (variant > torch.where(labels >= 3, 0.61, 0.45))
    if len(indices := is_darkened.nonzero()[:, 0]):
        originals, is_day = images[indices], (labels[indices] != 0).view(-1, 1, 1, 1)
        stops = (0.4 + 6 * draw_uniform(originals) ** 1.4) * (0.6 + 0.4 * is_day)
        images[indices] = dark = simulation.under_expose(originals, stops)
        (key,) = compute_band_means(originals, (0.7, 0.9))
        dark_key, median = compute_band_means(dark, (0.7, 0.9), (0.3, 0.7))
        darkness = smoothstep(dark_key / (key + 1e-3), 0.9, 0.58) * smoothstep(median, 0.45, 0.28)
        targets[indices] = targets[indices].lerp(under_exposed, (darkness * is_day).view(-1, 1))
    return simulation.add_overlay(simulation.add_residual_noise(images), 0.15)[0], targets


def compute_denoiser_loss(
    denoise: Callable[[Tensor, Tensor, Tensor], Tensor], meter: NoiseEstimator, data: Data
) -> Tensor:
    """`denoise` takes an image, its noise map and a map of the gain that will follow."""
    noisy, clean = (crops.contiguous() for crops in data.noisy(4, 128))
    with torch.autocast("cpu", enabled=False):
        readings, truth = meter(noisy), compute_true_levels(noisy - clean)
        meter_loss = (readings.levels - truth).abs() / readings.error + readings.error.log()
        with torch.no_grad():
            # Between the measured and the true level, so that the denoiser relies on the level.
            levels = readings.levels.lerp(truth, draw_uniform(noisy)[:, 0])
            noise = readings._replace(levels=levels).interpolate_levels(
                functional.avg_pool2d(noisy, 16)
            )
            noise = functional.interpolate(noise, scale_factor=16 / NOISE_STRIDE, mode="bilinear")
            # Errors are judged after a random gain, so that the denoiser suits any tone.
            brightness = 0.1 + 0.47 * draw_uniform(noisy) ** 0.75
            gain = (brightness / (clean.mean((1, 2, 3), keepdim=True) + 0.01)).clamp(min=1)
            gain = torch.where(draw_mask(noisy, 0.15), 1.0, gain)
    denoised = denoise(noisy, noise, gain.expand_as(noise[:, :1]))
    result, target = amplify(denoised, gain), amplify(clean, gain)
    error = result - target
    # Blotches show more than grain of the same power, so coarse errors count again.
    coarse_error = 1.5 * functional.avg_pool2d(error, 8)
    power = error.square().mean((1, 2, 3)) + coarse_error.square().mean((1, 2, 3))
    # The logarithm makes preserving a clean photo matter as much as cleaning a noisy one.
    loss = 0.025 * torch.log1p(power / (1 / 255) ** 2).mean() + 0.3 * compute_ssim_loss(
        result, target
    )
    total: Tensor = loss + 0.005 * meter_loss.mean()
    return total


def compute_ssim_loss(images: Tensor, references: Tensor) -> Tensor:
    """Return one minus SSIM, at every other position."""
    weights = make_gaussian_weights(images.shape[2], 1.5, stride=2, like=images)
    products = images, references, images * references, images * images + references * references
    mean, other, product, squares = (apply_separable(values, weights) for values in products)
    both, each = mean * other, mean * mean + other * other
    similarity = (2 * both + 1e-4) * (2 * (product - both) + 9e-4)
    return 1 - (similarity / ((each + 1e-4) * (squares - each + 9e-4))).mean()
