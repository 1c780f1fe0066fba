"""Load and run a checkpoint with the architecture that spandrel detects."""

from functools import cached_property
from pathlib import Path
from types import ModuleType

import numpy as np
import torch

from lle_cli.api import DataError, Floats
from lle_cli.errors import one_line
from lle_cli.networks.checkpoints import limit_parameter_count, read_checkpoint
from lle_plugins.nn.inference import as_tensor, configure_inference


def import_spandrel() -> ModuleType:
    """Import spandrel, even if torchvision cannot load its compiled operators.

    With a CPU build of torch, importing PyPI's torchvision fails on two operators. Spandrel uses
    none of its compiled code, so declaring them is sufficient.
    """
    try:
        import torchvision  # noqa: F401
    except RuntimeError:
        for name in ("nms", "qnms"):
            torch.library.define(f"torchvision::{name}", "(Tensor a, Tensor b, float c) -> Tensor")
    import spandrel

    module: ModuleType = spandrel
    return module


class Adapter:
    def __init__(self, path: Path, device: str) -> None:
        # Spandrel's own reader would load TorchScript, which executes code.
        state_dict, spandrel = read_checkpoint(path), import_spandrel()
        try:
            state_dict = spandrel.canonicalize_state_dict(state_dict)
            with limit_parameter_count(state_dict):
                model = spandrel.ModelLoader().load_from_state_dict(state_dict)
        except spandrel.UnsupportedModelError as error:
            raise DataError(
                f"spandrel {spandrel.__version__} does not recognise the architecture"
            ) from error
        except Exception as error:  # Each architecture's loader raises its own exception types.
            raise DataError(
                f"spandrel cannot load the checkpoint: {one_line(error)[:200]}"
            ) from error
        self.name, self.channels = model.architecture.name, model.input_channels
        if model.scale != 1:
            raise DataError(f"{self.name} has scale factor {model.scale}; expected 1")
        if model.purpose in ("FaceSR", "Inpainting"):
            raise DataError(
                f"{self.name} has purpose {model.purpose}; expected general image restoration"
            )
        if self.channels not in (1, 3) or model.output_channels != self.channels:
            raise DataError(
                f"{self.name} maps {self.channels} channels to {model.output_channels}; "
                "expected RGB to RGB, or grey to grey"
            )
        self.model, self.device = model.to(device).eval(), device

    @cached_property
    def has_global_context(self) -> bool:
        """Whether the output depends on distant pixels, as with attention or global pooling.

        This is measured, because spandrel's tiling metadata marks NAFNet, which pools, as tileable.
        """
        dark = (
            np.random.default_rng(0).uniform(0, 0.25, (32, 384, self.channels)).astype(np.float32)
        )
        bright = dark.copy()
        bright[:, 192:] += 0.7
        return bool(abs(self.apply(dark) - self.apply(bright))[:, :32].max() > 0.5 / 255)

    def apply(self, pixels: Floats) -> Floats:
        """Run on rows × columns × channels `pixels`. A grey model runs once per channel."""
        if pixels.shape[2] > self.channels:
            return np.dstack([self.apply(plane) for plane in np.dsplit(pixels, pixels.shape[2])])
        try:
            with configure_inference():
                result = self.model(as_tensor(pixels, self.device))
        except RuntimeError as error:
            size = "{1}×{0}".format(*pixels.shape)
            raise DataError(
                f"{self.name} failed for input size {size}: {one_line(error)}"
            ) from error
        restored: Floats = result[0].permute(1, 2, 0).cpu().numpy()
        return restored
