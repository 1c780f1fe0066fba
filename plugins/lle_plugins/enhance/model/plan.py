"""Decide everything that the rendering of `enhance` needs, from the sample of a photo."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from lle_plugins.blocks.cast import estimate_cast
from lle_plugins.enhance.model.classifier import SceneClassifier
from lle_plugins.enhance.model.colour import DEEP_SHADOW
from lle_plugins.enhance.model.curve import Curve, fit_curve
from lle_plugins.enhance.model.gain import (
    BLACK,
    compute_base_layer,
    compute_log_brightness,
    compute_log_gain,
    fit_base_field,
    limit_gain,
)
from lle_plugins.enhance.model.guards import detect_visible_noise
from lle_plugins.enhance.model.histogram import KEY, Histogram, average_band
from lle_plugins.enhance.model.rendering import adjust_result, apply_tone, decode_srgb
from lle_plugins.enhance.model.scene import weigh_scenes
from lle_plugins.enhance.model.tone import Tone
from lle_plugins.enhance.network import PREVIEW, VIEW
from lle_plugins.enhance.state import MAPS, PARAMETERS, UNSET, Controls
from lle_plugins.nn.pixels import luma, smoothstep

_MAX_CURVE_LOG_GAIN = math.log(8)
"""A curve with more gain at black would make some shadows brighter than the midtones."""
_BACKLIT_CEILING = 0.37
"""A backlit photo gets the learned tone too, under a ceiling that keeps its sky as it is."""
_DESATURATION = 0.1
"""A colour looks more saturated when it is brighter, so the curve removes this fraction."""
_DEEP_SHADOW_AT_NIGHT = 0.15
"""A night sky has less true colour than a shadow by day, and shows an olive tint sooner."""
_WARM_CASTS, _MAX_DEFAULT_BALANCE = (0.35, 0.7), 0.5
"""From the warmth of wood or skin to that of tungsten, the fraction to remove rises to this."""
_MAX_GRAIN_FRACTION, _MAX_GRAIN = 0.5, 1.4 / 255
"""The luma noise that stays, as a fraction and as RMS in the result. Without it, skin is waxy."""


def make_plan(
    tone: Tone,
    classifier: SceneClassifier,
    preview: Tensor,
    patches: Tensor,
    noise: Tensor,
    controls: Controls[Tensor],
) -> Tensor:
    """Return the channels of `MAPS` and then of `PARAMETERS`, at the size of the view."""
    view, thumbnail = (functional.avg_pool2d(preview, PREVIEW // size) for size in (VIEW, 2 * VIEW))
    surfaces = fit_base_field(preview, VIEW)
    histogram = Histogram(thumbnail)
    ranked_noise = histogram.rank_maps(_double_size(noise))
    scene = weigh_scenes(
        classifier(thumbnail)[0], histogram, preview, patches, ranked_noise, controls
    )
    night, backlit, under_exposed, _ = scene.weights.unbind()

    exposure, learned_colour = _run_tone(tone, view)
    guide = compute_log_brightness(thumbnail)
    base = compute_base_layer(guide, _double_size(surfaces))
    backlit_gain = limit_gain(
        compute_log_gain(guide, _double_size(exposure)).exp(),
        base,
        base.new_tensor(_BACKLIT_CEILING),
        scene.max_gain,
    )
    ranked_base, ranked_gain = histogram.rank_maps(torch.cat([base, backlit_gain], 1)).unbind(1)
    curve, black = fit_curve(scene, histogram, ranked_base, ranked_gain)
    # The option `shadows` replaces all that a backlit photo would get.
    backlit = backlit * (controls.shadows == UNSET)
    curve, exposure = _apply_controls(curve, (under_exposed + backlit) * exposure, controls)
    ceiling = (
        _BACKLIT_CEILING
        + (1 - _BACKLIT_CEILING) * (1 - backlit / (under_exposed + backlit + 1e-6)) ** 2
    )
    fields = _close_seam(torch.cat([exposure, surfaces], 1), preview)
    plain_colour = -_DESATURATION * torch.eye(3, device=view.device).flatten()
    is_grey = detect_grey(preview, patches)
    values = {
        "ceiling": ceiling * controls.strength.clamp(min=1.0),
        "max_gain": scene.max_gain ** controls.strength.clamp(min=1.0),
        "curve": torch.stack(curve),
        "black": black,
        "deep_shadow": DEEP_SHADOW + night * (_DEEP_SHADOW_AT_NIGHT - DEEP_SHADOW),
        "colour": plain_colour.lerp(_detect_colour(view, black) * learned_colour, under_exposed),
        "cast": (1 - is_grey) * _choose_cast(thumbnail, histogram, under_exposed, controls),
        "exposure_stops": controls.exposure,
        "scene": scene.weights,
        "is_grey": is_grey,
    }
    # The remaining values depend on the gain, which needs only those above.
    parameters = _pack_parameters(values, view)
    result, gain = adjust_result(apply_tone(view, fields, parameters), parameters).split_with_sizes(
        [3, 1], 1
    )
    sigma = noise.square().sum(1, keepdim=True).sqrt()
    # Dilated, so that the shadows along a bright edge are denoised too.
    amplified = (3 * functional.max_pool2d(gain, 3, 1, 1).log()).clamp(0.0, 1.0)
    is_noisy = detect_visible_noise(patches, sigma.mean()) * controls.strength.clamp(max=1.0)
    values |= {
        "grain": (_MAX_GRAIN / (noise[:, :1] * gain).mean()).clamp(max=_MAX_GRAIN_FRACTION),
        "debanding": controls.denoise * scene.posterised * amplified.max(),
        "mean_stops": _compute_log_average(result) - _compute_log_average(view),
    }
    maps = {
        "exposure": fields[:, :2],
        "surfaces": fields[:, 2:],
        "brightness": torch.log(view.mean(1, keepdim=True) + BLACK),
        "denoise_amount": controls.denoise * amplified.maximum(is_noisy),
        "gain": gain.clamp(min=1.0),
    }
    parameters = _pack_parameters(values, view).expand(-1, -1, VIEW, VIEW)
    return torch.cat([*(maps[name] for name in MAPS), parameters], 1)


def detect_grey(preview: Tensor, patches: Tensor) -> Tensor:
    """Return 1 if the three channels are equal, and else 0."""
    first, second = ((part - part[:, :1]).abs().max() for part in (preview, patches))
    return (first + second < 1e-6).float()


def _pack_parameters(values: dict[str, Tensor], like: Tensor) -> Tensor:
    vectors = [values.get(name, like.new_zeros(())).flatten() for name in PARAMETERS]
    return torch.cat(vectors).view(1, -1, 1, 1)


def _double_size(maps: Tensor) -> Tensor:
    return functional.interpolate(maps, scale_factor=2.0, mode="bilinear")


def _run_tone(tone: Tone, view: Tensor) -> tuple[Tensor, Tensor]:
    # The mean with the mirror image is steadier, and treats the two alike.
    fields, matrices, _ = tone(torch.cat([view, view.flip(3)]))
    return (fields[:1] + fields[1:].flip(3)) / 2, matrices.mean(0).flatten()


def _detect_colour(view: Tensor, black: Tensor) -> Tensor:
    """Return near 0 if `view` has no colour above its `black` level, and so no cast to correct."""
    signal = (view - black.view(1, 3, 1, 1)).relu()
    saturation = (signal - signal.mean(1, keepdim=True)).abs().mean() / (signal.mean() + 1e-4)
    return smoothstep(saturation, 0.01, 0.05)


def _apply_controls(
    curve: Curve, exposure: Tensor, controls: Controls[Tensor]
) -> tuple[Curve, Tensor]:
    """Scale all log gains by the strength. The excess of one goes to the next broader one."""
    total = controls.strength * (curve.shadows + curve.midtones)
    shadows = (controls.strength * curve.shadows).clamp(max=_MAX_CURVE_LOG_GAIN)
    midtones = (total - shadows).clamp(max=_MAX_CURVE_LOG_GAIN)
    remainder = functional.pad((total - shadows - midtones)[None], (1, 0)).view(1, 2, 1, 1)
    shadows = torch.where(controls.shadows > UNSET, controls.shadows * _MAX_CURVE_LOG_GAIN, shadows)
    return Curve(midtones, shadows, curve.midtone_range), controls.strength * exposure + remainder


def _choose_cast(
    thumbnail: Tensor, histogram: Histogram, under_exposed: Tensor, controls: Controls[Tensor]
) -> Tensor:
    cast: Tensor = estimate_cast(thumbnail[0].unbind(), torch)
    # In the darkest photos, a cast cannot be told from a black level that clips the blue.
    is_reliable = smoothstep(average_band(histogram.luma, KEY), 10 / 255, 28 / 255)
    default = _MAX_DEFAULT_BALANCE * smoothstep(cast[0] - cast[2], *_WARM_CASTS) * is_reliable
    default = default * under_exposed * controls.strength.clamp(max=1.0)
    return cast * torch.where(controls.white_balance > UNSET, controls.white_balance, default)


def _close_seam(fields: Tensor, preview: Tensor) -> Tensor:
    """Make the first and last column of `fields` equal if the image continues across them.

    That is so in a 360° panorama, with or without its metadata.
    """
    columns = torch.cat([preview[..., -3:], preview[..., :3]], 3)
    steps = (columns[..., 1:] - columns[..., :-1]).abs().mean((0, 1, 2))
    is_continuous = smoothstep(steps[2] / (steps[:2].sum() + steps[3:].sum() + 1e-4), 1.0, 0.6)
    positions = torch.linspace(0, 1, VIEW, device=fields.device)
    weights = smoothstep(positions, 0.2, 0) - smoothstep(positions, 0.8, 1)
    return fields + is_continuous * weights * (fields[..., -1:] - fields[..., :1]) / 2


def _compute_log_average(image: Tensor) -> Tensor:
    """Return the mean linear luminance in EV. Half an 8-bit level is added, so black is finite."""
    return torch.log2(luma(decode_srgb(image)) + 1.5e-4).mean()
