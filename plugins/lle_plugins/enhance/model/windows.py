"""Local means of small images as matrix products, which train far faster than pooling."""

import torch
from torch import Tensor


def make_gaussian_weights(length: int, sigma: float, stride: int = 1, *, like: Tensor) -> Tensor:
    """Return a matrix whose rows take a Gaussian mean around every `stride`-th position."""
    positions = torch.arange(length, device=like.device)
    centres = positions[::stride, None] + (stride - 1) / 2
    return (((positions - centres) / sigma).square() / -2).softmax(1)


def apply_separable(maps: Tensor, weights: Tensor) -> Tensor:
    """Apply `weights` to both axes of the square `maps`."""
    with torch.autocast("cpu", enabled=False):  # Variances need more digits than bfloat16 has.
        return weights @ (maps.float() @ weights.T)
