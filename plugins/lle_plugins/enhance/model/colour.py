"""Colour corrections after a gain: black stays black and neutral, and grey stays grey."""

import torch
from torch import Tensor

from lle_plugins.nn.pixels import smoothstep

DEEP_SHADOW = 0.09


def adjust_colour(
    image: Tensor, gain: Tensor, colour: Tensor, deep_shadow: Tensor | float = DEEP_SHADOW
) -> Tensor:
    """Apply the 3×3 change `colour` to `image`, in proportion to the `gain` of each pixel.

    Brightness stays. Levels under `deep_shadow` are desaturated: their colour is mostly noise.
    """
    matrix, grey = colour.view(-1, 3, 3), _average_channels(image)
    matrix = matrix - matrix.mean(1, keepdim=True)
    fraction = 1 - 1 / gain
    faded = 0.8 * fraction * torch.exp(grey * grey * (-1 / deep_shadow**2))
    change = (matrix @ image.flatten(2)).view_as(image)
    return image + (fraction - faded) * change - faded * (image - grey)


def keep_black(amplified: Tensor, gain: Tensor, black: Tensor) -> Tensor:
    """Return `amplified` with `gain` undone for input levels under each channel's `black`."""
    grey = _average_channels(amplified)
    ratio = grey / (gain * (black.mean(1, keepdim=True) + 1e-5))
    square = ratio * ratio
    under = ratio / (1 + square * square).sqrt().sqrt()  # The ratio, with a soft limit at 1.
    return (amplified - (gain - 1) * under * black * (1 - amplified * amplified)).relu()


def detect_skin_colour(image: Tensor) -> Tensor:
    """Return near 1 for pixels whose hue and saturation are those of skin, of any brightness."""
    red, green, blue = (image + 0.02).chunk(3, 1)
    has_red = smoothstep(red / green, 1.08, 1.2) * smoothstep(red / green, 2, 1.6)
    return has_red * smoothstep(green / blue, 0.95, 1.05) * smoothstep(green / blue, 1.8, 1.4)


def _average_channels(image: Tensor) -> Tensor:
    red, green, blue = image.chunk(3, 1)  # ONNX Runtime's own mean is three times as slow.
    return (red + green + blue) * (1 / 3)
