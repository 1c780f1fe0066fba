"""The DNG corrections that LibRaw does not apply: crop, baseline exposure and lens shading."""

import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np

from lle_cli.arrays.samples import Floats, Samples
from lle_cli.codecs import ifd
from lle_cli.codecs.reading import Damaged
from lle_cli.mosaic import PERIOD
from lle_cli.tiles import Window, in_threads, strips

VERSION = 50706
_BITS_PER_SAMPLE, _COMPRESSION, _PREDICTOR, _SAMPLE_FORMAT = 258, 259, 317, 339
_UNCOMPRESSED, _JPEG_XL, _FLOAT = 1, 52546, 3
_DNG_FLOAT_PREDICTORS = 34894, 34895
_PHOTOMETRIC, _SAMPLES_PER_PIXEL, _COLOUR_FILTER_ARRAY = 262, 277, 32803
_CROP_ORIGIN, _CROP_SIZE, _ACTIVE_AREA = 50719, 50720, 50829
_EXPOSURE, _EXPOSURE_OFFSET = 50730, 51109
_OPCODES_ON_MOSAIC, _OPCODES_ON_COLOURS = 51009, 51022
_RADIAL_VIGNETTE, _GAIN_MAP = 3, 9
_MAX_OPCODE_COUNT = 64

Shading = Callable[[Samples, Samples, tuple[int, ...]], Floats]
"""Maps row indices, column indices and the active area's shape to (H, W, 3 or 1) gains."""


class Directories(NamedTuple):
    main: ifd.Directory
    """The first directory, which describes the camera and is often a preview."""
    raw: ifd.Directory
    """The directory of the raw data. It can be `main`."""


def find_directories(data: memoryview) -> Directories | None:
    """Return the directories of `data`, or None if it is not a DNG file."""
    if bytes(data[:4]) not in (b"II*\0", b"MM\0*"):
        return None
    reader = ifd.Reader(data)
    main = next(reader.iter_directories(), None)
    if main is None or VERSION not in main.fields:
        return None
    pages = (
        page
        for page in (main, *reader.read_subifds(main))
        if not page.get_integer(ifd.SUBFILE_TYPE)
    )
    return Directories(main, next(pages, main))


def is_supported_by_libraw(raw: ifd.Directory) -> bool:
    """Return whether LibRaw decodes the samples of the directory `raw`.

    It lacks JPEG XL, returns black for uncompressed float16, and misreads deflated floats that are
    in strips or have no predictor.
    """
    compression = raw.get_integer(_COMPRESSION, _UNCOMPRESSED)
    if compression == _JPEG_XL or raw.get_integer(_SAMPLE_FORMAT) != _FLOAT:
        return compression != _JPEG_XL
    if compression == _UNCOMPRESSED:
        return raw.get_integer(_BITS_PER_SAMPLE) == 32
    return raw.get_integer(_PREDICTOR) in _DNG_FLOAT_PREDICTORS


class DngCorrections(NamedTuple):
    """The corrections of a raw file. The defaults, for files other than DNG, change nothing."""

    gain: float = 1
    """The baseline exposure, as a factor."""
    crop: Window | None = None
    active: Window = slice(0, None), slice(0, None)
    """This and `crop` are relative to the top left corner of the sensor."""
    shadings: tuple[Shading, ...] = ()

    @classmethod
    def from_file(cls, data: memoryview) -> Self:
        if not (directories := find_directories(data)):
            return cls()
        main, page = directories
        top, left, bottom, right = (*page.get_integers(_ACTIVE_AREA), 0, 0, 0, 0)[:4]
        crop = None
        match (page.get_reals(_CROP_ORIGIN) or (0, 0)) + page.get_reals(_CROP_SIZE):
            case (x, y, width, height) if min(x, y) >= 0 and min(width, height) >= PERIOD:
                row, column = top + round(y), left + round(x)
                crop = slice(row, row + round(height)), slice(column, column + round(width))
        stops = sum(main.get_reals(_EXPOSURE) + main.get_reals(_EXPOSURE_OFFSET))
        if not abs(stops) <= 12:
            raise Damaged(f"the baseline exposure of {stops:g} stops is outside -12..12")
        active = slice(top, bottom or None), slice(left, right or None)
        return cls(2**stops, crop, active, tuple(_read_shadings(page)))

    def correct_shading(self, counts: Samples, colours: Samples, black: Floats, white: int) -> None:
        """Correct lens shading in place in the (H, W, C) `counts` of the active area.

        `colours` and `black` cover the first `PERIOD` rows and columns.
        """
        if not counts.size:
            raise Damaged("its active area is empty")
        columns = np.arange(counts.shape[1])

        def correct_strip(window: Window) -> None:
            rows = np.arange(window[0].start, window[0].stop)
            cell = np.ix_(rows % PERIOD, columns % PERIOD)
            signal = counts[window] - black[cell]
            for shading in self.shadings:
                gains = shading(rows, columns, counts.shape)
                signal *= (
                    np.take_along_axis(gains, colours[cell], 2) if gains.shape[2] > 1 else gains
                )
            corrected = np.rint(signal + black[cell])
            counts[window] = corrected.clip(0, white)

        in_threads(correct_strip, [strip.core for strip in strips(counts.shape)])


