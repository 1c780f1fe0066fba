"""AVIF. libvips handles 10-bit and 12-bit samples; Pillow reads sequences and writes 8 bits."""

from dataclasses import replace

from lle_cli.codecs import boxes, icc, ifd
from lle_cli.codecs.picture import Chunks, Picture
from lle_cli.codecs.reading import Request, Stored, expand_range, fill_low_bits
from lle_cli.system.process import thread_count


def read(data: memoryview, request: Request) -> Stored:
    description = boxes.read_description(data)
    if description.sequence:
        from PIL.AvifImagePlugin import AvifImageFile

        from lle_cli.codecs import pillow

        stored = pillow.decode_image(AvifImageFile, data, request, "avif")
    else:
        from lle_cli.codecs import vips

        vips_image = vips.open_frame("heif", data, request, unlimited=True)
        if description.grey:
            vips_image = vips_image[::3]  # The first of three equal bands, and any alpha.
        bits = vips.get_field(vips_image, "bits-per-sample")
        pixels, metadata, *_ = vips.decode_image(vips_image, "avif")
        pixels = fill_low_bits(pixels, bits)
        if description.grey and description.limited_range:
            pixels = expand_range(pixels, bits)
        metadata = replace(metadata, bits=bits, orientation=description.orientation)
        # libheif has applied the boxes' orientation, which overrides the EXIF orientation.
        stored = Stored(pixels, metadata, 1, description.premultiplied)
    is_grey = stored.pixels.shape[2] < 3
    return stored._replace(
        metadata=boxes.build_metadata(stored.metadata, description, grey=is_grey)
    )


def write(image: Picture, quality: int) -> Chunks:
    if not (exif_block := image.metadata.exif):
        return _encode_image(image, quality)
    placeholder = replace(image.metadata, exif=ifd.serialise_directory(ifd.Directory()))
    (file,) = _encode_image(replace(image, metadata=placeholder), quality)
    return boxes.replace_exif(file, exif_block)


def _encode_image(image: Picture, quality: int) -> Chunks:
    if image.samples.itemsize > 1:
        return _encode_high_depth(image.as_rgb(), quality)
    from lle_cli.codecs import pillow

    return pillow.encode_image(
        image,
        "avif",
        quality=quality,
        subsampling="4:0:0" if image.channels == 1 else "4:4:4",
        speed=8,
        max_threads=_get_encoder_thread_count(),
    )


def _get_encoder_thread_count() -> int:
    """Return at least 2, because libaom's output differs between one thread and several."""
    return max(thread_count(), 2)


def _encode_high_depth(image: Picture, quality: int) -> Chunks:
    import pyvips

    from lle_cli.codecs import vips

    metadata = image.metadata
    if metadata.hdr:  # A placeholder, whose box `replace_profile` reuses.
        metadata = replace(metadata, icc=icc.build_srgb_profile(grey=False))
    vips_image = vips.from_array(image.interleave_alpha()).copy(interpretation="rgb16")
    keep = 0
    for key, name in vips.BLOBS.items():
        if blob := getattr(metadata, key):
            vips_image.set_type(pyvips.GValue.blob_type, name, blob)
            keep |= getattr(pyvips.ForeignKeep, key.upper())
    # Few viewers support 12 bits, so only a 12-bit source is written at that depth.
    bits = 12 if metadata.bits == 12 else 10
    pyvips.concurrency_set(_get_encoder_thread_count())
    file = vips_image.heifsave_buffer(
        compression="av1", Q=quality, bitdepth=bits, subsample_mode="off", effort=1, keep=keep
    )
    return [boxes.replace_profile(file, metadata.hdr) if metadata.hdr else file]
