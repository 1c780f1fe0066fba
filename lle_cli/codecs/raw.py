"""Develop camera raw files with LibRaw to 16-bit sRGB, without automatic brightening."""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from lle_cli.arrays.samples import Floats, Samples
from lle_cli.codecs import dng, exif, ifd, xmp
from lle_cli.codecs.dng import DngCorrections
from lle_cli.codecs.picture import Metadata
from lle_cli.codecs.reading import CONTENT_CREDENTIALS, Request, Stored
from lle_cli.errors import DataError
from lle_cli.mosaic import PERIOD, Mosaic, compute_srgb_matrix
from lle_cli.tiles import Window

_SRGB_CURVE = (2.4, 12.92)
_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)
"""The EXIF orientation for each value of LibRaw's `flip`."""
_XMP_SEARCH_SIZE = 1 << 20
_STDERR_LOCK = threading.Lock()


def read(data: memoryview, request: Request) -> Stored:
    import rawpy

    request.frame(1)
    file, corrections = bytes(data), DngCorrections.from_file(data)
    converted = _convert_unsupported_dng(data, request)
    try:
        with _suppress_stderr(), rawpy.imread(BytesIO(converted or file)) as sensor:
            request.check_size(sensor.sizes.width, sensor.sizes.height)
            if corrections.shadings:
                _correct_shading(sensor, corrections)
            mosaic = _extract_mosaic(sensor, corrections) if request.raw else None
            orientation = _ORIENTATIONS[sensor.sizes.flip & 7]
            capture = _get_capture(sensor)
            pixels = mosaic.counts if mosaic else _develop_image(sensor, corrections)
    except rawpy.LibRawFileUnsupportedError as error:
        raise DataError(
            "camera raw file that is damaged, or of a type that LibRaw does not support"
        ) from error
    except rawpy.LibRawError as error:
        raise DataError("truncated or damaged camera raw file") from error
    metadata = _read_metadata(file, capture)
    if mosaic:
        metadata, orientation = replace(metadata, orientation=orientation), 1
    return Stored(np.atleast_3d(pixels), metadata, orientation, mosaic=mosaic)


def _convert_unsupported_dng(data: memoryview, request: Request) -> bytes | None:
    """Return `data` as an uncompressed DNG if LibRaw cannot decode its samples, or else None."""
    directories = dng.find_directories(data)
    if not directories or dng.is_supported_by_libraw(directories.raw):
        return None
    from lle_cli.codecs.dng_conversion import convert_dng

    return convert_dng(data, directories, request)


def _read_filter_colours(sensor: Any, rows: range, columns: range) -> Samples:
    """Return LibRaw's colour indices for the first `PERIOD` of `rows` and `columns`.

    rawpy's own index arrays start in the margin, where LibRaw reads outside its X-Trans table.
    """
    top, left = sensor.sizes.top_margin, sensor.sizes.left_margin
    ys = [top + (row - top) % PERIOD for row in rows[:PERIOD]]
    xs = [left + (column - left) % PERIOD for column in columns[:PERIOD]]
    return np.array([[sensor.raw_color(y, x) for x in xs] for y in ys], np.uint8)


def _correct_shading(sensor: Any, corrections: DngCorrections) -> None:
    counts = np.atleast_3d(sensor.raw_image)[corrections.active][..., :3]
    if sensor.raw_type.name == "Flat":
        rows, columns = (
            range(extent.start, extent.start + PERIOD) for extent in corrections.active
        )
        # A monochrome sensor reports a colour index above 3.
        cell = _read_filter_colours(sensor, rows, columns)[..., None] % 4
    else:
        cell = np.tile(np.arange(3), (PERIOD, PERIOD, 1))
    black = np.array(sensor.black_level_per_channel, np.float32)[cell]
    corrections.correct_shading(counts, np.where(cell == 3, 1, cell), black, sensor.white_level)


def _get_crop_window(sensor: Any, corrections: DngCorrections) -> Window:
    """Return the intersection of LibRaw's visible area and the DNG's default crop."""
    sizes = sensor.sizes
    rows = slice(sizes.top_margin, sizes.top_margin + sizes.height)
    columns = slice(sizes.left_margin, sizes.left_margin + sizes.width)
    cropped_rows, cropped_columns = (
        slice(max(visible.start, crop.start), min(visible.stop, crop.stop))
        for visible, crop in zip((rows, columns), corrections.crop or (rows, columns), strict=True)
    )
    is_valid = (
        min(cropped_rows.stop - cropped_rows.start, cropped_columns.stop - cropped_columns.start)
        >= PERIOD
    )
    return (cropped_rows, cropped_columns) if is_valid else (rows, columns)


def _limit_xtrans_threads(sensor: Any) -> AbstractContextManager[object]:
    """Return a context that limits OpenMP to one thread if `sensor` has an X-Trans filter.

    LibRaw's X-Trans interpolation writes overlapping tiles in place, so with more threads its
    result depends on their timing.
    """
    if sensor.raw_type.name != "Flat":
        return nullcontext()
    colours = _read_filter_colours(sensor, range(PERIOD), range(PERIOD))
    if np.array_equal(colours[:, :-2], colours[:, 2:]):  # A Bayer row has a period of 2.
        return nullcontext()
    from threadpoolctl import threadpool_limits

    single_thread: AbstractContextManager[object] = threadpool_limits(1, "openmp")
    return single_thread


