"""Decode a TIFF page with tifffile, and apply its photometric interpretation."""

import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TIFF, TiffFile, TiffPage

from lle_cli.arrays.samples import Samples, check_scale, depth_of, to_depth, to_float
from lle_cli.codecs.picture import Metadata
from lle_cli.codecs.reading import TIFF_ALIGNMENT, Damaged, Request, Stored
from lle_cli.colour import LUMA
from lle_cli.errors import DataError, LleError
from lle_cli.system.process import thread_count
from lle_cli.tiles import map_tiles

Pixels = NDArray[Any]

_COLOUR_CHANNELS: dict[int, int] = {
    **dict.fromkeys((PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.PALETTE), 1),
    **dict.fromkeys((PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.CIELAB), 3),
    PHOTOMETRIC.SEPARATED: 4,
}
_MAX_CHANNEL_COUNT = 64
_MAX_TILE_SAMPLES = 1 << 26

# Otherwise tifffile's warnings about malformed tags go to standard error.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class _MemoryFile(io.RawIOBase):
    """A file over a buffer, which `BytesIO` would copy."""

    def __init__(self, data: memoryview) -> None:
        self._data, self._offset = data, 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._offset = offset + (0, self._offset, len(self._data))[whence]
        return self._offset

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")
        piece = self._data[self._offset : self._offset + len(target)]
        target[: len(piece)] = piece
        self._offset += len(piece)
        return len(piece)


def read(data: memoryview, offset: int, request: Request) -> Stored:
    """Return the page whose directory is at `offset`. Uncompressed pixels are a view of `data`."""
    with _open_page(data, offset, request) as page:
        if page.photometric not in _COLOUR_CHANNELS:
            name = getattr(page.photometric, "name", page.photometric)
            raise DataError(f"TIFF with the colour model {name} is not supported")
        _validate_page(page, data)
        return _decode_page(page, data, request.stacks)


def read_raw_samples(data: memoryview, offset: int, request: Request) -> Pixels:
    """Return the (H, W, C) samples of the DNG page at `offset`, as stored."""
    with _open_page(data, offset, request) as page:
        if page.samplesperpixel > 4:
            raise Damaged(f"it has {page.samplesperpixel} samples per pixel")
        _validate_page(page, data)
        return _read_samples(page, data)


@contextmanager
def _open_page(data: memoryview, offset: int, request: Request) -> Iterator[TiffPage]:
    try:
        with TiffFile(_MemoryFile(data), is_lsm=False, is_ndpi=False, is_scanimage=False) as file:  # type: ignore[arg-type]
            file.filehandle.seek(offset)
            page = TiffPage(file, index=0)
            request.check_size(page.imagewidth, page.imagelength)
            yield page
    except LleError, Damaged, MemoryError:
        raise
    except Exception as error:  # tifffile does not validate tags, so it can raise any exception.
        raise Damaged(error) from error


def _validate_page(page: TiffPage, data: memoryview) -> None:
    """Raise an error for an unsupported `page`, or for missing data that tifffile fills with 0."""
    if page.compression != COMPRESSION.NONE and page.compression not in TIFF.DECOMPRESSORS:
        name = getattr(page.compression, "name", page.compression)
        raise DataError(f"TIFF with the compression {name} is not supported")
    if page.dtype is None or page.dtype.kind not in "buif" or page.imagedepth > 1:
        raise DataError("TIFF with complex or untyped samples, or of a volume, is not supported")
    if page.photometric == PHOTOMETRIC.MINISWHITE and page.dtype.kind in "if":
        raise DataError("white-is-zero TIFF with float or signed samples is not supported")
    if prod(page.chunks) > max(4 * page.size, _MAX_TILE_SAMPLES):
        raise Damaged("its tiles are far larger than the image")
    ends = [sum(span) for span in zip(page.dataoffsets, page.databytecounts, strict=True)]
    if len(ends) < prod(page.chunked) or max(ends) > len(data):
        raise Damaged("the pixel data is incomplete")
    if page.compression in (COMPRESSION.JPEGXL, COMPRESSION.JPEGXL_DNG):
        from imagecodecs import jpegxl_info

        # Each tile states its own size, which the decoder would allocate unchecked.
        for offset, end in set(zip(page.dataoffsets, ends, strict=True)):
            if end > offset and prod(jpegxl_info(data[offset:end])["shape"]) > prod(page.chunks):
                raise Damaged("a JPEG XL tile is larger than its tags declare")


def _decode_page(page: TiffPage, data: memoryview, stacks: bool) -> Stored:
    metadata = Metadata("tiff")
    if stacks and page.samplesperpixel > 4 and page.is_final:
        return Stored(_read_samples(page, data), metadata)
    colour_count, alpha_index = _get_channel_layout(page)
    if page.samplesperpixel > colour_count + (alpha_index is not None):
        metadata = Metadata("tiff", omissions=("extra channels",))
    is_ycbcr = page.photometric == PHOTOMETRIC.YCBCR
    is_jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG) and page.planarconfig == 1
    if is_ycbcr and page.is_subsampled and page.compression != COMPRESSION.JPEG:
        return _decode_subsampled(page, data)

    samples = _read_samples(page, data)
    pixels = samples[..., :colour_count]
    if page.photometric == PHOTOMETRIC.PALETTE:
        pixels = _read_palette(page)[pixels[..., 0].astype(np.uint16)]
    else:
        pixels = _scale_to_full_range(pixels, page)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        pixels = ~pixels
    # Otherwise the JPEG decoder returns RGB.
    elif is_ycbcr and not (is_jpeg and alpha_index is None):
        pixels = _from_ycbcr(pixels, page)
    elif page.photometric in (PHOTOMETRIC.SEPARATED, PHOTOMETRIC.CIELAB):
        from lle_cli.codecs import vips

        pixels = (
            vips.from_cmyk(pixels, page.iccprofile) if colour_count == 4 else vips.from_lab(pixels)
        )
    if not _has_lle_layout(page):
        _check_white_level(pixels)
    if alpha_index is None:
        return Stored(pixels, metadata)
    opacity = _scale_to_full_range(samples[..., colour_count + alpha_index], page)
    if opacity.dtype != pixels.dtype:
        opacity = to_depth(opacity, depth_of(pixels))
    premultiplied = page.extrasamples[alpha_index : alpha_index + 1] == (EXTRASAMPLE.ASSOCALPHA,)
    return Stored(np.dstack([pixels, opacity]), metadata, premultiplied=premultiplied)


