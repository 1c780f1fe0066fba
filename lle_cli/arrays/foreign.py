"""Convert a caller's NumPy array, Pillow image or torch tensor to samples, and the result back.

Pillow and torch are looked up in `sys.modules`: a caller with such an object has imported them.
"""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lle_cli.arrays.samples import Samples, check_scale
from lle_cli.errors import DataError

if TYPE_CHECKING:
    from PIL.Image import Image
    from torch import Tensor

_HIGH_DEPTH_MODES = {"I;16", "I;16L", "I;16B", "F"}


class UnpackedImage(NamedTuple):
    """The samples and the alpha of one image, shaped as in a `Picture`."""

    samples: Samples
    alpha: Samples | None
    pack_result: Callable[[Samples], Any]
    """Converts result samples to the type of the image. A map is float32 without alpha."""


def is_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def unpack_image(
    image: Any, *, returns_map: bool, bgr: bool = False, copy: bool = False
) -> UnpackedImage:
    """Return the samples of `image`. Without `copy`, they may share its memory.

    With `bgr`, the colour channels of `image` and of the packed result are in reverse order.
    """

    def unpack_array(array: Samples) -> UnpackedImage:
        return _unpack_array(array.copy() if copy else array, returns_map, bgr)

    if isinstance(image, np.ndarray):
        return unpack_array(image)
    if (pillow := sys.modules.get("PIL.Image")) and isinstance(image, pillow.Image):
        return _unpack_pillow(image, unpack_array, returns_map)
    if is_tensor(image):
        return _unpack_tensor(image, unpack_array, returns_map)
    raise DataError(
        f"is a {type(image).__name__}; expected a NumPy array, a Pillow image or a torch tensor"
    )


def _unpack_array(array: Samples, returns_map: bool, bgr: bool) -> UnpackedImage:
    is_float = array.dtype.kind == "f"
    if not (is_float or (array.dtype.kind == "u" and array.itemsize <= 2)):
        raise DataError(f"holds {array.dtype}; expected uint8, uint16 or floats")
    if array.ndim not in (2, 3) or not array.size or np.atleast_3d(array).shape[2] > 4:
        raise DataError(f"has shape {array.shape}; expected (H, W), or (H, W, C) with C up to 4")

    def convert_order(samples: Samples) -> Samples:
        return np.ascontiguousarray(samples[..., ::-1] if bgr and samples.ndim == 3 else samples)

    pixels = np.atleast_3d(np.asarray(array, "f4" if is_float else f"u{array.itemsize}"))
    colour_count = 3 if pixels.shape[2] >= 3 else 1
    samples = convert_order(pixels[..., :3] if colour_count == 3 else pixels[..., 0])
    alpha = np.ascontiguousarray(pixels[..., -1]) if pixels.shape[2] > colour_count else None
    if is_float:
        check_scale(samples)

    def pack_result(result: Samples) -> Samples:
        result = convert_order(result)
        if returns_map:
            return result.copy() if np.may_share_memory(result, array) else result
        if alpha is not None:
            result = np.dstack([result, array[..., -1]])
        elif array.ndim == 3:
            result = np.atleast_3d(result)
        return result.astype(array.dtype, copy=np.may_share_memory(result, array))

    return UnpackedImage(samples, alpha, pack_result)


def _unpack_pillow(
    image: Image, unpack_array: Callable[[Samples], UnpackedImage], returns_map: bool
) -> UnpackedImage:
    from PIL import Image, ImageOps

    if image.mode == "I":
        raise DataError("has mode I, whose white is not known; convert it to I;16 or L")
    # `save` writes no EXIF by default, so the orientation would be lost.
    converted = image = ImageOps.exif_transpose(image)
    if image.mode not in _HIGH_DEPTH_MODES:
        is_grey = image.mode in ("1", "L", "LA", "La")
        converted = image.convert(("L" if is_grey else "RGB") + "A" * image.has_transparency_data)
    unpacked = unpack_array(np.asarray(converted))

    def pack_result(samples: Samples) -> Image.Image:
        pixels = unpacked.pack_result(samples)
        if returns_map and pixels.ndim == 3:
            raise DataError("Pillow has no mode for a colour map of floats; pass a NumPy array")
        result = Image.fromarray(pixels)
        if not returns_map:
            stale_keys = {"transparency"} | (
                {"icc_profile"} if image.mode in ("CMYK", "LAB") else set()
            )
            result.info = {key: value for key, value in image.info.items() if key not in stale_keys}
            if profile := result.info.get("icc_profile"):
                # Pillow's JPEG and WebP writers ignore `info`.
                result.encoderinfo = {"icc_profile": profile}
        return result

    return unpacked._replace(pack_result=pack_result)


def _unpack_tensor(
    tensor: Tensor, unpack_array: Callable[[Samples], UnpackedImage], returns_map: bool
) -> UnpackedImage:
    import torch

    if tensor.ndim != 3 or not tensor.numel() or len(tensor) > 4:
        raise DataError(f"has shape {tuple(tensor.shape)}; expected (C, H, W), with C up to 4")
    cpu_tensor = tensor.detach().cpu()
    if cpu_tensor.dtype == torch.bfloat16:  # NumPy has no such type.
        cpu_tensor = cpu_tensor.float()
    unpacked = unpack_array(cpu_tensor.permute(1, 2, 0).numpy())

    def pack_result(samples: Samples) -> Tensor:
        pixels = np.atleast_3d(unpacked.pack_result(samples))
        result = torch.from_numpy(pixels).permute(2, 0, 1).contiguous()
        return result.to(tensor.device, torch.float32 if returns_map else tensor.dtype)

    return unpacked._replace(pack_result=pack_result)
