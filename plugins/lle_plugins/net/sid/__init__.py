"""The `lle net sid` method."""

from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lle_cli.api import DataError, Floats, Image, Method, Option, Raw, accepts_arrays, hookimpl
from lle_cli.arrays.resize import shrink
from lle_cli.mosaic import BAYER, X_TRANS, Pattern, tile_cell
from lle_cli.networks import Device, Network, Tiling, Weights
from lle_weights import FOLDER

NETWORK = Network(
    "sid",
    module="lle_plugins.net.sid.model:Sid",
    shipped=FOLDER / "sid",
    tiling=Tiling(halo=96, tile=1024, span=(-1, 2)),
)
_MID_GREY = 0.16
_MAX_RATIO = 1000


class Sensor(NamedTuple):
    pattern: Pattern
    packing: int
    """The width and height, in sensor pixels, of one packed pixel."""
    shipped: str

    @property
    def multiple(self) -> int:
        return 16 * self.packing


SENSORS = {"bayer": Sensor(BAYER, 2, "default"), "x_trans": Sensor(X_TRANS, 3, "x-trans")}


@accepts_arrays
def sid(
    raw: Raw,
    *,
    ratio: Annotated[float | None, Option(at_least=0.01, at_most=100_000)] = None,
    weights: Weights = "default",
    device: Device = "auto",
) -> Image:
    """Develop a very dark camera raw file into a denoised sRGB image.

    Parameters
    ----------
    raw
        A raw file from a Bayer or an X-Trans sensor.
    ratio
        Exposure amplification factor. Defaults to the factor that makes the mean mid-grey.
    weights
        A shipped set, a safetensors file from `lle train`, or the authors' TensorFlow checkpoint
        (its directory or its .index file). The default depends on the sensor.

    Notes
    -----
    The shipped weights were trained only on simulated raw data. They use the white balance and
    colour matrix of each file, whereas the authors' weights are specific to one camera.

    References
    ----------
    Chen, Chen, Xu and Koltun, "Learning to See in the Dark", CVPR 2018.
    """
    corners = {
        name: corner for name, s in SENSORS.items() if (corner := raw.find_pattern(s.pattern))
    }
    if not corners:
        raise DataError("the colour filter pattern is neither Bayer nor X-Trans")
    name, corner = corners.popitem()
    sensor, (rows, columns, _) = SENSORS[name], raw.shape
    model = NETWORK.load(sensor.shipped if weights == "default" else weights, device)

    levels = raw.levels()
    levels *= np.float32(ratio or _estimate_ratio(levels, raw))
    top, left = (-start % len(sensor.pattern) for start in corner)
    levels = levels[_compute_padded_indices(rows, top, sensor)][
        :, _compute_padded_indices(columns, left, sensor), None
    ]
    image = model.maps(name, levels, raw.balance, raw.matrix, multiple=sensor.multiple)
    return np.clip(image, 0, 1, out=image)[top : top + rows, left : left + columns]


def _estimate_ratio(levels: Floats, raw: Raw) -> float:
    """Return the gain that makes the mean of `levels` mid-grey, with highlights clipped at 1."""
    # Averaging over cells removes the noise, so that clipping does not bias the mean.
    balanced = levels * tile_cell(raw.balance[raw.colours], levels.shape)
    cells = shrink(balanced, *(-(-length // 24) for length in levels.shape))
    ratio = 1.0
    for _ in range(8):
        mean = max(float(np.minimum(ratio * cells, 1).mean()), 1e-9)
        ratio = min(max(ratio * _MID_GREY / mean, 1), _MAX_RATIO)
    return ratio


def _compute_padded_indices(length: int, leading_padding: int, sensor: Sensor) -> NDArray[np.intp]:
    """Return indices that pad an axis of `length` to `sensor.multiple`, preserving the pattern."""
    period = len(sensor.pattern)
    indices = np.arange(-leading_padding, length + -(leading_padding + length) % sensor.multiple)
    # Mirror complete periods, because mirroring single pixels would change the pattern.
    periods_past_end = np.maximum(indices - length + period, 0) // period
    indices = np.where(
        indices < 0, indices + period, indices - np.maximum(2 * periods_past_end - 1, 0) * period
    )
    return np.where(indices < 0, indices % period, indices).clip(max=length - 1)


@hookimpl
def lle_method() -> Method:
    return Method(sid, api=1, network=NETWORK)
