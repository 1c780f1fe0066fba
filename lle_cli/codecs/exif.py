"""Read EXIF blocks, and update them after the orientation has been applied."""

import struct
from collections.abc import Sequence

from lle_cli.codecs import ifd, reading
from lle_cli.codecs.picture import Resolution
from lle_cli.errors import DataError

Tags = ifd.Directory

PREFIX = b"Exif\0\0"
DESCRIPTION, MAKE, ORIENTATION = 270, 271, 274
X_RESOLUTION, Y_RESOLUTION, RESOLUTION_UNIT = 282, 283, 296
COLOUR_SPACE, PIXEL_X, PIXEL_Y = 40961, 40962, 40963
_UNCALIBRATED = 0xFFFF
_EXPOSURE_TIME, _F_NUMBER, _ISO, _RECOMMENDED_EXPOSURE_INDEX = 33434, 33437, 34855, 34866
_APEX_SHUTTER_SPEED, _APEX_APERTURE = 37377, 37378
_SATURATED_ISO = 0xFFFF
"""The value of the 16-bit ISO tag for this sensitivity and all higher ones."""
_CAPTURE_RANGES = ((1e-6, 86_400), (0.5, 256), (1, 10_000_000))
"""The plausible exposure times in seconds, f-numbers and ISO values."""
_MAX_APEX_VALUE = 64

# The main directory's tags that describe the image. The others describe its storage.
_DESCRIPTIVE_TAGS = {
    *(269, DESCRIPTION, MAKE, 272, 285),  # Document name, ..., model, page name.
    *(305, 306, 315, 316, 33432),  # Software, date, artist, computer, copyright.
    *(18246, 18249, *range(40091, 40096)),  # Windows' rating, title, comment and so on.
    # DNG and TIFF/EP may store the capture settings here instead of in the EXIF directory.
    *(_EXPOSURE_TIME, _F_NUMBER, _ISO, _APEX_SHUTTER_SPEED, _APEX_APERTURE),
}
# Width, height, and the tags that locate strips, further images or a preview.
_STALE_TAGS = {256, 257, 273, 279, 330, 513, 514}
# Scientific software stores the array shape in ImageDescription, and relies on it when reading.
_LAYOUT_PREFIXES = (b'{"shape"', b"ImageJ=", b"<?xml")


def parse_block(block: bytes | None) -> Tags | None:
    """Return the main directory of `block`, or None if it is absent or damaged."""
    block = (block or b"").removeprefix(PREFIX)
    if not block.startswith((b"II", b"MM")):
        return None
    try:
        return next(ifd.Reader(memoryview(block)).iter_directories(), None)
    except struct.error:
        return None


def select_descriptive_tags(tags: Tags) -> Tags:
    """Return the fields of `tags` that are independent of the file format."""
    is_layout = (tags.get_bytes(DESCRIPTION) or b"").startswith(_LAYOUT_PREFIXES)
    return tags.select_fields(_DESCRIPTIVE_TAGS - {DESCRIPTION} if is_layout else _DESCRIPTIVE_TAGS)


def from_tiff(page: Tags) -> bytes | None:
    """Return an EXIF block with the descriptive tags of `page`, or None if it has none."""
    tags = select_descriptive_tags(page)
    return ifd.serialise_directory(tags) if tags.fields or tags.children else None


def get_orientation(tags: Tags | None) -> int:
    """Return the orientation, 1 to 8, or 0 if `tags` has none."""
    return tags.get_integer(ORIENTATION) if tags else 0


def get_resolution(tags: Tags | None) -> Resolution | None:
    if tags is None:
        return None
    match tags.get_reals(X_RESOLUTION) + tags.get_reals(Y_RESOLUTION):
        case (x, y):
            unit = {2: 1, 3: reading.CM_PER_INCH}.get(tags.get_integer(RESOLUTION_UNIT, 2))
            return reading.convert_resolution(x, y, unit)
    return None


