"""Scale default filter sizes with the image, so that results do not depend on resolution."""

from lle_cli.api import Floats, Frame

_REFERENCE_SIZE = 1000
"""The papers' pixel sizes were chosen for images whose longer side is at most about this."""
_MAX_EXACT_PIXEL_COUNT = 1_000_000


def is_large(plane: Floats) -> bool:
    """Return whether `plane` has too many pixels for a full-resolution solve by default."""
    return plane.size > _MAX_EXACT_PIXEL_COUNT


def compute_size_factor(image: Floats | Frame) -> float:
    """Return the longer side of `image` divided by `_REFERENCE_SIZE`, and at least 1."""
    return max(*image.shape[:2], _REFERENCE_SIZE) / _REFERENCE_SIZE
