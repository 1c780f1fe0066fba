"""Zero-DCE++, with the tensor names of the authors' checkpoint."""

from collections import OrderedDict
from typing import Any

from torch import Tensor, nn

from lle_cli.networks.module import Input, Tensors
from lle_plugins.net.zero_dce.model import ZeroDce


class ZeroDcePlusPlus(ZeroDce):
    """Zero-DCE with depthwise separable convolutions, and one curve for all iterations."""

    recipe = ZeroDce.recipe._replace(steps=600, rate=5e-3)
    parts = {"curves": (Input(3),), "bend": (Input(3), Input(3))}
    maps = 3
    smoothness = 1600 / 8

    @staticmethod
    def build_layer(input_channels: int, output_channels: int) -> nn.Module:
        return nn.Sequential(
            OrderedDict(
                depth_conv=nn.Conv2d(
                    input_channels, input_channels, 3, padding=1, groups=input_channels
                ),
                point_conv=nn.Conv2d(input_channels, output_channels, 1),
            )
        )

    @classmethod
    def recognise(cls, tensors: Tensors) -> dict[str, Any]:
        return {"width": len(tensors["e_conv1.point_conv.weight"])}

    def compute_colour_loss(self, result: Tensor, curves: Tensor) -> Tensor:
        """Penalise variance between the three `curves`. The grey-world loss turns skies purple."""
        return 20 * curves.var(1).mean()
