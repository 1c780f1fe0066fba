"""What `enhance` and `denoise cnn` share: their network, and the sample that it analyses."""

from typing import NamedTuple, Self

import numpy as np

from lle_cli.api import Floats, Frame, Place
from lle_cli.arrays.resize import sample_patches, shrink
from lle_cli.colour import as_rgb
from lle_cli.networks import Device, Enlarged, Model, Network, Tiling, Weights
from lle_weights import FOLDER

NETWORK = Network(
    "enhance",
    module="lle_plugins.enhance.model:Enhance",
    shipped=FOLDER / "enhance",
    tiling=Tiling(halo=32, tile=480, multiple=16),
    training_options=("learn", "backbone"),
    small_parts=("noise", "plan", "bars", "stripes"),
    seconds_per_megapixel=0.06,
)
SCENES = "night", "backlit", "under-exposed", "well-lit"
"""The classes of the scene classifier, in the order of its outputs."""
VIEW = 64
"""The size of the thumbnail for which the tone is decided, whatever the size of the photo."""
PREVIEW = 256
"""The size of a larger thumbnail, in which small lamps and thin edges still show."""
PATCH, PATCHES = 32, 384
"""The size of a patch in which noise is measured, and of all the patches together."""
LINE_SAMPLE_COUNT = 128
"""The pixels that are read of each row and column, to find bars and stripes."""
TONE_HALO, DEBANDING_HALO = 4, 48
NOISE_STRIDE = 4
"""The image pixels per row and column of the maps that the denoiser reads."""


class Sample(NamedTuple):
    """The thumbnail, patches and noise of a photo, whose sizes do not depend on the photo's."""

    preview: Floats
    patches: Floats
    noise: Floats
    """For each pixel of the view, the RMS of the grey and of the colour noise."""

    @classmethod
    def from_frame(cls, image: Frame, model: Model) -> Self:
        preview = as_rgb(image.shrink(PREVIEW, PREVIEW)).clip(0, 1)
        patches = as_rgb(sample_patches(image, PATCHES, PATCH)).clip(0, 1)
        padding = [(0, PATCHES - length) for length in patches.shape[:2]]
        patches = np.pad(patches, [*padding, (0, 0)], "symmetric")
        return cls(preview, patches, model.run("noise", shrink(preview, VIEW, VIEW), patches))


def load_model(weights: Weights, device: Device) -> Model:
    """Load the network, with the wider halo that the denoisers of earlier releases need."""
    model = NETWORK.load(weights, device)
    return model if "restorer.context.weight" in model.tensors else model.with_tiling(halo=48)


def sample_lines(image: Frame, axis: int) -> Floats:
    """Return evenly spaced pixels of each row (`axis` 0) or column, as lines × samples × 3."""
    length = image.shape[1 - axis]
    sparse = (2 * np.arange(LINE_SAMPLE_COUNT) + 1) * length // (2 * LINE_SAMPLE_COUNT)
    dense = np.arange(image.shape[axis])
    lines = image[np.ix_(sparse, dense)].swapaxes(0, 1) if axis else image[np.ix_(dense, sparse)]
    return np.ascontiguousarray(as_rgb(lines))


def denoise_tile(
    model: Model, pixels: Floats, place: Place, maps: Floats, grain: float, is_grey: float
) -> Floats:
    """Run the part `denoise`, whose docstring explains the arguments."""
    settings = np.array([grain, is_grey], np.float32)
    return model.image_tile("denoise", pixels, place, Enlarged(maps, stride=NOISE_STRIDE), settings)


def compute_noise_level(noise: Floats) -> float:
    """Return the median RMS of the grey noise in a map like `Sample.noise`, in 8-bit levels."""
    return 255 * float(np.median(noise[..., 0]))
