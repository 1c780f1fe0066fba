"""Apply the tone of a plan to an image, which is a half-size tile or the view."""

import torch
from torch import Tensor

from lle_plugins.blocks.cast import remove_cast
from lle_plugins.enhance.model.colour import adjust_colour, keep_black
from lle_plugins.enhance.model.curve import Curve
from lle_plugins.enhance.model.gain import (
    compute_base_layer,
    compute_log_brightness,
    compute_log_gain,
    limit_gain,
    remove_texture,
)
from lle_plugins.enhance.state import PARAMETERS
from lle_plugins.nn.pixels import amplify


def apply_tone(image: Tensor, fields: Tensor, parameters: Tensor) -> Tensor:
    """Return the result and its gain. `fields` are the plan's `exposure` and `surfaces`."""
    ceiling, max_gain, curve, black, deep_shadow, colour = (
        parameters[:, PARAMETERS[name]]
        for name in ("ceiling", "max_gain", "curve", "black", "deep_shadow", "colour")
    )
    exposure, surfaces = fields.chunk(2, 1)
    guide = remove_texture(compute_log_brightness(image))
    base = compute_base_layer(guide, surfaces)
    gain = limit_gain(compute_log_gain(guide, exposure).exp(), base, ceiling, max_gain)
    gain = gain * Curve(*curve.chunk(3, 1)).compute_gain(base * gain)
    result = adjust_colour(keep_black(amplify(image, gain), gain, black), gain, colour, deep_shadow)
    return torch.cat([result.clamp(0.0, 1.0), gain], 1)


def adjust_result(maps: Tensor, parameters: Tensor) -> Tensor:
    """Return the `maps` of `apply_tone` with the cast removed, exposure added, and grey kept."""
    cast, stops, is_grey = (
        parameters[:, PARAMETERS[name]] for name in ("cast", "exposure_stops", "is_grey")
    )
    result, gain = maps.split_with_sizes([3, 1], 1)
    result = torch.cat(remove_cast(result.chunk(3, 1), cast.flatten(), torch), 1).clamp(0.0, 1.0)
    # Added light has a shoulder, so that it clips nothing; removed light darkens white too.
    factor = torch.exp2(stops)
    linear = amplify(decode_srgb(result), factor.clamp(min=1.0)) * factor.clamp(max=1.0)
    power = linear.clamp(min=0.0031308) ** (1 / 2.4)  # Its gradient would be NaN at 0.
    result = torch.where(linear < 0.0031308, 12.92 * linear, 1.055 * power - 0.055)
    result = torch.where(is_grey > 0, result[:, 1:2], result)
    return torch.cat([result, gain * torch.exp2(stops / 2.2)], 1)


def decode_srgb(image: Tensor) -> Tensor:
    return torch.where(image < 0.04045, image / 12.92, ((image + 0.055) / 1.055) ** 2.4)
