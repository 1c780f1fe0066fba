"""The trained classifier that tells the lighting of a scene from its thumbnail."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lle_plugins.enhance.model.backbone import MIDDLE_CHANNELS, OUTPUT_CHANNELS, Backbone
from lle_plugins.enhance.model.gain import compute_log_brightness
from lle_plugins.enhance.model.tone import compute_histogram
from lle_plugins.enhance.network import SCENES
from lle_plugins.nn.pixels import luma

INPUT_SIZE = 128
_BIN_COUNT, _GRID_SIZE = 24, 4
_QUANTILES = 0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99, 0.998


class SceneClassifier(nn.Module):
    """The backbone sees an exposure-normalised copy; the true levels enter as statistics."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = Backbone()
        feature_count = OUTPUT_CHANNELS + 4 * MIDDLE_CHANNELS
        self.semantic = nn.Sequential(
            nn.LayerNorm(feature_count), nn.Dropout(0.4), nn.Linear(feature_count, 64), nn.SiLU()
        )
        statistic_count = _BIN_COUNT + len(_QUANTILES) + 2 * _GRID_SIZE**2 + 6
        self.body = nn.Sequential(
            nn.Linear(64 + statistic_count, 128), nn.SiLU(), nn.Linear(128, 64), nn.SiLU()
        )
        self.head = nn.Linear(64, len(SCENES))
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def forward(self, thumbnail: Tensor) -> Tensor:
        """Return the logits of `SCENES` for square thumbnails of `INPUT_SIZE`."""
        mean = thumbnail.mean((1, 2, 3), keepdim=True)
        middle, output = self.backbone(4.4 * thumbnail / (thumbnail + mean + 0.02) - 2)
        quadrants = functional.avg_pool2d(middle, middle.shape[2] // 2).flatten(1)
        semantic = self.semantic(torch.cat([output.mean((2, 3)), quadrants / 4], 1))
        statistics = _compute_statistics(functional.avg_pool2d(thumbnail, 2))
        logits: Tensor = self.head(self.body(torch.cat([semantic, statistics], 1)))
        return logits.float()


def _compute_statistics(view: Tensor) -> Tensor:
    brightness = compute_log_brightness(view)
    cell_size = view.shape[2] // _GRID_SIZE
    cells = [pool(brightness, cell_size) for pool in (functional.avg_pool2d, functional.max_pool2d)]
    ranked = luma(view).flatten(1).sort().values
    quantiles = ranked[:, [int(quantile * ranked.shape[1]) for quantile in _QUANTILES]]
    colour = torch.log(view.mean((2, 3)) + 0.005)
    statistics = (
        3 * (compute_histogram(brightness, _BIN_COUNT) + 1e-4).sqrt(),
        4 * quantiles.sqrt() - 2,
        torch.cat(cells, 1).flatten(1) / 2 + 1,
        colour / 2 + 1,
        3 * (colour - colour.mean(1, keepdim=True)),
    )
    return torch.cat(statistics, 1)