def _check_white_level(pixels: Pixels) -> None:
    """Raise `DataError` for 8-bit or 16-bit levels in a wider type. No tag gives their scale."""
    if pixels.dtype.kind == "f":
        check_scale(pixels, allow_negative=True)
    elif pixels.itemsize > 2 and 0 < pixels.max() < 2**16:
        raise DataError(
            f"has {8 * pixels.itemsize}-bit samples that reach only {pixels.max()}, which is "
            "black; save them as 8 or 16 bits"
        )


def _get_channel_layout(page: TiffPage) -> tuple[int, int | None]:
    """Return the colour channel count, and the index of alpha among the extra channels or None."""
    count, colours = page.samplesperpixel, _COLOUR_CHANNELS[page.photometric]
    if page.photometric == PHOTOMETRIC.MINISBLACK and count == 3:
        return 3, None
    # Some encoders omit ExtraSamples for alpha. An unspecified extra channel is a mask or spot
    # colour in a colour image, and a further band or map in a grey one.
    extras = page.extrasamples or (EXTRASAMPLE.UNASSALPHA,) * (count == colours + 1)
    alpha = next((index for index, kind in enumerate(extras) if kind), None)
    max_count = _MAX_CHANNEL_COUNT if colours > 1 else 1 + (alpha is not None)
    if not colours <= count <= max_count:
        raise DataError(f"has {count} channels; an image or map has 1 or 3, with optional alpha")
    return colours, alpha if count > colours else None


def _read_samples(page: TiffPage, data: memoryview) -> Pixels:
    """Return the (H, W, C) samples of `page`, as stored."""
    assert page.dtype
    if page.is_final:
        dtype = page.dtype.newbyteorder(page.parent.byteorder)
        samples = np.frombuffer(data, dtype, page.size, page.dataoffsets[0])
    else:
        samples = page.asarray(maxworkers=thread_count())
    planes = samples.reshape(page.shaped)[:, 0]
    return planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, 2)


def _scale_to_full_range(samples: Pixels, page: TiffPage) -> Pixels:
    """Return `samples` in native byte order, scaled from the page's bit depth to their type's."""
    bits = page.bitspersample
    samples = samples.astype(samples.dtype.newbyteorder("="), copy=False)
    if samples.dtype.kind not in "bu" or isinstance(bits, tuple) or bits == 8 * samples.itemsize:
        return samples
    floats = np.divide(samples, 2**bits - 1, dtype=np.float32)
    return to_depth(floats, "8" if bits < 8 else "16" if bits < 16 else "float")


def _read_palette(page: TiffPage) -> Pixels:
    if page.colormap is None:
        raise Damaged("it has no palette")
    colours = page.colormap.T
    # Entries have 16 bits, but old programs fill only the low 8.
    return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)


def _from_ycbcr(pixels: Samples, page: TiffPage) -> Samples:
    """Return YCbCr `pixels` as RGB, by section 21 of TIFF 6.0."""

    def read_rationals(tag: str, default: Any) -> Pixels:
        pairs = page.tags.valueof(tag)
        values = np.divide(pairs[::2], pairs[1::2]) if pairs else default
        return np.array(values, np.float32)

    white = 2**page.bitspersample - 1
    middle = (white + 1) / 2
    red, green, blue = read_rationals("YCbCrCoefficients", LUMA)
    limits = read_rationals("ReferenceBlackWhite", (0, white, middle, white, middle, white)) / white
    zero, span = limits[::2], limits[1::2] - limits[::2]
    scale = np.array([white, middle - 1, middle - 1]) / white / span
    to_red, to_blue = 2 - 2 * red, 2 - 2 * blue
    matrix = [[1, 1, 1], [0, -blue * to_blue / green, to_blue], [to_red, -red * to_red / green, 0]]
    weights = (scale[:, None] * matrix).astype(np.float32)
    depth = depth_of(pixels)
    return map_tiles(lambda strip: to_depth((to_float(strip) - zero) @ weights, depth), pixels)


def _decode_subsampled(page: TiffPage, data: memoryview) -> Stored:
    """Decode `page` with libvips, because tifffile supports chroma subsampling only in JPEG."""
    from lle_cli.codecs import vips

    offsets = [other.offset for other in page.parent.pages]
    if page.offset not in offsets:
        raise DataError("subsampled YCbCr TIFF behind a preview is not supported")
    image = vips.open_image("tiff", data, page=offsets.index(page.offset), unlimited=True)
    return vips.decode_image(image[:3], "tiff")


def _has_lle_layout(page: TiffPage) -> bool:
    """Return whether `page` has the layout that lle writes, in which white is always 1.

    Other encoders put the directory directly after the header, or after the pixels.
    """
    start = page.dataoffsets[0]
    return 8 < page.offset < start and start % TIFF_ALIGNMENT == 0 and not page.parent.is_bigtiff
