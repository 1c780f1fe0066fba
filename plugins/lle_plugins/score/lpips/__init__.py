"""The `lle score lpips` metric."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lle_cli.api import DataError, Image, Method, UsageError, accepts_arrays, hookimpl
from lle_cli.errors import about, describe_missing_extra
from lle_cli.networks import Device, DeviceHandle, load_on
from lle_plugins.blocks.averages import require_min_size

if TYPE_CHECKING:
    from lle_plugins.score.lpips.model import Lpips

_REPOSITORY, _FILE = "timm/vgg16.tv_in1k", "model.safetensors"
_MIN_SIZE = 64
"""The patch size that LPIPS was fitted on.

The images of `lle plugins --check` are smaller, so that command downloads nothing.
"""


@accepts_arrays
def lpips(
    image: Image, reference: Image, *, vgg: Path | None = None, device: Device = "auto"
) -> float:
    """Learned perceptual distance, from 0; lower is better.

    The VGG variant, version 0.1, with the authors' linear layers. Scores are not comparable with
    the AlexNet variant's. Samples are clipped to 0..1. Width and height must be at least 64 pixels.

    Parameters
    ----------
    vgg
        Path of torchvision's VGG-16, as .pth or .safetensors. By default, timm/vgg16.tv_in1k (553
        MB) is downloaded from Hugging Face once, which requires the lpips extra.
    device
        Device to run on; auto selects CUDA if available.

    References
    ----------
    Zhang, Isola, Efros, Shechtman and Wang, "The Unreasonable Effectiveness of Deep Features as a
    Perceptual Metric", CVPR 2018.
    """
    require_min_size(image, _MIN_SIZE)
    return _load_model(vgg, device).run_on_device(
        lambda model: model.compute_distance(image, reference)
    )


def _load_model(vgg: Path | None = None, device: Device = "auto") -> DeviceHandle[Lpips]:
    path = Path(vgg or _download_vgg())
    from lle_plugins.score.lpips.model import Lpips

    with about(path):
        return load_on(device, Lpips, path, "torch")


def _download_vgg() -> str:
    """Return the path of VGG-16 in the hub's cache, downloading it only if it is absent."""
    try:
        import huggingface_hub as hub
    except ImportError as error:
        raise UsageError(
            f"downloading VGG-16 {describe_missing_extra('lpips')}, or pass --vgg FILE"
        ) from error
    if isinstance(cached := hub.try_to_load_from_cache(_REPOSITORY, _FILE), str):
        return cached
    try:
        # When offline, this fails immediately, whereas the download retries for 30 seconds.
        hub.get_hf_file_metadata(hub.hf_hub_url(_REPOSITORY, _FILE), token=False)
        return hub.hf_hub_download(_REPOSITORY, _FILE, token=False)
    except Exception as error:  # The client propagates its HTTP library's exceptions.
        raise DataError(
            f"cannot fetch {_REPOSITORY} from Hugging Face ({type(error).__name__}); "
            "check the network connection, or pass torchvision's VGG-16 as --vgg FILE"
        ) from error


def _get_labels(options: Mapping[str, Any]) -> dict[str, str]:
    _load_model(**options)  # Missing weights should fail once, not for each image.
    return {"lpips_net": f"VGG-16 from {options.get('vgg', _REPOSITORY)}"}


@hookimpl
def lle_method() -> Method:
    return Method(lpips, api=1, labels=_get_labels, better="lower", decimals=3)
