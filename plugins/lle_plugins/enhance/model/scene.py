"""Weigh the kinds of scene, from the classifier, the camera's exposure and the guards.

Each weight is a continuous function of the picture, so that similar frames get similar tones.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from lle_plugins.enhance.model import guards
from lle_plugins.enhance.model.histogram import HIGHLIGHTS, Histogram, average_band
from lle_plugins.enhance.network import SCENES
from lle_plugins.enhance.state import UNSET, Controls
from lle_plugins.nn.pixels import linearstep

# Each decision fades in over a range of log odds, wide enough that 3% more light shows no jump.
_DAY_ODDS, _BACKLIT_ODDS = (-1.0, 2.0), (-3.0, 2.0)
"""Of a day against a night, and of backlight against under-exposure."""
_SHADOW_CHANGE_ODDS, _EXPOSURE_CHANGE_ODDS = (-1.3, 0.5), (-1.3, 2.7)
"""Of any other scene against a well-lit one. Opening shadows is a smaller change than exposure."""
_HIGHLIGHT_LEVELS = 0.5, 0.75
_NIGHT_EV, _DAY_EV, _MAX_EV_LOGIT = (6.0, 3.0), (8.0, 11.0), 6.0
"""Scene luminances over which the evidence for a night, and for a day, rises to that logit. Lit
rooms lie between the two. Night modes and editing bend the tags, so they never decide alone."""
_POSTERISED_LOGIT = 2.0
"""Favours a night's smaller gain where a larger one would show banding."""
_MAX_GAINS = 8.0, 28.0
"""Without and with dithering. Without it, a larger gain shows only level steps and codec blocks."""


class Scene(NamedTuple):
    weights: Tensor
    """For each of `SCENES`. They add up to 1."""
    noise_sigma: Tensor
    """Of the shadows."""
    posterised: Tensor
    """Near 1 if rounding or a codec has left most of the shadows without texture or noise."""
    signal: Tensor
    """Near 0 if a gain would reveal nothing, as with a lens cap."""
    max_gain: Tensor
    """The limit on the learned tone's gain."""


def weigh_scenes(
    logits: Tensor,
    histogram: Histogram,
    preview: Tensor,
    patches: Tensor,
    noise: Tensor,
    controls: Controls[Tensor],
) -> Scene:
    """`noise` holds the grey and the colour noise in the order of `histogram`."""
    noise_sigma = average_band(noise, (0, 0.4)).mean()
    posterised = guards.detect_posterisation(patches)
    signal = guards.detect_signal(preview, noise_sigma)

    night, backlit, under_exposed, well_lit = logits.unbind()
    day = logits[1:3].exp().sum().log()
    night_evidence = _compute_night_evidence(controls.camera_ev, histogram)
    night_evidence = night_evidence + _POSTERISED_LOGIT * posterised
    # The learned tone would turn noise into a grey picture.
    is_day = linearstep(day - night - night_evidence, *_DAY_ODDS) * signal
    # More exposure would burn large highlights, whatever the classifier says.
    has_highlights = linearstep(average_band(histogram.luma, HIGHLIGHTS), *_HIGHLIGHT_LEVELS)
    is_backlit = linearstep(backlit - under_exposed, *_BACKLIT_ODDS).maximum(has_highlights)
    is_portrait = guards.detect_lit_portrait(preview, average_band(histogram.colours, HIGHLIGHTS))
    change_odds = logits[:3].exp().sum().log() - well_lit
    weights = (1 - guards.detect_graphic(patches)) * torch.stack(
        [
            linearstep(change_odds, *_SHADOW_CHANGE_ODDS) * (1 - is_day),
            linearstep(change_odds, *_SHADOW_CHANGE_ODDS) * is_day * is_backlit * (1 - is_portrait),
            linearstep(change_odds, *_EXPOSURE_CHANGE_ODDS) * is_day * (1 - is_backlit),
        ]
    )
    weights = torch.cat([weights, 1 - weights.sum(0, keepdim=True)])
    max_gain = _MAX_GAINS[0] * (_MAX_GAINS[1] / _MAX_GAINS[0]) ** guards.detect_dithering(patches)

    is_forced = controls.scene_index > UNSET
    forced = (torch.arange(len(SCENES), device=logits.device) == controls.scene_index).float()
    signal = torch.where(is_forced, 1.0, signal * (1 - 0.55 * posterised))
    return Scene(torch.where(is_forced, forced, weights), noise_sigma, posterised, signal, max_gain)


def _compute_night_evidence(camera_ev: Tensor, histogram: Histogram) -> Tensor:
    """Return the logit that the scene's luminance adds to a night, or 0 without EXIF tags."""
    linear_luminance = average_band(histogram.luma, (0.68, 0.72)).clamp(min=0.004) ** 2.2
    scene_ev = camera_ev + torch.log2(linear_luminance / 0.18)
    evidence = linearstep(scene_ev, *_NIGHT_EV) - linearstep(scene_ev, *_DAY_EV)
    return _MAX_EV_LOGIT * evidence * (camera_ev > UNSET)
