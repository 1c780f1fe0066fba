"""Filter and compress PNG pixels in parallel bands.

Each band is deflated separately and ends on a byte boundary, so that the bands form one stream. The
band height depends only on the image, so the output is independent of the thread count.
"""

import struct

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from lle_cli.arrays.samples import Samples
from lle_cli.tiles import in_threads

Bytes = NDArray[np.uint8]

_BAND_BYTES = 1 << 18
_LEVEL = 2
_PAETH = 4
_ADLER_BASE = 65521


def compress_bands(pixels: Samples) -> list[bytes]:
    """Return the parts of the zlib stream for C-contiguous (H, W, C) `pixels`."""
    height = len(pixels)
    rows = max(_BAND_BYTES // pixels[0].nbytes, 1)

    def compress_band(top: int) -> tuple[bytes, int, int]:
        lines = _filter_rows(pixels, top, min(top + rows, height)).data.cast("B")
        deflate = isal_zlib.compressobj(_LEVEL, wbits=-15)
        flush_mode = isal_zlib.Z_FINISH if top + rows >= height else isal_zlib.Z_SYNC_FLUSH
        return (
            deflate.compress(lines) + deflate.flush(flush_mode),
            isal_zlib.adler32(lines),
            len(lines),
        )

    bands = in_threads(compress_band, range(0, height, rows))
    low, high = 1, 0
    for _, adler, size in bands:  # As zlib's adler32_combine, which Python does not expose.
        high = (high + (adler >> 16) + size * (low - 1)) % _ADLER_BASE
        low = (low + (adler & 0xFFFF) - 1) % _ADLER_BASE
    return [b"\x78\x01", *(band for band, _, _ in bands), struct.pack(">HH", high, low)]


def _filter_rows(pixels: Samples, top: int, bottom: int) -> Bytes:
    """Return rows `top` to `bottom` as scanlines with the Paeth filter, the best for photos."""
    _, width, channels = pixels.shape
    # Pad by one row above and one pixel on the left, which are 0 outside the image.
    padded = np.zeros((bottom - top + 1, width + 1, channels), pixels.dtype.newbyteorder(">"))
    padded[0 if top else 1 :, 1:] = pixels[max(top - 1, 0) : bottom]
    flat = padded.view(np.uint8).reshape(-1)
    pixel_size, row_size = padded[0, 0].nbytes, padded[0].nbytes
    # Filtering the flattened array avoids a loop over rows. The padding is removed afterwards.
    residuals = np.empty(flat.size - row_size, np.uint8)
    prediction = _predict_paeth(
        flat[row_size:-pixel_size], flat[pixel_size:-row_size], flat[: -row_size - pixel_size]
    )
    np.subtract(flat[row_size + pixel_size :], prediction, out=residuals[pixel_size:])
    lines = residuals.reshape(-1, row_size)[:, pixel_size - 1 :]
    lines[:, 0] = _PAETH
    return np.ascontiguousarray(lines)


def _predict_paeth(left: Bytes, above: Bytes, corner: Bytes) -> Bytes:
    """Return the Paeth prediction, computed without branches or wider integers.

    It is the smaller of `left` and `above` if `corner` is in or above the top third of their range,
    the larger if it is in or below the bottom third, and otherwise `corner`.
    """
    low, high = np.minimum(left, above), np.maximum(left, above)
    prediction = np.minimum(np.maximum(corner, low), high)
    low_distance, high_distance = prediction - low, high - prediction
    # Floor division is vectorised for bytes; the shift is not everywhere.
    prediction -= low_distance * (high_distance <= low_distance // 2).view(np.uint8)
    prediction += high_distance * (low_distance <= high_distance // 2).view(np.uint8)
    return prediction
