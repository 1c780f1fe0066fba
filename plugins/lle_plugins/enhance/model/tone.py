"""The learned exposure and colour of an under-exposed photo, from its thumbnail."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from lle_plugins.enhance.model.gain import BLACK, compute_log_brightness, fit_field
from lle_plugins.enhance.model.windows import apply_separable
from lle_plugins.enhance.network import VIEW

_KNOT_COUNT = 8
_BIN_COUNT = 24


class Exposure(NamedTuple):
    field: Tensor
    """For each pixel of the view, the log gain as a slope and an offset on log brightness."""
    colour: Tensor
    """A 3×3 change of colour, as nine channels."""
    need: Tensor
    """The log odds that the image is too dark."""


def _compute_bin_weights(position: Tensor, count: int) -> Tensor:
    """Return the linear interpolation weights of `position` in 0..1 over `count` channels."""
    centres = torch.arange(count, device=position.device).view(1, -1, 1, 1)
    return (position.clamp(0, 1) * (count - 1) - centres).abs_().neg_().add_(1).relu_()


def compute_histogram(guide: Tensor, bin_count: int) -> Tensor:
    """Return the fraction of the log brightness `guide` in each bin, as N × `bin_count`."""
    return _compute_bin_weights(_normalise_guide(guide[..., ::2, ::2]), bin_count).mean((2, 3))


def _normalise_guide(guide: Tensor) -> Tensor:
    """Map log brightness to 0 at black and 1 at white."""
    return 1 + guide / 3.92


def _enlarge_to_view(maps: Tensor) -> Tensor:
    positions = torch.linspace(0, 1, VIEW, device=maps.device).view(1, 1, 1, -1)
    return apply_separable(maps, _compute_bin_weights(positions, maps.shape[2])[0, :, 0].T)


def _make_conv_layer(inputs: int, outputs: int, stride: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), nn.SiLU())


class Tone(nn.Module):
    """Predicts a tone curve for each region of the image, and turns it into an edge-aware gain."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.near = nn.Sequential(
            _make_conv_layer(6, width, 2),
            _make_conv_layer(width, 2 * width, 2),
            _make_conv_layer(2 * width, 2 * width, 2),
        )
        self.far = nn.Sequential(
            _make_conv_layer(2 * width, 4 * width, 2), _make_conv_layer(4 * width, 4 * width, 1)
        )
        self.scene = nn.Sequential(
            nn.Linear(8 * width + _BIN_COUNT + 6, 8 * width),
            nn.SiLU(),
            nn.Linear(8 * width, 8 * width),
            nn.SiLU(),
        )
        self.hint = nn.Linear(8 * width, 2 * width)
        self.local = _make_conv_layer(2 * width, 2 * width, 1)
        self.heads = nn.ModuleDict(
            {
                "whole": nn.Linear(8 * width, _KNOT_COUNT + 12),
                "local": nn.Conv2d(2 * width, _KNOT_COUNT, 1),
            }
        )
        for parameter in self.heads.parameters():
            nn.init.zeros_(parameter)

    def forward(self, view: Tensor) -> Exposure:
        view = view.clamp(0, 1)
        guide = compute_log_brightness(view)
        mean = view.mean((1, 2, 3), keepdim=True) + 0.005
        # The heads predict a correction to the gain that brings the mean to mid-grey.
        plain = torch.log(0.45 / mean).relu()
        inputs = torch.cat([torch.log(view + BLACK) / 2 + 1, 4 * view / (view + mean) - 2], 1)
        near = self.near(inputs)
        far = self.far(near)
        summary = [
            far.mean((2, 3)),
            far.amax((2, 3)),
            3 * (compute_histogram(guide, _BIN_COUNT) + 1e-4).sqrt(),
            inputs.mean((2, 3)),
        ]
        scene = self.scene(torch.cat(summary, 1))
        whole = self.heads["whole"](scene).float()[..., None, None]
        curve, colour, level, contrast, need = whole.split([_KNOT_COUNT, 9, 1, 1, 1], 1)
        local = self.heads["local"](self.local(near + self.hint(scene)[..., None, None])).float()
        curves = _enlarge_to_view(curve + local / 2)
        knot_weights = _compute_bin_weights(_normalise_guide(guide), _KNOT_COUNT)
        log_gain = (curves * knot_weights).sum(1, keepdim=True) + level + plain + 0.2
        field = fit_field(guide, log_gain, sigma=0.85, flat_slope=contrast / 2)
        # The amount reaches 0, so that a well-exposed photo comes back exactly.
        amount = (2 * torch.sigmoid(need.detach()) - 0.6).clamp(0, 1)
        return Exposure(field * amount, colour / 4, need)
