"""The two untrained networks of RetinexDIP, and their optimisation on one image."""

import math
import operator
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor

import torch
from torch import Tensor, nn
from torch.nn import functional

from lle_cli.api import Floats, track_progress
from lle_cli.tiles import thread_count

_REFLECTANCE_WIDTHS, _ILLUMINATION_WIDTHS = (8, 16, 32, 64, 128), (8, 16, 32, 64)
_NOISE_AMPLITUDE, _JITTER_SIGMA = 0.005, 1e-4
_LEARNING_RATE = 0.01


class _Level(nn.Module):
    """One resolution of an encoder-decoder without skip connections, and all coarser ones."""

    def __init__(self, input_width: int, widths: Sequence[int]) -> None:
        super().__init__()
        width, *coarser_widths = widths
        decoder_width = coarser_widths[0] if coarser_widths else width
        self.encoder = nn.Sequential(
            nn.Conv2d(input_width, width, 3, padding=1),
            nn.AvgPool2d(2, ceil_mode=True),
            *_create_activation(width),
            *_create_layer(width, width, 3),
        )
        self.coarser = _Level(width, coarser_widths) if coarser_widths else nn.Identity()
        self.decoder = nn.Sequential(
            nn.BatchNorm2d(decoder_width, track_running_stats=False),
            *_create_layer(decoder_width, width, 3),
            *_create_layer(width, width, 1),
        )

    def forward(self, features: Tensor) -> Tensor:
        coarse = self.coarser(self.encoder(features))
        size = features.shape[2:]
        upsampled = functional.interpolate(coarse, size, mode="bilinear", align_corners=True)
        decoded: Tensor = self.decoder(upsampled)
        return decoded


def _create_layer(input_width: int, width: int, kernel_size: int) -> list[nn.Module]:
    convolution = nn.Conv2d(input_width, width, kernel_size, padding=kernel_size // 2)
    return [convolution, *_create_activation(width)]


def _create_activation(width: int) -> list[nn.Module]:
    return [nn.BatchNorm2d(width, track_running_stats=False), nn.LeakyReLU(0.2, inplace=True)]


def create_network(widths: Sequence[int], generator: torch.Generator) -> nn.Module:
    """Return a network from noise to an RGB image, with weights drawn from `generator`."""
    network = nn.Sequential(_Level(3, widths), nn.Conv2d(widths[0], 3, 1), nn.Sigmoid())
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d) and layer.bias is not None:
            fan_out = layer.out_channels * math.prod(layer.kernel_size)
            nn.init.normal_(layer.weight, std=0.5 * math.sqrt(2 / fan_out), generator=generator)
            nn.init.zeros_(layer.bias)
    return network


def compute_loss(image: Tensor, reflectance: Tensor, light: Tensor) -> Tensor:
    """Return the reconstruction, illumination consistency and two smoothness losses, weighted."""
    initial_light = image.amax(1, keepdim=True).clamp(min=1 / 255).expand_as(light)
    loss = functional.mse_loss(light * reflectance, image)
    loss = loss + functional.smooth_l1_loss(light, initial_light)
    for axis in (2, 3):
        light_edges, reflectance_edges = (
            maps.diff(dim=axis).abs() for maps in (light, reflectance)
        )
        loss = loss + 0.5 * (light_edges * torch.exp(-reflectance_edges)).mean()
        loss = loss + 1e-4 * reflectance_edges.mean()
    return loss


class Decomposition:
    """The reflectance and illumination networks of the square RGB `image`, and their optimiser."""

    def __init__(self, image: Floats, seed: int) -> None:
        self._image = torch.tensor(image[None]).permute(0, 3, 1, 2)
        self._generator = torch.Generator().manual_seed(seed)
        with torch.random.fork_rng(devices=[]):  # Default initialisation uses the global generator.
            self.networks = nn.ModuleList(
                create_network(widths, self._generator)
                for widths in (_REFLECTANCE_WIDTHS, _ILLUMINATION_WIDTHS)
            )
        self._inputs = [
            torch.empty_like(self._image).uniform_(
                -_NOISE_AMPLITUDE, _NOISE_AMPLITUDE, generator=self._generator
            )
            for _ in self.networks
        ]
        self._optimiser = torch.optim.Adam(self.networks.parameters(), _LEARNING_RATE, fused=True)

    def run_iteration(self, pool: Executor) -> Floats:
        """Update both networks, and return the illumination from before the update.

        The networks are independent apart from the loss, so each runs on a thread of `pool`.
        """
        inputs = [
            noise + torch.empty_like(noise).normal_(std=_JITTER_SIGMA, generator=self._generator)
            for noise in self._inputs
        ]
        outputs = list(pool.map(operator.call, self.networks, inputs))
        gradients = torch.autograd.grad(compute_loss(self._image, *outputs), outputs)
        self._optimiser.zero_grad()
        list(pool.map(torch.autograd.backward, outputs, gradients))
        self._optimiser.step()
        light: Floats = outputs[1].detach()[0].permute(1, 2, 0).contiguous().numpy()
        return light


def fit_illumination(image: Floats, rounds: int, seed: int) -> Floats:
    """Return the RGB illumination of the square RGB `image` after `rounds` iterations."""
    previous_thread_count = torch.get_num_threads()
    # Parallel reductions round differently for each thread count, and the fit amplifies that.
    # OpenMP's setting is local to each thread.
    torch.set_num_threads(1)
    pool = ThreadPoolExecutor(min(thread_count(), 2), initializer=lambda: torch.set_num_threads(1))
    try:
        with pool, torch.inference_mode(False), torch.enable_grad():
            decomposition = Decomposition(image, seed)
            for _ in track_progress(range(rounds), "retinex dip"):
                light = decomposition.run_iteration(pool)
    finally:
        torch.set_num_threads(previous_thread_count)
    return light
