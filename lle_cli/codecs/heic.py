"""The HEIC reader."""

import re
from collections.abc import Iterator
from io import BytesIO
from typing import Any

import numpy as np
import pi_heif

from lle_cli.codecs import boxes, gain_maps
from lle_cli.codecs.orientation import compute_remaining_orientation, orient_array
from lle_cli.codecs.picture import Attachments, Metadata
from lle_cli.codecs.reading import (
    UNREADABLE_GAIN_MAP,
    Damaged,
    Request,
    Stored,
    expand_range,
    fill_low_bits,
)
from lle_cli.errors import LleError
from lle_cli.system.process import thread_count

_DECODER_ERRORS = ValueError, EOFError, SyntaxError, RuntimeError, OSError, IndexError
_PACKET_WINDOW = 4096


def read(data: memoryview, request: Request) -> Stored:
    description = boxes.read_description(data)
    pi_heif.options.DECODE_THREADS = thread_count()
    try:
        file = pi_heif.open_heif(BytesIO(data), convert_hdr_to_8bit=False)
        is_single_image = len(file) <= 1 + description.companion_count
        pages = [file[file.primary_index]] if is_single_image else list(file)
        image = pages[request.frame(len(pages))]
        request.check_size(*image.size)
        # A copy, because pi-heif frees its buffer with `image`, even while an array views it.
        pixels = np.atleast_3d(np.array(image))
    except LleError:
        raise
    except _DECODER_ERRORS as error:
        raise Damaged(error) from error
    info: dict[str, Any] = image.info
    bits = info["bit_depth"]
    gain_map = _read_gain_map(data, image, description.orientation, request)
    metadata = Metadata(
        "heic",
        info.get("icc_profile"),
        info["exif"],
        info.get("xmp"),
        bits=bits,
        orientation=description.orientation,
        attachments=Attachments(gain_map),
        omissions=tuple(_list_auxiliary_images(info, has_gain_map=bool(gain_map))),
    )
    metadata = boxes.build_metadata(metadata, description, grey=pixels.shape[2] < 3)
    pixels = fill_low_bits(pixels, bits)
    if pixels.shape[2] < 3 and description.limited_range:
        pixels = expand_range(pixels, bits)
    # libheif has applied the boxes' orientation, which overrides the EXIF orientation.
    return Stored(pixels, metadata, 1, image.premultiplied_alpha)


def _read_gain_map(
    data: memoryview, image: Any, orientation: int, request: Request
) -> bytes | None:
    """Return Apple's gain map of `image` as a JPEG, or None if it has none that can be decoded."""
    for item_id in image.info.get("aux", {}).get(gain_maps.APPLE_AUXILIARY_TYPE, []):
        try:
            auxiliary = image.get_aux_image(item_id)
            request.check_size(*auxiliary.size)
            samples = np.atleast_3d(np.array(auxiliary))[:, : auxiliary.size[0]]
        except _DECODER_ERRORS:
            continue
        applied = boxes.get_item_orientation(data, item_id)
        samples = orient_array(samples, compute_remaining_orientation(applied, orientation))
        # pi-heif does not expose the XMP of an auxiliary image, but the file has it as plain text.
        match = re.search(rb"HDRGainMap:HDRGainMapHeadroom", data)
        start = max(match.start() - _PACKET_WINDOW, 0) if match else len(data)
        packet = bytes(data[start : start + 2 * _PACKET_WINDOW])
        return gain_maps.encode_apple_gain_map(np.ascontiguousarray(samples), packet)
    return None


def _list_auxiliary_images(info: dict[str, Any], *, has_gain_map: bool) -> Iterator[str]:
    """Yield a description of each kind of auxiliary image that is not passed on."""
    if info.get("depth_images"):
        yield "the depth map"
    for kind in map(str, info.get("aux", {})):
        if "gainmap" in kind and not has_gain_map:
            yield UNREADABLE_GAIN_MAP
        elif "gainmap" not in kind and "thumbnail" not in kind:
            yield "auxiliary images such as portrait mattes"
