"""The networks of `lle enhance`, and the parts of them that the runtime calls."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import torch
from torch import Tensor
from torch.nn import functional

from lle_cli.api import Option
from lle_cli.networks.checkpoints import read_checkpoint
from lle_cli.networks.module import Data, Input, Net, Recipe, Tensors
from lle_cli.networks.whole import apply_gain, enlarge, in_multiples
from lle_plugins.enhance.model import losses
from lle_plugins.enhance.model.borders import find_bars
from lle_plugins.enhance.model.classifier import SceneClassifier
from lle_plugins.enhance.model.denoiser import Denoiser, spread_map, unpack_cells
from lle_plugins.enhance.model.layers import compute_dead_relu_penalty
from lle_plugins.enhance.model.noise import NoiseEstimator
from lle_plugins.enhance.model.plan import make_plan
from lle_plugins.enhance.model.rendering import adjust_result, apply_tone
from lle_plugins.enhance.model.restorer import Restorer
from lle_plugins.enhance.model.stripes import estimate_stripes, remove_banding
from lle_plugins.enhance.model.tone import Tone
from lle_plugins.enhance.network import NETWORK, NOISE_STRIDE, PATCHES, PREVIEW, VIEW
from lle_plugins.enhance.state import MAPS, PARAMETER_COUNT, PARAMETERS, Controls
from lle_plugins.nn.muon import muon_and_adam
from lle_plugins.nn.pixels import amplify

_PARAMETERS = Input(PARAMETER_COUNT, side=1)
_BACKBONE_RATE_FACTOR = 0.03
"""Keeps the pretrained features, which a few hundred labelled nights could not replace."""


class Enhance(Net):
    recipe = Recipe(steps=2000, rate=3e-3, decay=0.05, clip=1)
    parts = {
        "noise": (Input(3, side=VIEW), Input(3, side=PATCHES)),
        "plan": (
            Input(3, side=PREVIEW),
            Input(3, side=PATCHES),
            Input(2, side=VIEW),
            Input(len(Controls._fields), side=1),
        ),
        "bars": (Input(3, any_size=True),),
        "stripes": (Input(3, any_size=True), Input(2, side=VIEW)),
        "deband": (Input(3), Input(1, side=1)),
        "denoise": (Input(3), Input(4, stride=NOISE_STRIDE), Input(2, side=1)),
        "brighten": (Input(3, any_size=True), Input(4, any_size=True), _PARAMETERS),
        "adjust": (Input(4, any_size=True), _PARAMETERS),
    }

    def __init__(
        self,
        *,
        tone_width: Annotated[int, Option(at_least=1, at_most=128)] = 16,
        restorer_width: Annotated[int, Option(at_least=1, at_most=128)] = 8,
        restorer_shape: Literal["compact", "deep", "wide"] = "compact",
        learn: Literal["both", "tone", "restorer", "classifier"] = "both",
        backbone: str | None = None,
    ) -> None:
        """The tone, the denoiser and the scene classifier, which train independently.

        Parameters
        ----------
        tone_width
            Scales the channels of the network that decides exposure and colour.
        restorer_width
            Scales the channels of the denoiser.
        restorer_shape
            The architecture of the denoiser. Deep takes twice the time of compact, wide four times.
        learn
            Which network to train; both means the tone and the denoiser. The noise estimator trains
            with the denoiser. The classifier needs --labels.
        backbone
            A safetensors file of timm's MobileNetV3-Small to start a new classifier from, instead
            of continuing with the one in --weights or the shipped one.
        """
        super().__init__()
        self.tone = Tone(tone_width)
        self.restorer = (
            Denoiser(restorer_width)
            if restorer_shape == "compact"
            else Restorer(restorer_width, restorer_shape)
        )
        self.meter, self.classifier = NoiseEstimator(), SceneClassifier()
        self.learn, self.backbone_path = learn, backbone

    @classmethod
    def recognise(cls, tensors: Tensors) -> dict[str, Any]:
        shape = "deep" if "restorer.body.4.look.weight" in tensors else "wide"
        shape = "compact" if "restorer.context.weight" in tensors else shape
        return {
            "tone_width": len(tensors["tone.near.0.0.weight"]),
            "restorer_width": len(tensors["restorer.stem.weight"]) // (4 if shape == "wide" else 2),
            "restorer_shape": shape,
            "learn": "both",
            "backbone": None,
        }

    @classmethod
    def adapt(cls, tensors: Tensors) -> Tensors:
        """Complete the weights of lle 0.1 and 0.2 with the networks that they lack."""
        if "classifier.head.weight" not in tensors:
            tensors = {**tensors, **_read_shipped_tensors("classifier.")}
        if "meter.head.weight" not in tensors:  # Their denoiser ignores the noise level.
            zeros = torch.zeros(len(tensors["restorer.stem.weight"]), 2, 1, 1)
            tensors = {**tensors, **_read_shipped_tensors("meter."), "restorer.noise.weight": zeros}
        return tensors

    def noise(self, view: Tensor, patches: Tensor) -> Tensor:
        """Return the RMS of the grey and of the colour noise at each pixel of `view`."""
        levels: Tensor = self.meter(patches).interpolate_levels(view)
        return levels

    def plan(self, preview: Tensor, patches: Tensor, noise: Tensor, controls: Tensor) -> Tensor:
        options = Controls(*controls.flatten().unbind())
        return make_plan(self.tone, self.classifier, preview, patches, noise, options)

    def bars(self, lines: Tensor) -> Tensor:
        length = torch.scalar_tensor(lines.shape[2], dtype=torch.int64, device=lines.device)
        return find_bars(lines, length).float().view(1, 2, 1, 1)

    stripes, deband = staticmethod(estimate_stripes), staticmethod(remove_banding)
    brighten, adjust = staticmethod(apply_tone), staticmethod(adjust_result)

    def denoise(self, image: Tensor, maps: Tensor, settings: Tensor) -> Tensor:
        """Return `image` with less noise.

        `maps` hold the grey noise, the colour noise, the fraction to remove and the gain that will
        follow, at `NOISE_STRIDE`. `settings` are the arguments of `unpack_cells`.
        """
        noise, amount, gain = maps.split_with_sizes([2, 1, 1], 1)
        cells = self._predict_cells(image, noise, gain)
        cells = cells * spread_map(amount, cells)
        return (image + unpack_cells(cells, *settings.flatten().unbind())).clamp(0.0, 1.0)

    def denoise_image(
        self, image: Tensor, geometry: Tensor, maps: Tensor, settings: Tensor
    ) -> Tensor:
        """Run `denoise` on an image of any size, with `maps` at the size of the view.

        `geometry` holds the first row and column of `image` in its frame, and the frame's size.
        """

        def denoise_padded(padded: Tensor) -> Tensor:
            size = padded.shape[2] // NOISE_STRIDE, padded.shape[3] // NOISE_STRIDE
            origin, extent = (geometry.flatten() / NOISE_STRIDE).ceil().chunk(2)
            enlarged = enlarge(maps, size, origin, extent)
            with torch.autocast("cuda", torch.float16, enabled=padded.is_cuda):
                return self.denoise(padded, enlarged, settings)

        return in_multiples(denoise_padded, NETWORK.tiling.multiple, image)

    def render(
        self,
        image: Tensor,
        geometry: Tensor,
        maps: Tensor,
        parameters: Tensor,
        noise: Tensor | None = None,
        row_offsets: Tensor | None = None,
        column_offsets: Tensor | None = None,
    ) -> Tensor:
        """Run all parts of the rendering on `image`, which is denoised only if `noise` is given."""
        origin, extent = geometry.flatten().chunk(2)
        if row_offsets is not None and column_offsets is not None:
            rows, columns = (
                origin[axis].long() + torch.arange(image.shape[2 + axis], device=image.device)
                for axis in (0, 1)
            )
            image = (image - row_offsets[:, :, rows] - column_offsets[..., columns]).clamp(0.0, 1.0)
        if noise is not None:
            debanding, grain, is_grey = (
                parameters[:, PARAMETERS[name]] for name in ("debanding", "grain", "is_grey")
            )
            image = in_multiples(
                partial(self.deband, amount=debanding), NETWORK.tiling.multiple, image
            )
            noise_maps = torch.cat(
                [noise, maps[:, MAPS["denoise_amount"]], maps[:, MAPS["gain"]]], 1
            )
            image = self.denoise_image(image, geometry, noise_maps, torch.cat([grain, is_grey], 1))

        def render_half(half: Tensor) -> Tensor:
            fields = torch.cat([maps[:, MAPS["exposure"]], maps[:, MAPS["surfaces"]]], 1)
            fields = enlarge(fields, half.shape[2:], origin / 2, (extent / 2).ceil())
            return self.adjust(self.brighten(half, fields, parameters), parameters)

        return apply_gain(image, render_half)

    def _denoise_fully(self, image: Tensor, noise: Tensor, gain: Tensor) -> Tensor:
        return image + unpack_cells(self._predict_cells(image, noise, gain))

    def _predict_cells(self, image: Tensor, noise: Tensor, gain: Tensor) -> Tensor:
        """Return the correction of `image` as 2×2 cells, from maps at `NOISE_STRIDE`."""
        if isinstance(self.restorer, Denoiser):
            cells: Tensor = self.restorer(image, noise)
            return cells
        gain = functional.interpolate(gain, scale_factor=float(NOISE_STRIDE), mode="bilinear")
        noise = functional.interpolate(noise, scale_factor=NOISE_STRIDE / 2)
        brightened = amplify(image, gain)
        restored = (brightened + self.restorer(brightened, gain.log(), noise)).clamp(0.0, 1.0)
        return functional.pixel_unshuffle(amplify(restored, 1 / gain) - image, 2)

    def prepare_training(self) -> None:
        if self.backbone_path:
            self.classifier = SceneClassifier()
            tensors = read_checkpoint(Path(self.backbone_path))
            backbone = self.classifier.backbone
            backbone.load_state_dict({name: tensors[name] for name in backbone.state_dict()})
        elif not self.classifier.head.weight.any():  # It has never been trained.
            self.load_state_dict(_read_shipped_tensors("classifier."), strict=False)

    def loss(self, data: Data) -> Tensor:
        if self.learn == "classifier":
            return losses.compute_classifier_loss(self.classifier, data)
        terms = []
        if self.learn != "restorer":
            terms.append(losses.compute_tone_loss(self.tone, data))
        if self.learn != "tone":
            terms.append(losses.compute_denoiser_loss(self._denoise_fully, self.meter, data))
            if self.training:
                terms.append(0.003 * compute_dead_relu_penalty(self.restorer))
        return torch.stack(terms).sum()

    def optimisers(self, rate: float) -> list[torch.optim.Optimizer]:
        if self.learn != "classifier":
            excluded = "head", "restorer.noise", "restorer.context", "shrinkage"
            return muon_and_adam(self, rate, exclude=excluded)
        backbone, *heads = self.classifier.children()
        head_parameters = [parameter for head in heads for parameter in head.parameters()]
        return [
            torch.optim.Adam(backbone.parameters(), _BACKBONE_RATE_FACTOR * rate),
            torch.optim.AdamW(head_parameters, rate / 2, weight_decay=0.1),
        ]


def _read_shipped_tensors(prefix: str) -> Tensors:
    tensors = read_checkpoint(NETWORK.locate("default"))
    return {name: tensor for name, tensor in tensors.items() if name.startswith(prefix)}
