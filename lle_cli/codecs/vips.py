"""Decode with libvips. Loaders are called by name, which bypasses its format detection."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyvips
from numpy.typing import NDArray

from lle_cli.arrays.samples import Samples
from lle_cli.codecs.picture import Metadata
from lle_cli.codecs.reading import Damaged, Request, Stored
from lle_cli.system.process import thread_count

# No operation is ever repeated, so the cache would only keep old files in memory.
pyvips.cache_set_max(0)

BLOBS = {"icc": "icc-profile-data", "exif": "exif-data", "xmp": "xmp-data"}
_DTYPES = {"uchar": np.uint8, "ushort": np.uint16, "float": np.float32}
_MAX_FETCH_BYTES = 1 << 22
"""Up to this size, a single-threaded region fetch is faster than libvips' thread pool."""
_MAX_FETCH_ROWS = 4096
"""Fetching more rows than this as one region can take minutes."""


# libvips has one error buffer for the whole process, and never empties it by itself.
_ERROR_BUFFER_LOCK = threading.Lock()
# libjpeg only warns of corrupt data, and returns wrong pixels. Extraneous bytes between segments
# are harmless, and some cameras write them.
_CORRUPT_JPEG = re.compile(r"Corrupt JPEG data: (?!\d+ extraneous).*")


@contextmanager
def _translate_errors() -> Iterator[None]:
    """Raise `Damaged` for any libvips error or JPEG corruption warning in the block."""
    pyvips.concurrency_set(thread_count())
    with _ERROR_BUFFER_LOCK:
        _pop_errors()
        try:
            yield
        except pyvips.Error as error:
            # Lines are "origin: text". Those from "source" only record libheif probing the length.
            cause = re.search(r"(?m)^(?!source)\w+: (.+)", error.detail or "")
            raise Damaged(cause[1] if cause else error.message) from error
        except UnicodeDecodeError as error:  # pyvips failed on a message that quotes the file.
            raise Damaged(_pop_errors().partition("\n")[0]) from error
        if corrupt := _CORRUPT_JPEG.search(_pop_errors()):
            raise Damaged(corrupt[0])


def _pop_errors() -> str:
    """Return and clear the error buffer. `pyvips.Error` does neither if it is not valid UTF-8."""
    library: Any = pyvips
    text: bytes = library.ffi.string(library.vips_lib.vips_error_buffer())
    library.vips_lib.vips_error_clear()
    return text.decode(errors="replace")


def open_image(loader: str, data: memoryview, **options: Any) -> pyvips.Image:
    """Return a lazily decoded image. The caller must keep `data` alive, since pyvips does not."""
    # By default a truncated file loads, with grey or black for what is missing.
    options = {"access": "sequential", "fail_on": "error", **options}
    with _translate_errors():
        source = pyvips.Source.new_from_memory(data)
        image: pyvips.Image = pyvips.Operation.call(f"{loader}load_source", source, **options)
    return image


def open_frame(loader: str, data: memoryview, request: Request, **options: Any) -> pyvips.Image:
    """Return the lazily decoded frame of `data` that `request` selects."""
    image = open_image(loader, data, **options)
    request.check_size(image.width, image.height)
    count = get_field(image, "n-pages") or 1
    index = request.frame(count)
    if count > 1:
        image = open_image(loader, data, page=index, **options)
        request.check_size(image.width, image.height)
    return image


def get_field(image: pyvips.Image, name: str) -> Any:
    return image.get(name) if image.get_typeof(name) else None


def decode_image(image: pyvips.Image, format: str) -> Stored:
    """Decode `image`, as grey or RGB."""
    blobs = {key: get_field(image, name) for key, name in BLOBS.items()}
    with _translate_errors():
        if image.interpretation == "cmyk":
            image, blobs["icc"] = _cmyk_to_srgb(image), None
        return Stored(_to_array(image), Metadata(format, **blobs))


def from_cmyk(pixels: Samples, profile: bytes | None) -> Samples:
    image = from_array(np.ascontiguousarray(pixels)).copy(interpretation="cmyk")
    if profile:
        image.set_type(pyvips.GValue.blob_type, BLOBS["icc"], profile)
    with _translate_errors():
        return _to_array(_cmyk_to_srgb(image))


def _cmyk_to_srgb(image: pyvips.Image) -> pyvips.Image:
    """Return `image` as sRGB, using its embedded profile or else a generic CMYK one."""
    return image.icc_transform(
        "srgb",
        embedded=True,
        input_profile="cmyk",
        black_point_compensation=True,
        depth=8 if image.format == "uchar" else 16,
    )


def from_lab(pixels: Samples) -> Samples:
    """Return TIFF's integer Lab `pixels`, in which a and b are signed, as sRGB."""
    white = np.iinfo(pixels.dtype).max
    lab = pixels.view(f"i{pixels.itemsize}").astype(np.float32, order="C") * (256 / (white + 1))
    lab[..., 0] = pixels[..., 0] * np.float32(100 / white)
    image = from_array(lab).copy(interpretation="lab")
    return _to_array(image.colourspace("srgb" if white == 255 else "rgb16"))


def from_array(pixels: Samples) -> pyvips.Image:
    """Return an image that shares the memory of C-contiguous (H, W, C) `pixels`."""
    pyvips.concurrency_set(thread_count())
    height, width, bands = pixels.shape
    format = {1: "uchar", 2: "ushort", 4: "float"}[pixels.itemsize]
    return pyvips.Image.new_from_memory(pixels.data, width, height, bands, format)


def apply_orientation(pixels: Samples, orientation: int) -> Samples:
    """Return `pixels` with the EXIF `orientation` applied, several times faster than NumPy."""
    image = from_array(pixels).copy()
    image.set_type(pyvips.GValue.gint_type, "orientation", orientation)
    return _to_array(image.autorot())


def _to_array(image: pyvips.Image) -> NDArray[Any]:
    # NumPy requests huge pages, so its buffers fill several times faster than libvips' own.
    pixels = np.empty((image.height, image.width, image.bands), _DTYPES[image.format])
    if pixels.nbytes > _MAX_FETCH_BYTES or image.height > _MAX_FETCH_ROWS:
        image.write(from_array(pixels))
    else:
        region_bytes = pyvips.Region.new(image).fetch(0, 0, image.width, image.height)
        pixels.data.cast("B")[:] = region_bytes
    return pixels
