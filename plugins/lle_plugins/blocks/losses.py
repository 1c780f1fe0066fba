"""Zero-DCE's four zero-reference losses, used both in training and as metrics.

They take N × channels × rows × columns batches, and use only operations common to NumPy and torch.
"""

from typing import Any

Batch = Any
"""A NumPy array or a torch tensor."""

EXPOSURE_REGION = 16
SPATIAL_REGION = 4


def compute_region_means(images: Batch, region_size: int) -> Batch:
    """Return the mean grey level of each complete `region_size` square: N × rows × columns."""
    count, _, height, width = images.shape
    rows, columns = height // region_size, width // region_size
    grey = images[..., : rows * region_size, : columns * region_size].mean(1)
    return (
        grey.reshape(count, rows, region_size, -1)
        .mean(2)
        .reshape(count, rows, columns, region_size)
        .mean(3)
    )


def compute_exposure_error(images: Batch, target: float) -> Batch:
    """Return each region's mean minus `target`. The paper's loss is L1, and its code's is L2."""
    return compute_region_means(images, EXPOSURE_REGION) - target


def compute_spatial_loss(images: Batch, originals: Batch) -> Batch:
    """Return the mean squared change in 4-neighbour region contrast, with zero padding."""
    difference = compute_region_means(images, SPATIAL_REGION) - compute_region_means(
        originals, SPATIAL_REGION
    )
    inner = (difference[:, 1:] - difference[:, :-1], difference[:, :, 1:] - difference[:, :, :-1])
    outer = (difference[:, 0], difference[:, -1], difference[:, :, 0], difference[:, :, -1])
    total = 2 * sum((d * d).sum() for d in inner) + sum((d * d).sum() for d in outer)
    return total / len(difference.reshape(-1))


def compute_colour_loss(images: Batch) -> Batch:
    """Return the colour constancy loss: the distance between the channel means of `images`."""
    red, green, blue = (images[:, channel].mean((1, 2)) for channel in range(3))
    # The constant keeps the gradient finite for a grey image.
    return (((red - green) ** 4 + (red - blue) ** 4 + (green - blue) ** 4 + 1e-20) ** 0.5).mean()


def compute_smoothness_loss(maps: Batch) -> Batch:
    """Return twice the mean squared gradient of `maps`, summed over directions and channels."""
    steps = (maps[:, :, 1:] - maps[:, :, :-1], maps[..., 1:] - maps[..., :-1])
    return 2 * maps.shape[1] * sum((step * step).mean() for step in steps)
