"""Rewrite a DNG with JPEG XL or float samples as an uncompressed DNG that LibRaw can decode."""

import numpy as np

from lle_cli.codecs import dng, ifd, tiff, tiff_pixels
from lle_cli.codecs.reading import Damaged, Request

_ROW_INTERLEAVE, _COLUMN_INTERLEAVE, _WHITE_LEVEL = 50975, 52547, 50717
_STORAGE_TAGS = {
    *(ifd.SUBFILE_TYPE, ifd.SUB_DIRECTORIES, tiff.PREDICTOR, tiff.EXTRA_SAMPLES),
    *range(322, 326),  # Tiles.
    *(347, 513, 514, *range(529, 533)),  # A JPEG preview.
    *(_ROW_INTERLEAVE, _COLUMN_INTERLEAVE),
}


def convert_dng(data: memoryview, directories: dng.Directories, request: Request) -> bytes:
    """Return a DNG with one directory, which has the raw data and the tags that describe it."""
    main, raw = directories
    samples = tiff_pixels.read_raw_samples(data, raw.offset, request)
    for axis, tag in enumerate((_ROW_INTERLEAVE, _COLUMN_INTERLEAVE)):
        if (factor := raw.get_integer(tag)) > 1:
            # The file stores lines 0, n, 2n, ... first, then 1, n + 1, and so on.
            stored_order = np.argsort(np.arange(samples.shape[axis]) % factor, kind="stable")
            samples = samples.take(np.argsort(stored_order), axis)

    page = main.select_fields(main.fields.keys() - _STORAGE_TAGS)
    page.fields |= raw.select_fields(raw.fields.keys() - _STORAGE_TAGS).fields
    is_float, channel_count = samples.dtype.kind == "f", samples.shape[2]
    if not is_float and (samples.dtype.kind != "u" or samples.itemsize > 2):
        raise Damaged(f"the raw samples have the unsupported type {samples.dtype}")
    if not (is_float or _WHITE_LEVEL in page.fields):
        page.set_integers(
            _WHITE_LEVEL, ifd.LONG, *[2 ** raw.get_integer(tiff.BITS) - 1] * channel_count
        )
    samples = np.ascontiguousarray(samples, page.order + ("f4" if is_float else "u2"))
    page.set_integers(tiff.BITS, ifd.SHORT, *[8 * samples.itemsize] * channel_count)
    page.set_integers(tiff.SAMPLE_FORMAT, ifd.SHORT, *[3 if is_float else 1] * channel_count)
    page.set_integers(tiff.COMPRESSION, ifd.SHORT, 1)
    page.set_integers(tiff.PLANAR, ifd.SHORT, 1)
    page.set_integers(tiff.STRIP_ROWS, ifd.LONG, len(samples))
    return b"".join([tiff.build_header(page, [samples.nbytes]), samples.view(np.uint8).data])
