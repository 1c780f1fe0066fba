"""EnlightenGAN's training losses: two discriminators, and the features of VGG-16."""

from functools import cache

import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional

from lle_cli.api import DataError, UsageError
from lle_cli.errors import describe_missing_extra

BACKBONE = "timm/vgg16.tv_in1k"
_STACKS = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21, 24))
"""VGG-16's convolutions up to relu5_1, grouped by pooling. The authors omit the fourth pool."""
_PATCH_SIZE = 32


def _build_discriminator(width: int, downsamplings: int) -> nn.Sequential:
    layers, input_channels = nn.Sequential(), 3
    for index in range(downsamplings + 1):
        output_channels = width << min(index, 3)
        layers += nn.Sequential(
            nn.Conv2d(input_channels, output_channels, 4, 2 if index < downsamplings else 1, 2),
            nn.LeakyReLU(0.2),
        )
        input_channels = output_channels
    return layers.append(nn.Conv2d(input_channels, 1, 4, 1, 2))


class Discriminators(nn.Module):
    def __init__(self, width: int, preserve: float) -> None:
        super().__init__()
        self.whole, self.local = _build_discriminator(width, 5), _build_discriminator(width, 4)
        self.preserve = preserve

    def forward(self, result: Tensor, low: Tensor, well_lit: Tensor) -> Tensor:
        """Return the sum of the generator and discriminator losses, with separate gradients."""
        fake_patch, real_patch = _crop_random_patch(result), _crop_random_patch(well_lit)
        real, fake, generated = _compute_logits(self.whole, well_lit, result)
        loss = _compute_relativistic_loss(real, fake) + _compute_relativistic_loss(
            generated, real.detach()
        )
        real, fake, generated = _compute_logits(self.local, real_patch, fake_patch)
        loss += ((real - 1).square().mean() + fake.square().mean()) / 2
        loss += (generated - 1).square().mean()
        if self.preserve:
            # Use a quarter of the batch, because VGG-16 dominates the cost of a training step.
            sample_count = len(result) // 4
            feature_loss = functional.mse_loss(
                _extract_vgg_features(result[:sample_count]),
                _extract_vgg_features(low[:sample_count]),
            )
            loss += self.preserve * feature_loss
        return loss


def _crop_random_patch(images: Tensor) -> Tensor:
    top, left = torch.randint(images.shape[2] - _PATCH_SIZE + 1, (2,)).tolist()
    return images[..., top : top + _PATCH_SIZE, left : left + _PATCH_SIZE]


def _compute_logits(
    discriminator: nn.Module, real: Tensor, fake: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the discriminator's logits for `real` and `fake`, and the generator's for `fake`."""
    frozen = {name: parameter.detach() for name, parameter in discriminator.named_parameters()}
    real_logits, fake_logits = (
        discriminator(2 * torch.cat([real, fake.detach()]) - 1).float().chunk(2)
    )
    return real_logits, fake_logits, functional_call(discriminator, frozen, 2 * fake - 1).float()


def _compute_relativistic_loss(positive: Tensor, negative: Tensor) -> Tensor:
    return (
        (positive - negative.mean() - 1).square().mean()
        + (negative - positive.mean()).square().mean()
    ) / 2


def _extract_vgg_features(images: Tensor) -> Tensor:
    weights = _load_backbone(images.device)
    features = images / 0.225  # As in the authors' code, the mean is not subtracted.
    for index, stack in enumerate(_STACKS):
        features = functional.max_pool2d(features, 2) if index else features
        for layer in stack:
            features = functional.conv2d(features, *weights[layer], padding=1).relu()
    return functional.instance_norm(features.float())


@cache
def _load_backbone(device: torch.device) -> dict[int, tuple[Tensor, Tensor]]:
    try:
        from huggingface_hub import hf_hub_download
    except ImportError as error:
        raise UsageError(f"VGG-16 {describe_missing_extra('gan')}, or pass --preserve 0") from error
    try:
        path = hf_hub_download(BACKBONE, "model.safetensors")
    except OSError as error:
        raise DataError(f"cannot fetch {BACKBONE}: {error}") from error
    with safe_open(path, "pt", str(device)) as file:
        return {
            layer: (
                file.get_tensor(f"features.{layer}.weight").to(memory_format=torch.channels_last),
                file.get_tensor(f"features.{layer}.bias"),
            )
            for stack in _STACKS
            for layer in stack
        }
