"""Encode JPEG pixels in parallel bands.

Each band is encoded separately with the standard tables, and restart markers join the bands into
one scan, which decodes to the same pixels as a single-pass encoding. The band height depends only
on the image, so the output is independent of the thread count.
"""

from imagecodecs import jpeg8_encode

from lle_cli.arrays.samples import Samples
from lle_cli.codecs.jpeg_segments import pack_segment
from lle_cli.codecs.picture import Chroma, Chunks
from lle_cli.tiles import in_threads

_BAND_PIXELS = 1 << 20
"""Keeps the MCU count of a band within the 16-bit restart interval."""
_MCU_SHAPES: dict[Chroma, tuple[int, int]] = {"4:4:4": (8, 8), "4:2:2": (8, 16), "4:2:0": (16, 16)}
"""The rows and columns of a minimum coded unit."""
_TABLES, _FRAME, _RESTART_INTERVAL, _SCAN, _FIRST_RESTART = 0xDB, 0xC0, 0xDD, 0xDA, 0xD0


def encode_pixels(samples: Samples, quality: int, chroma: Chroma) -> Chunks:
    """Return the chunks of a baseline JPEG of `samples`, from the quantisation tables on."""
    height, width = samples.shape[:2]
    chroma = chroma if samples.ndim == 3 else "4:4:4"
    mcu_height, mcu_width = _MCU_SHAPES[chroma]
    band_height = max(_BAND_PIXELS // width // mcu_height, 1) * mcu_height

    def encode_band(top: int) -> memoryview:
        band, sampling = samples[top : top + band_height], chroma.replace(":", "")
        return memoryview(jpeg8_encode(band, quality, subsampling=sampling, optimize=False))

    first, *others = in_threads(encode_band, range(0, height, band_height))
    tables, frame, scan = (_find_segment(first, marker) for marker in (_TABLES, _FRAME, _SCAN))
    data_offset = _get_segment_end(first, scan)  # The same in every band.
    chunks: Chunks = [first[tables : frame + 5], height.to_bytes(2), first[frame + 7 : scan]]
    if others:
        chunks.append(
            pack_segment(
                _RESTART_INTERVAL, (band_height // mcu_height * -(-width // mcu_width)).to_bytes(2)
            )
        )
    chunks.append(first[scan:-2])
    for index, band in enumerate(others):
        chunks += [bytes([0xFF, _FIRST_RESTART + index % 8]), band[data_offset:-2]]
    return [*chunks, first[-2:]]


def _find_segment(file: memoryview, marker: int) -> int:
    offset = 2
    while file[offset + 1] != marker:
        offset = _get_segment_end(file, offset)
    return offset


def _get_segment_end(file: memoryview, segment: int) -> int:
    return segment + 2 + int.from_bytes(file[segment + 2 : segment + 4])