def _develop_image(sensor: Any, corrections: DngCorrections) -> Samples:
    """Return the developed and cropped pixels, before orientation."""
    sizes, (rows, columns) = sensor.sizes, _get_crop_window(sensor, corrections)
    with _limit_xtrans_threads(sensor):
        pixels: Samples = sensor.postprocess(
            user_flip=0,
            bright=corrections.gain,
            use_camera_wb=True,
            no_auto_bright=True,
            adjust_maximum_thr=0,  # Otherwise LibRaw scales a near-white maximum up to white.
            user_sat=_get_saturation_range(sensor),
            output_bps=16,
            gamma=_SRGB_CURVE,
        )

    def scale_slice(span: slice, margin: int, stretch: float) -> slice:
        return slice(round((span.start - margin) * stretch), round((span.stop - margin) * stretch))

    # LibRaw resamples a sensor with non-square pixels.
    return pixels[
        scale_slice(rows, sizes.top_margin, pixels.shape[0] / sizes.height),
        scale_slice(columns, sizes.left_margin, pixels.shape[1] / sizes.width),
    ]


def _extract_mosaic(sensor: Any, corrections: DngCorrections) -> Mosaic:
    """Return the cropped and oriented mosaic of `sensor`."""
    if sensor.raw_type.name != "Flat" or sensor.color_desc != b"RGBG" or sensor.num_colors != 3:
        raise DataError("holds no mosaic of red, green and blue filters")
    window, flip = _get_crop_window(sensor, corrections), sensor.sizes.flip
    row_step, column_step = -1 if flip & 2 else 1, -1 if flip & 1 else 1
    rows, columns = (range(extent.start, extent.stop) for extent in window)
    counts = sensor.raw_image[window][::row_step, ::column_step]
    cell = _read_filter_colours(sensor, rows[::row_step], columns[::column_step])
    if flip & 4:
        counts, cell = counts.T, cell.T
    span = _get_saturation_range(sensor) or sensor.white_level - min(sensor.black_level_per_channel)
    # Like LibRaw, fall back to daylight if the camera recorded no white balance.
    as_shot = np.array(sensor.camera_whitebalance[:3], np.float32)
    balance = (
        as_shot if as_shot.min() > 0 else np.array(sensor.daylight_whitebalance[:3], np.float32)
    )
    counts = counts.copy()
    counts.flags.writeable = False
    return Mosaic(
        counts=counts,
        colours=np.where(cell == 3, 1, cell),
        black=np.array(sensor.black_level_per_channel, np.float32)[cell],
        span=span / max(corrections.gain, 1),  # Clipped highlights below white would be magenta.
        balance=balance / balance.min(),
        matrix=_get_colour_matrix(sensor),
    )


def _get_saturation_range(sensor: Any) -> int | None:
    """Return the camera's saturation level minus black, or None if it uses the full scale.

    Normalising by the full scale would make clipped highlights magenta.
    """
    white: int = min(sensor.camera_white_level_per_channel or [0])
    is_plausible = 0.75 * sensor.white_level < white < sensor.white_level
    return white - int(min(sensor.black_level_per_channel)) if is_plausible else None


def _get_colour_matrix(sensor: Any) -> Floats:
    """Return the camera-to-sRGB matrix, from LibRaw's camera table or else from the DNG tags."""
    if sensor.rgb_xyz_matrix.any():
        return compute_srgb_matrix(sensor.rgb_xyz_matrix[:3])
    dng_matrix: Floats = sensor.color_matrix[:, :3].astype(np.float32)
    return dng_matrix if dng_matrix.any() else np.eye(3, dtype=np.float32)


@contextmanager
def _suppress_stderr() -> Iterator[None]:
    """Discard standard error, where LibRaw prints the errors that rawpy also raises."""
    with _STDERR_LOCK, Path(os.devnull).open("wb") as null_device:
        original = os.dup(2)
        try:
            os.dup2(null_device.fileno(), 2)
            yield
        finally:
            os.dup2(original, 2)
            os.close(original)


def _get_capture(sensor: Any) -> tuple[float, float, float]:
    """Return the exposure time, f-number and ISO that LibRaw found, with 0 for unknown."""
    try:
        other = sensor.other
    except ValueError, OverflowError, OSError:  # rawpy also converts the artist and timestamp.
        return 0, 0, 0
    return other.shutter_speed, other.aperture, other.iso_speed


def _read_metadata(file: bytes, capture: tuple[float, float, float]) -> Metadata:
    """Return the metadata of `file`. Unless it is TIFF-based, its EXIF holds only `capture`."""
    tags = exif.parse_block(file) or ifd.Directory()
    if exif_directory := tags.children.get(ifd.EXIF):
        # These describe the camera's own rendering: its preview and colour space.
        exif_directory.fields.pop(ifd.MAKER_NOTE, None)
        exif_directory.children.pop(ifd.INTEROPERABILITY, None)
    packet = tags.get_bytes(ifd.XMP) or xmp.find_packet(file[:_XMP_SEARCH_SIZE])
    return Metadata(
        "raw",
        exif=exif.add_capture(exif.from_tiff(tags), capture),
        xmp=packet and xmp.remove_camera_raw_settings(packet),
        iptc=tags.get_bytes(ifd.IPTC),
        omissions=(CONTENT_CREDENTIALS,) * (ifd.C2PA in tags.fields),
    )
