"""RetinexNet, in the layout of its authors' TensorFlow code or of the PyTorch port."""

from typing import Annotated, Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from lle_cli.api import DataError, Option
from lle_cli.networks.module import Data, Input, Net, Recipe, Tensors
from lle_plugins.nn.muon import muon_and_adam
from lle_plugins.nn.pixels import luma

_DECOMPOSITION_PROGRESS = 0.35

_LAYERS = [
    # Each layer's name in this module, in the authors' code and in the PyTorch port.
    ("decom.0", "DecomNet/shallow_feature_extraction", "net1_conv0"),
    *(
        (f"decom.{2 * n + 1}", f"DecomNet/activated_layer_{n}", f"net1_convs.{2 * n}")
        for n in range(5)
    ),
    ("decom.11", "DecomNet/recon_layer", "net1_recon"),
    ("stem", "RelightNet/conv2d", "net2_conv0_1"),
    *((f"down.{n}", f"RelightNet/conv2d_{n + 1}", f"net2_conv1_{n + 1}") for n in range(3)),
    *((f"up.{n}", f"RelightNet/conv2d_{n + 4}", f"net2_deconv1_{n + 1}") for n in range(3)),
    ("fusion", "RelightNet/conv2d_7", "net2_fusion"),
    ("head", "RelightNet/conv2d_8", "net2_output"),
]
_TENSOR_NAMES = {
    published_name: f"{module_name}.{kind}"
    for module_name, tensorflow_name, port_name in _LAYERS
    for kind, tensorflow_kind in (("weight", "kernel"), ("bias", "bias"))
    for published_name in (f"{tensorflow_name}/{tensorflow_kind}", f"{port_name}.{kind}")
}


