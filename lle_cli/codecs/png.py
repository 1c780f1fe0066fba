"""The PNG reader and writer. libpng only decodes, because its encoder is far slower."""

import logging
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import replace

import numpy as np
from imagecodecs import PngError, png_decode
from isal import isal_zlib

from lle_cli.arrays.samples import Samples
from lle_cli.codecs import icc
from lle_cli.codecs.picture import Chunks, Metadata, Picture, PngChunk, Resolution
from lle_cli.codecs.png_pixels import compress_bands
from lle_cli.codecs.reading import (
    CONTENT_CREDENTIALS,
    MAX_INFLATED_SIZE,
    METRES_PER_INCH,
    UNREADABLE_GAIN_MAP,
    Damaged,
    Request,
    Stored,
    apply_cicp,
    convert_pixels_per_metre,
    convert_resolution,
    refuse_trailing_image,
)
from lle_cli.errors import DataError

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_XMP_KEY = b"XML:com.adobe.xmp"
_EXIF_KEYWORDS = b"Raw profile type exif", b"Raw profile type APP1"
_METADATA_KEYWORDS = _XMP_KEY, *_EXIF_KEYWORDS
_MAX_KEYWORD_LENGTH = 79
_LIBPNG_MAX_DIMENSION = 1_000_000
_MAX_GAMMA = 32767
"""The largest exponent that an ICC profile can store."""
_SAFE_TO_COPY = re.compile(rb"[a-z][A-Za-z][A-Z][a-z]")
"""The chunk types that the PNG specification lets an editor copy after it changes the pixels."""
_INTERPRETED_CHUNKS = b"tEXt", b"zTXt", b"iTXt", b"eXIf", b"pHYs"
_OMISSIONS = {
    b"gdAT": UNREADABLE_GAIN_MAP,
    b"caBX": CONTENT_CREDENTIALS,
    b"dSIG": CONTENT_CREDENTIALS,
    b"mkTS": "Fireworks layers",
}
_PIXEL_DAMAGE = re.compile(r"IDAT: (?:incorrect data check|ADLER32).*|tRNS: CRC error")
"""The libpng warnings after which the pixels or their transparency can be wrong."""
_libpng_warnings: ContextVar[list[str] | None] = ContextVar("libpng_warnings", default=None)


def _collect_libpng_warning(record: logging.LogRecord) -> bool:
    """Divert `record` from standard error if `_decode_pixels` is decoding on this thread."""
    if (messages := _libpng_warnings.get()) is not None:
        messages.append(record.getMessage())
    return messages is None


logging.getLogger("imagecodecs").addFilter(_collect_libpng_warning)


def read(data: memoryview, request: Request) -> Stored:
    width, height, bits = struct.unpack_from(">IIB", data, 16)
    request.check_size(width, height)
    framed_chunks = list(_iter_chunks(data))
    chunk_bodies = [(kind, chunk[8:-4]) for kind, chunk in framed_chunks]
    chunks = dict(chunk_bodies)
    texts = list(_read_texts(chunk_bodies))
    if b"acTL" in chunks:
        pixels = _read_animated(data, request, bits).pixels
    else:
        request.frame(1)
        pixels = (
            _decode_pixels(framed_chunks)
            if max(width, height) <= _LIBPNG_MAX_DIMENSION
            else _decode_with_vips(data)
        )
    text_by_keyword = dict(texts)
    metadata = Metadata(
        "png",
        exif=bytes(chunks[b"eXIf"]) if b"eXIf" in chunks else _parse_legacy_exif(text_by_keyword),
        xmp=text_by_keyword.get(_XMP_KEY),
        resolution=_parse_resolution(chunks[b"pHYs"]) if b"pHYs" in chunks else None,
        texts=tuple(text for text in texts if text[0] not in _METADATA_KEYWORDS),
        png_chunks=tuple(_select_private_chunks(framed_chunks)),
        omissions=tuple(omission for kind, omission in _OMISSIONS.items() if kind in chunks),
    )
    return Stored(pixels, _add_colour_space(metadata, chunks, grey=pixels.shape[2] < 3))


