"""Decode and encode 8-bit images with Pillow, which truncates higher depths."""

import warnings
from io import BytesIO
from typing import Any

import numpy as np
from PIL import Image, ImageFile

from lle_cli.codecs import exif, registry
from lle_cli.codecs.picture import Chunks, Metadata, Picture
from lle_cli.codecs.reading import Damaged, Request, Stored
from lle_cli.errors import DataError, LleError

_PILLOW_ERRORS = (OSError, SyntaxError, ValueError, EOFError, RuntimeError)


def decode_image(
    plugin: type[ImageFile.ImageFile], data: memoryview, request: Request, format: str
) -> Stored:
    """Decode `data` with `plugin`. `Image.open` would try every plugin, with its own size limit."""
    try:
        with warnings.catch_warnings(action="ignore"):
            file = plugin(BytesIO(data))
            request.check_size(*file.size)
            file.seek(request.frame(getattr(file, "n_frames", 1)))
            mode = "L" if Image.getmodebase(file.mode) == "L" and file.mode != "P" else "RGB"
            pixels = np.asarray(file.convert(mode + "A" * file.has_transparency_data))
    except LleError:
        raise
    except _PILLOW_ERRORS as error:
        raise Damaged(error) from error
    info = file.info
    metadata = Metadata(format, info.get("icc_profile"), info.get("exif"), info.get("xmp"))
    return Stored(np.atleast_3d(pixels), metadata)


def encode_image(source: Picture, format: str, **options: Any) -> Chunks:
    """Return `source` encoded as `format`. Unlike libvips, Pillow does not re-serialise EXIF."""
    pixels, metadata = source.interleave_alpha(), source.metadata
    blobs = {
        "icc_profile": metadata.icc,
        "exif": metadata.exif and exif.PREFIX + metadata.exif,
        "xmp": metadata.xmp,
        "dpi": metadata.resolution,
    }
    options |= {key: blob for key, blob in blobs.items() if blob}
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    buffer = BytesIO()
    try:
        with warnings.catch_warnings(action="ignore"):
            image.save(buffer, format, **options)
    except _PILLOW_ERRORS as error:
        raise DataError(
            f"cannot be encoded as {registry.find_writable_format(format)}: {error}"
        ) from error
    return [buffer.getbuffer()]
