"""LPIPS in torch: the features of VGG-16, compared tile by tile."""

from collections.abc import Iterator
from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from lle_cli.api import DataError, Floats
from lle_cli.colour import as_rgb
from lle_cli.networks.checkpoints import read_checkpoint
from lle_cli.tiles import Tile, even_tiles
from lle_plugins.nn.inference import as_tensor, configure_inference
from lle_weights import FOLDER

_STAGES = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))
"""The channel count and number of convolutions of each stage between poolings."""
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_STRIDE, _HALO = 16, 90
"""Stride and halo of the deepest features, with which tiled features equal untiled ones."""
TILE = 640


class Lpips:
    def __init__(self, vgg: Path, device: str) -> None:
        self.device, self.vgg = device, _load_vgg(vgg).to(device)
        layers = load_file(FOLDER / "lpips" / "vgg.safetensors", device)
        self.linear = [layers[f"lin{stage}"] for stage in range(len(_STAGES))]

    def compute_distance(self, image: Floats, reference: Floats) -> float:
        tiles = even_tiles(image.shape, TILE, _HALO, _STRIDE)
        with configure_inference():
            return sum(
                term for tile in tiles for term in self._compute_stage_terms(tile, image, reference)
            )

    def _compute_stage_terms(self, tile: Tile, image: Floats, reference: Floats) -> Iterator[float]:
        """Yield the contribution of the core of `tile` to each stage's mean distance."""
        image_features, reference_features = (
            self._extract_features(pixels[tile.padded]) for pixels in (image, reference)
        )
        for stage, (weights, a, b) in enumerate(
            zip(self.linear, image_features, reference_features, strict=True)
        ):
            core = tuple(slice(span.start >> stage, span.stop >> stage) for span in tile.crop)
            difference = _normalise_channels(a[core]).sub_(_normalise_channels(b[core])).square_()
            cell_count = (image.shape[0] >> stage) * (image.shape[1] >> stage)
            yield (difference @ weights).sum().item() / cell_count

    def _extract_features(self, pixels: Floats) -> Iterator[Tensor]:
        """Yield each stage's last feature map for `pixels`, as rows × columns × channels."""
        maps = as_tensor(as_rgb(pixels), self.device)
        mean, deviation = maps.new_tensor([_MEAN, _DEVIATION])[..., None, None]
        maps = (maps - mean) / deviation
        for layer in self.vgg:
            if isinstance(layer, nn.MaxPool2d):
                yield maps[0].permute(1, 2, 0)
            maps = layer(maps)
        yield maps[0].permute(1, 2, 0)


def _normalise_channels(features: Tensor) -> Tensor:
    return functional.normalize(features, dim=2, eps=1e-10)


def _load_vgg(path: Path) -> nn.Sequential:
    """Load VGG-16 from `path` up to its last pooling, indexed as in torchvision's `features`."""
    layers, input_channels = nn.Sequential(), 3
    for width, count in _STAGES:
        for _ in range(count):
            layers.extend(
                [nn.Conv2d(input_channels, width, 3, padding=1, device="meta"), nn.ReLU(True)]
            )
            input_channels = width
        layers.append(nn.MaxPool2d(2))
    del layers[-1]
    state_dict = read_checkpoint(path)
    try:
        tensors = {name: state_dict[f"features.{name}"].float() for name in layers.state_dict()}
        layers.load_state_dict(tensors, assign=True)
    except (KeyError, RuntimeError) as error:
        raise DataError(
            "is not torchvision's VGG-16; expected features.0 to features.28"
        ) from error
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise DataError("is damaged: its weights are not finite")
    return layers