def _decode_pixels(chunks: list[tuple[bytes, memoryview]]) -> Samples:
    """Decode the critical `chunks` and tRNS with libpng. The other chunks do not affect pixels."""
    needed = (chunk for kind, chunk in chunks if kind[:1].isupper() or kind == b"tRNS")
    messages: list[str] = []
    try:
        with _libpng_warnings.set(messages):
            pixels = png_decode(b"".join([_SIGNATURE, *needed]))
    except (PngError, ValueError) as error:
        raise Damaged(error) from error
    if damage := _PIXEL_DAMAGE.search("\n".join(messages)):
        raise Damaged(damage[0])
    return np.atleast_3d(pixels)


def _select_private_chunks(chunks: list[tuple[bytes, memoryview]]) -> Iterator[PngChunk]:
    """Yield the safe-to-copy `chunks` that lle does not interpret and whose checksum is right."""
    follows_pixels = False
    for kind, chunk in chunks:
        follows_pixels |= kind == b"IDAT"
        is_copyable = _SAFE_TO_COPY.match(kind) and kind not in _INTERPRETED_CHUNKS
        if is_copyable and zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]):
            yield PngChunk(kind, bytes(chunk[8:-4]), follows_pixels)


def _decode_with_vips(data: memoryview) -> Samples:
    """Decode `data` with libvips, which is half as fast but has no limit on width or height."""
    from lle_cli.codecs import vips

    return vips.decode_image(vips.open_image("png", data, unlimited=True), "png").pixels


def _read_animated(data: memoryview, request: Request, bits: int) -> Stored:
    from PIL.PngImagePlugin import PngImageFile

    from lle_cli.codecs import pillow

    if bits > 8:
        raise DataError("16-bit animated PNG is not supported")
    return pillow.decode_image(PngImageFile, data, request, "png")