def _read_shadings(page: ifd.Directory) -> Iterator[Shading]:
    """Yield the shading opcodes of `page`.

    Smooth gains commute with demosaicing, so OpcodeList3 is applied to the mosaic too.
    """
    for tag in (_OPCODES_ON_MOSAIC, _OPCODES_ON_COLOURS):
        is_demosaiced = (
            tag == _OPCODES_ON_COLOURS and page.get_integer(_PHOTOMETRIC) == _COLOUR_FILTER_ARRAY
        )
        plane_count = 3 if is_demosaiced or page.get_integer(_SAMPLES_PER_PIXEL) > 1 else 1
        opcodes, offset = page.get_bytes(tag) or b"", 4
        if (count := int.from_bytes(opcodes[:4])) > _MAX_OPCODE_COUNT:
            raise Damaged(f"the opcode count {count} exceeds {_MAX_OPCODE_COUNT}")
        for _ in range(count):
            kind, size = struct.unpack_from(">I8xI", opcodes, offset)
            body = opcodes[offset + 16 : offset + 16 + size]
            offset += 16 + size
            if kind in (_GAIN_MAP, _RADIAL_VIGNETTE):
                yield (
                    _parse_gain_map(body, plane_count)
                    if kind == _GAIN_MAP
                    else _parse_radial_vignette(body)
                )


def _parse_gain_map(body: bytes, plane_count: int) -> Shading:
    """Return the shading of the GainMap opcode `body`, for an image of `plane_count` planes.

    A mosaic has one plane, which holds all filter colours.
    """
    top, left, bottom, right, plane, planes, *pitch = struct.unpack_from(">8I", body)
    *points, row_spacing, column_spacing, y, x, depth = struct.unpack_from(">2I4dI", body, 32)
    size = points[0] * points[1] * depth
    grid = np.array(struct.unpack_from(f">{size}f", body, 76), np.float32)
    if not (size and all(pitch) and np.isfinite([*grid, row_spacing, column_spacing, y, x]).all()):
        raise Damaged("its gain map is not valid")
    grid = grid.reshape(*points, depth)
    stored_gains, grid = grid, np.ones((*points, plane_count), np.float32)
    for index in range(plane, min(plane + planes, plane_count)):
        grid[..., index] = stored_gains[..., min(index - plane, depth - 1)]
    if (grid == grid[..., :1]).all():
        grid = grid[..., :1]

    def compute_gains(rows: Samples, columns: Samples, shape: tuple[int, ...]) -> Floats:
        gain_offsets = grid - 1
        axes = (rows, top, bottom, y, row_spacing), (columns, left, right, x, column_spacing)
        for axis, (indices, start, stop, origin, spacing) in enumerate(axes):
            last = points[axis] - 1
            position = (((indices + 0.5) / shape[axis] - origin) / (spacing or 1)).clip(0, last)
            lower = position.astype(int)
            inside = (start <= indices) & (indices < stop) & ((indices - start) % pitch[axis] == 0)
            weights = (inside * [1 - position % 1, position % 1]).astype(np.float32)[
                ..., None, None
            ]
            blend = (
                weights[0] * gain_offsets[lower]
                + weights[1] * gain_offsets[(lower + 1).clip(max=last)]
            )
            gain_offsets = blend.swapaxes(0, 1)
        return np.asarray(gain_offsets + 1)

    return compute_gains


def _parse_radial_vignette(body: bytes) -> Shading:
    """Return the shading of the FixVignetteRadial opcode `body`.

    The gain is a polynomial in the squared radius, which is 1 at the farthest corner.
    """
    *coefficients, x, y = struct.unpack(">7d", body)
    if not np.isfinite([*coefficients, x, y]).all():
        raise Damaged("its vignette correction is not valid")

    def compute_gains(rows: Samples, columns: Samples, shape: tuple[int, ...]) -> Floats:
        height, width = shape[:2]
        squared_radii = (rows[:, None] + 0.5 - y * height) ** 2 + (columns + 0.5 - x * width) ** 2
        squared_radii /= (max(y, 1 - y) * height) ** 2 + (max(x, 1 - x) * width) ** 2
        return np.asarray(np.polyval([*coefficients[::-1], 1], squared_radii), np.float32)[
            ..., None
        ]

    return compute_gains
