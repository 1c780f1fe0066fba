"""The JPEG reader and writer. `jpeg_attachments` handles gain maps, clips and trailers."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from math import prod

from simplejpeg import decode_jpeg

from lle_cli.arrays.samples import Samples
from lle_cli.codecs import exif, jpeg_attachments, mpf, photoshop
from lle_cli.codecs.jpeg_segments import (
    APP1,
    APP2,
    APP13,
    COMMENT,
    FRAME_MARKERS,
    JFIF,
    MAX_BODY_SIZE,
    START,
    XMP_PREFIX,
    JpegImage,
    pack_metadata_segment,
    pack_segment,
    pack_xmp_segment,
)
from lle_cli.codecs.picture import COMMENT_KEYWORD, Chroma, Chunks, Metadata, Picture, Resolution
from lle_cli.codecs.reading import CM_PER_INCH, Request, Stored, convert_resolution
from lle_cli.errors import DataError

_PHOTOSHOP = b"Photoshop 3.0\0"
_ICC = b"ICC_PROFILE\0"
_CMYK = 4
_CHROMAS: dict[tuple[float, float], Chroma] = {(1, 1): "4:4:4", (2, 1): "4:2:2", (2, 2): "4:2:0"}
_PROFILE_PART_SIZE = MAX_BODY_SIZE - len(_ICC) - 2


def read(data: memoryview, request: Request) -> Stored:
    request.frame(1)
    chroma = density = channels = None
    primary = JpegImage.parse(data)
    for marker, body, _ in primary.segments:
        if marker == JFIF and bytes(body[:5]) == b"JFIF\0":
            density = _read_density(body)
        elif marker in FRAME_MARKERS:
            bits, height, width, channels = struct.unpack_from(">BHHB", body)
            request.check_size(width, height)
            if bits != 8:
                raise DataError(f"{bits}-bit JPEG is not supported")
            chroma = _read_chroma(body)
    attachments, omissions = jpeg_attachments.read_attachments(data, primary, request)
    resources = b"".join(primary.get_bodies(APP13, _PHOTOSHOP))
    metadata = Metadata(
        "jpeg",
        icc=None if channels == _CMYK else _join_profile(primary),
        exif=primary.get_body(APP1, exif.PREFIX),
        xmp=primary.get_body(APP1, XMP_PREFIX),
        iptc=photoshop.find_iptc(resources),
        resolution=density,
        chroma=chroma,
        texts=tuple((COMMENT_KEYWORD, text) for text in primary.get_bodies(COMMENT, b"") if text),
        attachments=attachments,
        omissions=(*omissions, *photoshop.list_omissions(resources)),
    )
    return Stored(_decode_pixels(data, channels), metadata)


def _join_profile(primary: JpegImage) -> bytes | None:
    """Return the ICC profile from its numbered segments. The last of duplicate segments wins."""
    parts = {part[:1]: part[2:] for part in primary.get_bodies(APP2, _ICC)}
    return b"".join(parts[number] for number in sorted(parts)) or None


def _decode_pixels(data: memoryview, channels: int | None) -> Samples:
    """Return the samples from simplejpeg, or else from the slower libvips.

    libvips converts CMYK and tolerates extraneous bytes. imagecodecs is not used, because it
    returns wrong pixels for truncated or corrupt data without an error.
    """
    if channels in (1, 3):
        with suppress(ValueError):
            pixels: Samples = decode_jpeg(data, "GRAY" if channels == 1 else "RGB", strict=True)
            return pixels
    from lle_cli.codecs import vips

    return vips.decode_image(vips.open_image("jpeg", data), "jpeg").pixels


def are_frames(first: memoryview, second: memoryview) -> bool:
    """Return whether two adjacent images are frames of a clip, not a photo and its attachment."""
    images = JpegImage.parse(first), JpegImage.parse(second)
    pixel_counts = {prod(image.get_size()) for image in images}
    return len(pixel_counts) == 1 and not jpeg_attachments.count_declared_images(images[0])


def _read_density(jfif: memoryview) -> Resolution | None:
    unit, x, y = struct.unpack_from(">BHH", jfif, 7)
    return convert_resolution(x, y, {1: 1, 2: CM_PER_INCH}.get(unit))


def _read_chroma(frame: memoryview) -> Chroma | None:
    """Return the chroma subsampling in the header `frame`. libvips reports 4:2:2 as 4:2:0."""
    match [divmod(factors, 16) for factors in frame[7::3]]:
        case [(luma_x, luma_y), (x, y), _] if x and y:
            return _CHROMAS.get((luma_x / x, luma_y / y))
    return None


def write(image: Picture, quality: int) -> Chunks:
    from lle_cli.codecs.jpeg_pixels import encode_pixels

    metadata = image.metadata
    gain_map, trailer = metadata.attachments.gain_map or b"", metadata.attachments.trailer or b""
    header = b"".join([START, *_build_segments(metadata)])
    body = encode_pixels(image.samples, quality, metadata.chroma or "4:4:4")
    if gain_map:
        header += mpf.build_index(len(header), sum(map(len, body)), len(gain_map))
    return [header, *body, gain_map, trailer]


def _build_segments(metadata: Metadata) -> Iterator[bytes]:
    """Yield the metadata segments. Unlike libvips, this attaches EXIF without rewriting it."""
    x, y = (round(dpi) for dpi in metadata.resolution or (0, 0))
    density = (1, x, y) if min(x, y) > 0 and max(x, y) < 2**16 else (0, 1, 1)
    yield pack_segment(JFIF, b"JFIF\0\1\1" + struct.pack(">BHH2x", *density))
    if metadata.exif:
        yield pack_metadata_segment("EXIF", APP1, exif.PREFIX + metadata.exif)
    if iptc := metadata.iptc:
        size, padding = struct.pack(">HI", 0, len(iptc)), bytes(len(iptc) % 2)
        resource = photoshop.IPTC_HEADER + size + iptc + padding
        yield pack_metadata_segment("IPTC", APP13, _PHOTOSHOP + resource)
    if packet := jpeg_attachments.declare_attachments(metadata.xmp, metadata.attachments):
        yield pack_xmp_segment(packet)
    yield from jpeg_attachments.build_segments(metadata.attachments)
    profile = metadata.icc or b""
    parts = [
        profile[offset : offset + _PROFILE_PART_SIZE]
        for offset in range(0, len(profile), _PROFILE_PART_SIZE)
    ]
    if len(parts) > 255:
        raise DataError("JPEG cannot hold so large an ICC profile; write PNG or TIFF instead")
    for number, part in enumerate(parts, 1):
        yield pack_segment(APP2, _ICC + bytes([number, len(parts)]) + part)
    for marker, body in metadata.attachments.vendor_segments:
        yield pack_segment(marker, body)
    for keyword, text in metadata.texts:
        if keyword == COMMENT_KEYWORD:
            for offset in range(0, len(text), MAX_BODY_SIZE):
                yield pack_segment(COMMENT, text[offset : offset + MAX_BODY_SIZE])
