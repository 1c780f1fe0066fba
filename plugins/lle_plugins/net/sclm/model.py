"""SCLM: one convolution and three scalars, reconstructed from the text of its paper."""

import copy
from typing import Annotated, Any, Literal, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from lle_cli.api import Option
from lle_cli.networks.module import Data, Input, Net, Recipe, Tensors
from lle_plugins.net.sclm import NETWORK
from lle_plugins.net.sclm.branches import Branches, Topology, build_plain_conv
from lle_plugins.nn import pixels


class Sclm(Net):
    recipe = Recipe(steps=800, rate=3e-2)
    parts = {"forward": (Input(3), Input(3, side=1)), "light": (Input(3),)}

    def __init__(
        self,
        *,
        topology: Topology = "diverse",
        activation: Literal["residual", "sigmoid", "clamp"] = "residual",
        adaptation: Literal["median", "min-max", "sigmoid", "none"] = "median",
        pool: Annotated[int, Option(at_least=0, at_most=NETWORK.tiling.halo)] = 1,
        luma: Literal["full", "video"] = "full",
    ) -> None:
        """A global illumination estimate, followed by a local gain.

        Parameters
        ----------
        topology
            Branch structure of the convolution in training. The branches are merged when saved.
        activation
            Activation that gives the illumination: a sigmoid plus the input, a sigmoid, or a clamp.
        adaptation
            Normalisation of luma to 0..1 for the local gain: half its difference from the median,
            min-max scaling, or a sigmoid of that difference. none disables the local gain.
        pool
            Radius of the max pooling that prevents small dark details from being brightened.
        luma
            Luma range: full is 0 to 255, and video is 16 to 235.
        """
        super().__init__()
        self.conv = build_plain_conv() if topology == "plain" else Branches(topology)
        self.curve = nn.Parameter(torch.tensor([0.6, -1.3, 1.5]))
        self.activation, self.adaptation, self.pool = activation, adaptation, pool
        self.luma_range = 1 if luma == "full" else 219 / 255

    @classmethod
    def recognise(cls, tensors: Tensors) -> dict[str, Any]:
        return {"topology": "plain"}

    def deployed(self) -> Self:
        net = copy.deepcopy(self)
        if isinstance(net.conv, Branches):
            net.conv = net.conv.merge_layers()
        return net

    def light(self, image: Tensor) -> Tensor:
        light: Tensor = self.conv(image)
        if self.activation != "clamp":
            light = light.sigmoid()
        if self.activation == "residual":
            light = light + image
        return light.clamp(1e-4, 1.0)

    def forward(self, image: Tensor, levels: Tensor) -> Tensor:
        """Enhance `image`. `levels` holds the full image's minimum, median and maximum luma."""
        result = (image / self.light(image)).clamp(0, 1)
        if self.adaptation == "none":
            return result
        # Every normalisation is monotonic in luma, so separable max pooling can be applied first.
        kernel_size = 2 * self.pool + 1
        local_max = functional.max_pool2d(pixels.luma(image), (kernel_size, 1), 1, (self.pool, 0))
        local_max = functional.max_pool2d(local_max, (1, kernel_size), 1, (0, self.pool))
        minimum, median, maximum = levels.chunk(3, 1)
        if self.adaptation == "min-max":
            level = (local_max - minimum) / (maximum - minimum + 1e-4)
        elif self.adaptation == "sigmoid":
            level = ((local_max - median) * self.luma_range).sigmoid()
        else:
            level = (local_max - median) * (self.luma_range / 2) + 0.5
        alpha, beta, gamma = self.curve
        return torch.clamp(result * ((alpha * level + beta) * level + gamma), 0, 1)

    def loss(self, data: Data) -> Tensor:
        low, high = data.views(16, 48)
        levels = pixels.luma(low).flatten(1).float().quantile(low.new_tensor([0, 0.5, 1]), 1)
        return functional.l1_loss(self(low, levels.T[..., None, None]), high)
