"""Re-parameterisable blocks: several training branches that merge into one 3×3 convolution."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

Topology = Literal["diverse", "asymmetric", "triple", "plain"]
Affine = tuple[Tensor, Tensor]
"""A kernel and its bias."""

CHANNELS = 3


class Normalised(nn.Module):
    """An unpadded convolution or a 3×3 mean filter, followed by batch normalisation."""

    kernel: Tensor

    def __init__(self, rows: int, columns: int, *, mean: bool = False) -> None:
        super().__init__()
        if mean:
            self.register_buffer(
                "kernel", _make_identity_kernel().repeat(1, 1, rows, columns) / (rows * columns)
            )
        else:
            self.kernel = nn.Conv2d(CHANNELS, CHANNELS, (rows, columns)).weight
        self.norm = nn.BatchNorm2d(CHANNELS)

    def forward(self, features: Tensor) -> Tensor:
        result: Tensor = self.norm(functional.conv2d(features, self.kernel))
        return result

    def fold_batch_norm(self) -> Affine:
        norm = self.norm
        assert norm.running_var is not None and norm.running_mean is not None
        gain = norm.weight / (norm.running_var + norm.eps).sqrt()
        return self.kernel * gain.view(-1, 1, 1, 1), norm.bias - gain * norm.running_mean


class Single(Normalised):
    """A branch of one layer."""

    def forward(self, features: Tensor) -> Tensor:
        rows, columns = (length // 2 for length in self.kernel.shape[2:])
        return super().forward(functional.pad(features, (columns, columns, rows, rows)))

    def merge_layers(self) -> Affine:
        kernel, bias = self.fold_batch_norm()
        rows, columns = (1 - length // 2 for length in kernel.shape[2:])
        return functional.pad(kernel, (columns, columns, rows, rows)), bias


class Chain(nn.Module):
    """A branch of a 1×1 layer followed by a 3×3 layer."""

    def __init__(self, *, mean: bool) -> None:
        super().__init__()
        self.first, self.second = Normalised(1, 1), Normalised(3, 3, mean=mean)
        if not mean:
            self.first.kernel = nn.Parameter(_make_identity_kernel())

    def forward(self, features: Tensor) -> Tensor:
        # Pad with the first layer's output for zero input, or the merged border would differ.
        border = self.first.fold_batch_norm()[1].detach().view(1, -1, 1, 1)
        padded = functional.pad(self.first(features) - border, (1, 1, 1, 1)) + border
        result: Tensor = self.second(padded)
        return result

    def merge_layers(self) -> Affine:
        (inner, inner_bias), (outer, outer_bias) = (
            self.first.fold_batch_norm(),
            self.second.fold_batch_norm(),
        )
        kernel = torch.einsum("omuv,mi->oiuv", outer, inner[..., 0, 0])
        return kernel, outer_bias + torch.einsum("omuv,m->o", outer, inner_bias)


class Branches(nn.Module):
    """The sum of the branches of a topology."""

    def __init__(self, topology: Topology) -> None:
        super().__init__()
        others: list[Single | Chain]
        if topology == "diverse":
            others = [Single(1, 1), Chain(mean=False), Chain(mean=True)]
        elif topology == "asymmetric":
            others = [Single(1, 3), Single(3, 1)]
        else:
            others = [Single(3, 3), Single(3, 3)]
        self.members = [Single(3, 3), *others]
        self.branches = nn.ModuleList(self.members)

    def forward(self, features: Tensor) -> Tensor:
        return torch.stack([branch(features) for branch in self.members]).sum(0)

    @torch.no_grad()
    def merge_layers(self) -> nn.Conv2d:
        kernels, biases = zip(*(branch.merge_layers() for branch in self.members), strict=True)
        convolution = build_plain_conv()
        convolution.weight = nn.Parameter(torch.stack(kernels).sum(0))
        convolution.bias = nn.Parameter(torch.stack(biases).sum(0))
        return convolution


def build_plain_conv() -> nn.Conv2d:
    return nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1)


def _make_identity_kernel() -> Tensor:
    return torch.eye(CHANNELS).view(CHANNELS, CHANNELS, 1, 1)
