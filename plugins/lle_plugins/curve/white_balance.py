"""The `lle curve white-balance` method."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from lle_cli.api import (
    Floats,
    Frame,
    Method,
    Option,
    Pointwise,
    State,
    analysed,
    hookimpl,
)
from lle_plugins.blocks.cast import THUMBNAIL_SIZE, estimate_cast, remove_cast


@dataclass(frozen=True)
class Cast(State):
    log_colour: Floats
    """For each channel, the logarithm of what it is divided by."""

    @property
    def is_identity(self) -> bool:
        return not self.log_colour.any()

    def summary(self) -> dict[str, float]:
        gains = np.exp(-self.log_colour).tolist()
        return dict(zip(("red_gain", "green_gain", "blue_gain"), gains, strict=True))


@analysed
def white_balance(
    image: Frame, *, strength: Annotated[float, Option("-s", at_least=0, at_most=1)] = 1.0
) -> Pointwise[Cast]:
    """Remove a colour cast, such as that of tungsten or sodium lamps.

    Parameters
    ----------
    image
        The photo. Each pixel keeps its brightness.
    strength
        The fraction of the cast to remove. About 0.5 keeps some of the light's warmth.

    Notes
    -----
    The cast is the mean of two estimates, shades of grey and grey edge, over what is not clipped.
    A picture that is mostly of one colour loses some of it.

    References
    ----------
    Finlayson and Trezzi, "Shades of Gray and Colour Constancy", CIC 2004.
    Van de Weijer, Gevers and Gijsenij, "Edge-Based Color Constancy", TIP 2007.
    """
    cast = np.zeros(3, np.float32)
    if image.ndim == 3 and strength:
        thumbnail = image.shrink(THUMBNAIL_SIZE, THUMBNAIL_SIZE).clip(0, 1)
        cast = strength * estimate_cast(np.unstack(thumbnail, axis=2), np)
    return Pointwise(_divide_by_cast, Cast(cast))


def _divide_by_cast(pixels: Floats, state: Cast) -> Floats:
    if pixels.ndim == 2:  # A grey image has a cast only from --tone-from.
        return pixels
    return np.dstack(remove_cast(np.unstack(pixels, axis=2), state.log_colour, np))


@hookimpl
def lle_method() -> Method:
    return Method(white_balance, api=1)