class RetinexNet(Net):
    recipe = Recipe(steps=4000, rate=2e-3, clip=1)
    parts = {"forward": (Input(3),), "light": (Input(3),)}

    def __init__(
        self,
        *,
        width: Annotated[int, Option(at_least=1, at_most=256)] = 64,
        layout: Literal["authors", "port"] = "authors",
    ) -> None:
        """A decomposition network, and a network that adjusts the illumination.

        Parameters
        ----------
        width
            Channel count of each hidden layer.
        layout
            authors adds skip connections and pads with zeros; port concatenates them and replicates
            the border.
        """
        super().__init__()
        self.port = layout == "port"

        def build_conv(
            input_channels: int, output_channels: int, kernel_size: int = 3, stride: int = 1
        ) -> nn.Conv2d:
            if self.port:
                return nn.Conv2d(
                    input_channels,
                    output_channels,
                    kernel_size,
                    stride,
                    kernel_size // 2,
                    padding_mode="replicate",
                )
            return nn.Conv2d(
                input_channels,
                output_channels,
                kernel_size,
                stride,
                kernel_size // 2 if stride == 1 else 0,
            )

        hidden = [module for _ in range(5) for module in (build_conv(width, width), nn.ReLU())]
        self.decom = nn.Sequential(
            build_conv(4, width, 9), *hidden, build_conv(width, 4), nn.Sigmoid()
        )
        self.stem = build_conv(4, width)
        self.down = nn.ModuleList(build_conv(width, width, stride=2) for _ in range(3))
        self.up = nn.ModuleList(build_conv(width * (1 + self.port), width) for _ in range(3))
        self.fusion, self.head = nn.Conv2d(3 * width, width, 1), build_conv(width, 1)

    @classmethod
    def adapt(cls, tensors: Tensors) -> Tensors:
        return {_TENSOR_NAMES.get(name, name): tensor for name, tensor in tensors.items()}

    @classmethod
    def recognise(cls, tensors: Tensors) -> dict[str, Any]:
        if ("decom.0.weight" in tensors) != ("stem.weight" in tensors):
            raise DataError(
                "is half of RetinexNet; pass the directory that contains Decom and Relight"
            )
        width, input_channels = len(tensors["decom.0.weight"]), tensors["up.0.weight"].shape[1]
        return {"width": width, "layout": "authors" if input_channels == width else "port"}

    def decompose_image(self, image: Tensor) -> Tensor:
        """Return the reflectance of `image` in channels 0-2, and its illumination in channel 3."""
        decomposition: Tensor = self.decom(torch.cat([image.amax(1, keepdim=True), image], 1))
        return decomposition.float()

    def light(self, image: Tensor) -> Tensor:
        return self.decompose_image(image)[:, 3:]

    def adjust_illumination(self, decomposition: Tensor) -> Tensor:
        skips = [self.stem(decomposition)]
        for layer in self.down:
            # With a stride, TensorFlow pads an even length only at its end.
            padded = skips[-1] if self.port else functional.pad(skips[-1], (0, 1, 0, 1))
            skips.append(layer(padded).relu())
        # The fusion and head layers are linear, so they are folded and reduce each scale to the
        # head's nine taps before upsampling. The authors concatenate all channels at full size.
        head = self.head.weight.flatten(2)[0].T
        kernels = (head @ self.fusion.weight.flatten(1)).view(9, 3, -1, 1, 1)
        features, taps = skips.pop(), list[Tensor]()
        for scale, layer in enumerate(self.up):
            if self.port:
                features = layer(torch.cat([_upsample_twofold(features), skips.pop()], 1)).relu()
            else:
                features = layer(_upsample_twofold(features)).relu() + skips.pop()
            taps.append(functional.conv2d(features, kernels[:, scale]))
        fused = _upsample_twofold(_upsample_twofold(taps[0]) + taps[1]) + taps[2]
        assert self.fusion.bias is not None
        fused = fused + (head @ self.fusion.bias).view(9, 1, 1)
        padded = functional.pad(fused, (1,) * 4, "replicate" if self.port else "constant")
        tap_selector = torch.eye(9, device=fused.device).view(1, 9, 3, 3)
        return functional.conv2d(padded, tap_selector, self.head.bias)

    def forward(self, image: Tensor) -> Tensor:
        decomposition = self.decompose_image(image)
        return (decomposition[:, :3] * self.adjust_illumination(decomposition)).clamp(0, 1)

    def loss(self, data: Data) -> Tensor:
        low, high = data.crops(8, 48)
        if data.progress < _DECOMPOSITION_PROGRESS:
            return self._decomposition_loss(low, high)
        with torch.no_grad():
            decomposition = self.decompose_image(low)
        light, reflectance = self.adjust_illumination(decomposition), decomposition[:, :3]
        return functional.l1_loss(reflectance * light, high) + 3 * _compute_smoothness_loss(
            light, reflectance
        )

    def _decomposition_loss(self, low: Tensor, high: Tensor) -> Tensor:
        images = torch.cat([low, high])
        decomposition = self.decompose_image(images)
        reflectance, light = decomposition[:, :3], decomposition[:, 3:]
        swapped = reflectance.roll(len(low), 0)
        return (
            2 * functional.l1_loss(reflectance * light, images)
            + 0.002 * functional.l1_loss(swapped * light, images)
            + 0.2 * _compute_smoothness_loss(light, reflectance)
            + 0.01 * functional.l1_loss(reflectance, swapped)
        )

    def optimisers(self, rate: float) -> list[torch.optim.Optimizer]:
        return muon_and_adam(self, rate, exclude=("decom.11", "head"))


def _upsample_twofold(maps: Tensor) -> Tensor:
    return functional.interpolate(maps, scale_factor=2.0)


def _compute_smoothness_loss(light: Tensor, reflectance: Tensor) -> Tensor:
    """Return the total variation of `light`, weighted down at the edges of `reflectance`."""
    axis_losses = []
    for axis in (2, 3):
        edges = functional.avg_pool2d(luma(reflectance).diff(dim=axis).abs(), 3, 1, 1)
        axis_losses.append((light.float().diff(dim=axis).abs() * torch.exp(-10 * edges)).mean())
    return axis_losses[0] + axis_losses[1]