def _iter_chunks(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    """Yield the type and the bytes of each chunk, including its length and checksum."""
    offset, kind = len(_SIGNATURE), b""
    while kind != b"IEND":
        size, kind = struct.unpack_from(">I4s", data, offset)
        yield kind, data[offset : offset + size + 12]
        offset += size + 12
    refuse_trailing_image(data[offset:])


def _read_texts(chunks: list[tuple[bytes, memoryview]]) -> Iterator[tuple[bytes, bytes]]:
    """Yield the keyword and content of each undamaged text chunk."""
    available_bytes = MAX_INFLATED_SIZE
    for kind, body in chunks:
        if kind not in (b"tEXt", b"zTXt", b"iTXt"):
            continue
        keyword, _, text = bytes(body).partition(b"\0")
        is_compressed = kind == b"zTXt"
        if is_compressed:
            text = text[1:]
        elif kind == b"iTXt":
            is_compressed, text = text.startswith(b"\1"), text[2:].split(b"\0", 2)[-1]
        if is_compressed:
            text = _inflate_with_limit(text, available_bytes, "text")
            available_bytes -= len(text)
        if text and 0 < len(keyword) <= _MAX_KEYWORD_LENGTH:
            yield keyword, text


def _inflate_with_limit(compressed: bytes, max_size: int, name: str) -> bytes:
    """Return the content of a zlib stream, or b"" if it is damaged. `name` is for the error."""
    inflater = zlib.decompressobj()
    with suppress(zlib.error):
        if len(content := inflater.decompress(compressed, max_size + 1)) > max_size:
            raise DataError(f"compressed {name} exceeds the limit of {MAX_INFLATED_SIZE >> 20} MiB")
        return content if inflater.eof else b""
    return b""


def _parse_legacy_exif(texts: dict[bytes, bytes]) -> bytes | None:
    """Return EXIF from a text chunk of ImageMagick or Exiv2: a name, a length and hex digits."""
    text = texts.get(_EXIF_KEYWORDS[0]) or texts.get(_EXIF_KEYWORDS[1], b"")
    try:
        return bytes.fromhex(text.split(maxsplit=2)[2].translate(None, b" \r\n").decode())
    except ValueError, IndexError:
        return None


def _add_colour_space(metadata: Metadata, chunks: dict[bytes, memoryview], grey: bool) -> Metadata:
    compressed = bytes(chunks.get(b"iCCP", b"")).partition(b"\0")[2][1:]
    embedded = _inflate_with_limit(compressed, MAX_INFLATED_SIZE, "ICC profile") or None
    if b"cICP" in chunks:
        primaries, transfer, full_range = struct.unpack("BBxB", chunks[b"cICP"])
        if not full_range:
            raise DataError("narrow-range PNG is not supported")
        # cICP overrides a profile, which is a fallback for readers that lack its code points.
        if not embedded or icc.supports_cicp(primaries, transfer) or transfer in icc.HDR_TRANSFERS:
            return apply_cicp(metadata, primaries, transfer, grey=grey)
    return replace(metadata, icc=_select_profile(chunks, embedded, grey))


def _select_profile(
    chunks: dict[bytes, memoryview], embedded: bytes | None, grey: bool
) -> bytes | None:
    if embedded or b"sRGB" in chunks:
        return embedded
    xy = np.divide(struct.unpack(">8I", chunks[b"cHRM"]), 1e5) if b"cHRM" in chunks else icc.SRGB
    exponent = int.from_bytes(chunks.get(b"gAMA", b"")) / 1e5
    # Encoders write a gamma of 1/2.2 for sRGB.
    gamma = 1 / exponent if exponent and abs(exponent - 1 / 2.2) > 0.005 else None
    # Viewers too ignore values that define no colour space.
    if max(xy) <= 1 and (gamma or 1) <= _MAX_GAMMA:
        with suppress(ValueError):
            return icc.from_chromaticities(tuple(xy), gamma, grey)
    return None


def _parse_resolution(body: memoryview) -> Resolution | None:
    x, y, is_metric = struct.unpack(">IIB", body)
    return convert_pixels_per_metre(x, y) if is_metric else convert_resolution(x, y, None)


def write(image: Picture, quality: int) -> Chunks:
    pixels, metadata = image.interleave_alpha(), image.metadata
    height, width, channels = pixels.shape
    colour_type = {1: 0, 2: 4, 3: 2, 4: 6}[channels]
    chunks = [(b"IHDR", struct.pack(">IIBB3x", width, height, 8 * pixels.itemsize, colour_type))]
    if metadata.hdr:
        chunks.append((b"cICP", bytes([*metadata.hdr, 0, 1])))  # RGB in full range.
    if metadata.icc:
        chunks.append((b"iCCP", b"ICC profile\0\0" + zlib.compress(metadata.icc)))
    if metadata.resolution:
        x, y = (min(round(dpi / METRES_PER_INCH), 2**31 - 1) for dpi in metadata.resolution)
        chunks.append((b"pHYs", struct.pack(">IIB", x, y, 1)))
    if metadata.exif:
        chunks.append((b"eXIf", metadata.exif))
    if metadata.xmp:
        chunks.append((b"iTXt", _XMP_KEY + bytes(5) + metadata.xmp))
    chunks += [_build_text_chunk(keyword, text) for keyword, text in metadata.texts]
    chunks += [chunk[:2] for chunk in metadata.png_chunks if not chunk.follows_pixels]
    chunks += [(b"IDAT", band) for band in compress_bands(pixels)]
    chunks += [chunk[:2] for chunk in metadata.png_chunks if chunk.follows_pixels]
    chunks.append((b"IEND", b""))
    return [_SIGNATURE, *(part for chunk in chunks for part in _frame_chunk(*chunk))]


def _build_text_chunk(keyword: bytes, text: bytes) -> tuple[bytes, bytes]:
    """Return the type and body of a chunk: iTXt for UTF-8, and tEXt for ASCII and Latin-1."""
    text = text.replace(b"\0", b"")
    if not text.isascii() and text.decode(errors="ignore").encode() == text:
        return b"iTXt", keyword + bytes(5) + text
    return b"tEXt", keyword + b"\0" + text


def _frame_chunk(kind: bytes, body: bytes) -> tuple[bytes, bytes, bytes]:
    checksum = isal_zlib.crc32(body, isal_zlib.crc32(kind))
    return struct.pack(">I4s", len(body), kind), body, struct.pack(">I", checksum)