def read_capture(block: bytes | None) -> tuple[float, float, float] | None:
    """Return the exposure time in seconds, the f-number and the ISO of an EXIF `block`.

    Return None if one of them is missing or implausible, or if `block` is damaged.
    """
    try:
        main_directory = parse_block(block)
    except DataError:
        return None
    if main_directory is None:
        return None
    directories = (main_directory.children.get(ifd.EXIF, Tags()), main_directory)

    def read_tag(tag: int) -> float | None:
        values = (value for directory in directories for value in directory.get_reals(tag)[:1])
        return next(filter(None, values), None)

    def read_apex_tag(tag: int, exponent_scale: float) -> float:
        for directory in directories:
            # APEX 0 means 1 s or f/1, but 0/0 means unknown.
            if (values := directory.get_reals(tag)) and directory.get_integers(tag)[1:2] != (0,):
                return 2 ** (exponent_scale * values[0]) if abs(values[0]) < _MAX_APEX_VALUE else 0
        return 0

    iso = read_tag(_ISO)
    if iso in (None, _SATURATED_ISO):
        iso = read_tag(_RECOMMENDED_EXPOSURE_INDEX)
    capture = (
        float(read_tag(_EXPOSURE_TIME) or read_apex_tag(_APEX_SHUTTER_SPEED, -1)),
        float(read_tag(_F_NUMBER) or read_apex_tag(_APEX_APERTURE, 0.5)),
        float(iso or 0),
    )
    return capture if _is_plausible(capture) else None


def add_capture(block: bytes | None, capture: tuple[float, float, float]) -> bytes | None:
    """Return `block` with the settings in `capture`, unless it has some or they are implausible."""
    if read_capture(block) or not _is_plausible(capture):
        return block
    from fractions import Fraction

    exposure_time, f_number, iso = capture
    main_directory = parse_block(block) or Tags()
    directory = main_directory.children.setdefault(ifd.EXIF, Tags(main_directory.order))
    for tag, value in ((_EXPOSURE_TIME, exposure_time), (_F_NUMBER, f_number)):
        # Six digits remove float32 rounding error, and keep both terms within 32 bits.
        ratio = Fraction(f"{value:.6g}").limit_denominator(1_000_000)
        directory.set_integers(tag, ifd.RATIONAL, ratio.numerator, ratio.denominator)
    directory.set_integers(_ISO, ifd.SHORT, min(round(iso), _SATURATED_ISO))
    if round(iso) >= _SATURATED_ISO:
        directory.set_integers(_RECOMMENDED_EXPOSURE_INDEX, ifd.LONG, round(iso))
    return ifd.serialise_directory(main_directory)


def _is_plausible(capture: tuple[float, float, float]) -> bool:
    limits = zip(capture, _CAPTURE_RANGES, strict=True)
    return all(minimum <= value <= maximum for value, (minimum, maximum) in limits)


def indicates_adobe_rgb(tags: Tags | None) -> bool:
    """Return whether `tags` indicate Adobe RGB by the DCF convention, which uses no profile."""
    exif_directory = tags.children.get(ifd.EXIF) if tags else None
    if exif_directory is None or exif_directory.get_integer(COLOUR_SPACE) != _UNCALIBRATED:
        return False  # Editors that convert to sRGB update ColorSpace but keep the R03 index.
    interoperability = exif_directory.children.get(ifd.INTEROPERABILITY)
    return interoperability is not None and interoperability.get_bytes(1) == b"R03\0"


def set_resolution(tags: Tags, dpi: Resolution | None) -> None:
    """Set the resolution tags. A `dpi` of None is stored as 1:1 with no unit."""
    for tag, density in zip((X_RESOLUTION, Y_RESOLUTION), dpi or (1, 1), strict=True):
        divisor = 1 if density == round(density) else 10_000
        tags.set_integers(tag, ifd.RATIONAL, min(round(density * divisor), 2**32 - 1), divisor)
    tags.set_integers(RESOLUTION_UNIT, ifd.SHORT, 2 if dpi else 1)


def add_resolution(block: bytes | None, dpi: Resolution) -> bytes:
    tags = parse_block(block) or Tags()
    set_resolution(tags, dpi)
    return ifd.serialise_directory(tags)


def update_exif(tags: Tags, shape: Sequence[int], dpi: Resolution | None) -> bytes:
    """Return `tags` as a block for an oriented image of `shape`, without the thumbnail."""
    updated = tags.select_fields(tags.fields.keys() - _STALE_TAGS)
    if ORIENTATION in tags.fields:
        updated.set_integers(ORIENTATION, ifd.SHORT, 1)
    if dpi and X_RESOLUTION in tags.fields:
        set_resolution(updated, dpi)
    if (exif_directory := updated.children.get(ifd.EXIF)) and PIXEL_X in exif_directory.fields:
        exif_directory.set_integers(PIXEL_X, ifd.LONG, shape[1])
        exif_directory.set_integers(PIXEL_Y, ifd.LONG, shape[0])
    return ifd.serialise_directory(updated)
